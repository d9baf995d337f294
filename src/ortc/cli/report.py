"""The results of `ortc test` and `ortc bench`, as tables for people."""

import os
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..tester import Result, Timing
from ..tester.records import count_statuses, run_times
from .figures import bar, format_shapes
from .table import print_table
from .terminal import as_flags, format_bytes, printable

_BINS, _BAR = 8, 30


def print_results(results: Sequence[Result]) -> None:
    """A row for each result. For one case, its times follow in detail.

    The error of a lone result is left to the caller, since it belongs on stderr.
    """
    if len({result.name for result in results}) > 1:
        _print_cases(results)
        print("\n" + ", ".join(f"{n} {status}" for status, n in count_statuses(results).items()))
    elif len(results) > 1:
        _print_one_case(results)
    elif results[0].timing or results[0].mismatches:
        _print_one_case([replace(results[0], error=None)])


def _label(result: Result) -> str:
    """The provider, with whatever tells this row from another of the same provider."""
    options = ",".join(f"{key}={value}" for key, value in result.options.items())
    provider = f"{result.provider}:{options}" if options else result.provider
    return f"{provider}, {_counted(result.threads, 'thread')}" if result.threads else provider


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _ran_on(result: Result) -> str:
    others = [name for name in result.nodes if name != "cpu"]
    if result.provider == "cpu" or result.cpu_share is None:
        return "cpu" if result.nodes else ""
    if not others:
        return "cpu (100% of nodes)"
    cpu_nodes = result.nodes.get("cpu", 0)
    share = f"{result.cpu_share:.0%}" if not cpu_nodes or result.cpu_share >= 0.01 else "<1%"
    return f"{', '.join(others)} ({share} of nodes on cpu)"


def _print_problems(results: Sequence[Result], by_name: bool) -> None:
    for result in results:
        lines = [*map(str, result.mismatches), *filter(None, [result.error])]
        if result.unchecked and result.status != "not checked" and not result.error:
            lines.append(f"not checked, with no expected value: {', '.join(result.unchecked)}")
        where = f"{result.name} on {_label(result)}" if by_name else _label(result)
        for line in lines:
            print("\n" + printable(f"{where}: {as_flags(line)}"))


def _print_rows(results: Sequence[Result], first_column: int) -> None:
    header = ["case", "provider", "result", "ran on", "load", "warm-up", "P50"]
    header += ["baseline", "change"] if any(result.change for result in results) else []
    rows = []
    for result in results:
        times = [result.load_time, result.warmup_time, run_times(result).get("p50")]
        row = [result.name, _label(result), result.status, _ran_on(result), *map(_duration, times)]
        if change := result.change:
            row += [_duration(change.baseline_median), f"{change.slowdown:+.1f}%"]
        rows.append(row[first_column:])
    print_table(rows, header[first_column:], range(4 - first_column, len(header)))


def _print_cases(results: Sequence[Result]) -> None:
    paths = [os.path.abspath(result.name) for result in results]
    if len({os.path.splitdrive(path)[0] for path in paths}) == 1:
        root = os.path.commonpath(paths)
        root = os.path.dirname(root) if root in paths else root  # a case with others inside it
        results = [replace(result, name=os.path.relpath(result.name, root)) for result in results]
    _print_rows(results, first_column=0)
    _print_problems(results, by_name=True)


def _print_one_case(results: Sequence[Result]) -> None:
    fed = next((result.shapes for result in results if result.shapes), {})
    print(printable(", ".join(filter(None, [results[0].name, format_shapes(fed)]))), end="\n\n")
    _print_rows(results, first_column=1)
    for result in results:
        if result.timing:
            _print_timing(result, result.timing)
    _print_problems(results, by_name=False)


def _print_timing(result: Result, timing: Timing) -> None:
    rate = format(timing.throughput, ",.1f" if timing.throughput >= 1 else ".2g")
    facts = [_counted(len(timing.runs), "run"), f"{rate} a second"]
    facts += [f"peak memory {format_bytes(result.peak_memory)}"] if result.peak_memory else []
    print("\n" + printable(f"{_label(result)}: {', '.join(facts)}"))
    times = run_times(result)
    titles = [name.upper() if name.startswith("p") else name for name in times]
    print_table([list(map(_duration, times.values()))], titles, range(len(titles)))
    if len(timing.runs) > 1:
        print()
        print_table(_histogram(timing), numbers=range(2))
    if result.profile:
        operators = result.profile.by_operator()
        rows = [[op, f"{n:,}", _duration(t), f"{share:.1%}"] for op, n, t, share in operators]
        print()
        print_table(rows, ["operator", "calls", "time", "share"], range(1, 4))


def _histogram(timing: Timing) -> list[list[str]]:
    """The bins grow geometrically, so that one slow run does not squeeze the rest into one."""
    low, bins = min(timing.runs), min(_BINS, len(timing.runs))
    growth = (max(timing.runs) / low) ** (1 / bins)
    starts = [low * growth**index for index in range(bins)]
    counts = Counter(starts[bisect(starts, run) - 1] for run in timing.runs)
    most = max(counts.values())
    return [
        [f"from {_duration(start)}", f"{counts[start]:,}", bar(counts[start] / most, _BAR)]
        for start in starts
    ]
