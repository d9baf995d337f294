"""Random values that a model's inputs accept."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InvalidArgument, Unimplemented, blaming
from ..model.storage import dtype_of
from ..recipe.scales import Range
from ..types import (
    ElementType,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueInfo,
    ValueType,
)
from .recipes import Recipes
from .subject import Subject

MAX_BYTES = 2**31 - 2**20  # a .pb file ends at 2 GB


@dataclass
class Generator:
    """`ranges` is by input. What had to be guessed is told to `note`."""

    subject: Subject
    random: np.random.Generator
    ranges: Mapping[str, Range]
    recipes: Recipes
    note: Callable[[str], None]

    def make(self, value: ValueInfo, shape: tuple[int, ...] | None) -> Any:
        """`shape` is that of the input's tensors. Raises InvalidArgument if one is needed."""
        if self.subject.decodes(value):
            return self._png()
        with blaming(f"input {value.name!r}"):
            return self._value(value, value.type, shape)

    def _value(self, value: ValueInfo, kind: ValueType, shape: tuple[int, ...] | None) -> Any:
        match kind:
            case TensorType(element):
                if shape is None:
                    example = f"`shapes={{{value.name!r}: (1, 3, ...)}}`"
                    raise InvalidArgument(f"its rank is unknown: give {example}")
                return self._tensor(value, element, shape)
            case SequenceType(item):
                return [self._value(value, item, shape) for _ in range(2)]
            case OptionalType(item):
                return self._value(value, item, shape)
            case MapType(key, TensorType(element)):
                keys = self._words((3,)).tolist() if key is ElementType.STRING else range(3)
                return dict(zip(keys, self._tensor(value, element, (3,)).tolist(), strict=True))
        raise Unimplemented(f"ortc cannot generate {kind or 'an opaque value'}")

    def _png(self) -> np.ndarray:
        from PIL import Image

        noise, file = self.random.integers(0, 256, (224, 224, 3), np.uint8), io.BytesIO()
        Image.fromarray(noise).save(file, "PNG")
        return np.frombuffer(file.getvalue(), np.uint8)

    def _words(self, shape: tuple[int, ...]) -> np.ndarray:
        letters = self.random.integers(ord("a"), ord("z") + 1, (*shape, 5), np.uint32)
        return letters.view("U5").reshape(shape).astype(object)

    def _tensor(self, value: ValueInfo, element: ElementType, shape: tuple[int, ...]) -> np.ndarray:
        dtype = dtype_of(element)
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > MAX_BYTES:
            raise InvalidArgument(f"the shape {list(shape)} is negative, or over the limit of 2 GB")
        if element is ElementType.STRING:
            return self._words(shape)
        if "int" in dtype.name or element is ElementType.BOOL:
            least, most = _limits(element)
            low, high = self.ranges.get(value.name) or self._safe_integers(value.name, element)
            if least <= low <= high <= most and not (low % 1 or high % 1):
                drawn_as = dtype if dtype.kind in "biu" else np.dtype(np.int8)
                drawn = self.random.integers(int(low), int(high), shape, drawn_as, endpoint=True)
                return np.asarray(drawn, dtype)
        else:
            low, high = self.ranges.get(value.name) or self._float_range(value)
            with np.errstate(all="ignore"):
                if low <= high and np.isfinite(np.array([low, high], float).astype(dtype)).all():
                    return np.asarray(self.random.uniform(low, high, shape), dtype)
        raise InvalidArgument(f"{low:g}:{high:g} is not a range of {element}")

    def _float_range(self, value: ValueInfo) -> Range:
        """To a model that takes 0 to 255, 0 to 1 is a flat picture, which magnifies rounding."""
        low, high = self.recipes.noise_range(value) or (0, 1)
        if (low, high) != (0, 1):
            span = f"from {low:.3g} to {high:.3g}"
            self.note(f"{value.name!r} is taken for a picture {span}; `ranges` sets that")
        return low, high

    def _safe_integers(self, name: str, element: ElementType) -> Range:
        if "mask" in name.lower():
            return 1, 1
        if rows := self.subject.table_rows(name):
            return 0, min(rows - 1, _limits(element)[1])
        if element.bits <= 8:  # pixels, quantised values and flags
            return _limits(element)
        # It may be an index, a length or a divisor.
        self.note(f"the integers of {name!r} are all 1, the safest value; `ranges` varies them")
        return 1, 1


def _limits(element: ElementType) -> Range:
    if element is ElementType.BOOL:
        return 0, 1
    span = 2**element.bits
    return (0, span - 1) if str(element).startswith("u") else (-span // 2, span // 2 - 1)
