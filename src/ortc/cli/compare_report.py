"""The result of `ortc compare`, for people and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ..tester import Comparison, Difference, Origin
from ..tester.subject import describe_node
from .figures import bar, format_shapes, format_size, some
from .table import print_table
from .terminal import as_flags, printable

_HEADER = "operator", "shape", "max error", "relative", "cosine", "", ""
_NUMBERS = range(2, 5)
_BAR = 10
_MOST_MISMATCHES = 6
_SMALLEST_FULL_BAR = 1e-3  # so that mere rounding does not look alarming


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    """Everything, for JSON."""

    def entry(difference: Difference) -> dict[str, Any]:
        return {**asdict(difference), "differs": difference.differs}

    first, steepest = comparison.first_difference, comparison.steepest_rise
    return {
        "status": comparison.status,
        **asdict(comparison),
        "outputs": list(map(entry, comparison.outputs)),
        "layers": list(map(entry, comparison.layers)),
        "first_difference": first and entry(first),
        "steepest_rise": steepest and entry(steepest),
    }


def print_comparison(comparison: Comparison, has_limits: bool) -> None:
    """The findings come last, where a long list of layers leaves them in view."""
    count, worst = comparison.samples, comparison.worst_sample
    facts = {
        "A": comparison.a,
        "B": comparison.b,
        "samples": f"{count:,}; the worst is {worst}" if count > 1 else worst,
        "inputs": format_shapes(comparison.shapes),
        "also": "a batch of 2" if comparison.tried_larger_batch else "",
    }
    print_table([row for row in facts.items() if row[1]])
    if comparison.layers:
        _print_layers(comparison.layers)
    print()
    _print_outputs(comparison)
    print()
    for line in _findings(comparison, has_limits):
        print(printable(as_flags(line)))


def _print_outputs(comparison: Comparison) -> None:
    several, rows = comparison.samples > 1, []
    for output in comparison.outputs:
        *figures, _, verdict, name = _row(output, "")
        means = [_figure(output.mean_relative_error, ".2g"), _figure(output.mean_cosine, ".6f")]
        verdict = "not checked" if name in comparison.unchecked else verdict
        agreement = _figure(output.agreement, ".1%")
        rows.append([*figures, *(means if several else []), agreement, verdict, name])
    header = [*_HEADER[:5], "agreement", "", "output"]
    if several:
        header[3:5] = "worst relative", "worst cosine", "mean relative", "mean cosine"
    print_table(rows, header, range(2, len(header) - 2))


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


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
    sides = [side for side, count in zip("AB", difference.not_finite, strict=True) if count]
    verdict = "differs" if difference.differs else ""
    return [
        difference.operator,
        format_size(difference.shape),
        _figure(difference.max_error, ".2g"),
        _figure(difference.relative_error, ".2g"),
        _figure(difference.cosine, ".6f"),
        error_bar,
        f"NaN or inf in {', '.join(sides)}" if sides else verdict,
        difference.name,  # last, since names can be wider than the terminal
    ]


def _node(place: Difference | Origin) -> str:
    return describe_node(place.operator, place.node, place.name)


def _findings(comparison: Comparison, has_limits: bool) -> Iterator[str]:
    mismatches = comparison.mismatches
    yield from map(str, mismatches[:_MOST_MISMATCHES])
    if len(mismatches) > _MOST_MISMATCHES:
        yield f"and {len(mismatches) - _MOST_MISMATCHES} more (see --json)"
    if has_limits and (others := [repr(m.output) for m in mismatches if m.index is not None]):
        yield (
            f"The tolerances still hold for {some(others)}: `min_cosine` is for vectors, and "
            "`min_agreement` for classes' scores and labels."
        )
    if first := comparison.first_difference:
        yield f"The first node that differs is {_node(first)}."
    if first and (steepest := comparison.steepest_rise) and steepest != first:
        yield f"The error rises most at {_node(steepest)}."
    if origin := comparison.first_not_finite:
        yield f"The first node that makes NaN or infinity, in {origin.side}, is {_node(origin)}."
    if names := comparison.vanishes_with:
        first_name, last_name = map(repr, (names[0], names[-1]))
        which = f"the tensors from {first_name} to {last_name}" if names[1:] else first_name
        yield (
            f"The difference vanishes on exposing {which}. That undoes a fusion or another "
            "optimization there, which is the likely cause."
        )
    differing = sum(output.differs for output in comparison.outputs)
    if comparison.status == "not checked":
        yield "not checked: these outputs prove little; try real samples, with `given`"
    elif comparison.passed:
        verdict = "are within the limits" if has_limits else "match"
        yield f"passed: the outputs {verdict}" + (", though inner tensors differ" if first else "")
        if comparison.unchecked:
            yield f"not checked: {some(list(map(repr, comparison.unchecked)))}"
    elif not differing:
        yield (
            "failed: the outputs match, but only one side makes NaN or infinity on the way. "
            "The CPU can hide an overflow of float16 that a GPU would not."
        )
    else:
        hint = "" if comparison.layers else "; --layers shows where that begins"
        count = len(comparison.outputs)
        which = f"{differing} of {count} outputs differ" if count > 1 else "the output differs"
        if not has_limits and any(mismatch.cosine for mismatch in mismatches):
            yield "To judge a quantised model, set `min_cosine` or `min_agreement`."
        yield f"failed: {which}{hint}"
