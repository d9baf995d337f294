"""Timing runs, and the memory that they take."""

import ctypes
import itertools
import math
import re
import sys
import threading
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter, process_time

# Called with what is going on, how many steps are done, and of how many.
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Timing:
    """In seconds. `elapsed` is by the clock; with several callers it is less than `total`."""

    runs: Sequence[float] = field(repr=False)
    elapsed: float
    cpu_time: float | None = None  # of a run on average, on all threads together

    @property
    def total(self) -> float:
        """The sum of the runs' times."""
        return math.fsum(self.runs)

    @property
    def mean(self) -> float:
        """The average time of a run."""
        return self.total / len(self.runs)

    @property
    def throughput(self) -> float:
        """Runs a second."""
        return len(self.runs) / self.elapsed

    def percentile(self, percent: float) -> float:
        """By nearest rank, so it is the time of a real run: 0 is the fastest, 100 the slowest."""
        return sorted(self.runs)[max(0, math.ceil(len(self.runs) * percent / 100) - 1)]


def measure(
    run: Callable[[], object],
    count: int | None,
    duration: float | None,
    callers: int,
    report: Callable[[int], None],
) -> Timing:
    """Stops after `count` runs or `duration` seconds, whichever is given and comes first."""
    times, tickets, stop = array("d"), itertools.count(), threading.Event()
    limit, start, cpu_start = count or math.inf, perf_counter(), process_time()
    deadline = start + (duration or math.inf)

    def call(reports: bool) -> None:
        next_report = start
        try:
            while not stop.is_set() and next(tickets) < limit:
                before = perf_counter()
                run()
                after = perf_counter()
                times.append(after - before)
                if after >= deadline:
                    break
                if reports and after >= next_report:
                    report(len(times))
                    next_report = after + 0.1
        finally:
            stop.set()

    with ThreadPoolExecutor(callers) as pool:
        others = [pool.submit(call, False) for _ in range(callers - 1)]
        call(True)  # on this thread, where Ctrl-C reaches the run
        for other in others:
            other.result()
    return Timing(times, perf_counter() - start, (process_time() - cpu_start) / len(times))


def reset_peak_memory() -> None:
    """Only Linux can do this."""
    if sys.platform == "linux":
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


class _MemoryCounters(ctypes.Structure):
    """Windows' PROCESS_MEMORY_COUNTERS."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("page_faults", ctypes.c_uint32),
        ("peak_working_set", ctypes.c_size_t),
        ("others", ctypes.c_size_t * 7),
    )


def peak_memory() -> int | None:
    """The process's highest resident bytes: on Linux since the reset, elsewhere since its start."""
    if sys.platform == "linux":
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else None
    if sys.platform == "win32":
        counters, this_process = _MemoryCounters(), ctypes.c_void_p(-1)
        query = ctypes.WinDLL("kernel32").K32GetProcessMemoryInfo
        succeeded = query(this_process, ctypes.byref(counters), ctypes.sizeof(counters))
        return int(counters.peak_working_set) if succeeded else None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes on macOS
