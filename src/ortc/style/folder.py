"""Whole folders: which file goes where, and reading and writing beside the network."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ..errors import InvalidArgument, OrtError
from ..image.read import Picture, is_picture
from ..image.write import FORMATS, format_for
from .job import Job
from .pipeline import Styler


def _files(folder: Path, skipping: Path) -> Iterator[Path]:
    """Hidden files are passed over: macOS leaves a `._a.jpg` beside each `a.jpg`."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = Path(entry.path)
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            if not (skipping.exists() and path.samefile(skipping)):
                yield from _files(path, skipping)
        elif entry.is_file() or not path.exists():  # a broken link is reported, not dropped
            yield path


def plan_folder(
    source: str | os.PathLike[str], target: str | os.PathLike[str], extension: str | None = None
) -> list[tuple[Path, Path]]:
    """Each picture in and below `source`, with its path under `target`.

    Names stay. A new `extension`, such as ".png", is appended, so that no two files get one name.
    """
    source, target = Path(source), Path(target)
    if extension:
        format_for(extension)
    if target.exists() and not target.is_dir():
        raise InvalidArgument(
            f"{source} is a folder, so the output must be one; {target} is a file"
        )
    if target.exists() and target.samefile(source):
        raise InvalidArgument(f"{target} is the input folder: choose another output")
    pictures = [p for p in _files(source, target) if p.suffix.lower() in FORMATS or is_picture(p)]
    if not pictures:
        raise InvalidArgument(f"there is no picture in {source}")

    def added(path: Path) -> str:
        own = FORMATS.get(path.suffix.lower())
        return (
            ""
            if own and own is FORMATS.get((extension or path.suffix).lower())
            else extension or ".png"
        )

    inputs = {path.resolve() for path in pictures}
    outputs: dict[Path, Path] = {}
    taken = set()
    for path in sorted(pictures, key=added):  # those that keep their name choose first
        output = target / f"{path.relative_to(source)}{added(path)}"
        while str(output).casefold() in taken:
            output = output.with_name(output.name + output.suffix)
        if output.resolve() in inputs:
            raise InvalidArgument(f"{output} is one of the inputs: choose another output folder")
        taken.add(str(output).casefold())
        outputs[path] = output
    return [(path, outputs[path]) for path in pictures]


def run_jobs(styler: Styler, jobs: Sequence[Job]) -> Iterator[tuple[Job, Exception | None]]:
    """Each job as it ends, with its error. One picture is read ahead and one written behind.

    The network runs on the caller's thread, where Ctrl-C reaches it.
    """

    def outcome(job: Job, writing: Future[None]) -> tuple[Job, Exception | None]:
        try:
            writing.result()
        except (OrtError, OSError) as error:
            return job, error
        return job, None

    def read(job: Job) -> Picture:
        if job.target:
            job.target.parent.mkdir(parents=True, exist_ok=True)
        return job.read()

    with ThreadPoolExecutor(2) as pool:
        readings = (pool.submit(read, job) for job in jobs)
        upcoming = next(readings, None)
        behind: list[tuple[Job, Future[None]]] = []
        for job in jobs:
            reading, upcoming = upcoming, next(readings, None)
            assert reading
            try:
                writing = pool.submit(job.write, styler._style_frames(reading.result()))
            except (OrtError, OSError) as error:
                writing = Future()
                writing.set_exception(error)
            yield from (outcome(*pending) for pending in behind)
            behind = [(job, writing)]
        yield from (outcome(*pending) for pending in behind)
