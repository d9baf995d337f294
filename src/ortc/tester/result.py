"""Result: what came of one model on one provider."""

import logging
from dataclasses import dataclass, field
from typing import Literal

from ..runtime.profiling import Profile
from .mismatch import Mismatch
from .timing import Timing

log = logging.getLogger("ortc.tester")

Status = Literal["passed", "failed", "not supported", "not checked"]


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a result's times compare with a baseline's. The slowdowns are in percent.

    `slowdown` compares the medians, and is negative for a gain. `least_slowdown` is what remains
    beyond the runs' spread: it compares the new lower quartile with the old upper one.
    """

    baseline_median: float  # seconds
    slowdown: float
    least_slowdown: float
    cpu_slowdown: float | None = None  # of the CPU time, if both have one


@dataclass(kw_only=True)
class Result:
    """Times are in seconds. What a failure kept from being measured is None."""

    name: str
    provider: str  # as asked for
    status: Status = "not checked"
    error: str | None = None
    mismatches: list[Mismatch] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # outputs that prove nothing
    warnings: list[str] = field(default_factory=list)
    nodes: dict[str, int] = field(default_factory=dict)  # by the provider that ran them
    options: dict[str, str] = field(default_factory=dict)  # the provider's
    threads: int | None = None  # None for the default
    callers: int = 1
    config: dict[str, str] = field(default_factory=dict)  # the session's entries
    dimensions: dict[str, int] = field(default_factory=dict)  # as asked for
    shapes: dict[str, list[int]] = field(default_factory=dict)  # of the tensors that were timed
    load_time: float | None = None
    warmup_time: float | None = None
    timing: Timing | None = None
    peak_memory: int | None = None  # bytes
    profile: Profile | None = None
    change: Change | None = None  # set by Baseline.check

    @property
    def cpu_share(self) -> float | None:
        """The share of the nodes that ran on the CPU."""
        return self.nodes.get("cpu", 0) / sum(self.nodes.values()) if self.nodes else None


def fail(result: Result, reason: str) -> None:
    """Fail the result, and keep any earlier reason."""
    result.status = "failed"
    if reason not in (result.error or ""):
        result.error = "; ".join(filter(None, [result.error, reason]))


def warn(result: Result, message: str, strict: bool = False) -> None:
    """Record and log a doubt about the result. If `strict`, it fails the result instead."""
    if strict:
        fail(result, message)
    elif message not in result.warnings:
        result.warnings.append(message)
        log.warning("%s on %s: %s", result.name, result.provider, message)
