"""Does an output equal the expected one, and if not, how far off is it?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..types import format_shape
from .tolerances import MOST_SHARE, Tolerance
from .values import is_float, is_residue, largest_finite

_CHUNK = 2**14  # the copies in double precision stay in the cache, however large the tensors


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


@dataclass
class Distance:
    """The errors and the cosine cover the places where both tensors are finite."""

    differing: int = 0  # the values outside the tolerance
    worst: int = 0  # the flat index of the one that is furthest outside
    least_atol: float = -math.inf  # that passes with rtol unchanged
    least_rtol: float = -math.inf  # that passes with atol unchanged
    max_error: float | None = None
    relative_error: float | None = None  # the length of the difference over the expected length
    cosine: float | None = None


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
        distance = _distance(actual, expected, tolerance)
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


@np.errstate(all="ignore")
def _distance(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Distance:
    """Floats are compared by value, whatever their width. Integers must be equal."""
    distance, inexact, atol = Distance(), is_float(actual), _absolute_tolerance(expected, tolerance)
    sums, start = np.zeros(4), 0
    for got, wanted in zip(_chunks(actual), _chunks(expected), strict=True):
        a, e = _widened(got), _widened(wanted)
        if inexact and tolerance.clamps_pixels:
            a = a.clip(0, 255)
        error = finite_error = abs(a - e)
        if not (finite := np.isfinite(error)).all():
            alike = (a == e) | (np.isnan(a) & np.isnan(e))
            error = np.where(finite, error, np.where(alike, 0, np.inf))
            a, e, finite_error = (np.where(finite, values, 0) for values in (a, e, error))
        if finite.any():
            distance.max_error = max(distance.max_error or 0, float(finite_error.max()))
        pairs = (finite_error, finite_error), (a, a), (e, e), (a, e)
        sums += [np.vdot(*pair).real for pair in pairs]

        size = abs(e)
        allowed = tolerance.rtol * size if inexact else 0
        wrong = error > atol + allowed if inexact else got != wanted
        if count := int(np.count_nonzero(wrong)):
            distance.differing += count
            excess = np.where(wrong, error - allowed, -np.inf)
            if (most := float(excess.max())) > distance.least_atol:
                distance.least_atol, distance.worst = most, start + int(excess.argmax())
            least_rtol = float(np.where(wrong, (error - atol) / size, 0).max())
            distance.least_rtol = max(distance.least_rtol, least_rtol)
        start += len(got)

    if distance.max_error is not None:
        apart, actual_length, expected_length = np.sqrt(sums[:3])
        distance.relative_error = float(apart and apart / expected_length)
        cosine = float(sums[3] / (actual_length * expected_length)) if apart else 1.0
        distance.cosine = cosine if math.isfinite(cosine) else None
    return distance


def _absolute_tolerance(expected: np.ndarray, tolerance: Tolerance) -> float:
    if not (is_float(expected) and (tolerance.share_of_largest or tolerance.shrinks)):
        return tolerance.atol
    atol, largest = tolerance.atol, max(map(largest_finite, _chunks(expected)), default=0)
    if tolerance.shrinks and not all(map(is_residue, _chunks(expected))):
        atol = min(atol, MOST_SHARE * largest)
    return max(atol, tolerance.share_of_largest * largest)


def _chunks(tensor: np.ndarray) -> Iterator[np.ndarray]:
    flat = tensor.ravel()
    return (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))


def _widened(values: np.ndarray) -> np.ndarray:
    return values.astype(complex if values.dtype.kind == "c" else float, copy=False)


def _rounded_up(value: float) -> float | None:
    """To two digits, and past the value, so that the tolerance passes as printed."""
    if not 1e-300 < value < 1e300:
        return None
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / unit + 1e-6) + 1) * unit:.2g}")
