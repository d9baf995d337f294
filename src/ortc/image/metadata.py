"""What a picture file says besides its pixels, without the parts that restyling makes stale."""

import io
import re
from dataclasses import dataclass, field
from typing import IO

from PIL import Image

from . import tags
from .tags import ByteOrder, Directory

_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 274, 282, 283, 296
_MAKER_NOTE, _IPTC = 37500, 33723

# EXIF's first directory also describes how the pixels are stored, so only these tags are kept:
# names, descriptions, camera, software, date, artist, rating, copyright, and Windows' own.
_DESCRIPTIVE = {269, 270, 271, 272, 285, 305, 306, 315, 316, 18246, 18249, 33432, _IPTC}
_DESCRIPTIVE |= {*range(40091, 40096), tags.EXIF, tags.GPS}
# In the EXIF directory: the width and the height, and the subject's place in pixels.
_STALE = {40962, 40963, 37396, 41492}

# In XMP: the same, thumbnails, and pointers to a video or a gain map that followed the picture.
_STALE_XMP = (
    rb"tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension|x[am]p:Thumbnails"
    rb"|Container:Directory|GCamera:(?:MotionPhoto|MicroVideo)\w*|hdrgm:\w+|xmpNote:HasExtendedXMP"
)


@dataclass(frozen=True)
class Metadata:
    """`profile` is the ICC profile that the pixels are in; without one they are sRGB."""

    exif: Directory = field(default_factory=dict)
    byte_order: ByteOrder = "<"
    xmp: bytes = b""
    dpi: tuple[float, float] | None = None
    profile: bytes = b""

    def resolution_tags(self) -> Directory:
        """The resolution, as TIFF and EXIF store it."""
        if not self.dpi:
            return {}
        order = self.byte_order
        x, y = (tags.numbers(tags.RATIONAL, order, round(n * 100), 100) for n in self.dpi)
        inches = tags.numbers(tags.SHORT, order, 2)
        return {_X_RESOLUTION: x, _Y_RESOLUTION: y, _RESOLUTION_UNIT: inches}

    def exif_block(self, maker_note: bool = True) -> bytes:
        """EXIF as other formats than TIFF embed it; empty if there is nothing to say."""
        directory = self.exif | self.resolution_tags()
        if not maker_note and isinstance(details := directory.get(tags.EXIF), dict):
            directory[tags.EXIF] = _without(details, {_MAKER_NOTE})
        if not directory:
            return b""
        return tags.header(self.byte_order, 8) + tags.pack_tags(directory, self.byte_order, 8)


def read_metadata(image: Image.Image, file: IO[bytes] | None, profile: bytes) -> Metadata:
    """The metadata of `image`, which has been loaded from `file`, for its upright picture."""
    if file and image.format == "TIFF":
        found, order = tags.read_tags(file)
    else:
        block = image.info.get("exif") or image.getexif().tobytes()  # a PNG can hold it as text
        found, order = tags.read_tags(io.BytesIO(block.removeprefix(b"Exif\0\0")))
    exif = {tag: value for tag, value in found.items() if tag in _DESCRIPTIVE}
    if isinstance(details := exif.get(tags.EXIF), dict):
        exif[tags.EXIF] = _without(details, _STALE)
    dpi = _resolution(image)
    sideways = [tags.numbers(tags.SHORT, order, turn) for turn in (5, 6, 7, 8)]
    if dpi and found.get(_ORIENTATION) in sideways:
        dpi = dpi[1], dpi[0]
    return Metadata(exif, order, _fresh_xmp(image.info.get("xmp") or b""), dpi, profile)


def _without(directory: Directory, unwanted: set[int]) -> Directory:
    return {tag: value for tag, value in directory.items() if tag not in unwanted}


def _resolution(image: Image.Image) -> tuple[float, float] | None:
    exif = image.getexif()
    per_inch = 2.54 if exif.get(_RESOLUTION_UNIT) == 3 else 1
    try:
        x, y = image.info.get("dpi") or (
            per_inch * exif[tag] for tag in (_X_RESOLUTION, _Y_RESOLUTION)
        )
        # Pillow gives 1 for a TIFF that has no resolution, and JPEG stores 16 bits.
        return (float(x), float(y)) if 1 < x < 2**16 and 1 < y < 2**16 else None
    except (KeyError, TypeError):
        return None


def _fresh_xmp(xmp: bytes | str) -> bytes:
    """A property is written as an attribute or as an element."""
    attribute = rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % _STALE_XMP
    element = rb"<(%s)\b[^<>]*?(?:/>|>.*?(?:</\1\s*>|\Z))" % _STALE_XMP
    text = xmp.encode() if isinstance(xmp, str) else xmp
    return re.sub(element + b"|" + attribute, b"", text, flags=re.DOTALL)
