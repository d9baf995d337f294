"""One file to restyle: the checks before the slow work, and the way to its output."""

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .._files import atomic_write, ensure_writable, is_stream, naming
from ..errors import InvalidArgument
from ..image.formats import Format, format_for
from ..image.frames import Clip, Wanted
from ..image.write import Encoding, write_clip
from .backup import keeping_foreign_file


@dataclass(frozen=True)
class Job:
    """An input, its output, and how that is written."""

    source: Path | None  # None is stdin
    target: Path | None  # None is stdout
    quality: int = 90
    depth: int = 8
    keep_metadata: bool = False
    extension: str | None = None  # in place of the target's own
    makes_folders: bool = False

    @property
    def source_name(self) -> str:
        """The input, as messages call it."""
        return str(self.source or "standard input")

    @property
    def encoding(self) -> Encoding:
        """How the output is written. Raises InvalidArgument for an unknown extension."""
        return Encoding(self._format, self.quality, self._is_stream)

    @property
    def wanted(self) -> Wanted:
        """What the output can use of the input."""
        form = self._format
        return Wanted(
            self.depth,
            metadata=self.keep_metadata,
            profile=form.has_metadata,
            animation=form.animates,
            sequence=form.animates or self._is_stream,
            sound=form.is_video,
        )

    @property
    def _is_stream(self) -> bool:
        return self.target is None or is_stream(self.target)

    @property
    def _format(self) -> Format:
        extension = self.extension or (self.target.suffix if self.target else "")
        return format_for(extension or (".png" if self._is_stream else ""))

    def check(self) -> None:
        """Raise InvalidArgument or OSError for what can be told without reading the input."""
        if not 1 <= self.quality <= 100:
            raise InvalidArgument(f"quality must be from 1 to 100, not {self.quality}")
        if self.source:
            try:
                self.source.stat()
            except FileNotFoundError:
                raise InvalidArgument(f"there is no picture {self.source}") from None
        elif sys.stdin is None:
            raise OSError(errno.EBADF, "it is closed", self.source_name)
        if self.target:
            if self.makes_folders:
                self.target.parent.mkdir(parents=True, exist_ok=True)
            ensure_writable(self.target)
            if self.source and self.target.exists() and self.target.samefile(self.source):
                raise InvalidArgument(f"{self.target} is the input: choose another output")
        elif sys.__stdout__ is None:
            raise OSError(errno.EBADF, "it is closed", "standard output")
        form = self._format
        if self.depth == 16 and not form.has_16_bits:
            raise InvalidArgument(f"{form.name} cannot hold `depth=16`: write PNG or TIFF")

    def write(self, clip: Clip) -> None:
        """Write the frames as they come."""
        with self.output() as file:
            write_clip(file, clip, self.encoding)

    @contextmanager
    def output(self) -> Iterator[IO[bytes]]:
        """The file to write, which takes the target's place if the block ends without an error."""
        if not self.target:
            # sys.stdout.buffer can be unbuffered, and then stops short without an error.
            stream = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
            with naming("standard output"):
                yield stream
                stream.flush()
            return
        with atomic_write(self.target, keeping_foreign_file) as file:
            yield file
