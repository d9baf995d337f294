"""Difference: how far apart two runs are at one tensor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .distance import measure_distance
from .floats import count_not_finite, is_float, is_numeric
from .mismatch import Mismatch, element_name, find_mismatches, mismatch_at
from .tolerances import Tolerance


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One tensor of B against the same of A.

    The errors and the cosine cover the places where both are finite. They are None for text, and
    for shapes that differ. `node` and `operator` are A's, and empty for an .ort file.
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

    @property
    def differs(self) -> bool:
        """Whether it is outside the tolerance."""
        return bool(self.mismatches)


def measure_difference(name: str, a: Any, b: Any, tolerance: Tolerance) -> Difference:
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
