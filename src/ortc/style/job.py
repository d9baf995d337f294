"""One file to restyle: the checks before the slow work, and the way to its output."""

import errno
import itertools
import logging
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .._files import atomic_write, ensure_writable, is_stream, naming, replace_with_backup
from ..errors import InvalidArgument
from ..image.formats import TIFF, Encoding, Format, format_for
from ..image.frames import Clip, Wanted
from ..image.mark import has_mark
from ..image.write import write_clip

log = logging.getLogger("ortc.style")

_NUMBERED = re.compile(r"[^%]*(%0[1-9]d|%d(?![a-zA-Z]))[^%]*")  # 50%dark.png is a plain name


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
    skip_existing: bool = False  # of numbered stills
    start: float | str | None = None  # seconds, or H:MM:SS
    end: float | str | None = None
    codec: str | None = None

    @property
    def source_name(self) -> str:
        """The input, as messages call it."""
        return str(self.source or "standard input")

    @property
    def encoding(self) -> Encoding:
        """How the output is written. Raises InvalidArgument for an unknown extension."""
        return Encoding(self._format, self.quality, self._is_stream, self.codec)

    @property
    def wanted(self) -> Wanted:
        """What the output can use of the input."""
        form = self._format
        return Wanted(
            self.depth,
            metadata=self.keep_metadata,
            profile=form.has_metadata,
            animation=form.animates or self.is_numbered,
            sequence=form.animates or self.is_numbered or self._is_stream,
            pages=form is TIFF or self.is_numbered or (self._is_stream and not form.is_video),
            tracks=form.is_video,
            start=seconds(self.start or 0),
            end=math.inf if self.end is None else seconds(self.end),
        )

    @property
    def is_numbered(self) -> bool:
        """Whether the target is a pattern such as %04d.png. No name taken from an input is one."""
        match = self.target and _NUMBERED.fullmatch(self.target.name)
        return bool(match and not (self.source and match[1] in self.source.name))

    @property
    def _is_stream(self) -> bool:
        return self.target is None or is_stream(self.target)

    @property
    def _format(self) -> Format:
        extension = self.extension or (self.target.suffix if self.target else "")
        return format_for(extension or (".png" if self._is_stream else ""))

    def check(self) -> None:
        """Raise InvalidArgument or OSError for what can be told without reading the input."""
        self._check_files()
        if not 1 <= self.quality <= 100:
            raise InvalidArgument(f"quality must be from 1 to 100, not {self.quality}")
        form, wanted = self._format, self.wanted
        if self.depth == 16 and not form.has_16_bits:
            raise InvalidArgument(f"{form.name} cannot hold `depth=16`: write PNG or TIFF")
        if wanted.end <= wanted.start:
            raise InvalidArgument("`end` must come after `start`")
        if self.is_numbered and form.is_video:
            raise InvalidArgument(f"only stills can be numbered, and {form.name} is a video format")
        if self.codec and form.is_video:
            from ..image.video.target import check_codec

            check_codec(self.codec, form)
        elif self.codec and not self.makes_folders:  # a folder can hold pictures beside its clips
            raise InvalidArgument(f"`codec` is for video, and the output is {form.name}")

    def _check_files(self) -> None:
        if self.source:
            try:
                self.source.stat()
            except FileNotFoundError:
                raise InvalidArgument(f"there is no picture {self.source}") from None
        elif sys.stdin is None:
            raise OSError(errno.EBADF, "it is closed", self.source_name)
        if self.target:
            if self.makes_folders or self.is_numbered:
                self.target.parent.mkdir(parents=True, exist_ok=True)
            ensure_writable(self.target)
            if self.source and self.target.exists() and self.target.samefile(self.source):
                raise InvalidArgument(f"{self.target} is the input: choose another output")
        elif sys.__stdout__ is None:
            raise OSError(errno.EBADF, "it is closed", "standard output")

    def write(self, clip: Clip) -> None:
        """Write the frames as they come."""
        if not self.is_numbered:
            with self.output() as file:
                write_clip(file, clip, self.encoding)
            return
        stills = map(self._numbered, itertools.count(1))
        for frame, still in zip(clip.frames, stills, strict=False):
            if self.source and still.exists() and still.samefile(self.source):
                raise InvalidArgument(f"{still} is the input: choose another output")
            if self.skip_existing and still.exists():
                continue
            with atomic_write(still, _keeping_foreign_file) as file:
                write_clip(file, Clip.of(frame), self.encoding)
        if (following := next(stills)).exists():
            log.warning("%s was there before, and is not part of this result", following)

    def _numbered(self, number: int) -> Path:
        assert self.target
        return self.target.with_name(self.target.name % number)

    @contextmanager
    def output(self) -> Iterator[IO[bytes]]:
        """The file to write, which takes the target's place if the block ends without an error."""
        if not self.target:
            # sys.stdout.buffer can be unbuffered, and then stops short without an error.
            with naming("standard output"), open(sys.stdout.fileno(), "wb", closefd=False) as file:
                yield file
            return
        with atomic_write(self.target, _keeping_foreign_file) as file:
            yield file


def _keeping_foreign_file(new: Path, old: Path) -> None:
    if backup := replace_with_backup(new, old, may_go=has_mark):
        log.warning("ortc did not write the old %s, so it is kept as %s", old, backup.name)


def seconds(time: float | str) -> float:
    """A number of seconds, or [H:]MM:SS with any decimals. Raises InvalidArgument for the rest."""
    if not isinstance(time, str) and 0 <= time < math.inf:
        return float(time)
    if not re.fullmatch(r"(\d+(:[0-5]?\d){0,2})?(\.\d+)?", str(time) or "none"):
        raise InvalidArgument(f"a time is seconds or H:MM:SS, such as 90 or 1:30.5, not {time!r}")
    parts = reversed(str(time).split(":"))
    return sum(float(part) * 60.0**place for place, part in enumerate(parts))
