"""Does an output equal the expected one, and if not, how far off is it?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..types import format_shape
from .distance import Distance, measure_distance
from .tolerances import Tolerance
from .values import is_float


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """With no `index`, `actual` and `expected` describe a type or shape that differs.

    Each of `passing_atol` and `passing_rtol` would pass with the other tolerance unchanged.
    """

    output: str
    actual: Any
    expected: Any
    source: str = ""  # where the expected value is from
    index: tuple[int, ...] | None = None  # of the worst value
    differing: int = 0
    size: int = 0
    cosine: float | None = None
    passing_atol: float | None = None
    passing_rtol: float | None = None

    def __str__(self) -> str:
        name = f"{self.output!r} against {self.source}" if self.source else repr(self.output)
        if self.index is None:
            return f"{name}: got {self.actual}, expected {self.expected}"
        actual, expected = _told_apart(self.actual, self.expected)
        parts = [
            f"{name}: {self.differing:,} of {self.size:,} values differ",
            f"the worst, at {list(self.index)}, is {actual} for {expected}",
        ]
        if self.cosine is not None:
            parts.append(f"cosine similarity {self.cosine:.6f}")
        passing = {"atol": self.passing_atol, "rtol": self.passing_rtol}
        if keywords := [f"`{key}={value:g}`" for key, value in passing.items() if value]:
            parts.append(f"{' or '.join(keywords)} would pass")
        return "; ".join(parts)


def _told_apart(actual: Any, expected: Any) -> list[str]:
    short = [f"{v:.7g}" if isinstance(v, float) else repr(v) for v in (actual, expected)]
    return short if short[0] != short[1] else [repr(actual), repr(expected)]


def element_name(tensor: np.ndarray) -> str:
    """As ElementType spells it."""
    return "string" if tensor.dtype == object else tensor.dtype.name


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return element_name(value) + format_shape(value.shape)
    if isinstance(value, dict):
        return f"a map with the keys {sorted(value)}"
    return "none" if value is None else f"a sequence of {len(value)}"


def find_mismatches(
    name: str, actual: Any, expected: Any, tolerance: Tolerance
) -> Iterator[Mismatch]:
    """A Mismatch for each tensor of this output that differs."""
    if _describe(actual) != _describe(expected):
        yield Mismatch(output=name, actual=_describe(actual), expected=_describe(expected))
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from find_mismatches(f"{name}[{index}]", pair[0], pair[1], tolerance)
    elif isinstance(expected, dict):
        got, wanted = (np.array([side[k] for k in sorted(side)]) for side in (actual, expected))
        yield from compare_tensors(name, got, wanted, tolerance)[1]
    elif expected is not None:
        yield from compare_tensors(name, actual, expected, tolerance)[1]


def compare_tensors(
    name: str, actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance
) -> tuple[Distance, tuple[Mismatch, ...]]:
    """For two of one shape: their distance, and the Mismatch if there is one."""
    if actual.dtype.kind in "OU":
        wrong = np.flatnonzero(actual != expected)
        distance = Distance(differing=len(wrong), worst=int(wrong[0]) if len(wrong) else 0)
    else:
        distance = measure_distance(actual, expected, tolerance)
    if not distance.differing:
        return distance, ()
    mismatch = Mismatch(
        output=name,
        actual=actual.item(distance.worst),
        expected=expected.item(distance.worst),
        index=tuple(map(int, np.unravel_index(distance.worst, actual.shape))),
        differing=distance.differing,
        size=actual.size,
        cosine=distance.cosine,
        passing_atol=_rounded_up(distance.least_atol) if is_float(actual) else None,
        passing_rtol=_rounded_up(distance.least_rtol) if is_float(actual) else None,
    )
    return distance, (mismatch,)


def _rounded_up(value: float) -> float | None:
    """To two digits, and past the value, so that the tolerance passes as printed."""
    if not 1e-300 < value < 1e300:
        return None
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / unit + 1e-6) + 1) * unit:.2g}")
