"""The results of `ortc test` and `ortc bench`, for people and as JSON."""

import os
import sys
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from math import ceil
from typing import TYPE_CHECKING, Any

from .terminal import format_bytes, note, print_json, print_table, printable

if TYPE_CHECKING:
    from ..tester import Result, Timing

_STATUSES = "passed", "failed", "not supported", "not checked"
_BINS, _BAR = 8, 30


def report(results: Sequence["Result"], as_json: bool) -> int:
    """Returns the exit status."""
    counts = Counter[str](result.status for result in results)
    many_cases = len({result.name for result in results}) > 1
    if as_json:
        summary = {status.replace(" ", "_"): counts[status] for status in _STATUSES}
        print_json({"results": list(map(_document, results)), "summary": summary})
    elif many_cases:
        _print_cases(results)
        print("\n" + ", ".join(f"{counts[status]} {status}" for status in _STATUSES))
    elif len(results) > 1 or not results[0].error:
        _print_one_case(results)
    if len(results) == 1 and results[0].error:
        note(f"error: {results[0].error}")
    return 1 if counts["failed"] or counts["not supported"] else 0


def _times(result: "Result") -> dict[str, float | None]:
    times = {"load": result.load_time, "warmup": result.warmup_time}
    if timing := result.timing:
        percents = [50, 90, 95, 99] if len(timing.runs) >= 100 else [50, 90]
        times |= {"total": timing.total, "mean": timing.mean}
        times |= {"min": min(timing.runs), "max": max(timing.runs)}
        times |= {f"p{percent}": timing.percentile(percent) for percent in percents}
    return times


def _document(result: "Result") -> dict[str, Any]:
    kept = ["name", "provider", "status", "error", "unchecked", "nodes", "cpu_share"]
    timing, operators = result.timing, result.profile.by_operator() if result.profile else []
    return {
        **{name: getattr(result, name) for name in kept},
        "mismatches": list(map(asdict, result.mismatches)),
        **{f"{name}_ms": seconds and seconds * 1e3 for name, seconds in _times(result).items()},
        "runs_per_second": timing and timing.throughput,
        "peak_memory_bytes": result.peak_memory,
        "operators": [
            {"op_type": op_type, "calls": calls, "total_ms": seconds * 1e3, "share": share}
            for op_type, calls, seconds, share in operators
        ],
        "runs_ms": [seconds * 1e3 for seconds in timing.runs] if timing else [],
    }


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _ran_on(result: "Result") -> str:
    others = [name for name in result.nodes if name != "cpu"]
    if result.provider == "cpu" or result.cpu_share is None:
        return "cpu" if result.nodes else ""
    if not others:
        return "cpu (100% of nodes)"
    cpu_nodes = result.nodes.get("cpu", 0)
    share = f"{result.cpu_share:.0%}" if not cpu_nodes or result.cpu_share >= 0.01 else "<1%"
    return f"{', '.join(others)} ({share} of nodes on cpu)"


def _print_problems(results: Sequence["Result"], by_name: bool) -> None:
    for result in results:
        lines = [result.error] if result.error else list(map(str, result.mismatches))
        if result.unchecked and result.status != "not checked":
            lines.append(f"not checked, with no expected value: {', '.join(result.unchecked)}")
        where = f"{result.name} on {result.provider}" if by_name else result.provider
        for line in lines:
            print("\n" + printable(f"{where}: {line}"))


def _print_rows(results: Sequence["Result"], first_column: int) -> None:
    header = ["case", "provider", "result", "ran on", "load", "warm-up", "P50"][first_column:]
    rows = []
    for result in results:
        times = map(_duration, map(_times(result).get, ["load", "warmup", "p50"]))
        rows.append([result.name, result.provider, result.status, _ran_on(result), *times])
    print_table([row[first_column:] for row in rows], header, range(len(header) - 3, len(header)))


def _print_cases(results: Sequence["Result"]) -> None:
    root = os.path.commonpath([os.path.abspath(result.name) for result in results])
    results = [replace(result, name=os.path.relpath(result.name, root)) for result in results]
    _print_rows(results, first_column=0)
    _print_problems(results, by_name=True)


def _print_one_case(results: Sequence["Result"]) -> None:
    print(printable(results[0].name), end="\n\n")
    _print_rows(results, first_column=1)
    for result in results:
        if result.timing:
            _print_timing(result, result.timing)
    _print_problems(results, by_name=False)


def _print_timing(result: "Result", timing: "Timing") -> None:
    facts = [f"{len(timing.runs):,} runs", f"{timing.throughput:,.1f} a second"]
    facts += [f"peak memory {format_bytes(result.peak_memory)}"] if result.peak_memory else []
    print("\n" + printable(f"{result.provider}: {', '.join(facts)}"))
    names, times = zip(*list(_times(result).items())[2:], strict=True)
    titles = [name.upper() if name.startswith("p") else name for name in names]
    print_table([list(map(_duration, times))], titles, range(len(titles)))
    if len(timing.runs) > 1:
        print()
        print_table(_histogram(timing), numbers=range(2))
    if result.profile:
        operators = result.profile.by_operator()
        rows = [[op, f"{n:,}", _duration(t), f"{share:.1%}"] for op, n, t, share in operators]
        print()
        print_table(rows, ["operator", "calls", "time", "share"], range(1, 4))


def _histogram(timing: "Timing") -> list[list[str]]:
    """The bins grow geometrically, so that one slow run does not squeeze the rest into one."""
    low, bins = min(timing.runs), min(_BINS, len(timing.runs))
    growth = (max(timing.runs) / low) ** (1 / bins)
    starts = [low * growth**index for index in range(bins)]
    counts = Counter(starts[bisect(starts, run) - 1] for run in timing.runs)
    block = "█" if sys.stdout.encoding.lower() == "utf-8" else "#"
    scale = _BAR / max(counts.values())
    return [
        [f"from {_duration(start)}", f"{counts[start]:,}", block * ceil(counts[start] * scale)]
        for start in starts
    ]
