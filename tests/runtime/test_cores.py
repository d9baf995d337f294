import os

import pytest

from ortc._cores import default_threads, usable_cores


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


@pytest.mark.parametrize(
    ("cgroup", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "3:cpu,cpuacct:/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "9", "cpu,cpuacct/cpu.cfs_period_us": "9"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, None),
    ],
)
def test_a_cgroup_quota_limits_the_threads(tmp_path, cgroup, files, cores):
    files = {"proc/self/cgroup": cgroup, **{f"sys/fs/cgroup/{n}": v for n, v in files.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == (cores or usable_cores(tmp_path / "no limits"))
