"""The result of `ortc compare`, for people and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ..tester import Comparison, Difference, Origin
from .figures import bar, format_shapes, format_size
from .table import print_table
from .terminal import as_flags, printable

_HEADER = "operator", "shape", "max error", "relative", "cosine", "", ""
_NUMBERS = range(2, 5)
_BAR = 10
_SMALLEST_FULL_BAR = 1e-3  # so that mere rounding does not look alarming


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    """Everything, for JSON."""

    def entry(difference: Difference) -> dict[str, Any]:
        return {**asdict(difference), "differs": difference.differs}

    first, steepest = comparison.first_difference, comparison.steepest_rise
    return {
        "status": "passed" if comparison.passed else "failed",
        **asdict(comparison),
        "outputs": list(map(entry, comparison.outputs)),
        "layers": list(map(entry, comparison.layers)),
        "first_difference": first and entry(first),
        "steepest_rise": steepest and entry(steepest),
    }


def print_comparison(comparison: Comparison) -> None:
    """The findings come last, where a long list of layers leaves them in view."""
    sides = [("A", comparison.a), ("B", comparison.b), ("inputs", format_shapes(comparison.shapes))]
    print_table([row for row in sides if row[1]])
    if comparison.layers:
        _print_layers(comparison.layers)
    print()
    print_table([_row(output, "") for output in comparison.outputs], [*_HEADER, "output"], _NUMBERS)
    print()
    for line in _findings(comparison):
        print(printable(as_flags(line)))


def _print_layers(layers: Sequence[Difference]) -> None:
    errors = [error for d in layers if (error := d.relative_error) and math.isfinite(error)]
    full = max([*errors, _SMALLEST_FULL_BAR])
    # The square root leaves small errors visible beside one that is far larger.
    rows = [
        _row(layer, bar(math.sqrt((layer.relative_error or 0) / full), _BAR))
        for layer in layers
        if layer.differs or layer.element != "int64"
    ]
    print()
    print_table(rows, [*_HEADER, "tensor"], _NUMBERS)
    if hidden := len(layers) - len(rows):
        print(f"not listed: {hidden} of type int64, such as shapes, which are equal")


def _row(difference: Difference, error_bar: str) -> list[str]:
    error, cosine = difference.relative_error, difference.cosine
    sides = [side for side, count in zip("AB", difference.not_finite, strict=True) if count]
    verdict = "differs" if difference.differs else ""
    return [
        difference.operator,
        format_size(difference.shape),
        "" if difference.max_error is None else f"{difference.max_error:.2g}",
        "" if error is None else f"{error:.2g}",
        "" if cosine is None else f"{cosine:.6f}",
        error_bar,
        f"NaN or inf in {', '.join(sides)}" if sides else verdict,
        difference.name,  # last, since names can be wider than the terminal
    ]


def _node(place: Difference | Origin) -> str:
    if place.node:
        return f"{place.operator} {place.node!r}, which makes {place.name!r}"
    return f"the {place.operator or 'node'} that makes {place.name!r}"


def _findings(comparison: Comparison) -> Iterator[str]:
    yield from map(str, comparison.mismatches)
    if first := comparison.first_difference:
        yield f"The first node that differs is {_node(first)}."
    if first and (steepest := comparison.steepest_rise) and steepest != first:
        yield f"The error rises most at {_node(steepest)}."
    if origin := comparison.first_not_finite:
        yield f"The first node that makes NaN or infinity, in {origin.side}, is {_node(origin)}."
    if names := comparison.vanishes_with:
        which = (
            repr(names[0]) if len(names) == 1 else f"the tensors from {names[0]!r} to {names[-1]!r}"
        )
        yield (
            f"The difference vanishes on exposing {which}. That undoes a fusion or another "
            "optimization there, which is the likely cause."
        )
    differing = sum(output.differs for output in comparison.outputs)
    if comparison.passed:
        yield "passed: the outputs match" + (", though inner tensors differ" if first else "")
    elif not differing:
        yield (
            "failed: the outputs match, but only one side makes NaN or infinity on the way. "
            "The CPU can hide an overflow of float16 that a GPU would not."
        )
    else:
        hint = "" if comparison.layers else "; --layers shows where that begins"
        count = len(comparison.outputs)
        which = f"{differing} of {count} outputs differ" if count > 1 else "the output differs"
        yield f"failed: {which}{hint}"
