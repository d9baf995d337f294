"""One model on one provider: load it, check it, and time it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ..errors import EPFail, InvalidArgument, OrtError, Unimplemented, plain_message
from ..model.source import Model, label
from ..runtime.probe import resolve
from ..runtime.process.environment import environment
from ..runtime.providers.choose import Choice, parse
from ..runtime.providers.table import Provider
from ..runtime.session import Session
from . import cases
from .feeds import Inputs, make_feeds
from .floats import describe_not_finite
from .mismatch import find_mismatches
from .result import Result, fail, warn
from .subject import Subject
from .timing import Progress, measure, peak_memory, reset_peak_memory
from .tolerances import Tolerance, choose_tolerance, given_tolerances, stored_tolerances

MAX_CALLERS = 1024
_PROFILED_RUNS = 10
# What this runtime or machine lacks. The error codes differ between releases.
_UNSUPPORTED = (
    "No Op registered|not a registered function|under development|Unsupported model IR"
    "|Failed to construct locale"
)


class _Sample(NamedTuple):
    name: str
    feeds: Mapping[str, Any]
    expected: Mapping[str, tuple[object, Any]]  # each with where it is from


@dataclass(frozen=True, kw_only=True)
class _Plan:
    provider: Choice
    threads: int | None
    runs: int | None
    tolerances: Mapping[str, float]
    strict: bool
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
        _ = self.chosen  # a misspelt name is no result

    @cached_property
    def chosen(self) -> Provider:
        return resolve([self.provider])[0].provider

    def new_result(self, name: str) -> Result:
        ((provider, options),) = parse([self.provider])
        return Result(
            name=name,
            provider=provider,
            options={key: str(value) for key, value in options.items()},
            threads=self.threads,
            callers=self.callers,
        )


def run_case(
    folder: str | os.PathLike[str],
    provider: Choice = "cpu",
    *,
    runs: int = 10,
    threads: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    strict: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Check every data set in `folder`, and time `runs` runs of the first.

    `atol` and `rtol` override the case's own tolerances. With `strict`, an output fails the case
    if it has no expected value, or no finite one. A case that cannot be read, loaded or run gives
    a Result with an `error`. Only a wrong argument raises InvalidArgument.
    """
    case = Path(folder)
    plan = _Plan(
        provider=provider,
        threads=threads,
        runs=runs,
        tolerances=given_tolerances(atol, rtol),
        strict=strict,
        progress=progress,
    )
    result = plan.new_result(str(case))
    with _recording_failure(result):
        subject = Subject(cases.find_model(case))
        data_sets, stored = cases.data_sets(case), stored_tolerances(case)

        def samples(session: Session) -> Iterator[_Sample]:
            for data_set in data_sets:
                feeds = cases.read_inputs(data_set, subject, session)
                yield _Sample(data_set.name, feeds, cases.read_outputs(data_set, subject, session))

        _try_out(result, subject, plan, samples, stored)
        if strict and result.unchecked:
            fail(result, f"there is no expected value for {', '.join(result.unchecked)}")
    return result


def bench(
    model: Model,
    providers: Sequence[Choice] = ("cpu",),
    inputs: Inputs | None = None,
    *,
    runs: int | None = None,
    duration: float | None = None,
    threads: int | Sequence[int] | None = None,
    callers: int = 1,
    profile: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    strict: bool = False,
    progress: Progress | None = None,
) -> list[Result]:
    """Time each provider on generated inputs, and check the others' outputs against the CPU's.

    It stops at `runs` or after `duration` seconds; with neither, at 10 runs. Several `threads`
    give a Result each. With `strict`, an output without a finite value fails. A provider that
    cannot load or run gives a Result with an `error`; a bad model file or bad `inputs` raise.
    """
    thread_counts = list(threads) if isinstance(threads, Sequence) else [threads]
    if not thread_counts:
        raise InvalidArgument("`threads` is empty")
    plans = [
        _Plan(
            provider=choice,
            threads=count,
            runs=10 if runs is None and duration is None else runs,
            tolerances=given_tolerances(atol, rtol),
            strict=strict,
            progress=progress,
            duration=duration,
            callers=callers,
            profile=profile,
        )
        for choice in ([providers] if isinstance(providers, str) else providers)
        for count in thread_counts
    ]
    subject = Subject(model)
    feeds = make_feeds(subject, inputs or Inputs())

    @cache
    def reference() -> dict[str, tuple[object, Any]]:
        with subject.load("cpu", thread_counts[0]) as cpu:
            # Copied, so that no output keeps this session's memory.
            return {name: ("the CPU's", deepcopy(v)) for name, v in cpu.run(feeds).items()}

    def row(plan: _Plan) -> Result:
        result = plan.new_result(label(subject.source))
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
    stored: Mapping[str, Any],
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
        tolerance = choose_tolerance([plan.chosen], {**stored, **plan.tolerances})
        feeds = _check(result, session, samples(session), tolerance, plan.strict)
        result.shapes = {n: list(v.shape) for n, v in feeds.items() if isinstance(v, np.ndarray)}
        run = partial(session.run, feeds)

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
    result: Result, session: Session, samples: Iterable[_Sample], tolerance: Tolerance, strict: bool
) -> Mapping[str, Any]:
    """Returns the first sample's feeds, whose run was the warm-up."""
    first: Mapping[str, Any] = {}
    for sample in samples:
        start = perf_counter()
        outputs = session.run(sample.feeds)
        if result.warmup_time is None:
            result.warmup_time, first = perf_counter() - start, sample.feeds
        for name, actual in outputs.items():
            if doubt := describe_not_finite(name, actual):
                warn(result, f"{doubt}, in {sample.name}" if sample.name else doubt, strict)
            if name not in sample.expected:
                result.unchecked.append(f"{sample.name}/{name}" if sample.name else name)
                continue
            source, expected = sample.expected[name]
            found = find_mismatches(name, actual, expected, tolerance)
            result.mismatches += [replace(mismatch, source=str(source)) for mismatch in found]
            result.status = "failed" if result.mismatches or result.error else "passed"
    return first
