"""Running jobs: frames stream from a reader, through the network, to a writer.

Only the caller's thread opens an output, so whatever stops it also removes the partial file.
"""

import io
import itertools
import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from .._threads import Stage, abandon, submit
from ..image.frames import Clip, Frame
from ..image.read import open_clip
from ..image.write import check_fits, write_clip
from .job import Job

log = logging.getLogger("ortc.style")

Progress = Callable[[int, int], None]
JobProgress = Callable[[Job, str, int, int | None], None]  # what is counted, done, total


class Restyler(Protocol):
    """What a job needs of a `Styler`."""

    def __call__(self, picture: np.ndarray, *, progress: Progress | None = None) -> np.ndarray: ...
    def result_size(self, width: int, height: int) -> tuple[int, int]: ...


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Log how long a block took."""
    start = time.perf_counter()
    yield
    log.info("%s: %.0f ms", name, (time.perf_counter() - start) * 1e3)


def run_job(load: Callable[[], Restyler], job: Job, progress: JobProgress | None = None) -> None:
    """Restyle one file. Its first frame is read while `load` runs, whose errors come first."""

    def read() -> tuple[Clip, Frame]:
        with timed("read"):
            clip = _open(job, inputs)
            return clip, next(clip.frames)

    with ExitStack() as inputs:
        reading = submit(read)
        try:
            styler = load()
            clip, first = reading.result()
        finally:
            abandon(reading)
        del reading  # or the first frame would live as long as the job
        with timed("style"):
            first = _restyle(styler, job, progress, first)
        _write(styler, job, progress, clip, first)


def run_jobs(
    styler: Restyler, jobs: Iterable[Job], progress: JobProgress
) -> Generator[tuple[Job, Exception | None], None, None]:
    """Each job in turn, with its error. No job's failure stops the others.

    A still goes from decoding to encoding on one thread of the pool, beside the next few. A clip
    waits for its turn, and then has the pool for its frames.
    """
    is_over = False
    _let_malloc_reuse_pictures()

    def progress_until_over(job: Job, unit: str, done: int, total: int | None) -> None:
        if is_over:
            raise CancelledError
        progress(job, unit, done, total)

    opened = (_Transfer(styler, job, progress_until_over) for job in jobs)
    try:
        with Stage(_Transfer.prepare, opened, lambda transfer: transfer.weight) as prepared:
            for transfer in prepared:
                yield transfer.job, transfer.finish()
    finally:
        is_over = True


class _Transfer:
    """One of many jobs, in three steps on three threads. It keeps its failure for the last."""

    def __init__(self, styler: Restyler, job: Job, progress: JobProgress) -> None:
        self.job, self.weight = job, 0
        self._styler, self._progress = styler, progress
        self._inputs, self._encoded = ExitStack(), io.BytesIO()
        self._failure: Exception | None = None
        with self._keeping_failure():
            self._clip = _open(job, self._inputs)
            if self._clip.is_still:
                self.weight = _weight(styler, job, self._clip.size)

    def prepare(self) -> "_Transfer":
        if not self._failure and self._clip.is_still:
            with self._keeping_failure(), self._inputs:
                styled = iter([self._first_frame()])
                write_clip(self._encoded, replace(self._clip, frames=styled), self.job.encoding)
        return self

    def finish(self) -> Exception | None:
        with self._keeping_failure(), self._inputs, self._encoded:
            if self._failure:
                raise self._failure
            if self._clip.is_still:
                with self.job.output() as file:
                    file.write(self._encoded.getvalue())
            else:
                _write(self._styler, self.job, self._progress, self._clip, self._first_frame())
        return self._failure

    def _first_frame(self) -> Frame:
        return _restyle(self._styler, self.job, self._progress, next(self._clip.frames))

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failure = error


def _let_malloc_reuse_pictures() -> None:
    """Each fresh page costs a fault, and glibc gives large blocks straight back to the kernel.

    Once it has seen a block of up to 32 MiB freed, it keeps twice as much for reuse.
    """
    np.empty(31 * 2**20, np.uint8)


def _open(job: Job, inputs: ExitStack) -> Clip:
    job.check()
    return inputs.enter_context(open_clip(job.source, job.source_name, job.wanted))


def _weight(styler: Restyler, job: Job, size: tuple[int, int]) -> int:
    """The bytes of a picture and of its result."""
    (width, height), (new_width, new_height) = size, styler.result_size(*size)
    return (width * height + new_width * new_height) * 3 * job.depth // 8


def _restyle(styler: Restyler, job: Job, progress: JobProgress | None, frame: Frame) -> Frame:
    check_fits(styler.result_size(*frame.size), job.encoding.form)
    pixels = styler(frame.pixels, progress=progress and partial(progress, job, "tiles"))
    return replace(frame, pixels=np.atleast_3d(pixels))


def _write(
    styler: Restyler, job: Job, progress: JobProgress | None, clip: Clip, first: Frame
) -> None:
    """Write the restyled first frame, and the others as the pool restyles them."""

    def counted(frames: Iterator[Frame]) -> Iterator[Frame]:
        for done, frame in enumerate(frames, 2):
            if progress:
                progress(job, "frames", done, clip.count)
            yield frame

    restyle = partial(_restyle, styler, job, None)
    stage = Stage(restyle, clip.frames, lambda frame: _weight(styler, job, frame.size))
    with timed("write"), stage as others:
        job.write(replace(clip, frames=itertools.chain([first], counted(others))))
