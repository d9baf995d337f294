"""Protobuf's wire format: where a message's fields lie in a file, without reading them."""

from collections.abc import Iterator
from typing import IO, NamedTuple

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


class Damaged(Exception):
    """Its text completes a sentence that begins with the file's name."""


class Field(NamedTuple):
    """The field's tag begins at `start`, and its contents are the `size` bytes before `stop`."""

    number: int
    wire_type: int
    start: int
    stop: int
    size: int


def _read_varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise Damaged("is cut off: download it again")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise Damaged(f"is damaged near byte {file.tell()}")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def delimited(number: int, contents: bytes | bytearray) -> bytes:
    """A whole field that holds a message or a string."""
    return _varint(number * 8 + DELIMITED) + _varint(len(contents)) + contents


def fields(file: IO[bytes], end: int, outermost: bool) -> Iterator[Field]:
    """The fields from here to `end`. As each is yielded, the file stands at its contents."""
    start = file.tell()
    while start < end:
        file.seek(start)
        number, wire_type = divmod(_read_varint(file), 8)
        if number == 0 or wire_type not in (VARINT, FIXED64, DELIMITED, FIXED32):
            raise Damaged(f"is damaged near byte {start}")
        value = _read_varint(file) if wire_type in (VARINT, DELIMITED) else 0
        size = {VARINT: 0, FIXED64: 8, DELIMITED: value, FIXED32: 4}[wire_type]
        stop = file.tell() + size
        if stop > end and outermost:
            raise Damaged(f"is cut off, at {end:,} of at least {stop:,} bytes: download it again")
        if stop > end:
            raise Damaged(f"is damaged near byte {start}")
        yield Field(number, wire_type, start, stop, size)
        start = stop
