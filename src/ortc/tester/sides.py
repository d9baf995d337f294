"""The two sides of a comparison: what each runs, and inputs that suit both."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InvalidArgument, blaming
from ..model.dimensions import fixed_shape
from ..model.graph import Graph
from ..model.source import Model, label
from ..runtime.core import Core
from ..runtime.options import Options
from ..runtime.probe import resolve
from ..runtime.providers.choose import Choice, parse
from ..types import ValueInfo
from .feeds import Feeder, Inputs
from .result import log
from .subject import Subject
from .values import is_float, shapes_of


@dataclass(frozen=True)
class Side:
    """A model on a provider, at a level of optimization. `letter` is A or B."""

    letter: str
    name: str
    subject: Subject
    provider: Choice
    optimization: str
    threads: int | None

    @property
    def provider_name(self) -> str:
        return parse([self.provider])[0][0]

    def __str__(self) -> str:
        ((provider, options),) = parse([self.provider])
        settings = [f"{key}={value}" for key, value in options.items()]
        level = f"optimization {self.optimization}"
        return ", ".join([f"{self.name} on {provider}", *settings, level])

    def blaming(self) -> AbstractContextManager[None]:
        return blaming(f"{self.letter} ({self})")

    def load(self, graph: Graph | None = None, **options: Any) -> closing[Core]:
        """The side's model, or a graph that was made from it."""
        options |= {"optimization": self.optimization, "extensions": self.subject.extensions}
        with self.blaming():
            model, chosen = graph or self.subject.source, resolve([self.provider])
            return closing(Core(model, chosen, Options(threads=self.threads, **options)))


def choose_sides(
    models: Sequence[Model],
    providers: Sequence[Choice],
    optimizations: Sequence[str],
    threads: int | None,
) -> tuple[Side, Side]:
    """What is given once holds for both sides, unless it is all that could tell them apart."""
    for keyword, values in ("providers", providers), ("optimizations", optimizations):
        if len(values) > 2:
            raise InvalidArgument(
                f"a comparison has two sides, and `{keyword}` gives {len(values)}"
            )
    if max(map(len, [models, providers, optimizations])) == 1:
        if providers and parse(providers) != parse(["cpu"]):
            providers = ["cpu", *providers]
        elif list(optimizations) == ["none"]:
            optimizations = ["none", "all"]
        else:
            optimizations = ["none", *(optimizations or ["all"])]
    providers, optimizations = providers or ["cpu"], optimizations or ["all"]
    subjects = [Subject(model) for model in models]
    names = [
        str(model) if isinstance(model, str | Path) else label(subject.source)
        for model, subject in zip(models, subjects, strict=True)
    ]
    a, b = (
        Side(letter, names[end], subjects[end], providers[end], optimizations[end], threads)
        for letter, end in [("A", 0), ("B", -1)]
    )
    return a, b


def pair_names(role: str, first: Iterable[str], second: Iterable[str]) -> dict[str, str]:
    """B's name for each of A's: the same, or else by position if both have as many left over."""
    first, second = dict.fromkeys(first), dict.fromkeys(second)
    only_a, only_b = [n for n in first if n not in second], [n for n in second if n not in first]
    renamed = dict(zip(only_a, only_b, strict=True)) if len(only_a) == len(only_b) else {}
    for a, b in renamed.items():
        log.warning("the %s %r of A is taken to be %r of B, by its position", role, a, b)
    return {name: renamed.get(name, name) for name in first if name in second or name in renamed}


class Pair(NamedTuple):
    """A sample, with the feeds for each side."""

    name: str
    a: dict[str, Any]
    b: dict[str, Any]


class PairedFeeder:
    """Both sides get the same values, as far as their types can hold them."""

    def __init__(self, a: Side, b: Side, inputs: Inputs) -> None:
        own, other = ({value.name: value for value in s.subject.info.inputs} for s in (a, b))
        names = pair_names("input", own, other)
        if missing := [name for name in other if name not in names.values()]:
            raise InvalidArgument(f"B needs the input {missing[0]!r}, which A does not have")
        self._pairs = [(own[name], other[twin]) for name, twin in names.items()]
        self._a, self._b = a, b
        # Where B fixes what A leaves free, A gets B's sizes.
        shapes: dict[str, Sequence[int]] = {}
        dimensions: dict[str, int] = {}
        for value, twin in self._pairs:
            if (shape := fixed_shape(twin)) is None:
                dimensions |= _fixed_dimensions(value, twin)
            elif shape != value.shape:
                shapes[value.name] = shape
        with blaming("A, at the shapes that B fixes") if shapes else nullcontext():
            shapes, dimensions = {**shapes, **inputs.shapes}, {**dimensions, **inputs.dimensions}
            self._feeder = Feeder(a.subject, replace(inputs, shapes=shapes, dimensions=dimensions))

    def samples(self) -> Iterator[Pair]:
        """Each by itself: in a batch, a dynamically quantised model would mix their ranges."""
        return (self._paired(*sample) for sample in self._feeder.samples(batch=1))

    def with_larger_batch(self, first: Pair) -> Pair | None:
        """None unless both sides leave the batch free."""
        feeds = self._feeder.with_larger_batch()
        if not feeds or shapes_of(feeds) == shapes_of(first.a):
            return None
        is_fixed = any(b.shape and b.shape[0] == 1 != (a.shape or [1])[0] for a, b in self._pairs)
        return None if is_fixed else self._paired("a batch of 2", feeds)

    def _paired(self, name: str, feeds: dict[str, Any]) -> Pair:
        converted = {}
        for own, twin in self._pairs:
            converted[twin.name] = value = feeds[own.name]
            dtype = twin.dtype
            if isinstance(value, np.ndarray) and dtype is not None and dtype != value.dtype:
                has_text = object in (dtype, value.dtype)
                if has_text or is_float(value) != is_float(np.empty(0, dtype)):
                    raise InvalidArgument(f"A takes {own}, and B takes {twin}")
                both = f"both {value.dtype} and {dtype}"
                self._a.subject.note(f"{own.name!r} is rounded to what {both} hold")
                converted[twin.name] = value.astype(dtype)
                feeds[own.name] = converted[twin.name].astype(value.dtype)
        with self._b.blaming():
            self._b.subject.is_safe_at(shapes_of(converted))
        return Pair(name, feeds, converted)


def _fixed_dimensions(value: ValueInfo, twin: ValueInfo) -> dict[str, int]:
    """The sizes that `twin` has for the named ones of `value`, unless a name is a placeholder."""
    shape = value.shape or ()
    return {
        name: size
        for name, size in zip(shape, twin.shape or (), strict=False)
        if isinstance(name, str) and isinstance(size, int) and shape.count(name) == 1
    }
