"""Writing TIFF. Pillow's writer has no 16-bit colour, and no EXIF in a compressed file."""

import io
import itertools
import logging
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
from PIL.ExifTags import Base as Tag

from .._threads import Stage
from . import tags
from .frames import Frame, Metadata, stripes
from .metadata import exif_directory
from .tags import ByteOrder, Directory

log = logging.getLogger("ortc.image")

_BIG_FROM_BYTES = 4 * 10**9  # an ordinary TIFF's offsets have 32 bits
_USUAL_DPI = 72, 72  # TIFF requires a resolution

_DEFLATE, _DIFFERENCES, _STRAIGHT_ALPHA = 8, 2, 2
_GREY, _RGB = 1, 2


def write_tiff(file: IO[bytes], pages: Iterator[Frame], count: int) -> None:
    """Write about `count` pictures, of 8 or 16 bits. The file must be able to seek."""
    first = next(pages)
    order, big = first.metadata.byte_order, first.pixels.nbytes * count >= _BIG_FROM_BYTES
    offset_kind, offset_bytes = (tags.LONG8, 8) if big else (tags.LONG, 4)
    link = file.write(tags.header(order, 0, big)) - offset_bytes  # points to the next page
    for page in itertools.chain([first], pages):
        directory = _description(page.metadata, order)
        directory |= _write_strips(file, page.pixels, order, big)
        start = file.tell()
        file.write(tags.pack_tags(directory, order, start, big))
        file.seek(link)
        file.write(tags.numbers(offset_kind, order, start).data)
        count_bytes, entry_bytes = (8, 20) if big else (2, 12)
        link = start + count_bytes + entry_bytes * len(directory)
        file.seek(0, io.SEEK_END)


def _description(metadata: Metadata, order: ByteOrder) -> Directory:
    if metadata.exif and metadata.byte_order != order:
        log.warning("a page's EXIF is left out: it has another byte order than the first page's")
        metadata = replace(metadata, exif={})
    directory = exif_directory(replace(metadata, byte_order=order, dpi=metadata.dpi or _USUAL_DPI))
    if metadata.xmp:
        directory[Tag.XMLPacket] = tags.Entry(tags.BYTE, metadata.xmp)
    if metadata.profile:
        directory[Tag.InterColorProfile] = tags.Entry(tags.UNDEFINED, metadata.profile)
    return directory


def _write_strips(file: IO[bytes], pixels: np.ndarray, order: ByteOrder, big: bool) -> Directory:
    """Returns the tags that describe them."""

    def compress(rows: slice) -> bytes:
        differences = np.array(pixels[rows], pixels.dtype.newbyteorder(order), order="C")
        differences[:, 1:] -= pixels[rows, :-1]
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        return packer.compress(differences.data) + packer.flush()

    def shorts(*items: int) -> tags.Entry:
        return tags.numbers(tags.SHORT, order, *items)

    def longs(*items: int) -> tags.Entry:
        return tags.numbers(tags.LONG8 if big else tags.LONG, order, *items)

    parts, offsets, lengths = stripes(pixels), [], []
    with Stage(compress, parts) as strips:
        for strip in strips:
            offsets.append(file.tell())
            lengths.append(file.write(strip))
    file.write(bytes(file.tell() % 2))

    height, width, channels = pixels.shape
    directory: Directory = {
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
    return directory
