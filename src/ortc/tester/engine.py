"""One model on one provider: load it, check it, and time it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, NamedTuple

from ..errors import EPFail, InvalidArgument, OrtError, Unimplemented, plain_message
from ..model.source import Model, label
from ..runtime import providers as table
from ..runtime.environment import environment
from ..runtime.profiling import Profile
from ..runtime.session import Session
from . import cases
from .compare import GPU_RTOL, Mismatch, Tolerance, compare
from .generate import Inputs, make_feeds
from .subject import Subject
from .timing import Progress, Timing, measure, peak_memory, reset_peak_memory

MAX_CALLERS = 1024
_PROFILED_RUNS = 10
# What this runtime or machine lacks. The error codes differ between releases.
_UNSUPPORTED = (
    "No Op registered|not a registered function|under development|Unsupported model IR"
    "|Failed to construct locale"
)


@dataclass(kw_only=True)
class Result:
    """Times are in seconds. What a failure kept from being measured is None."""

    name: str
    provider: str  # as asked for
    status: Literal["passed", "failed", "not checked", "not supported"] = "not checked"
    error: str | None = None
    mismatches: list[Mismatch] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # outputs with no expected value
    nodes: dict[str, int] = field(default_factory=dict)  # by the provider that ran them
    load_time: float | None = None
    warmup_time: float | None = None
    timing: Timing | None = None
    peak_memory: int | None = None  # bytes
    profile: Profile | None = None

    @property
    def cpu_share(self) -> float | None:
        """The share of the nodes that ran on the CPU."""
        return self.nodes.get("cpu", 0) / sum(self.nodes.values()) if self.nodes else None


class _Sample(NamedTuple):
    name: str
    feeds: Mapping[str, Any]
    expected: Mapping[str, tuple[object, Any]]  # each with where it is from


@dataclass(frozen=True)
class _Plan:
    provider: table.Choice
    runs: int | None
    threads: int | None
    tolerances: Mapping[str, float | None]
    progress: Progress | None
    duration: float | None = None
    callers: int = 1
    profile: bool = False

    def __post_init__(self) -> None:
        for name, value in ("runs", self.runs), ("duration", self.duration):
            if value is not None and not value > 0:
                raise InvalidArgument(f"{name} must be more than 0, not {value}")
        if not 1 <= self.callers <= MAX_CALLERS:
            raise InvalidArgument(f"callers must be from 1 to {MAX_CALLERS}, not {self.callers}")
        if not all(value is None or value >= 0 for value in self.tolerances.values()):
            raise InvalidArgument("a tolerance must be 0 or more")
        _ = self.chosen  # a misspelt name is no result

    @cached_property
    def chosen(self) -> table.Provider:
        return table.choose(table.parse([self.provider]))[0][0]

    @property
    def provider_name(self) -> str:
        return self.provider if isinstance(self.provider, str) else self.provider[0]

    def tolerance(self, stored: Mapping[str, float]) -> Tolerance:
        default = {"rtol": GPU_RTOL} if self.chosen.gpu else {}
        given = {key: value for key, value in self.tolerances.items() if value is not None}
        return Tolerance(**{**default, **stored, **given})


def run_case(
    folder: str | os.PathLike[str],
    provider: table.Choice = "cpu",
    *,
    runs: int = 10,
    threads: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    progress: Progress | None = None,
) -> Result:
    """Check every data set in `folder`, and time `runs` runs of the first."""
    case = Path(folder)
    plan = _Plan(provider, runs, threads, {"atol": atol, "rtol": rtol}, progress)
    result = Result(name=str(case), provider=plan.provider_name)
    with _recording_failure(result):
        subject = Subject(cases.find_model(case))
        data_sets, stored = cases.data_sets(case), cases.stored_tolerances(case)

        def samples(session: Session) -> Iterator[_Sample]:
            for data_set in data_sets:
                feeds = cases.read_inputs(data_set, subject, session)
                yield _Sample(data_set.name, feeds, cases.read_outputs(data_set, subject, session))

        _try_out(result, subject, plan, samples, stored)
    return result


def bench(
    model: Model,
    providers: Sequence[table.Choice] = ("cpu",),
    inputs: Inputs | None = None,
    *,
    runs: int | None = None,
    duration: float | None = None,
    threads: int | None = None,
    callers: int = 1,
    profile: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Time each provider on generated inputs, and check the others' outputs against the CPU's.

    It stops at `runs` or after `duration` seconds; with neither, at 10 runs.
    """
    runs = 10 if runs is None and duration is None else runs
    plans = [
        _Plan(
            choice,
            runs,
            threads,
            {"atol": atol, "rtol": rtol},
            progress,
            duration,
            callers,
            profile,
        )
        for choice in ([providers] if isinstance(providers, str) else providers)
    ]
    subject = Subject(model)
    feeds = make_feeds(subject, inputs or Inputs(), ())

    @cache
    def reference() -> dict[str, tuple[object, Any]]:
        with subject.load("cpu", threads) as cpu:
            # Copied, so that no output keeps this session's memory.
            return {name: ("the CPU's", deepcopy(v)) for name, v in cpu.run(feeds).items()}

    def row(plan: _Plan) -> Result:
        result = Result(name=label(subject.source), provider=plan.provider_name)
        with _recording_failure(result):
            # Before the provider's own session, whose peak memory would include the CPU's run.
            sample = _Sample("", feeds, {} if plan.chosen.name == "cpu" else reference())
            _try_out(result, subject, plan, lambda _: [sample], {})
        return result

    return list(map(row, plans))


@contextmanager
def _recording_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except (OrtError, OSError) as error:
        result.error = plain_message(error)
        unsupported = isinstance(error, Unimplemented) or re.search(_UNSUPPORTED, result.error)
        result.status = (
            "not supported" if unsupported and not isinstance(error, EPFail) else "failed"
        )


def _try_out(
    result: Result,
    subject: Subject,
    plan: _Plan,
    samples: Callable[[Session], Iterable[_Sample]],
    stored_tolerances: Mapping[str, float],
) -> None:
    def show(phase: str, done: int = 0, total: int | None = None) -> None:
        if plan.progress:
            plan.progress(f"{result.name} on {result.provider}: {phase}", done, total)

    show("loading")
    environment()  # or the first load's time would include it
    reset_peak_memory()
    start = perf_counter()
    with subject.load(plan.provider, plan.threads) as session:
        result.load_time = perf_counter() - start
        result.nodes = {name: len(nodes) for name, nodes in session.placement().items()}
        show("checking")
        tolerance = plan.tolerance(stored_tolerances)
        run = partial(session.run, _check(result, session, samples(session), tolerance))

        show("timing", 0, plan.runs)
        report = partial(show, "timing", total=plan.runs)
        result.timing = measure(run, plan.runs, plan.duration, plan.callers, report)
        result.peak_memory = peak_memory()
        if plan.profile:  # in runs of their own, since profiling slows them
            show("profiling")
            with session.profile() as result.profile:
                for _ in range(min(_PROFILED_RUNS, len(result.timing.runs))):
                    run()


def _check(
    result: Result, session: Session, samples: Iterable[_Sample], tolerance: Tolerance
) -> Mapping[str, Any]:
    """Returns the first sample's feeds, whose run was the warm-up."""
    first: Mapping[str, Any] = {}
    for sample in samples:
        start = perf_counter()
        outputs = session.run(sample.feeds)
        if result.warmup_time is None:
            result.warmup_time, first = perf_counter() - start, sample.feeds
        for name, actual in outputs.items():
            if name not in sample.expected:
                result.unchecked.append(f"{sample.name}/{name}" if sample.name else name)
                continue
            source, expected = sample.expected[name]
            found = compare(name, actual, expected, tolerance)
            result.mismatches += [replace(mismatch, source=str(source)) for mismatch in found]
            result.status = "failed" if result.mismatches else "passed"
    return first
