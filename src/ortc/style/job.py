"""One file to restyle: its reading and writing, with every check made before the slow work."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._files import atomic_write, ensure_writable
from ..errors import InvalidArgument
from ..image import write
from ..image.read import Picture, read_picture

log = logging.getLogger("ortc.style")


@contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    log.info("%s: %.0f ms", name, (time.perf_counter() - start) * 1e3)


@dataclass(frozen=True)
class Job:
    source: Path | None  # None is stdin
    target: Path | None  # None is stdout
    quality: int
    extension: str | None = None  # in place of the target's own

    @property
    def _format(self) -> write.Format:
        return write.format_for(self.extension or (self.target.suffix if self.target else ".png"))

    def check(self) -> None:
        if not 1 <= self.quality <= 100:
            raise InvalidArgument(f"quality must be from 1 to 100, not {self.quality}")
        if self.source and not self.source.exists():
            raise InvalidArgument(f"there is no picture {self.source}")
        if self.target:
            ensure_writable(self.target)
            if self.source and self.target.exists() and self.target.samefile(self.source):
                raise InvalidArgument(f"{self.target} is the input: choose another output")
        _ = self._format

    @stage("read")
    def read(self) -> Picture:
        self.check()
        name, form = str(self.source or "standard input"), self._format
        picture = read_picture(self.source or sys.stdin.buffer.read(), name, form.animates)
        if picture.left_out:
            log.warning("%s has %d frames or pages: the first is used", name, picture.left_out + 1)
        write.check_fits(picture, form)
        return picture

    @stage("write")
    def write(self, picture: Picture) -> None:
        data = write.encode(picture, self._format, self.quality)
        if self.target:
            with atomic_write(self.target) as file:
                file.write(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
