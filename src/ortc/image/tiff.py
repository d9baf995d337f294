"""Writing TIFF. Pillow's writer has no 16-bit colour, and no EXIF in a compressed file."""

import zlib
from typing import IO

import numpy as np
from PIL.ExifTags import Base as Tag

from .._threads import Stage
from . import tags
from .frames import Frame, stripes

_BIG_FROM_BYTES = 4 * 10**9  # an ordinary TIFF's offsets have 32 bits

_DEFLATE, _DIFFERENCES, _STRAIGHT_ALPHA = 8, 2, 2
_GREY, _RGB = 1, 2


def write_tiff(file: IO[bytes], frame: Frame) -> None:
    """Write one picture of 1, 3 or 4 channels, in 8 or 16 bits. The file must be able to seek."""
    pixels, metadata = frame.pixels, frame.metadata
    order, big = metadata.byte_order, pixels.nbytes >= _BIG_FROM_BYTES

    def compress(rows: slice) -> bytes:
        differences = np.array(pixels[rows], pixels.dtype.newbyteorder(order), order="C")
        differences[:, 1:] -= pixels[rows, :-1]
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        return packer.compress(differences.data) + packer.flush()

    def shorts(*items: int) -> tags.Value:
        return tags.numbers(tags.SHORT, order, *items)

    def longs(*items: int) -> tags.Value:
        return tags.numbers(tags.LONG8 if big else tags.LONG, order, *items)

    file.write(tags.header(order, 0, big))
    parts, offsets, lengths = stripes(pixels), [], []
    with Stage(compress, parts) as strips:
        for strip in strips:
            offsets.append(file.tell())
            lengths.append(file.write(strip))
    file.write(bytes(file.tell() % 2))

    height, width, channels = pixels.shape
    directory = metadata.exif | metadata.resolution_tags()
    directory |= {
        Tag.ImageWidth: longs(width),
        Tag.ImageLength: longs(height),
        Tag.BitsPerSample: shorts(*[8 * pixels.itemsize] * channels),
        Tag.Compression: shorts(_DEFLATE),
        Tag.PhotometricInterpretation: shorts(_RGB if channels >= 3 else _GREY),
        Tag.StripOffsets: longs(*offsets),
        Tag.SamplesPerPixel: shorts(channels),
        Tag.RowsPerStrip: longs(min(parts[0].stop, height)),
        Tag.StripByteCounts: longs(*lengths),
        Tag.Predictor: shorts(_DIFFERENCES),
    }
    if channels == 4:
        directory[Tag.ExtraSamples] = shorts(_STRAIGHT_ALPHA)
    if metadata.xmp:
        directory[Tag.XMLPacket] = tags.Value(tags.BYTE, metadata.xmp)
    if metadata.profile:
        directory[Tag.InterColorProfile] = tags.Value(tags.UNDEFINED, metadata.profile)
    start = file.tell()
    file.write(tags.pack_tags(directory, order, start, big))
    file.seek(0)
    file.write(tags.header(order, start, big))
