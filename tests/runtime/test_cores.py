import os

import pytest

from ortc._cores import default_threads


@pytest.mark.parametrize(
    ("allowed", "quota", "threads"),
    [
        (range(16), "max", 0),  # for the runtime's own choice, which is 8
        (range(16), 12, 8),
        (range(16), 3, 3),
        (range(15), "max", 8),
        ({0, 8, 1, 9}, "max", 2),
        ({0, 1, 2, 3}, "max", 4),
    ],
)
def test_a_limit_never_adds_threads(tmp_path, monkeypatch, allowed, quota, threads):
    """On a machine of 8 cores, each of which is the logical cores N and N + 8."""
    topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    files = {topology.format(cpu): f"{cpu % 8},{cpu % 8 + 8}" for cpu in range(16)}
    files |= {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": f"{quota} 1"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed), raising=False)
    assert default_threads(tmp_path) == threads
