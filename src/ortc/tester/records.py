"""Results as the document that is printed as JSON, and read back as a baseline."""

import platform
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any, get_args

import numpy as np

from .. import __version__
from .._cores import usable_cores
from .._library import library
from .result import Result, Status


def to_document(results: Sequence[Result]) -> dict[str, Any]:
    """The results, and what they were measured with, for `json.dump`. Times are in milliseconds."""
    counts = count_statuses(results)
    return {
        "results": list(map(result_record, results)),
        "summary": {status.replace(" ", "_"): count for status, count in counts.items()},
        **conditions(result.provider for result in results),
    }


def count_statuses(results: Iterable[Result]) -> dict[str, int]:
    """How many results have each status."""
    counts = Counter(result.status for result in results)
    return {status: counts[status] for status in get_args(Status)}


def conditions(providers: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The versions and the machine in use, with the packages of any plugin providers."""
    versions = {
        "ortc": __version__,
        "onnxruntime": library().version,
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
    for package in sorted({f"onnxruntime-ep-{name}" for name in providers}):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    machine = {
        "system": platform.system(),
        "architecture": platform.machine(),
        "cores": usable_cores(),
    }
    return {"versions": versions, "machine": machine}


def run_times(result: Result) -> dict[str, float]:
    """The statistics of a result's timed runs, in seconds. High percentiles need 100 runs."""
    if not (timing := result.timing):
        return {}
    percents = [50, 90, 95, 99] if len(timing.runs) >= 100 else [50, 90]
    return {
        "total": timing.total,
        "mean": timing.mean,
        "min": min(timing.runs),
        "max": max(timing.runs),
        **{f"p{percent}": timing.percentile(percent) for percent in percents},
    }


def result_record(result: Result) -> dict[str, Any]:
    """One entry of the document's "results"."""
    kept = ["name", "provider", "options", "threads", "callers", "config", "dimensions", "shapes"]
    kept += ["status", "error", "warnings", "unchecked", "nodes", "cpu_share"]
    times = {"load": result.load_time, "warmup": result.warmup_time, **run_times(result)}
    timing, change = result.timing, result.change
    operators = result.profile.by_operator() if result.profile else []
    return {
        **{name: getattr(result, name) for name in kept},
        "mismatches": list(map(asdict, result.mismatches)),
        **{f"{name}_ms": seconds and seconds * 1e3 for name, seconds in times.items()},
        "cpu_time": timing and timing.cpu_time and timing.cpu_time * 1e3,
        "runs_per_second": timing and timing.throughput,
        "peak_memory_bytes": result.peak_memory,
        "baseline": change
        and {
            "p50_ms": change.baseline_median * 1e3,
            "slowdown_percent": change.slowdown,
            "least_slowdown_percent": change.least_slowdown,
            "cpu_slowdown_percent": change.cpu_slowdown,
        },
        "operators": [
            {"op_type": op_type, "calls": calls, "total_ms": seconds * 1e3, "share": share}
            for op_type, calls, seconds, share in operators
        ],
        "runs_ms": [seconds * 1e3 for seconds in timing.runs] if timing else [],
    }
