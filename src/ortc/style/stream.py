"""Running jobs: frames stream from a reader, through the network, to a writer.

The network runs on the caller's thread, where Ctrl-C reaches it. Beside it, one frame is read
ahead and one is written behind, also from one job to the next.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Protocol, Self

import numpy as np

from .._threads import ReadAhead, WriteBehind, abandon, in_background
from ..image.frames import Clip, Frame
from ..image.read import open_clip
from ..image.write import check_fits, write_clip
from .job import Job

log = logging.getLogger("ortc.style")

Progress = Callable[[int, int], None]
JobProgress = Callable[[str, int, int | None], None]  # what is counted, done, total


class Restyler(Protocol):
    """What a job needs of a `Styler`."""

    def __call__(self, picture: np.ndarray, *, progress: Progress | None = None) -> np.ndarray: ...
    def result_size(self, width: int, height: int) -> tuple[int, int]: ...


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Log how long a block took."""
    start = time.perf_counter()
    yield
    log.info("%s: %.0f ms", name, (time.perf_counter() - start) * 1e3)


class Transfer:
    """A job under way. Reading starts at once; call `style`, and then `finish`.

    Leaving its `with` block before `finish` has returned leaves the target as it was.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self._input, self._output = ExitStack(), ExitStack()
        self._clip: Clip
        self._writer: WriteBehind[Frame]
        self._reader = ReadAhead(self._read())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> Iterator[Frame]:
        with stage("read"):
            self.job.check()
            opened = open_clip(self.job.source, self.job.source_name, self.job.wanted)
            self._clip = self._input.enter_context(opened)
        yield from self._clip.frames

    def _write(self, file: IO[bytes], frames: Iterator[Frame]) -> None:
        write_clip(file, replace(self._clip, frames=frames), self.job.encoding)

    def style(self, styler: Restyler, progress: JobProgress | None = None) -> None:
        """Pass every frame through the network, and on to the writer."""
        show = progress or (lambda unit, done, total: None)
        form = self.job.encoding.form

        def show_tiles(done: int, total: int) -> None:
            if total > 1:
                show("tiles", done, total)
            else:
                show("styling", 0, None)

        with stage("style"), ExitStack() as output:
            for done, frame in enumerate(self._reader):
                clip = self._clip
                check_fits(styler.result_size(*frame.size), form)
                if done == 0:
                    file = output.enter_context(self.job.output())
                    writer = WriteBehind(partial(self._write, file))
                    self._writer = output.enter_context(closing(writer))
                pixels = styler(frame.pixels, progress=None if done else show_tiles)
                if done or clip.count not in (1, None):
                    show("frames", done + 1, clip.count)
                self._writer.put(replace(frame, pixels=np.atleast_3d(pixels)))
            self._writer.end()
            self._output = output.pop_all()

    def finish(self) -> None:
        """Wait for the writer, and put the output in the target's place."""
        with stage("write"), self._output:
            self._writer.wait()

    def close(self) -> None:
        """Let go of the files, and of an unfinished output."""
        with self._input:
            with suppress(CancelledError), self._output:
                raise CancelledError  # the output is kept only by a block that ends well
            self._reader.close()


def run_jobs(
    styler: Restyler, jobs: Iterable[Job], progress: JobProgress | None = None
) -> Iterator[tuple[Job, Exception | None]]:
    """Each job in turn, with its error. No job's failure stops the others."""
    transfers = map(Transfer, jobs)
    behind, current, ahead = None, None, next(transfers, None)
    ending: Future[tuple[Job, Exception | None]] | None = None
    try:
        while current := ahead:
            ahead = next(transfers, None)
            failure = _attempt(current.style, styler, progress)
            if ending:
                yield ending.result()
            # It ends by itself, so that a finished clip need not wait for the next one's hours.
            behind, ending = current, in_background(_end, current, failure)
        if ending:
            yield ending.result()
    finally:
        if ending:
            abandon(ending)
        for transfer in filter(None, [behind, current, ahead]):
            transfer.close()


def _end(transfer: Transfer, failure: Exception | None) -> tuple[Job, Exception | None]:
    with transfer:
        return transfer.job, failure or _attempt(transfer.finish)


def _attempt(step: Callable[..., None], *arguments: object) -> Exception | None:
    try:
        step(*arguments)
    except Exception as error:
        return error
    return None
