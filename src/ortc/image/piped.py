"""Cutting a pipe's bytes into the picture files that follow one another in it.

A picture is handed on as soon as its last byte has come, where its format says which that is.
"""

import io
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from PIL.ExifTags import Base as Tag

from . import formats, tags
from .formats import HEAD_BYTES, Format

log = logging.getLogger("ortc.image")

_NUMBER_OF_IMAGES = 0xB001
_JPEG_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # the others occur within the coded pixels
_END_OF_IMAGE = 0xD9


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

    def take(self, count: int) -> bytes:
        """Remove the first bytes, and return them."""
        taken = self.peek(0, count)
        del self.data[:count]
        return taken

    def find(self, pattern: re.Pattern[bytes], start: int) -> int:
        """Where a short pattern next begins. Raises EOFError if it never does."""
        while not (match := pattern.search(self.data, start)):
            start = max(start, len(self.data) - HEAD_BYTES)
            if not self.read_more():
                raise EOFError
        return match.start()

    def chunks(self) -> Iterator[bytes]:
        """Take all the rest."""
        while chunk := self.take(2**20):
            yield chunk


def split_pictures(pipe: Pipe, name: str) -> Iterator[bytes]:
    """The bytes of each picture file. A cut-off one is handed on too, for its decoder to refuse."""
    while (form := formats.recognise(pipe.peek(0, HEAD_BYTES))) and not form.is_video:
        try:
            length = _length(pipe, form)
        except EOFError:
            length = len(pipe.data)
        yield pipe.take(length)
        while pipe.peek(0, 1) in (b"\0", b"\r", b"\n", b" ") and not _at_picture(pipe, 0):
            pipe.take(1)
    if rest := sum(map(len, pipe.chunks())):
        log.warning("the last %d bytes of %s are no picture, and are left out", rest, name)


def _at_picture(pipe: Pipe, start: int) -> bool:
    return formats.recognise(pipe.peek(start, HEAD_BYTES)) is not None


def _number(pipe: Pipe, start: int, count: int, big_endian: bool = True) -> int:
    if len(data := pipe.peek(start, count)) < count:
        raise EOFError
    return int.from_bytes(data, "big" if big_endian else "little")


def _length(pipe: Pipe, form: Format) -> int:
    if form is formats.PNG:
        return _png_length(pipe)
    if form is formats.JPEG:
        return _jpeg_length(pipe)
    if form is formats.GIF:
        return _gif_length(pipe)
    if form is formats.WEBP:
        return 8 + _number(pipe, 4, 4, big_endian=False)
    if form is formats.BMP and (length := _number(pipe, 2, 4, big_endian=False)) > 54:
        return length
    return _length_until_next(pipe, form)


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
                images = max(images, _declared_images(pipe.peek(at + 6, length)))
            at += length
        elif images := images - 1:
            at = pipe.find(re.compile(formats.JPEG.signature), at) + 2
    return at


def _declared_images(segment: bytes) -> int:
    directory, order = tags.read_tags(io.BytesIO(segment))
    value = directory.get(_NUMBER_OF_IMAGES)
    if not isinstance(value, tags.Value):
        return 1
    return int.from_bytes(value.data, "little" if order == "<" else "big")


def _gif_length(pipe: Pipe) -> int:
    def palette_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at = 13 + palette_bytes(_number(pipe, 10, 1))
    while (kind := _number(pipe, at, 1)) != ord(";"):
        at += 11 + palette_bytes(_number(pipe, at + 9, 1)) if kind == ord(",") else 2
        while size := _number(pipe, at, 1):
            at += 1 + size
        at += 1
    return at + 1


def _length_until_next(pipe: Pipe, form: Format) -> int:
    """The other formats don't state their length, so look for the same start again."""
    is_tiff = form is formats.TIFF and b"*" in pipe.peek(2, 2)  # BigTIFF's start is long enough
    if is_tiff and _tiff_pages(pipe, 0) > 1:  # each page can begin like a file
        return len(pipe.peek(0, sys.maxsize))
    pattern, at = re.compile(re.escape(pipe.peek(0, 4 if is_tiff else 8))), 0
    while True:
        at = pipe.find(pattern, at + 1)
        if not is_tiff or _tiff_pages(pipe, at):  # four bytes can turn up among pixels
            return at


def _tiff_pages(pipe: Pipe, start: int) -> int:
    """0 if the header points to no directory with a width and a height; 2 stands for several."""
    big_endian = pipe.peek(start, 2) == b"MM"
    with suppress(EOFError):
        directory = start + _number(pipe, start + 4, 4, big_endian)
        end = directory + 2 + 12 * _number(pipe, directory, 2, big_endian)
        found = {_number(pipe, at, 2, big_endian) for at in range(directory + 2, end, 12)[:4]}
        if {Tag.ImageWidth, Tag.ImageLength} <= found:
            return 2 if _number(pipe, end, 4) else 1
    return 0
