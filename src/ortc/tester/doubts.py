"""The outputs of a run that prove nothing, each with the reason in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime.core import Core
from .mismatch import find_mismatches
from .subject import Subject
from .tolerances import Tolerance
from .values import count_not_finite, count_values, is_float, is_residue, tensors_in

Named = Mapping[str, Any]


def blank_outputs(subject: Subject, outputs: Named) -> dict[str, str]:
    """Those that a wrong model gives as easily, as when a detector finds nothing in noise."""
    blank = {n: why for n, value in outputs.items() if (why := _why_blank(subject, n, value))}
    blank |= never_finite_outputs(outputs)
    others = [name for name in outputs if name not in blank]
    finds_nothing = blank.keys() - subject.constant_outputs
    if finds_nothing and all(count_values(outputs[name]) == 1 for name in others):  # as a count is
        blank |= {name: f"the output {name!r} is a single value" for name in others}
    return blank


def _why_blank(subject: Subject, name: str, value: Any) -> str | None:
    if not (tensors := tensors_in(value)):
        return f"the output {name!r} is empty"
    first = tensors[0].item(0)
    if count_values(value) > 1 and all((tensor == first).all() for tensor in tensors):
        shown = f"{first:g}" if isinstance(first, float) else f"{first!r:.40}"
        return f"every value of the output {name!r} is {shown}"
    if name in subject.constant_outputs:
        return f"the output {name!r} does not depend on the inputs' values"
    if subject.is_network and is_float(value) and is_residue(value):
        return f"the output {name!r} is 0, but for rounding"
    return None


def never_finite_outputs(outputs: Named) -> dict[str, str]:
    found = {}
    for name, value in outputs.items():
        if 0 < count_not_finite(value) == count_values(value):
            is_nan = all(np.isnan(tensor).all() for tensor in tensors_in(value))
            what = "NaN" if is_nan else "infinite or NaN"
            found[name] = f"every value of the output {name!r} is {what}"
    return found


def random_outputs(
    subject: Subject, core: Core, feeds: Named, outputs: Named, tolerance: Tolerance
) -> dict[str, str]:
    """Those that a second run gives differently."""
    if not subject.randomness:
        return {}
    again = core.run(feeds)
    differing = (n for n in outputs if any(find_mismatches(n, again[n], outputs[n], tolerance)))
    return dict.fromkeys(differing, subject.randomness)
