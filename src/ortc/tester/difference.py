"""Difference: how far apart two runs are at one tensor, and whether that is too far."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InvalidArgument
from .distance import measure_distance
from .doubts import count_not_finite, is_float, is_numeric
from .mismatch import Mismatch, element_name, find_mismatches, mismatch_at
from .tolerances import Tolerance

_CACHES = r"present|past_key_values"  # a decoder's outputs that are no answers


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


def _measure(name: str, a: Any, b: Any, tolerance: Tolerance) -> Difference:
    """Numbers are compared by value, so that a float16 model can stand against a float32 one."""
    found = Difference(name=name, not_finite=(count_not_finite(a), count_not_finite(b)))
    if isinstance(a, np.ndarray):
        found = replace(found, element=element_name(a), shape=a.shape)
    if not (is_numeric(a) and is_numeric(b) and (a.shape, is_float(a)) == (b.shape, is_float(b))):
        return replace(found, mismatches=tuple(find_mismatches(name, b, a, tolerance)))
    if a.dtype == b.dtype and np.array_equal(a, b):  # most are, and this takes a tenth of the time
        return replace(found, max_error=0.0, relative_error=0.0, cosine=1.0)
    distance = measure_distance(b, a, tolerance)
    return replace(
        found,
        max_error=distance.max_error,
        relative_error=distance.relative_error,
        cosine=distance.cosine,
        mismatches=(mismatch_at(distance, name, b, a),) if distance.differing else (),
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

    def of_layer(self, name: str, a: Any, b: Any) -> Difference:
        if self.min_cosine is not None:
            a, b = _as_table(a), _as_table(b)
        found = _measure(name, a, b, self.tolerance)
        if self.min_cosine is None or not (_is_comparable(found) and _is_vector(a)):
            return found
        # Rounding can leave the cosine of parallel tensors a little below 1.
        if (found.cosine or 0) + 1e-12 >= self.min_cosine:
            return replace(found, mismatches=())
        low = f"a cosine of {found.cosine or 0:.6f}", f"at least {self.min_cosine:g}"
        return replace(found, mismatches=(Mismatch(output=name, actual=low[0], expected=low[1]),))

    def of_output(self, name: str, a: Any, b: Any) -> tuple[Difference, np.ndarray]:
        """With whether each answer agrees, which only all samples together can judge."""
        found, agrees = self.of_layer(name, a, b), np.empty(0, bool)
        a, b = _as_table(a), _as_table(b)
        if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape):
            return found, agrees
        is_cache = re.match(_CACHES, name)
        if not is_cache and (first := _answers(a)).shape == (second := _answers(b)).shape:
            agrees = first == second
        has_cosine_limit = self.min_cosine is not None and _is_vector(a)
        is_covered = self.min_agreement is not None and (agrees.size or is_cache)
        if is_covered and not has_cosine_limit and found.not_finite[0] == found.not_finite[1]:
            found = replace(found, mismatches=())
        return found, agrees


def _is_comparable(found: Difference) -> bool:
    return found.max_error is not None and found.not_finite[0] == found.not_finite[1]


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
    if not (is_float(value) or _is_vector(value)):
        return value
    shape, axis = value.shape, -1
    if len(shape) >= 4:  # of the channels
        is_last = shape[-2] != shape[-1] and (shape[1] == shape[2] or shape[-1] < shape[1])
        axis = -1 if is_last else 1
    if not (value.size and shape and shape[axis] > 1) or value.dtype.kind == "c":
        return np.empty(0)
    return np.asarray((value if value.dtype.kind in "iuf" else value.astype("f")).argmax(axis))
