"""Difference: how far apart two runs are at one tensor, and whether that is too far."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import InvalidArgument
from ..model.dimensions import is_cache
from .mismatch import Mismatch, compare_tensors, element_name, find_mismatches
from .tolerances import Tolerance
from .values import count_not_finite, is_float, is_numeric

_MASKED = -1e4  # the mildest score with which exporters hide a position from Softmax


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One tensor of B against the same of A.

    The errors and the cosine cover the places where both are finite. They are None for text, and
    for shapes that differ. Over several samples they are the worst. `node` and `operator` are A's,
    or B's where it quantises the tensor, and empty for an .ort file.
    """

    name: str
    node: str = ""
    operator: str = ""
    element: str = ""  # A's element type; empty for what is no tensor
    shape: tuple[int, ...] | None = None
    max_error: float | None = None
    relative_error: float | None = None  # the length of the difference, over that of A's tensor
    cosine: float | None = None
    not_finite: tuple[int, int] = (0, 0)  # how many values are NaN or infinite, in A and in B
    mismatches: tuple[Mismatch, ...] = ()  # none if it is within the tolerance
    # The rest is for outputs alone.
    worst_sample: str = ""
    mean_relative_error: float | None = None
    mean_cosine: float | None = None
    agreement: float | None = None  # the share of equal top-1 answers, or of equal labels

    @property
    def differs(self) -> bool:
        """Whether it is outside the tolerance."""
        return bool(self.mismatches)

    @property
    def is_equally_finite(self) -> bool:
        """Whether both sides have as many NaNs and infinities."""
        return self.not_finite[0] == self.not_finite[1]

    def failing(self, actual: str, expected: str) -> Self:
        """The same, with one more mismatch."""
        mismatch = Mismatch(output=self.name, actual=actual, expected=expected)
        return replace(self, mismatches=(*self.mismatches, mismatch))


def _measure(name: str, a: Any, b: Any, tolerance: Tolerance) -> Difference:
    """Numbers are compared by value, so that a float16 model can stand against a float32 one."""
    found = Difference(name=name, not_finite=(count_not_finite(a), count_not_finite(b)))
    if isinstance(a, np.ndarray):
        found = replace(found, element=element_name(a), shape=a.shape)
    if not (is_numeric(a) and is_numeric(b) and (a.shape, is_float(a)) == (b.shape, is_float(b))):
        return replace(found, mismatches=tuple(find_mismatches(name, b, a, tolerance)))
    if a.dtype == b.dtype and np.array_equal(a, b):  # most are, and this takes a tenth of the time
        return replace(found, max_error=0.0, relative_error=0.0, cosine=1.0)
    distance, mismatches = compare_tensors(name, b, a, tolerance)
    return replace(
        found,
        max_error=distance.max_error,
        relative_error=distance.relative_error,
        cosine=distance.cosine,
        mismatches=mismatches,
    )


@dataclass(frozen=True)
class Standard:
    """What B must meet. Where a given limit has a meaning, it replaces the tolerance."""

    tolerance: Tolerance
    min_cosine: float | None = None
    min_agreement: float | None = None

    def __post_init__(self) -> None:
        for name, low in ("min_cosine", -1), ("min_agreement", 0):
            if (limit := getattr(self, name)) is not None and not low <= limit <= 1:
                raise InvalidArgument(f"`{name}` is from {low} to 1, not {limit}")

    @property
    def has_limits(self) -> bool:
        return self.min_cosine is not None or self.min_agreement is not None

    def of_layer(self, name: str, a: Any, b: Any) -> Difference:
        """An inner tensor, or an output that `min_cosine` applies to."""
        if self.min_cosine is not None:
            a, b = _as_table(a), _as_table(b)
        a, b = _without_masks(a, b)
        found = _measure(name, a, b, self.tolerance)
        is_comparable = found.max_error is not None and found.is_equally_finite
        return self.by_cosine(found) if is_comparable and _is_vector(a) else found

    def by_cosine(self, found: Difference) -> Difference:
        if self.min_cosine is None:
            return found
        found, cosine = replace(found, mismatches=()), found.cosine or 0
        if cosine + 1e-12 >= self.min_cosine:  # rounding can leave it a little below 1
            return found
        return found.failing(f"a cosine of {cosine:.6f}", f"at least {self.min_cosine:g}")

    def of_output(self, name: str, a: Any, b: Any) -> Difference:
        """Whether `min_agreement` is met is left open, as only all samples together can tell."""
        if self.min_cosine is not None and _is_vector(_as_table(a)):
            return self.of_layer(name, a, b)
        found = _measure(name, a, b, self.tolerance)
        if self.min_agreement is None or not found.is_equally_finite:
            return found
        is_covered = self.agreement(name, a, b).size or (is_cache(name) and _is_alike(a, b))
        return replace(found, mismatches=()) if is_covered else found

    @staticmethod
    def agreement(name: str, a: Any, b: Any) -> np.ndarray:
        """Whether each answer in an output is the same on both sides. There may be none."""
        a, b = _as_table(a), _as_table(b)
        if is_cache(name) or not _is_alike(a, b):
            return np.empty(0, bool)
        return np.asarray(_answers(a) == _answers(b))


def _is_alike(a: Any, b: Any) -> bool:
    """Whether they are tensors of one shape, with the same kind of answers."""
    are_tensors = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return are_tensors and a.shape == b.shape and _has_scores(a) == _has_scores(b)


@np.errstate(all="ignore")
def _without_masks(a: Any, b: Any) -> tuple[Any, Any]:
    """With 0 where both hide a score, as attention does.

    A mask's huge values would drown all others, and in float16 they become smaller or infinite.
    """
    if not (is_float(a) and is_float(b) and a.shape == b.shape and a.dtype.kind == "f"):
        return a, b
    if not (is_mask := (a <= -1e30) | (a == -1e9)).any():
        return a, b
    hidden = is_mask & (b <= _MASKED) & (np.isfinite(a) | np.isfinite(b))
    return np.where(hidden, np.zeros_like(a), a), np.where(hidden, np.zeros_like(b), b)


def _has_scores(value: Any) -> bool:
    return is_float(value) or _is_vector(value)


def _is_vector(value: Any) -> bool:
    """Whether a cosine says anything of it. It does of bytes, such as pixels, but not of labels."""
    is_bytes = is_numeric(value) and value.dtype.name in ("uint8", "int8")
    return (is_float(value) or is_bytes) and value.size > 1


def _as_table(value: Any) -> Any:
    """A classifier's maps from label to score, as scikit-learn's converter gives them."""
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        return np.array([[row[label] for label in sorted(row)] for row in value], np.float32)
    return value


def _answers(value: np.ndarray) -> np.ndarray:
    """The labels themselves, or the best class of each item, token or pixel. There may be none."""
    if not _has_scores(value):
        return value
    shape, axis = value.shape, -1
    if len(shape) >= 4:  # the classes are the channels, which come first or last
        looks_last = shape[1] == shape[2] or shape[-1] < shape[1]
        axis = -1 if looks_last and shape[-2] != shape[-1] else 1
    if not (value.size and shape and shape[axis] > 1) or value.dtype.kind == "c":
        return np.empty(0)
    return np.asarray((value if value.dtype.kind in "iuf" else value.astype("f")).argmax(axis))
