"""How many cores this process may use. The runtime's own count ignores both limits."""

import math
import os
from collections.abc import Collection, Iterator
from pathlib import Path


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quotas of this process's cgroups and of their parents, in cores."""
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        for ancestor in Path(group.lstrip("/"), "_").parents:
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
            match _words(folder / "cpu.max") or version_1:
                case [quota, period] if quota.isdigit():
                    yield int(quota) / int(period)


def _allowed() -> Collection[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return range(os.cpu_count() or 1)


def usable_cores(root: Path = Path("/")) -> int:
    """The logical cores that the process's affinity and CPU quota leave it."""
    return min([len(_allowed()), *map(math.ceil, _quotas(root))])


def default_threads(root: Path = Path("/")) -> int:
    """One thread a physical core, within the limits. 0 leaves that count to the runtime."""
    cores = usable_cores(root)
    if cores == os.cpu_count():
        return 0
    physical = set()
    for cpu in _allowed():
        siblings = _words(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        physical.add(siblings[0] if siblings else str(cpu))
        if len(physical) == cores:
            break
    return len(physical)
