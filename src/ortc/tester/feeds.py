"""Inputs for a model: those that the user gives, and generated ones at sizes that it runs at."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import OrtError
from ..image.pixels import Range
from ..model.dimensions import Guess, apply_sizes, choose_shapes, learn_sizes, refuse_unknown_names
from ..types import TensorType, ValueInfo, ValueType
from .generate import Generator
from .result import log
from .subject import Subject
from .value_files import match_names, read_checked

# Tried in turn when a model fails at the first guess: networks for sound need a longer input,
# some for pictures a size that their windows divide, and some a single channel.
_LATER_GUESSES = [
    Guess(length=256),
    Guess(side=224, length=224),
    Guess(channels=1),
    Guess(side=384, length=384),
    Guess(side=512, length=512),
    Guess(side=720, length=1024),
    Guess(side=1, channels=1),
]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """How a model's inputs are made.

    `given` holds values, or Paths of .pb, .npy and picture files, by name or position. The others
    come from `seed`. `dimensions` sets named dimensions; `shapes` and `ranges` are by input.
    A picture is scaled to its input's range, and its `channels` are in the order "rgb", "bgr",
    "rgba", "bgra" or "gray".
    """

    given: Mapping[str | int, Any] = field(default_factory=dict)
    dimensions: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)
    seed: int | None = None
    channels: str | None = None


class _Attempt(NamedTuple):
    feeds: dict[str, Any]
    notes: list[str]


def make_feeds(
    subject: Subject, inputs: Inputs, overridable: Sequence[ValueInfo] = (), default_seed: int = 0
) -> dict[str, Any]:
    """A value for each input. Each guess is logged. Raises InvalidArgument for bad `inputs`."""
    refuse_unknown_names(subject.info.inputs, (), inputs.ranges)
    declared, sizes = apply_sizes(subject.info.inputs, inputs.dimensions, inputs.shapes)

    given = {}
    feedable = {**declared, **{value.name: value for value in overridable}}
    for name, item in match_names(inputs.given, list(feedable.values())).items():
        value = replace(feedable[name], type=_sized(feedable[name].type, sizes))
        given[name] = read_checked(item, value, subject, inputs.channels, inputs.ranges.get(name))
        if isinstance(value.type, TensorType):
            learn_sizes(value, given[name].shape, sizes)

    rest = [value for name, value in declared.items() if name not in given]
    sized = [value for value in rest if not subject.decodes(value)]
    seed = default_seed if inputs.seed is None else inputs.seed

    def attempt(shapes: Mapping[str, tuple[int, ...]], notes: list[str]) -> _Attempt:
        generator = Generator(subject, np.random.default_rng(seed), inputs.ranges, notes)
        made = {value.name: generator.make(value, shapes.get(value.name)) for value in rest}
        return _Attempt(made | given, notes)

    options = list(_distinct_shapes(subject, sized, sizes))
    chosen = attempt(*options[0])
    if len(options) > 1:
        later = (attempt(*option) for option in options[1:])
        chosen = _first_that_runs(subject, chain([chosen], later)) or chosen
    for note in dict.fromkeys(chosen.notes):
        log.warning("%s", note)
    return chosen.feeds


def _distinct_shapes(
    subject: Subject, values: Sequence[ValueInfo], sizes: Mapping[str, int]
) -> Iterator[tuple[dict[str, tuple[int, ...]], list[str]]]:
    # A model that only claims a free size often still declares its real one on an output.
    outputs = [value.shape for value in subject.info.outputs if len(value.shape or ()) == 4]
    sides = [shape[2] for shape in outputs if shape and isinstance(shape[2], int)]
    seen = []
    for guess in [Guess(), *(Guess(side=side) for side in sides[:1]), *_LATER_GUESSES]:
        shapes, guesses = choose_shapes(values, sizes, guess)
        if shapes not in seen:
            seen.append(shapes)
            yield shapes, list(map(str, guesses))


def _first_that_runs(subject: Subject, attempts: Iterator[_Attempt]) -> _Attempt | None:
    """Tried on the CPU. If none runs, the caller's own run reports why."""
    with suppress(OrtError), subject.load(log_level=logging.CRITICAL) as session:
        for attempt in attempts:
            with suppress(OrtError):
                session.run(attempt.feeds)
                return attempt
    return None


def _sized(kind: ValueType, sizes: Mapping[str, int]) -> ValueType:
    if not (isinstance(kind, TensorType) and kind.shape):
        return kind
    return replace(
        kind, shape=tuple(sizes.get(s, s) if isinstance(s, str) else s for s in kind.shape)
    )
