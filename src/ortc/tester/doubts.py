"""What an output holds, and why it may prove nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def is_numeric(value: object) -> bool:
    """Whether this is a tensor, and not one of strings."""
    return isinstance(value, np.ndarray) and value.dtype != object


def is_float(value: object) -> bool:
    """Whether this is a tensor of real or complex floats."""
    return isinstance(value, np.ndarray) and (
        "float" in value.dtype.name or value.dtype.kind == "c"
    )


def _tensors_in(value: Any) -> list[np.ndarray]:
    if isinstance(value, list):
        return [tensor for item in value for tensor in _tensors_in(item)]
    if isinstance(value, dict):
        value = np.array(list(value.values()))
    return [value] if value is not None and value.size else []


def count_not_finite(value: Any) -> int:
    """The NaNs and infinities in a tensor, a sequence or a map."""
    floats = filter(is_float, _tensors_in(value))
    return sum(tensor.size - int(np.count_nonzero(np.isfinite(tensor))) for tensor in floats)


def _count(value: Any) -> int:
    return sum(tensor.size for tensor in _tensors_in(value))


def is_never_finite(value: Any) -> bool:
    return 0 < count_not_finite(value) == _count(value)


def _why_blank(name: str, value: Any) -> str | None:
    if not (tensors := _tensors_in(value)):
        return f"the output {name!r} is empty"
    first = tensors[0].item(0)
    if is_never_finite(value):
        what = "NaN" if all(np.isnan(tensor).all() for tensor in tensors) else "infinite or NaN"
    elif _count(value) > 1 and all((tensor == first).all() for tensor in tensors):
        what = f"{first:g}" if isinstance(first, float) else f"{first!r:.40}"
    else:
        return None
    return f"every value of the output {name!r} is {what}"


def is_constant_input(value: Any, feeds: Mapping[str, Any]) -> bool:
    """Whether the output holds just the one number with which an input is filled."""
    filled = (x for x in feeds.values() if is_float(x) and x.size and (x == x.item(0)).all())
    return is_float(value) and value.size > 0 and any((value == x.item(0)).all() for x in filled)


def blank_outputs(outputs: Mapping[str, Any]) -> dict[str, str]:
    """The outputs that are empty, constant or never finite, each with that fact in words.

    A wrong model gives those as easily as a right one, as when a detector finds nothing in noise.
    """
    blank = {name: why for name, value in outputs.items() if (why := _why_blank(name, value))}
    others = [name for name in outputs if name not in blank]
    if blank and all(_count(outputs[name]) == 1 for name in others):  # such as a count of finds
        blank |= {name: f"the output {name!r} is a single value" for name in others}
    return blank
