"""How far one tensor of numbers is from another of the same shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .tolerances import MOST_SHARE, Tolerance
from .values import is_float, is_residue, largest_finite

_CHUNK = 2**14  # the copies in double precision stay in the cache, however large the tensors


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


@np.errstate(all="ignore")
def measure_distance(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Distance:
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
