"""TIFF's directories of tags, which EXIF uses too.

Pillow's own writer guesses each tag's type anew, and turns the "©" of a copyright into "?".
Here a value stays the bytes that it was.
"""

import io
import struct
from collections.abc import Callable, Iterator
from typing import IO, Literal, NamedTuple, TypeAlias

import numpy as np

ByteOrder: TypeAlias = Literal["<", ">"]

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 2, 3, 4, 5, 7, 16
EXIF, GPS, INTEROPERABILITY = 34665, 34853, 40965  # the tags that point to further directories
MP_ENTRIES = 0xB002  # the list of the pictures in a phone's JPEG

_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 129: 1}
_ITEM_BYTES |= {13: 4, 16: 8, 18: 8}  # offsets
_CHILDREN = {None: (EXIF, GPS), EXIF: (INTEROPERABILITY,)}
_MOST_BYTES = 2**24  # of one directory's values


class Entry(NamedTuple):
    """A tag's type, and its items as they are stored."""

    kind: int
    data: bytes


Directory: TypeAlias = "dict[int, Entry | Directory]"


def numbers(kind: int, order: ByteOrder, *items: int) -> Entry:
    """A value of the type SHORT, LONG, LONG8 or RATIONAL, which takes two numbers an item."""
    width = 4 if kind == RATIONAL else _ITEM_BYTES[kind]
    return Entry(kind, np.array(items, f"{order}u{width}").tobytes())


def header(order: ByteOrder, first_directory: int, big: bool = False) -> bytes:
    """The start of a TIFF file, or with `big` of a BigTIFF file."""
    mark = b"II" if order == "<" else b"MM"
    if big:
        return mark + struct.pack(f"{order}HHHQ", 43, 8, 0, first_directory)
    return mark + struct.pack(f"{order}HL", 42, first_directory)


def reading(file: IO[bytes]) -> Callable[[int, int], bytes]:
    """What a `DirectoryReader` needs to read a file."""
    length = file.seek(0, io.SEEK_END)

    def read(start: int, count: int) -> bytes:
        if start + count > length:
            return b""
        file.seek(start)
        return file.read(count)

    return read


class DirectoryReader:
    """`read(start, count)` gives nothing if the bytes are not all there. Damage is left out."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read = read
        self.order: ByteOrder = "<" if read(0, 2) == b"II" else ">"
        self.big = b"+" in read(2, 2)
        self._entry = struct.Struct(f"{self.order}HHQ8s" if self.big else f"{self.order}HHL4s")
        self._count_bytes, self._offset_bytes = (8, 8) if self.big else (2, 4)

    def starts(self) -> Iterator[int]:
        """Where the directory of each page begins."""
        seen, link = {0}, self._offset_bytes
        while (start := self._number(self._read(link, self._offset_bytes))) not in seen:
            if not (entries := self._entries(start)):
                return
            seen.add(start)
            yield start
            link = start + self._count_bytes + len(entries)

    def directory(self, start: int, own_tag: int | None = None) -> Directory:
        """With those of EXIF and GPS."""
        values, room = {}, _MOST_BYTES
        for tag, kind, count, field in self._entry.iter_unpack(self._entries(start)):
            size = count * _ITEM_BYTES.get(kind, 0)
            if 0 < size <= room:
                room -= size
                data = field[:size] if size <= len(field) else self._read(self._number(field), size)
                if data:
                    values[tag] = Entry(kind, data)
        found: Directory = {}
        for tag, value in values.items():
            if tag not in (EXIF, GPS, INTEROPERABILITY):
                found[tag] = value
            elif tag in _CHILDREN.get(own_tag, ()) and (
                child := self.directory(self._number(value.data), tag)
            ):
                found[tag] = child
        return found

    def numbers(self, value: "Entry | Directory | None") -> list[int]:
        """The items of a value that holds whole numbers; none of anything else."""
        if not isinstance(value, Entry):
            return []
        return list(map(int, np.frombuffer(value.data, f"{self.order}u{_ITEM_BYTES[value.kind]}")))

    def _entries(self, start: int) -> bytes:
        count = self._number(self._read(start, self._count_bytes)) if start else 0
        return self._read(start + self._count_bytes, count * self._entry.size)

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.order == "<" else "big")


def read_tags(file: IO[bytes]) -> tuple[Directory, ByteOrder]:
    """A file's first directory."""
    reader = DirectoryReader(reading(file))
    return reader.directory(next(reader.starts(), 0)), reader.order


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
