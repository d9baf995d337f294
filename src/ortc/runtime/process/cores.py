"""How many cores this process may use. The runtime's own count ignores both limits."""

import math
import os
from collections.abc import Iterator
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


def usable_cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *map(math.ceil, _quotas(root))])


def default_threads() -> int:
    """Without a limit this is 0, for the runtime's choice of one thread a physical core."""
    cores = usable_cores()
    return 0 if cores == os.cpu_count() else cores
