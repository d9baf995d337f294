"""Numbers as the reports show them."""

import sys
from collections.abc import Mapping, Sequence
from math import ceil

from ..types import format_shape

_MOST_ITEMS = 4


def bar(share: float, width: int) -> str:
    """A bar that is `width` characters long for a share of 1, and never empty above 0."""
    block = "█" if sys.stdout.encoding.lower() == "utf-8" else "#"
    return block * ceil(min(1, max(0, share)) * width)


def some(items: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    rest = len(items) - _MOST_ITEMS
    return ", ".join(items[:_MOST_ITEMS]) + (f" and {rest} more" if rest > 0 else "")


def format_shapes(shapes: Mapping[str, Sequence[int]]) -> str:
    """The first few inputs, each with its shape."""
    return some([f"{name} {format_shape(tuple(shape))}" for name, shape in shapes.items()])


def format_size(shape: Sequence[int] | None) -> str:
    """A shape for a narrow column, as in 1x3x224x224."""
    return "?" if shape is None else "x".join(map(str, shape)) or "scalar"


def format_count(count: int) -> str:
    """A large count to three digits, as in 1.23 G."""
    rounded = float(f"{count:.3g}") if count < 10**15 else count
    for unit, size in ("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3):
        if size <= rounded < 1000 * size:
            return f"{rounded / size:g} {unit}"
    return f"{count:,}"
