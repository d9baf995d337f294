"""Inputs for a model: those that the user gives, and generated ones at sizes that it runs at."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np

from ..errors import InvalidArgument, OrtError, blaming
from ..model.dimensions import (
    USUAL_SIDES,
    FreeSizes,
    GuessedSize,
    apply_sizes,
    choose_shapes,
    learn_sizes,
    refuse_unknown_names,
    sized,
)
from ..recipe.scales import Normalization, Range
from ..types import ValueInfo
from .generate import Generator
from .recipes import Recipes
from .samples import Sample, SampleReader, is_archive
from .subject import Subject
from .value_files import checked, match_names, read_value
from .values import shapes_of

# Tried in turn when a model fails at the first guess: networks for sound need a longer input,
# some for pictures a size that their windows divide, and some a single channel.
_LATER_GUESSES = [
    FreeSizes(one_token=False),
    FreeSizes(length=256),
    FreeSizes(side=224, length=224),
    FreeSizes(channels=1),
    *(FreeSizes(side=side, length=side) for side in USUAL_SIDES),
    FreeSizes(length=1024),
    FreeSizes(side=1, channels=1),
]
_SMALLEST_SAFE_SIDE = 64
_ROWS_A_RUN = 16


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """How a model's inputs are made.

    `given` holds values, or Paths of .pb, .npy and picture files, by name or position. One
    Path may be an .npz file or a folder of samples. The other inputs come from `seed`.
    `dimensions` sets named dimensions; `shapes` and `ranges` are by input.
    A picture goes through the model's recipe, in which `ranges`, `channels` and `normalize` stand
    for `Styler`'s keywords.
    """

    given: Mapping[str | int, Any] = field(default_factory=dict)
    dimensions: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)
    seed: int | None = None
    channels: str | None = None
    normalize: Normalization | None = None


class Feeder:
    """It makes a value for each input. Each guess is logged, and bad `inputs` raise."""

    def __init__(
        self,
        subject: Subject,
        inputs: Inputs,
        overridable: Sequence[ValueInfo] = (),
        default_seed: int = 0,
    ) -> None:
        refuse_unknown_names(subject.info.inputs, (), inputs.ranges)
        declared, self._sizes = apply_sizes(subject.info.inputs, inputs.dimensions, inputs.shapes)
        self._declared = list(declared.values())
        self._feedable = {v.name: sized(v, self._sizes) for v in [*self._declared, *overridable]}
        self._subject, self._inputs = subject, inputs
        self.recipes = Recipes(subject, inputs.channels, inputs.normalize, inputs.ranges)
        self._seed = default_seed if inputs.seed is None else inputs.seed
        self._guess: FreeSizes | None = None  # the one that suits the model, once it is found

    def samples(self, batch: int = _ROWS_A_RUN) -> Iterator[Sample]:
        """At least one. Those that are stacked on a free batch axis come `batch` at a time."""
        reader = SampleReader([*self._feedable.values()], batch, self._subject.note)
        for name, items in reader.read(self._inputs.given):
            is_stored = any(isinstance(item, np.ndarray) for item in items.values())
            with blaming(name) if name and is_stored else nullcontext():
                feeds = self._completed(self._read(items, bool(name)), bool(name))
            yield Sample(name, feeds)

    def with_larger_batch(self) -> dict[str, Any] | None:
        """After `samples`: the first inputs with a batch of 2, as far as the batch is free."""
        if given := self._inputs.given.values():
            return next(self.samples(2)).feeds if any(map(is_archive, given)) else None
        return self._guess and self._generated({}, self._guess._replace(batch=2))

    def _read(self, items: Mapping[Any, Any], is_sample: bool) -> dict[str, Any]:
        given = {}
        for name, item in match_names(items, [*self._feedable.values()]):
            value = self._feedable[name]
            content = read_value(item, value, self.recipes.input_tensor)
            if isinstance(content, np.ndarray) and (is_sample or content.dtype == np.float32):
                content = self._converted(content, value, is_sample)
            given[name] = checked(content, value, self._subject, item)
        return given

    def _converted(self, array: np.ndarray, value: ValueInfo, is_sample: bool) -> np.ndarray:
        """Samples are often saved without the batch axis, or in another type of the same kind."""
        if is_sample and array.ndim + 1 == len(value.shape or ()):
            array = array[None]
        dtype = value.dtype
        if dtype is None or dtype == array.dtype or array.dtype.kind not in "biuf":
            return array
        with np.errstate(all="ignore"):
            if dtype.kind == array.dtype.kind == "f":
                self._subject.note(f"{value.name!r} is converted from {array.dtype} to {dtype}")
                return array.astype(dtype)
            are_whole = dtype.kind in "biu" and array.dtype.kind != "f"
            is_exact = are_whole and (array.astype(dtype) == array).all()
        return array.astype(dtype) if is_exact else array

    def _completed(self, given: dict[str, Any], is_sample: bool) -> dict[str, Any]:
        note = self._subject.note
        self._guess = self._guess or self._choose_guess(given)
        shapes, guesses = self._shapes(given, self._guess)
        self._subject.is_safe_at(shapes)
        for guess in guesses:
            note(str(guess))
        feeds = self._generated(given, self._guess, note)
        if is_sample and (missing := [name for name in feeds if name not in given]):
            note(f"the samples lack {missing[0]!r}, so it is generated")
        return feeds

    def _shapes(
        self, given: Mapping[str, Any], guess: FreeSizes
    ) -> tuple[dict[str, tuple[int, ...]], list[GuessedSize]]:
        """Of all inputs, as far as they have one."""
        sizes = dict(self._sizes)
        fed = shapes_of(given)
        for name, shape in fed.items():
            learn_sizes(self._feedable[name], shape, sizes)
        rest = [v for v in self._declared if not (v.name in given or self._subject.decodes(v))]
        shapes, guessed = choose_shapes(rest, sizes, guess)
        return shapes | fed, guessed

    def _generated(
        self, given: dict[str, Any], guess: FreeSizes, note: Callable[[str], None] = lambda _: None
    ) -> dict[str, Any]:
        random, (shapes, _) = np.random.default_rng(self._seed), self._shapes(given, guess)
        generator = Generator(self._subject, random, self._inputs.ranges, self.recipes, note)
        rest = [value for value in self._declared if value.name not in given]
        return {value.name: generator.make(value, shapes.get(value.name)) for value in rest} | given

    def _choose_guess(self, given: dict[str, Any]) -> FreeSizes:
        """The first that runs on the CPU. If none does, the caller's own run reports why."""
        guesses = self._safe_guesses(given)
        first = list(islice(guesses, 2))
        if len(first) == 2:
            with suppress(OrtError), self._subject.load(log_level=logging.CRITICAL) as session:
                for guess in chain(first, guesses):
                    feeds = self._generated(given, guess)
                    with suppress(OrtError):
                        session.run(feeds)
                        return guess
        return first[0] if first else FreeSizes()

    def _safe_guesses(self, given: Mapping[str, Any]) -> Iterator[FreeSizes]:
        """Each gives other shapes. None leaves an inner tensor empty, as far as the graph shows."""
        # A model that only claims a free size often still declares its real one on an output.
        outputs = [v.shape for v in self._subject.info.outputs if v.shape and len(v.shape) == 4]
        declared = [FreeSizes(side=shape[2]) for shape in outputs if isinstance(shape[2], int)]
        seen, risky = [], []
        for guess in [FreeSizes(), *declared[:1], *_LATER_GUESSES]:
            if (shapes := self._shapes(given, guess)[0]) in seen:
                continue
            seen.append(shapes)
            # Where the graph shows nothing, a length of 1 is tried last, and a tiny picture never.
            longer = guess._replace(length=max(2, guess.length))
            has_length_1 = shapes != self._shapes(given, longer)[0]
            is_tiny = guess.side < _SMALLEST_SAFE_SIDE
            with suppress(InvalidArgument):
                if self._subject.is_safe_at(shapes) or not (has_length_1 or is_tiny):
                    yield guess
                elif not is_tiny:
                    risky.append(guess)
        yield from risky
