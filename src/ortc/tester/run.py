"""One model on one provider: load it, check it, and time it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from ..errors import EPFail, InvalidArgument, OrtError, Unimplemented, plain_message
from ..model.source import Model, label
from ..runtime.probe import resolve
from ..runtime.process.environment import environment
from ..runtime.providers.choose import Choice, parse
from ..runtime.session import Session
from . import cases
from .doubts import blank_outputs, never_finite_outputs, random_outputs
from .feeds import Feeder, Inputs
from .mismatch import find_mismatches
from .result import Result, fail, log, warn
from .subject import Subject
from .timing import Progress, measure, peak_memory, reset_peak_memory
from .tolerances import choose_tolerance, given_tolerances, stored_tolerances
from .values import shapes_of

_MAX_CALLERS = 1024
_PROFILED_RUNS = 10
_ONNX_CASES = "backend-test"  # their producer; some of them test for an empty or constant result
# What this runtime or machine lacks. The error codes differ between releases.
_UNSUPPORTED = (
    "No Op registered|not a registered function|under development|Unsupported model IR"
    "|Failed to construct locale"
)


class _Trial(NamedTuple):
    name: str
    feeds: Mapping[str, Any]
    expected: Sequence[tuple[str, object, Any]]  # the output, where the value is from, and that


@dataclass(kw_only=True)
class _Row:
    """What a Result is to be measured with, and the work of filling it in."""

    provider: Choice
    threads: int | None
    runs: int | None
    tolerances: Mapping[str, float]
    strict: bool
    progress: Progress | None
    duration: float | None = None
    callers: int = 1
    profile: bool = False
    config: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in ("runs", self.runs), ("duration", self.duration):
            if value is not None and not value > 0:
                raise InvalidArgument(f"{name} must be more than 0, not {value}")
        if not 1 <= self.callers <= _MAX_CALLERS:
            raise InvalidArgument(f"callers must be from 1 to {_MAX_CALLERS}, not {self.callers}")
        self.chosen = resolve([self.provider])[0].provider  # a misspelt name is no result
        ((provider, options),) = parse([self.provider])
        self.result = Result(name="", provider=provider, threads=self.threads, callers=self.callers)
        self.result.options = {key: str(value) for key, value in options.items()}
        self.result.config = {key: str(value) for key, value in self.config.items()}

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except (OrtError, OSError) as error:
            self.result.error = message = plain_message(error)
            is_lacking = isinstance(error, Unimplemented) or re.search(_UNSUPPORTED, message)
            is_fault = not is_lacking or isinstance(error, EPFail)
            self.result.status = "failed" if is_fault else "not supported"

    def fill(self, subject: Subject, trials: Callable[[Session], Iterable[_Trial]]) -> None:
        """Check each trial, and time the first, whose run is the warm-up."""
        result = self.result
        load = partial(subject.load, self.provider, self.threads, config=self.config)
        self._show("loading")
        environment()  # or the first load's time would include it
        reset_peak_memory()
        start = perf_counter()
        with load() as session:
            result.load_time = perf_counter() - start
            result.nodes = {name: len(nodes) for name, nodes in session.placement().items()}
            self._show("checking")
            for index, trial in enumerate(trials(session)):
                # A seeded node goes on from where its last run ended.
                with load() if index and subject.random_nodes else nullcontext(session) as fresh:
                    seconds = self._check(subject, fresh, trial)
                if not index:
                    result.warmup_time, feeds = seconds, trial.feeds
            result.shapes = {name: list(shape) for name, shape in shapes_of(feeds).items()}
            self._time(session, feeds)

    def _check(self, subject: Subject, session: Session, trial: _Trial) -> float:
        """Returns the time of the run."""
        result, tolerance = self.result, choose_tolerance([self.chosen], self.tolerances)
        start = perf_counter()
        outputs = session.run(trial.feeds)
        seconds = perf_counter() - start
        expected = {name: value for name, _, value in trial.expected}
        random = expected and random_outputs(subject, session.core, trial.feeds, outputs, tolerance)
        grave, doubts = never_finite_outputs(outputs) | random, blank_outputs(subject, expected)
        if expected and subject.info.author == _ONNX_CASES:
            grave, doubts = random, {}
        where = f", in {trial.name}" if trial.name else ""
        for name, why in (doubts | grave).items():
            warn(result, why if name in random else why + where, self.strict and name in grave)
        if self.strict and trial.name and (missing := [n for n in outputs if n not in expected]):
            fail(result, f"there is no expected value for {', '.join(map(repr, missing))}{where}")
        for name, source, value in trial.expected:
            found = [] if name in random else find_mismatches(name, outputs[name], value, tolerance)
            result.mismatches += [replace(mismatch, source=str(source)) for mismatch in found]
        unchecked = [name for name in outputs if name not in expected or name in doubts | grave]
        result.unchecked += [f"{trial.name}/{name}" if trial.name else name for name in unchecked]
        if result.mismatches or result.error:
            result.status = "failed"
        elif len(unchecked) < len(outputs):
            result.status = "passed"
        return seconds

    def _time(self, session: Session, feeds: Mapping[str, Any]) -> None:
        result, run = self.result, partial(session.run, feeds)
        report = partial(self._show, "timing", total=self.runs)
        report(0)
        result.timing = measure(run, self.runs, self.duration, self.callers, report)
        result.peak_memory = peak_memory()
        if self.profile:  # in runs of their own, since profiling slows them
            self._show("profiling")
            with session.profile() as result.profile:
                for _ in range(min(_PROFILED_RUNS, len(result.timing.runs))):
                    run()

    def _show(self, phase: str, done: int = 0, total: int | None = None) -> None:
        if self.progress:
            self.progress(f"{self.result.name} on {self.result.provider}: {phase}", done, total)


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
    if it has no expected value, or is random or never finite, and so does a case that is not
    checked. A case that cannot be read, loaded or run gives a Result with an `error`. Only a wrong
    argument raises InvalidArgument.
    """
    case = Path(folder)
    row = _Row(
        provider=provider,
        threads=threads,
        runs=runs,
        tolerances=given_tolerances(atol, rtol),
        strict=strict,
        progress=progress,
    )
    result = row.result
    result.name = str(case)
    with row.recording_failure():
        subject = Subject(cases.find_model(case))
        data_sets = cases.data_sets(case)
        row.tolerances = {**stored_tolerances(case), **row.tolerances}

        def trials(session: Session) -> Iterator[_Trial]:
            for data_set in data_sets:
                feeds = cases.read_inputs(data_set, subject, session)
                yield _Trial(data_set.name, feeds, cases.read_outputs(data_set, session))

        row.fill(subject, trials)
        if strict and result.status == "not checked":
            fail(result, "; ".join(result.warnings) or "there are no expected outputs")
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
    config: Mapping[str, object] | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    strict: bool = False,
    progress: Progress | None = None,
) -> list[Result]:
    """Time each provider on generated inputs, and check the others' outputs against the CPU's.

    It stops at `runs` or after `duration` seconds; with neither, at 10 runs. Several `threads`
    give a Result each. `config` holds the session's entries. With `strict`, an output without a
    finite value fails. A provider that cannot load or run gives a Result with an `error`; a bad
    model file or bad `inputs` raise.
    """
    thread_counts = list(threads) if isinstance(threads, Sequence) else [threads]
    if not thread_counts:
        raise InvalidArgument("`threads` is empty")
    rows = [
        _Row(
            provider=choice,
            threads=count,
            runs=10 if runs is None and duration is None else runs,
            tolerances=given_tolerances(atol, rtol),
            strict=strict,
            progress=progress,
            duration=duration,
            callers=callers,
            profile=profile,
            config=config or {},
        )
        for choice in ([providers] if isinstance(providers, str) else providers)
        for count in thread_counts
    ]
    subject, inputs = Subject(model), inputs or Inputs()
    samples = Feeder(subject, inputs).samples()
    name, feeds = next(samples)
    if next(samples, None):
        log.warning("only the first sample is timed: %s", name)

    @cache
    def reference() -> list[tuple[str, object, Any]]:
        with subject.load("cpu", thread_counts[0]) as cpu:
            # Copied, so that no output keeps this session's memory.
            return [(name, "the CPU's", deepcopy(v)) for name, v in cpu.run(feeds).items()]

    for row in rows:
        row.result.name, row.result.dimensions = label(subject.source), dict(inputs.dimensions)
        with row.recording_failure():
            # Before the provider's own session, whose peak memory would include the CPU's run.
            trial = _Trial("", feeds, [] if row.chosen.name == "cpu" else reference())
            row.fill(subject, lambda _: [trial])  # noqa: B023 (it is called at once)
    return [row.result for row in rows]
