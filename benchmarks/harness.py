"""Taking turns, medians, and the rows of the table."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("ORTC_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
CANDY, FISH = DATA / "style/candy.onnx", DATA / "images/photos/fish_720.png"

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


class Row(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None = None  # the highest ratio that meets it
    unit: str = "s"
    noise: float = 0  # where both sides do the same work, and only chance tells them apart

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        target = ""
        if self.target is not None:
            verdict = "met" if ratio <= self.target + self.noise else "MISSED"
            target = f"≤ {self.target:g}{f' ± {self.noise}' if self.noise else ''}: {verdict}"
        ours, theirs = amount(self.ours, self.unit), amount(self.theirs, self.unit)
        return f"| {self.work} | {ours} | {self.peer} | {theirs} | {ratio:.2f} | {target} |"


def amount(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 1e6:,.0f} MB"
    prefix, scale = ("", 1) if value >= 1 else ("m", 1e3) if value >= 1e-3 else ("µ", 1e6)
    return f"{value * scale:.3g} {prefix}s"


def turns(names: list[str], rounds: int) -> list[str]:
    """Each goes first as often as the others."""
    return [names[(first + i) % len(names)] for first in range(rounds) for i in range(len(names))]


def time_calls(
    contenders: Mapping[str, Callable[[], object]], calls: int, rounds: int = 31, rest: float = 0
) -> dict[str, float]:
    """The median seconds a call. `rest` lets one contender's idle threads stop before the next."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for name in turns(list(contenders), rounds):
        call = contenders[name]
        time.sleep(rest)
        call()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(values) for name, values in times.items()}


def time_processes(
    commands: Mapping[str, list[object]], rounds: int
) -> tuple[dict[str, float], dict[str, float]]:
    """The median seconds and peak bytes of each command, after one run that fills the caches."""
    samples: dict[str, list[list[float]]] = {name: [] for name in commands}
    for name in turns(list(commands), rounds + 1):
        words = [sys.executable, "-Sc", LAUNCHER, *map(str, commands[name])]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        samples[name].append([float(word) for word in done.stdout.split()[-2:]])
    seconds, memory = (
        {name: statistics.median(run[i] for run in runs[1:]) for name, runs in samples.items()}
        for i in range(2)
    )
    return seconds, memory


def script(name: str) -> Path:
    return Path(sys.executable).with_name(name)
