"""A few bytes at the end of a file that say that ortc wrote it, so that it may replace it.

They are no metadata: viewers skip them, and an editor that saves the file again drops them.
"""

import io
from pathlib import Path
from typing import IO

from . import formats
from .formats import MARK, Format


def add_mark(file: IO[bytes], form: Format, is_stream: bool = False) -> None:
    """Mark a finished file, in a piece of the kind that its format lets readers skip.

    Only a video can be marked on a stream.
    """
    ending, piece = b"", MARK  # TIFF and BMP don't look past their pixels
    if form is formats.PNG:
        from .png import chunk

        ending, piece = chunk(b"IEND"), chunk(b"orTC", MARK)
    elif form is formats.JPEG:
        ending, piece = b"\xff\xd9", b"\xff\xfe" + (2 + len(MARK)).to_bytes(2) + MARK
    elif form is formats.GIF:
        ending, piece = b";", b"!\xfe" + bytes([len(MARK)]) + MARK + b"\0"
    elif form is formats.WEBP:
        piece = b"ORTC" + len(MARK).to_bytes(4, "little") + MARK
        length = file.seek(0, io.SEEK_END) + len(piece) - 8
        file.seek(4)
        file.write(length.to_bytes(4, "little"))
    elif form is formats.BMP:
        length = file.seek(0, io.SEEK_END) + len(piece)
        file.seek(2)
        file.write(length.to_bytes(4, "little"))
    elif form in (formats.AVIF, formats.HEIF, formats.MP4, formats.MOV):
        piece = (8 + len(MARK)).to_bytes(4) + b"free" + MARK
    elif form in (formats.WEBM, formats.MKV):
        piece = bytes([0xEC, 0x80 | len(MARK)]) + MARK  # a Void element
    if not is_stream:
        file.seek(-len(ending), io.SEEK_END)
    file.write(piece + ending)


def has_mark(path: Path) -> bool:
    """Whether ortc wrote this file. One that cannot be read counts as someone else's."""
    try:
        with path.open("rb") as file:
            file.seek(-2 * len(MARK), io.SEEK_END)
            return MARK in file.read()
    except OSError:
        return False
