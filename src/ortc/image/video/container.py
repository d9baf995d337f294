"""Telling from a container's own lengths that it is cut off, before any slow work.

FFmpeg takes an early end for the end, and would give a shorter clip without a word.
"""

import io
from typing import IO

_BOXES_WITH_MEDIA = b"mdat", b"moov", b"moof"
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"


def is_cut_off(file: IO[bytes], is_matroska: bool) -> bool:
    """Whether a part of the file says that it is longer than the file."""
    length = file.seek(0, io.SEEK_END)
    return (_matroska_end if is_matroska else _boxes_end)(file, length) > length


def _boxes_end(file: IO[bytes], length: int) -> int:
    """MP4 and MOV are rows of boxes. Phones append data of their own, which is no box."""
    at, kind = 0, b""
    while at + 8 <= length:
        file.seek(at)
        head = file.read(16)
        size, kind = int.from_bytes(head[:4]), head[4:8]
        if size == 1:
            size = int.from_bytes(head[8:])
        if size < 8 or (at + size > length and kind not in _BOXES_WITH_MEDIA):
            break
        at += size
    return at + 8 * (kind == b"moof")  # a fragment's index is followed by its frames


def _matroska_end(file: IO[bytes], length: int) -> int:
    """A live recording leaves the lengths of its outer elements open, so look inside those."""
    at = 0
    while at < length:
        file.seek(at)
        name, size = _variable_bytes(file), _variable_bytes(file)
        if not (name and size):
            break
        all_ones = (1 << 7 * len(size)) - 1
        content = int.from_bytes(size) & all_ones
        if content == all_ones and name in (_SEGMENT, _CLUSTER):
            at = file.tell()
        elif name == _SEGMENT:
            return file.tell() + content
        else:
            at = file.tell() + content
    return at


def _variable_bytes(file: IO[bytes]) -> bytes:
    """A field whose leading zero bits count its further bytes."""
    first = file.read(1)
    return first + file.read(8 - first[0].bit_length()) if first.strip(b"\0") else b""
