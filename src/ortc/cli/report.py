"""The results of `ortc test` and `ortc bench`, as tables for people."""

import os
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..runtime.profiling import Profile
from ..tester import Result, Timing
from ..tester.records import count_statuses, run_times
from .figures import bar, format_shapes
from .table import print_table
from .terminal import as_flags, format_bytes, printable

_BINS, _BAR = 8, 30
_FEWEST_FOR_HISTOGRAM = 50


def print_results(results: Sequence[Result]) -> None:
    """A row for each result. For one case, its times follow in detail.

    The error of a lone result is left to the caller, since it belongs on stderr.
    """
    if len({(result.name, _sizes(result)) for result in results}) > 1:
        _print_cases(results)
        counts = count_statuses(results)
        if counts["not checked"] < len(results):
            print("\n" + ", ".join(f"{count} {status}" for status, count in counts.items()))
    elif len(results) > 1:
        _print_one_case(results)
    elif results[0].timing or results[0].mismatches:
        _print_one_case([replace(results[0], error=None)])


def _label(result: Result) -> str:
    """The provider, with whatever tells this row from another of the same provider."""
    options = ",".join(f"{key}={value}" for key, value in result.options.items())
    provider = f"{result.provider}:{options}" if options else result.provider
    return f"{provider}, {_counted(result.threads, 'thread')}" if result.threads else provider


def _sizes(result: Result) -> str:
    return " ".join(f"{name}={size}" for name, size in result.dimensions.items())


def _where(result: Result) -> str:
    provider = result.provider and f"on {_label(result)}"
    return " ".join(filter(None, [result.name, _sizes(result), provider]))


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
            lines.append(f"not checked: {', '.join(result.unchecked)}")
        where = _where(result) if by_name else _label(result)
        for line in lines:
            print("\n" + printable(f"{where}: {as_flags(line)}"))


def _print_rows(results: Sequence[Result], first_column: int) -> None:
    header = ["name", "sizes" if any(map(_sizes, results)) else "", "provider", "result", "ran on"]
    header += ["load", "warm-up", "P50", "CPU time"]
    header += ["baseline", "change"] if any(result.change for result in results) else []
    rows = []
    for result in results:
        times = [result.load_time, result.warmup_time, run_times(result).get("p50")]
        times.append(result.timing.cpu_time if result.timing else None)
        row = [result.name, _sizes(result), _label(result), result.status, _ran_on(result)]
        row += map(_duration, times)
        if change := result.change:
            row += [_duration(change.baseline_median), f"{change.slowdown:+.1f}%"]
        rows.append(row[first_column:])
    print_table(rows, header[first_column:], range(5 - first_column, len(header)))


def _print_cases(results: Sequence[Result]) -> None:
    paths = [os.path.abspath(result.name) for result in results]
    if len({os.path.splitdrive(path)[0] for path in paths}) == 1:
        root = os.path.commonpath(paths)
        root = os.path.dirname(root) if root in paths else root  # a case with others inside it
        results = [replace(result, name=os.path.relpath(result.name, root)) for result in results]
    _print_rows(results, first_column=0)
    for result in results:
        if result.profile:
            print("\n" + printable(_where(result)))
            _print_profile(result.profile)
    _print_problems(results, by_name=True)


def _print_one_case(results: Sequence[Result]) -> None:
    fed = next((result.shapes for result in results if result.shapes), {})
    print(printable(", ".join(filter(None, [results[0].name, format_shapes(fed)]))), end="\n\n")
    _print_rows(results, first_column=2)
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
    if len(timing.runs) >= _FEWEST_FOR_HISTOGRAM:
        print()
        print_table(_histogram(timing), numbers=range(2))
    if result.profile:
        print()
        _print_profile(result.profile)


def _print_profile(profile: Profile) -> None:
    rows = [
        [op, f"{n:,}", _duration(t), f"{share:.1%}"] for op, n, t, share in profile.by_operator()
    ]
    print_table(rows, ["operator", "calls", "time", "share"], range(1, 4))


def _histogram(timing: Timing) -> list[list[str]]:
    """The bins grow geometrically, so that one slow run does not squeeze the rest into one."""
    low = min(timing.runs)
    growth = (max(timing.runs) / low) ** (1 / _BINS)
    starts = [low * growth**index for index in range(_BINS)]
    counts = Counter(starts[bisect(starts, run) - 1] for run in timing.runs)
    most = max(counts.values())
    return [
        [f"from {_duration(start)}", f"{counts[start]:,}", bar(counts[start] / most, _BAR)]
        for start in starts
    ]
