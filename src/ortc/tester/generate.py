"""Inputs for a model: those that the user gives, and generated ones for the rest."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import InvalidArgument, Unimplemented, blaming
from ..model.storage import dtype_of
from ..runtime.arrays import check_shape
from ..types import (
    ElementType,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueInfo,
    ValueType,
)
from .files import match_names, read_checked
from .subject import Subject

log = logging.getLogger("ortc.tester")

MAX_BYTES = 2**31 - 2**20  # a .pb file ends at 2 GB
Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """How a model's inputs are made.

    `given` holds values, or Paths of .pb, .npy and picture files, by name or position. The others
    come from `seed`. `dimensions` sets named dimensions; `shapes` and `ranges` are by input.
    """

    given: Mapping[str | int, Any] = field(default_factory=dict)
    dimensions: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)
    seed: int | None = None


def make_feeds(
    subject: Subject, inputs: Inputs, overridable: Sequence[ValueInfo], default_seed: int = 0
) -> dict[str, Any]:
    declared = {value.name: value for value in subject.info.inputs}
    named = {size for v in declared.values() for size in _shape(v.type) if isinstance(size, str)}
    _refuse_unknown("named dimension", inputs.dimensions, sorted(named))
    _refuse_unknown("input", {**inputs.shapes, **inputs.ranges}, list(declared))
    sizes = dict(inputs.dimensions)
    for name, shape in inputs.shapes.items():
        declared[name] = _with_shape(declared[name], tuple(shape), sizes)

    feeds = {}
    feedable = {**declared, **{value.name: value for value in overridable}}
    for name, item in match_names(inputs.given, list(feedable.values())).items():
        value = replace(feedable[name], type=_sized(feedable[name].type, sizes))
        feeds[name] = read_checked(item, value, subject)
        if isinstance(value.type, TensorType):
            _with_shape(value, feeds[name].shape, sizes)

    seed = default_seed if inputs.seed is None else inputs.seed
    generator = _Generator(subject, np.random.default_rng(seed), sizes, inputs.ranges)
    return {name: generator.make(v) for name, v in declared.items() if name not in feeds} | feeds


def _refuse_unknown(what: str, names: Mapping[str, object], known: list[str]) -> None:
    for name in names.keys() - known:
        listing = ", ".join(map(repr, known)) or "none"
        raise InvalidArgument(f"the model has no {what} {name!r}; it has {listing}")


def _shape(kind: ValueType) -> tuple[int | str | None, ...]:
    if isinstance(kind, SequenceType | OptionalType):
        return _shape(kind.item)
    return kind.shape or () if isinstance(kind, TensorType) else ()


def _sized(kind: ValueType, sizes: Mapping[str, int]) -> ValueType:
    if not (isinstance(kind, TensorType) and kind.shape):
        return kind
    return replace(
        kind, shape=tuple(sizes.get(s, s) if isinstance(s, str) else s for s in kind.shape)
    )


def _with_shape(value: ValueInfo, shape: tuple[int, ...], sizes: dict[str, int]) -> ValueInfo:
    """Named dimensions take these sizes in the other inputs too."""

    def reshaped(kind: ValueType) -> ValueType:
        if isinstance(kind, SequenceType | OptionalType):
            return replace(kind, item=reshaped(kind.item))
        if not isinstance(kind, TensorType):
            raise InvalidArgument(f"a {kind} has no shape")
        check_shape(shape, kind)
        return replace(kind, shape=shape)

    with blaming(repr(value.name)):
        kind = reshaped(value.type)
    for name, size in zip(_shape(value.type), shape, strict=False):
        if isinstance(name, str):
            sizes.setdefault(name, size)
    return replace(value, type=kind)


@dataclass
class _Generator:
    subject: Subject
    random: np.random.Generator
    sizes: dict[str, int]
    ranges: Mapping[str, Range]

    def make(self, value: ValueInfo) -> Any:
        if self.subject.decodes(value):
            from .pictures import random_png

            return random_png(self.random)
        with blaming(f"input {value.name!r}"):
            return self._value(value.name, value.type)

    def _value(self, name: str, kind: ValueType) -> Any:
        match kind:
            case TensorType(element, shape):
                if shape is None:
                    raise InvalidArgument(f"its rank is unknown: give --shape {name}=1,3,...")
                return self._tensor(name, element, tuple(self._size(name, s) for s in shape))
            case SequenceType(item):
                return [self._value(name, item) for _ in range(2)]
            case OptionalType(item):
                return self._value(name, item)
            case MapType(key, TensorType(element)):
                keys = self._words((3,)).tolist() if key is ElementType.STRING else range(3)
                return dict(zip(keys, self._tensor(name, element, (3,)).tolist(), strict=True))
        raise Unimplemented(f"ortc cannot generate {kind or 'an opaque value'}")

    def _size(self, name: str, size: int | str | None) -> int:
        if size is None:
            log.warning("an unnamed dimension of %r becomes 1; --shape sets it", name)
            return 1
        if isinstance(size, str) and size not in self.sizes:
            log.warning("the dimension %r becomes 1; -s sets it", size)
        return self.sizes.setdefault(size, 1) if isinstance(size, str) else size

    def _words(self, shape: tuple[int, ...]) -> np.ndarray:
        letters = self.random.integers(ord("a"), ord("z") + 1, (*shape, 5), np.uint32)
        return letters.view("U5").reshape(shape).astype(object)

    def _tensor(self, name: str, element: ElementType, shape: tuple[int, ...]) -> np.ndarray:
        dtype = dtype_of(element)
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > MAX_BYTES:
            raise InvalidArgument(f"the shape {list(shape)} is negative, or over the limit of 2 GB")
        if element is ElementType.STRING:
            return self._words(shape)
        if "int" in dtype.name or element is ElementType.BOOL:
            least, most = _limits(element)
            low, high = self.ranges.get(name) or self._safe_integers(name, element)
            if least <= low <= high <= most and not (low % 1 or high % 1):
                drawn_as = dtype if dtype.kind in "biu" else np.dtype(np.int8)
                drawn = self.random.integers(int(low), int(high), shape, drawn_as, endpoint=True)
                return np.asarray(drawn, dtype)
        else:
            low, high = self.ranges.get(name, (0, 1))
            with np.errstate(all="ignore"):
                if low <= high and np.isfinite(np.array([low, high], float).astype(dtype)).all():
                    return np.asarray(self.random.uniform(low, high, shape), dtype)
        raise InvalidArgument(f"{low:g}:{high:g} is not a range of {element}")

    def _safe_integers(self, name: str, element: ElementType) -> Range:
        if "mask" in name.lower():
            return 1, 1
        if rows := self.subject.table_rows(name):
            return 0, min(rows - 1, _limits(element)[1])
        if element.bits <= 8:  # pixels, quantised values and flags
            return _limits(element)
        # It may be an index, a length or a divisor.
        log.warning("the integers of %r are all 1, the safest value; --range varies them", name)
        return 1, 1


def _limits(element: ElementType) -> Range:
    if element is ElementType.BOOL:
        return 0, 1
    span = 2**element.bits
    return (0, span - 1) if str(element).startswith("u") else (-span // 2, span // 2 - 1)
