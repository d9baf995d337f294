"""Writing PNG and animated PNG.

Pillow's writer has no 16-bit colour, uses one core, and holds all the frames of an animation.
"""

import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from .._threads import Stage
from .frames import Frame, stripes
from .metadata import Metadata

_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_AVERAGE_FILTER = 3
_ADLER_MODULUS = 65521


def chunk(kind: bytes, data: bytes = b"") -> bytes:
    """One chunk of a PNG file, with its length and its checksum."""
    checksum = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([len(data).to_bytes(4), kind, data, checksum.to_bytes(4)])


def write_png(file: IO[bytes], frame: Frame) -> None:
    """Write one picture of 1, 3 or 4 channels, in 8 or 16 bits."""
    file.write(_start(frame))
    for piece in _compressed(frame.pixels):
        file.write(chunk(b"IDAT", piece))
    file.write(chunk(b"IEND"))


def write_apng(file: IO[bytes], frames: Iterable[tuple[Frame, int]], plays: int) -> None:
    """Write frames of one shape, each with its milliseconds. The file must be able to seek."""
    numbers, count, count_at = itertools.count(), 0, 0
    for count, (frame, milliseconds) in enumerate(frames, 1):
        if count == 1:
            file.write(_start(frame))
            count_at = file.tell()
            file.write(chunk(b"acTL", bytes(8)))
        delay = (milliseconds, 1000) if milliseconds < 2**16 else (milliseconds // 1000, 1)
        control = next(numbers), *frame.size, 0, 0, min(delay[0], 2**16 - 1), delay[1], 0, 0
        file.write(chunk(b"fcTL", struct.pack(">5L2H2B", *control)))
        for piece in _compressed(frame.pixels):
            if count == 1:
                file.write(chunk(b"IDAT", piece))
            else:
                file.write(chunk(b"fdAT", next(numbers).to_bytes(4) + piece))
    file.write(chunk(b"IEND"))
    file.seek(count_at)
    file.write(chunk(b"acTL", struct.pack(">2L", count, plays)))


def _start(frame: Frame) -> bytes:
    bits, color_type = 8 * frame.pixels.itemsize, _COLOR_TYPES[frame.pixels.shape[2]]
    header = chunk(b"IHDR", struct.pack(">2L5B", *frame.size, bits, color_type, 0, 0, 0))
    return b"".join([b"\x89PNG\r\n\x1a\n", header, *_metadata_chunks(frame.metadata)])


def _metadata_chunks(metadata: Metadata) -> Iterator[bytes]:
    if metadata.profile:
        yield chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.profile))
    if metadata.dpi:
        yield chunk(b"pHYs", struct.pack(">2LB", *(round(n / 0.0254) for n in metadata.dpi), 1))
    if metadata.exif:
        yield chunk(b"eXIf", metadata.exif_block())
    if metadata.xmp:
        yield chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + metadata.xmp)


def _compressed(pixels: np.ndarray) -> Iterator[bytes]:
    """One zlib stream, of stripes that are compressed side by side."""

    def compress(rows: slice) -> tuple[bytes, int, int]:
        filtered = _filtered(pixels, rows).data
        # On photographs, run-length matching is as small as the default, in under half the time.
        packer = zlib.compressobj(1, wbits=-15, memLevel=9, strategy=zlib.Z_RLE)
        ending = zlib.Z_FINISH if rows.stop >= len(pixels) else zlib.Z_SYNC_FLUSH
        piece = packer.compress(filtered) + packer.flush(ending)
        return piece, zlib.adler32(filtered), filtered.nbytes

    parts, checksum = stripes(pixels), 1
    with Stage(compress, parts) as pieces:
        for number, (piece, own, length) in enumerate(pieces, 1):
            checksum = _joined_adler32(checksum, own, length)
            header = b"\x78\x01" if number == 1 else b""
            yield header + piece + (checksum.to_bytes(4) if number == len(parts) else b"")


def _filtered(pixels: np.ndarray, rows: slice) -> np.ndarray:
    """Each byte less the mean of those to its left and above it.

    On photographs this is within a few percent of choosing the best filter for each row.
    """
    first = max(rows.start - 1, 0)
    samples = np.ascontiguousarray(pixels[first : rows.stop], pixels.dtype.newbyteorder(">"))
    lines, step = samples.reshape(len(samples), -1).view(np.uint8), samples[0, 0].nbytes
    padded = np.zeros((len(lines) + (rows.start == 0), step + lines.shape[1]), np.uint8)
    padded[-len(lines) :, step:] = lines
    own, left, above = padded[1:, step:], padded[1:, :-step], padded[:-1, step:]
    filtered = np.empty((len(own), 1 + own.shape[1]), np.uint8)
    filtered[:, 0] = _AVERAGE_FILTER
    mean = (left & above) + (left ^ above) // 2  # their sum would overflow
    np.subtract(own, mean, out=filtered[:, 1:])
    return filtered


def _joined_adler32(first: int, second: int, second_length: int) -> int:
    """The checksum of two pieces in a row, from the checksum of each."""
    sum_before = (first & 0xFFFF) - 1
    low = (second & 0xFFFF) + sum_before
    high = (first >> 16) + (second >> 16) + second_length * sum_before
    return high % _ADLER_MODULUS << 16 | low % _ADLER_MODULUS
