"""The chunks of a PNG file, and writing PNG and animated PNG.

Pillow's writer has no 16-bit colour, uses one core, and holds all the frames of an animation.
"""

import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO

import numpy as np
from PIL import Image

from .._threads import Stage
from .frames import Frame, Metadata, stripes

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_AVERAGE_FILTER = 3
_ADLER_MODULUS = 65521


def chunk(kind: bytes, data: bytes = b"") -> bytes:
    """One chunk of a PNG file, with its length and its checksum."""
    checksum = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([len(data).to_bytes(4), kind, data, checksum.to_bytes(4)])


def chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """The kind of each chunk, with the start and the length of its data."""
    at = file.seek(len(SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length = int.from_bytes(head[:4])
        yield head[4:], at + 8, length
        at = file.seek(at + 12 + length)


def note_color_space(image: Image.Image, file: IO[bytes]) -> None:
    """Add "color_space" to the info of a PNG with a cICP chunk, which overrides a profile."""
    for kind, _, length in itertools.takewhile(lambda each: each[0] != b"IDAT", chunks(file)):
        if kind == b"cICP" and length == 4:
            from .cicp import ColorSpace

            primaries, transfer, _, is_full_range = file.read(4)
            image.info["color_space"] = ColorSpace(primaries, transfer, bool(is_full_range))
            image.info.pop("icc_profile", None)


def write_png(file: IO[bytes], frame: Frame) -> None:
    """Write one picture of 1, 3 or 4 channels, in 8 or 16 bits."""
    file.write(_start(frame))
    for piece in _compressed(frame.pixels):
        file.write(chunk(b"IDAT", piece))
    file.write(chunk(b"IEND"))


def write_apng(file: IO[bytes], frames: Iterable[Frame], plays: int) -> list[int]:
    """Write frames of one shape, and return their milliseconds. The file must be able to seek."""
    from .timing import with_milliseconds

    numbers, count_at, durations = itertools.count(), 0, []
    for count, (frame, milliseconds) in enumerate(with_milliseconds(frames, 1), 1):
        durations.append(milliseconds)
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
    file.write(chunk(b"acTL", struct.pack(">2L", len(durations), plays)))
    return durations


def _start(frame: Frame) -> bytes:
    bits, color_type = 8 * frame.pixels.itemsize, _COLOR_TYPES[frame.pixels.shape[2]]
    header = chunk(b"IHDR", struct.pack(">2L5B", *frame.size, bits, color_type, 0, 0, 0))
    return b"".join([SIGNATURE, header, *_metadata_chunks(frame.metadata)])


def _metadata_chunks(metadata: Metadata) -> Iterator[bytes]:
    if metadata.profile:
        yield chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.profile))
    if metadata.dpi:
        yield chunk(b"pHYs", struct.pack(">2LB", *(round(n / 0.0254) for n in metadata.dpi), 1))
    if metadata.exif:
        from .metadata import exif_block

        yield chunk(b"eXIf", exif_block(replace(metadata, text={})))
    for key, text in metadata.text.items():
        keyword = key.encode("latin-1")
        if max(text, default="") <= "\xff":  # some programs read no other kind
            yield chunk(b"tEXt", keyword + b"\0" + text.encode("latin-1"))
        else:
            yield chunk(b"iTXt", keyword + bytes(5) + text.encode())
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
