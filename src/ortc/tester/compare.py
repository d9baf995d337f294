"""Does an output equal the expected one, and if not, how far off is it?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..types import format_shape


@dataclass(frozen=True)
class Tolerance:
    """A float passes within `atol + rtol * abs(expected)`."""

    atol: float = 1e-3
    rtol: float = 1e-3
    share_of_largest: float = 0  # atol is at least this share of the largest expected value
    clamps_pixels: bool = False  # actual values are first clamped to 0-255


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
        actual, expected = (
            f"{v:.7g}" if isinstance(v, float) else repr(v) for v in (self.actual, self.expected)
        )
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


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        element = "string" if value.dtype == object else value.dtype.name
        return element + format_shape(value.shape)
    if isinstance(value, dict):
        return f"a map with the keys {sorted(value)}"
    return "none" if value is None else f"a sequence of {len(value)}"


def compare(name: str, actual: Any, expected: Any, tolerance: Tolerance) -> Iterator[Mismatch]:
    """A Mismatch for each tensor of this output that differs."""
    if _describe(actual) != _describe(expected):
        yield Mismatch(output=name, actual=_describe(actual), expected=_describe(expected))
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from compare(f"{name}[{index}]", pair[0], pair[1], tolerance)
    elif isinstance(expected, dict):
        got, wanted = (np.array([side[k] for k in sorted(side)]) for side in (actual, expected))
        yield from _compare_tensors(name, got, wanted, tolerance)
    elif expected is not None:
        yield from _compare_tensors(name, actual, expected, tolerance)


@np.errstate(all="ignore")
def _compare_tensors(
    name: str, actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance
) -> list[Mismatch]:
    shape, actual, expected = actual.shape, actual.ravel(), expected.ravel()
    atol, inexact = tolerance.atol, is_float(actual)
    if inexact:  # by value, whatever the width
        actual, expected = widened(actual), widened(expected)
        if tolerance.clamps_pixels:
            actual = actual.clip(0, 255)
        if tolerance.share_of_largest:
            largest = abs(expected).max(initial=0, where=np.isfinite(expected))
            atol = max(atol, tolerance.share_of_largest * largest)
        wrong = ~np.isclose(actual, expected, tolerance.rtol, atol, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return []

    figures: dict[str, Any] = {}
    excess = np.zeros(wrong.size)
    if actual.dtype.kind not in "OU":
        a, e = widened(actual), widened(expected)
        excess = error = np.nan_to_num(abs(a - e), nan=np.inf, posinf=np.inf)
        figures["cosine"] = cosine_similarity(a, e)
        if inexact:
            excess = np.where(np.isinf(error), np.inf, error - tolerance.rtol * abs(e))
            figures["passing_atol"] = _rounded_up(excess[wrong].max())
            figures["passing_rtol"] = _rounded_up(((error - atol) / abs(e))[wrong].max())
    worst = np.where(wrong, excess, -np.inf).argmax()
    mismatch = Mismatch(
        output=name,
        actual=actual.item(worst),
        expected=expected.item(worst),
        index=tuple(map(int, np.unravel_index(worst, shape))),
        differing=int(wrong.sum()),
        size=wrong.size,
        **figures,
    )
    return [mismatch]


def is_float(value: object) -> bool:
    """Whether this is a tensor of real or complex floats, of any width."""
    return isinstance(value, np.ndarray) and (
        "float" in value.dtype.name or value.dtype.kind == "c"
    )


def tensors_in(value: Any) -> list[np.ndarray]:
    """The tensor itself, or all that a sequence or a map holds."""
    if isinstance(value, list):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, dict):
        return [np.array(list(value.values()))]
    return [value] if isinstance(value, np.ndarray) else []


def describe_void(name: str, value: Any) -> str | None:
    """A warning if the output has floats and none is finite, so that a check proves nothing."""
    floats = [tensor for tensor in tensors_in(value) if is_float(tensor) and tensor.size]
    if not floats or any(np.isfinite(tensor).any() for tensor in floats):
        return None
    what = "NaN" if all(np.isnan(tensor).all() for tensor in floats) else "infinite or NaN"
    return f"every value of the output {name!r} is {what}"


def widened(array: np.ndarray) -> np.ndarray:
    """The same numbers, in double precision."""
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def cosine_similarity(a: np.ndarray, b: np.ndarray) -> float | None:
    """Of two flat arrays, over the places where both are finite. None if either is all zero."""
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = a[finite], b[finite]
    cosine = float(np.vdot(a, b).real / (np.linalg.norm(a) * np.linalg.norm(b)))
    return cosine if math.isfinite(cosine) else None


def _rounded_up(value: float) -> float | None:
    """To two digits, and past the value, so that the tolerance passes as printed."""
    if not 1e-300 < value < 1e300:
        return None
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / unit + 1e-6) + 1) * unit:.2g}")
