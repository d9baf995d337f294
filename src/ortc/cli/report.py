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


def _print_cases(results: Sequence["Result"]) -> None:
    root = os.path.commonpath([os.path.abspath(result.name) for result in results])
    results = [replace(result, name=os.path.relpath(result.name, root)) for result in results]
    rows = [
        [
            r.name,
            r.provider,
            r.status,
            _ran_on(r),
            *map(_duration, map(_times(r).get, ["load", "p50"])),
        ]
        for r in results
    ]
    print_table(rows, ["case", "provider", "result", "ran on", "load", "P50"], numbers=range(4, 6))
    _print_problems(results, by_name=True)


def _print_one_case(results: Sequence["Result"]) -> None:
    """One row a provider, in two tables, so that each fits a terminal."""
    print(printable(results[0].name), end="\n\n")
    rows = [
        [r.provider, r.status, _ran_on(r), _duration(r.load_time), _duration(r.warmup_time),
         format_bytes(r.peak_memory) if r.peak_memory else ""]
        for r in results
    ]  # fmt: skip
    print_table(
        rows, ["provider", "result", "ran on", "load", "warm-up", "peak memory"], range(3, 6)
    )

    timed = [(result, result.timing) for result in results if result.timing]
    if timed:
        names = list({name: None for result, _ in timed for name in _times(result)})[2:]
        rows = [
            [r.provider, f"{len(t.runs):,}", f"{t.throughput:,.{int(t.throughput < 100)}f}"]
            + [_duration(_times(r).get(name)) for name in names]
            for r, t in timed
        ]
        titles = [name.upper() if name[0] == "p" else name for name in names]
        print()
        print_table(rows, ["provider", "runs", "runs/s", *titles], range(1, len(rows[0])))
    for result, timing in timed:
        if len(timing.runs) > 1:
            print()
            print_table(_histogram(timing), [printable(result.provider), "runs", ""], range(2))
        if result.profile:
            operators = result.profile.by_operator()
            rows = [[op, f"{n:,}", _duration(t), f"{share:.1%}"] for op, n, t, share in operators]
            print()
            print_table(rows, ["operator", "calls", "time", "share"], range(1, 4))
    _print_problems(results, by_name=False)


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
