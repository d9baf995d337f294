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
from .tiles import Progress

log = logging.getLogger("ortc.style")

JobProgress = Callable[[Job, str, int, int | None], None]  # what is counted, done, total

_LEAST_SAMPLES = 50
_MOST_FRAMES_A_SAMPLE = 12


class Restyler(Protocol):
    """What a job needs of a `Styler`."""

    def __call__(self, picture: np.ndarray, *, progress: Progress | None = None) -> np.ndarray: ...
    def result_size(self, width: int, height: int) -> tuple[int, int]: ...
    def for_clip(self, frames: Iterable[np.ndarray]) -> Callable[..., np.ndarray]: ...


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
            work = _Work(styler, job, progress, clip)
            first = work.begin(first)
        work.write(first)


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


class _Work:
    """Takes an open clip through the network."""

    def __init__(
        self, styler: Restyler, job: Job, progress: JobProgress | None, clip: Clip
    ) -> None:
        self._styler, self._job, self._progress, self.clip = styler, job, progress, clip
        self._restyle_pixels: Callable[..., np.ndarray] = styler

    def weight(self, size: tuple[int, int]) -> int:
        """The bytes of a picture and of its result."""
        (width, height), (new_width, new_height) = size, self._styler.result_size(*size)
        return (width * height + new_width * new_height) * 3 * self._job.depth // 8

    def begin(self, first: Frame) -> Frame:
        """Restyle the first frame, so that what can fail does so before an output is opened."""
        clip, job = self.clip, self._job
        if not clip.is_still and (clip.video or clip.is_animation or job.encoding.form.is_video):
            self._restyle_pixels = self._styler.for_clip(self._samples(first))
        return self._restyle(first, self._progress and partial(self._progress, job, "tiles"))

    def write(self, first: Frame) -> None:
        """Write the restyled first frame, and the others as the pool restyles them."""
        stage = Stage(self._restyle, self.clip.frames, lambda frame: self.weight(frame.size))
        with timed("write"), stage as others:
            frames = itertools.chain([first], self._counted(others, "frames"))
            self._job.write(replace(self.clip, frames=frames))

    def _restyle(self, frame: Frame, progress: Progress | None = None) -> Frame:
        check_fits(self._styler.result_size(*frame.size), self._job.encoding.form)
        pixels = self._restyle_pixels(frame.pixels, progress=progress)
        return replace(frame, pixels=np.atleast_3d(pixels))

    def _samples(self, first: Frame) -> Iterator[np.ndarray]:
        """Frames from all over the clip, for which it is read once more. Only depths need them."""
        yield first.pixels
        job = self._job
        if not (job.source and job.source.is_file()):
            log.warning("a pipe is read only once, so its first frame sets the scale of all depths")
            return
        step = max(1, min((self.clip.count or 0) // _LEAST_SAMPLES, _MOST_FRAMES_A_SAMPLE))
        with open_clip(job.source, job.source_name, replace(job.wanted, tracks=False)) as clip:
            others = self._counted(itertools.islice(clip.frames, 1, None), "frames surveyed")
            for frame in itertools.islice(others, step - 1, None, step):
                yield frame.pixels

    def _counted(self, others: Iterator[Frame], unit: str) -> Iterator[Frame]:
        for done, frame in enumerate(others, 2):
            if self._progress:
                self._progress(self._job, unit, done, self.clip.count)
            yield frame


class _Transfer:
    """One of many jobs, in three steps on three threads. It keeps its failure for the last."""

    def __init__(self, styler: Restyler, job: Job, progress: JobProgress) -> None:
        self.job, self.weight = job, 0
        self._inputs, self._encoded = ExitStack(), io.BytesIO()
        self._failure: Exception | None = None
        with self._keeping_failure():
            clip = _open(job, self._inputs)
            self._work = _Work(styler, job, progress, clip)
            if clip.is_still:
                self.weight = self._work.weight(clip.size)

    def prepare(self) -> "_Transfer":
        if not self._failure and self._work.clip.is_still:
            with self._keeping_failure(), self._inputs:
                write_clip(self._encoded, Clip.of(self._first_frame()), self.job.encoding)
        return self

    def finish(self) -> Exception | None:
        with self._keeping_failure(), self._inputs, self._encoded:
            if self._failure:
                raise self._failure
            if self._work.clip.is_still:
                with self.job.output() as file:
                    file.write(self._encoded.getvalue())
            else:
                self._work.write(self._first_frame())
        return self._failure

    def _first_frame(self) -> Frame:
        return self._work.begin(next(self._work.clip.frames))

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
