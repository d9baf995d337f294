"""TIFF's directories of tags, which EXIF uses too.

Pillow's own writer guesses each tag's type anew, and turns the "©" of a copyright into "?".
Here a value stays the bytes that it was.
"""

import io
import struct
from typing import IO, Literal, NamedTuple, TypeAlias

import numpy as np

ByteOrder: TypeAlias = Literal["<", ">"]

BYTE, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 3, 4, 5, 7, 16
EXIF, GPS, INTEROPERABILITY = 34665, 34853, 40965  # the tags that point to further directories

_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 129: 1}
_ITEM_BYTES |= {13: 4, 16: 8, 18: 8}  # offsets
_CHILDREN = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}
_MOST_BYTES = 2**24  # of one directory's values


class Value(NamedTuple):
    """A tag's type, and its items as they are stored."""

    kind: int
    data: bytes


Directory: TypeAlias = "dict[int, Value | Directory]"


def numbers(kind: int, order: ByteOrder, *items: int) -> Value:
    """A value of the type SHORT, LONG, LONG8 or RATIONAL, which takes two numbers an item."""
    width = 4 if kind == RATIONAL else _ITEM_BYTES[kind]
    return Value(kind, np.array(items, f"{order}u{width}").tobytes())


def header(order: ByteOrder, first_directory: int, big: bool = False) -> bytes:
    """The start of a TIFF file, or with `big` of a BigTIFF file."""
    mark = b"II" if order == "<" else b"MM"
    if big:
        return mark + struct.pack(f"{order}HHHQ", 43, 8, 0, first_directory)
    return mark + struct.pack(f"{order}HL", 42, first_directory)


def read_tags(file: IO[bytes]) -> tuple[Directory, ByteOrder]:
    """The first directory, with those of EXIF and GPS. What is damaged is left out."""
    length = file.seek(0, io.SEEK_END)

    def read(start: int, count: int) -> bytes:
        """Nothing, if the bytes are not all there."""
        if start + count > length:
            return b""
        file.seek(start)
        return file.read(count)

    order: ByteOrder = "<" if read(0, 2) == b"II" else ">"
    big = b"+" in read(2, 2)
    entry = struct.Struct(f"{order}HHQ8s" if big else f"{order}HHL4s")
    count_bytes, offset_bytes = (8, 8) if big else (2, 4)

    def number(data: bytes) -> int:
        return int.from_bytes(data, "little" if order == "<" else "big")

    def directory(start: int, own_tag: int | None) -> Directory:
        values, room = {}, _MOST_BYTES
        entries = read(start + count_bytes, number(read(start, count_bytes)) * entry.size)
        for tag, kind, count, field in entry.iter_unpack(entries):
            size = count * _ITEM_BYTES.get(kind, 0)
            if 0 < size <= room:
                room -= size
                if data := field[:size] if size <= len(field) else read(number(field), size):
                    values[tag] = Value(kind, data)
        found: Directory = {}
        for tag, value in values.items():
            if tag not in (EXIF, GPS, INTEROPERABILITY):
                found[tag] = value
            elif tag in _CHILDREN.get(own_tag, ()) and (
                child := directory(number(value.data), tag)
            ):
                found[tag] = child
        return found

    return directory(number(read(offset_bytes, offset_bytes)), None), order


def pack_tags(directory: Directory, order: ByteOrder, start: int, big: bool = False) -> bytes:
    """A directory with its values, as it is stored at the even offset `start`."""
    offset_kind, offset_bytes = (LONG8, 8) if big else (LONG, 4)
    entry = struct.Struct(f"{order}HHQ8s" if big else f"{order}HHL4s")
    table = struct.pack(f"{order}Q" if big else f"{order}H", len(directory))
    heap_start = start + len(table) + len(directory) * entry.size + offset_bytes
    heap = bytearray()
    for tag, value in sorted(directory.items()):
        position = heap_start + len(heap)
        pointer = numbers(offset_kind, order, position).data
        if isinstance(value, dict):
            table += entry.pack(tag, offset_kind, 1, pointer)
            heap += pack_tags(value, order, position, big)
            continue
        fits = len(value.data) <= offset_bytes
        count = len(value.data) // _ITEM_BYTES[value.kind]
        table += entry.pack(tag, value.kind, count, value.data if fits else pointer)
        if not fits:
            heap += value.data + bytes(len(value.data) % 2)
    return table + bytes(offset_bytes) + heap
