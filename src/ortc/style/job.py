"""One file to restyle: the checks before the slow work, and the way to its output."""

import errno
import io
import itertools
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .._files import atomic_write, ensure_writable, is_stream, naming, real_path
from ..errors import InvalidArgument
from ..image.formats import Format, format_for
from ..image.frames import Wanted
from ..image.mark import has_mark
from ..image.write import Encoding

log = logging.getLogger("ortc.style")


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
        backup = self._backup_name(self.target) if self._replaces_a_photo(self.target) else None
        with atomic_write(self.target, backup) as file:
            yield file
        if backup:
            log.warning("ortc did not write the old %s, so it is kept as %s", self.target, backup)

    def _replaces_a_photo(self, target: Path) -> bool:
        """`*.png` on two photos makes the second the output, which must not destroy it."""
        return (
            self.source is not None
            and self.source.suffix.lower() == target.suffix.lower()
            and not self._is_stream
            and target.is_file()
            and target.stat().st_size > 0
            and real_path(target.parent) == real_path(self.source.parent)
            and not has_mark(target)
        )

    @staticmethod
    def _backup_name(target: Path) -> Path:
        numbers = itertools.chain([""], map(str, itertools.count(2)))
        names = (target.with_stem(f"{target.stem}.backup{number}") for number in numbers)
        return next(name for name in names if not os.path.lexists(name))
