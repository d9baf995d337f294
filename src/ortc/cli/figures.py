"""Numbers as the reports show them."""

import sys
from math import ceil


def bar(share: float, width: int) -> str:
    """A bar that is `width` characters long for a share of 1, and never empty above 0."""
    block = "█" if sys.stdout.encoding.lower() == "utf-8" else "#"
    return block * ceil(min(1, max(0, share)) * width)


def format_count(count: int) -> str:
    """A large count to three digits, as in 1.23 G."""
    rounded = float(f"{count:.3g}") if count < 10**15 else count
    for unit, size in ("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3):
        if size <= rounded < 1000 * size:
            return f"{rounded / size:g} {unit}"
    return f"{count:,}"
