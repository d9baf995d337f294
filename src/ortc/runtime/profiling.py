"""Timings by node, from a live session."""

import json
import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .._files import atomic_write, naming
from .._library import library
from ..errors import Fail, Unimplemented
from ..raw import OrtRunOptions, api, native_path


@dataclass(frozen=True)
class ProfileEvent:
    """One timed step of a run.

    Times are in seconds. `op_type` and `provider` are None unless the category is "Node".
    """

    name: str
    category: str
    start: float
    duration: float
    op_type: str | None
    provider: str | None
    thread: int
    details: Mapping[str, Any] = field(repr=False, compare=False)


class OperatorTime(NamedTuple):
    """One operator's calls, their seconds in all, and their share of the time, from 0 to 1."""

    op_type: str
    calls: int
    duration: float
    share: float


class Profile:
    """The events of the runs inside one `with session.profile()`."""

    def __init__(self) -> None:
        if library().api_version < 25:
            raise Unimplemented(
                f"profiling needs ONNX Runtime 1.25 or newer; {library().version} is loaded"
            )
        self.events: list[ProfileEvent] = []

    def by_operator(self) -> list[OperatorTime]:
        """The calls, seconds and share of the time of each operator, the slowest first."""
        durations = defaultdict(list)
        for event in self.events:
            if event.op_type:
                durations[event.op_type].append(event.duration)
        total = sum(map(sum, durations.values())) or 1
        rows = [OperatorTime(op, len(d), sum(d), sum(d) / total) for op, d in durations.items()]
        return sorted(rows, key=lambda row: -row.duration)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file for chrome://tracing or Perfetto."""
        trace = [
            {
                "name": event.name,
                "cat": event.category,
                "ph": "X",
                "ts": round(event.start * 1e6),
                "dur": round(event.duration * 1e6),
                "pid": os.getpid(),
                "tid": event.thread,
                "args": event.details,
            }
            for event in self.events
        ]
        with atomic_write(Path(path)) as file:
            file.write(json.dumps(trace).encode())

    def __str__(self) -> str:
        rows = [
            f"{op:<24}{n:>7}{t * 1e3:>12.3f}{share:>8.1%}" for op, n, t, share in self.by_operator()
        ]
        return "\n".join([f"{'operator':<24}{'calls':>7}{'ms':>12}{'share':>8}", *rows])


class Recorder:
    """Fills a profile. `provider_of` names a node's provider, from the runtime's name for it."""

    def __init__(
        self,
        profile: Profile,
        on_event: Callable[[ProfileEvent], object] | None,
        provider_of: Callable[[str, str], str],
    ) -> None:
        self._profile, self._on_event, self._provider_of = profile, on_event, provider_of
        self._origin = time.perf_counter()

    def add(self, entries: Iterable[dict[str, Any]], started: float) -> None:
        events = [self._event(entry, started - self._origin) for entry in entries]
        self._profile.events += events
        if self._on_event:
            for event in events:
                self._on_event(event)

    def _event(self, entry: dict[str, Any], offset: float) -> ProfileEvent:
        details = entry.get("args", {})
        provider = self._provider_of(details.get("provider", ""), details.get("op_name", ""))
        return ProfileEvent(
            name=entry["name"].removesuffix("_kernel_time"),
            category=entry["cat"],
            start=offset + entry["ts"] / 1e6,
            duration=entry["dur"] / 1e6,
            op_type=details.get("op_name"),
            provider=provider or None,
            thread=entry["tid"],
            details=details,
        )


@contextmanager
def record(run_options: OrtRunOptions, recorders: Iterable[Recorder]) -> Iterator[None]:
    """Around one run."""
    # A folder for each run, because the runtime's file names collide within a millisecond.
    with tempfile.TemporaryDirectory(prefix="ortc-profile-") as folder:
        api.RunOptionsEnableProfiling(run_options, native_path(Path(folder, "run")))
        started = time.perf_counter()
        yield
        entries = _read(Path(folder))
    for recorder in recorders:
        recorder.add(entries, started)


def _read(folder: Path) -> Any:
    path = next(folder.iterdir(), folder / "run")
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    if library().api_version < 31:  # these write a node's name without escaping it
        names = re.compile(r'(?<="name" :)"(.*?)"(?=,"args" :)', re.DOTALL)
        text = names.sub(lambda match: json.dumps(match[1]), text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # The runtime does not report a failed write. Trying one more tells the system's reason.
        with naming(f"the run's profile in {folder.parent}"), path.open("ab") as file:
            file.write(bytes(65536))
        raise Fail(f"the runtime wrote no whole profile to {folder.parent}") from error
