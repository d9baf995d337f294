"""Reading from a pipe, in which picture files can follow one another.

A picture is handed on as soon as its last byte has come.
"""

import errno
import io
import itertools
import logging
import operator
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from PIL.ExifTags import Base as Tag

from .._files import naming
from . import formats, tags
from .formats import MARK, Format

log = logging.getLogger("ortc.image")

_SIGNATURE_BYTES = 32  # enough for a picture's, and fewer than the smallest picture has
_ANY_PICTURE = re.compile(b"|".join(form.signature for form in formats.PICTURES), re.DOTALL)
_JPEG_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # the others occur within the coded pixels
_END_OF_IMAGE = 0xD9
# Samsung's phones append named pieces, of which some are pictures, and then the word SEFT.
_SAMSUNG_START = re.compile(rb"\0\0..[\x01-\x40]\0\0\0[A-Z][A-Za-z_]{3}", re.DOTALL)
_TOP_BOXES = b"meta mdat moov moof free skip uuid mpvd sefd wide".split()
_TIFF_PIECES = {
    Tag.StripOffsets: Tag.StripByteCounts,
    Tag.TileOffsets: Tag.TileByteCounts,
    Tag.JpegIFOffset: Tag.JpegIFByteCount,
}


class Pipe:
    """A stream that cannot seek, with the bytes that have been read from it and not yet taken."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.data = bytearray()

    def read_more(self) -> bool:
        """False at the end."""
        chunk = self._stream.read(2**16)
        self.data += chunk
        return bool(chunk)

    def peek(self, start: int, count: int) -> bytes:
        """Fewer than `count` bytes only at the end."""
        while len(self.data) < start + count and self.read_more():
            pass
        return bytes(self.data[start : start + count])

    def head(self) -> bytes:
        """Enough to tell a format, without waiting for more than a small picture has."""
        start = self.peek(0, _SIGNATURE_BYTES)
        return start if _ANY_PICTURE.match(start) else self.peek(0, formats.HEAD_BYTES)

    def take(self, count: int) -> bytes:
        """Remove the first bytes, and return them."""
        taken = self.peek(0, count)
        del self.data[:count]
        return taken

    def find(self, pattern: re.Pattern[bytes], start: int) -> int:
        """Where a short pattern next begins. Raises EOFError if it never does."""
        while not (match := pattern.search(self.data, start)):
            start = max(start, len(self.data) - _SIGNATURE_BYTES)
            if not self.read_more():
                raise EOFError
        return match.start()

    @contextmanager
    def spooled(self) -> Iterator[IO[bytes]]:
        """All the rest in a temporary file, as a video needs it: its index can be at its end."""
        with tempfile.TemporaryFile() as file:
            with naming(tempfile.gettempdir()):
                while chunk := self.take(2**20):
                    file.write(chunk)
                file.flush()
            yield file


def open_stream(source: Path | None) -> IO[bytes]:
    """A FIFO, or stdin for None. A read returns what has come, and holds no lock while it waits."""
    if source:
        return source.open("rb", buffering=0)
    if sys.stdin is None:
        raise OSError(errno.EBADF, "it is closed", "standard input")
    return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)


def split_pictures(pipe: Pipe, name: str) -> Iterator[bytes]:
    """The bytes of each picture file. A cut-off one is handed on too, for its decoder to refuse."""
    for number in itertools.count(1):
        if not (form := formats.recognise(pipe.peek(0, _SIGNATURE_BYTES))):
            return
        try:
            length = _length(pipe, form)
        except EOFError:
            length = len(pipe.data)
        yield pipe.take(length)
        between = pipe.take(_next_picture(pipe))
        if between.strip(b"\0\r\n ") not in (b"", MARK):
            message = "%d bytes after picture %d of %s are no picture, and are left out"
            log.warning(message, len(between), number, name)


def _next_picture(pipe: Pipe) -> int:
    """Where it begins, or else the end. A video or any other data can lie before it."""
    at = 0
    with suppress(EOFError):
        if _SAMSUNG_START.match(pipe.peek(0, 12)):
            at = pipe.find(re.compile(b"SEFT"), 0)
    try:
        while not _is_picture(pipe, at := pipe.find(_ANY_PICTURE, at)):
            at += 1
    except EOFError:
        return len(pipe.data)
    return at


def _is_picture(pipe: Pipe, at: int) -> bool:
    """The short signatures of JPEG and TIFF turn up by chance, unless nothing lies before them."""
    form = formats.recognise(pipe.peek(at, _SIGNATURE_BYTES))
    if at and form is formats.JPEG:
        following = pipe.peek(at + 4 + _number(pipe, at + 4, 2), 2)
        return all(
            re.match(rb"\xff[\xc0-\xfe]", marker) for marker in (pipe.peek(at + 2, 2), following)
        )
    if at and form is formats.TIFF:
        reader = tags.DirectoryReader(lambda start, count: _exactly(pipe, at + start, count))
        return any(reader.directory(start).keys() & _TIFF_PIECES for start in reader.starts())
    return True


def _exactly(pipe: Pipe, start: int, count: int) -> bytes:
    data = pipe.peek(start, count)
    return data if len(data) == count else b""


def _number(pipe: Pipe, start: int, count: int, big_endian: bool = True) -> int:
    if not (data := _exactly(pipe, start, count)):
        raise EOFError
    return int.from_bytes(data, "big" if big_endian else "little")


def _length(pipe: Pipe, form: Format) -> int:
    lengths: dict[Format, Callable[[Pipe], int]] = {
        formats.PNG: _png_length,
        formats.JPEG: _jpeg_length,
        formats.GIF: _gif_length,
        formats.TIFF: _tiff_length,
        formats.BMP: _bmp_length,
        formats.WEBP: lambda pipe: 8 + _number(pipe, 4, 4, big_endian=False),
    }
    return lengths.get(form, _boxes_length)(pipe)


def _png_length(pipe: Pipe) -> int:
    at = 8
    while pipe.peek(at + 4, 4) != b"IEND":
        at += 12 + _number(pipe, at, 4)
    return at + 12


def _jpeg_length(pipe: Pipe) -> int:
    """A phone's JPEG says how many previews and gain maps follow it, and they are part of it."""
    at, images = 2, 1
    while images > 0:
        at = pipe.find(_JPEG_MARKER, at) + 2
        if pipe.data[at - 1] != _END_OF_IMAGE:
            length = _number(pipe, at, 2)
            if pipe.peek(at + 2, 4) == b"MPF\0":
                images = max(images, _declared_images(pipe, at + 6))
            at += length
        elif images := images - 1:
            at = pipe.find(re.compile(formats.JPEG.signature), at) + 2
    return at


def _declared_images(pipe: Pipe, at: int) -> int:
    """An editor can drop the other images and leave their list, so look whether they are there."""
    reader = tags.DirectoryReader(
        tags.reading(io.BytesIO(pipe.peek(at, _number(pipe, at - 6, 2) - 6)))
    )
    entries = reader.directory(next(reader.starts(), 0)).get(tags.MP_ENTRIES)
    if not isinstance(entries, tags.Entry):
        return 1
    whole_entries = entries.data[: len(entries.data) // 16 * 16]  # each is four numbers
    offsets = reader.numbers(tags.Entry(tags.LONG, whole_entries))[2::4]
    return 1 + sum(pipe.peek(at + offset, 2) == b"\xff\xd8" for offset in offsets[1:])


def _gif_length(pipe: Pipe) -> int:
    from .gif import palette_bytes

    at = 13 + palette_bytes(_number(pipe, 10, 1))
    while (kind := _number(pipe, at, 1)) != ord(";"):
        at += 11 + palette_bytes(_number(pipe, at + 9, 1)) if kind == ord(",") else 2
        while size := _number(pipe, at, 1):
            at += 1 + size
        at += 1
    return at + 1


def _bmp_length(pipe: Pipe) -> int:
    """Some writers leave the length at 0."""
    if (length := _number(pipe, 2, 4, big_endian=False)) > 26:
        return length
    start, width, height, bits = struct.unpack("<10xL4x2l2xH", pipe.peek(0, 30).ljust(30))
    return int(start + (abs(width) * bits + 31) // 32 * 4 * abs(height)) or 1


def _boxes_length(pipe: Pipe) -> int:
    at = 0
    while not at or pipe.peek(at + 4, 4) in _TOP_BOXES:
        size = _number(pipe, at, 4)
        size = _number(pipe, at + 8, 8) if size == 1 else size
        if size < 8:  # it goes on to the end
            return len(pipe.peek(0, sys.maxsize))
        at += size
    return at


def _tiff_length(pipe: Pipe) -> int:
    """As far as any directory, value or strip reaches."""
    length = 8

    def read(start: int, count: int) -> bytes:
        nonlocal length
        if data := _exactly(pipe, start, count):
            length = max(length, start + count)
        return data

    reader = tags.DirectoryReader(read)
    starts = list(reader.starts())
    for start in starts:
        page = reader.directory(start)
        starts += [sub for sub in reader.numbers(page.get(Tag.SubIFDs)) if sub not in starts]
        for offsets, counts in _TIFF_PIECES.items():
            ends = map(
                operator.add, reader.numbers(page.get(offsets)), reader.numbers(page.get(counts))
            )
            length = max([length, *ends])
    return length if starts else len(pipe.data)
