"""What a picture file says besides its pixels, without the parts that restyling makes stale."""

import io
import logging
import re
from dataclasses import dataclass, field
from typing import IO

from PIL import Image

from . import tags
from .tags import ByteOrder, Directory

log = logging.getLogger("ortc.image")

_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 274, 282, 283, 296
_MAKER_NOTE, _IPTC = 37500, 33723

# EXIF's first directory also describes how the pixels are stored, so only these tags are kept:
# names, descriptions, camera, software, date, artist, rating, copyright, and Windows' own.
_DESCRIPTIVE = {269, 270, 271, 272, 285, 305, 306, 315, 316, 18246, 18249, 33432, _IPTC}
_DESCRIPTIVE |= {*range(40091, 40096), tags.EXIF, tags.GPS}
# Below it: the width and the height, the subject's place in pixels, and a thumbnail's place.
_STALE = {40962, 40963, 37396, 41492, 513, 514}

# How picture files begin: as they are, in base64 and in hex. Minolta spoils JPEG's first byte.
_PICTURE = (
    rb"\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe][\0-\xff]{99}|\x89PNG\r\n|GIF8[79]a|WEBPVP8|ftyp(avif|hei)"
    rb"|/9j/[24-7][\w+/]{40}|iVBORw0KGg|R0lGOD[dl]|UklGR.{7}RUJQ|SUkqA|TU0AKg|(?i:ffd8ff[de])\w{8}"
)
_RAW_THUMBNAIL_BYTES = 80 * 60 * 2  # the least that one takes, which nothing would give away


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

    def exif_block(self) -> bytes:
        """EXIF as other formats than TIFF embed it; empty if there is nothing to say."""
        directory = self.exif | self.resolution_tags()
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
    exif = _fresh_exif({tag: value for tag, value in found.items() if tag in _DESCRIPTIVE})
    dpi = _resolution(image)
    sideways = [tags.numbers(tags.SHORT, order, turn) for turn in (5, 6, 7, 8)]
    if dpi and found.get(_ORIENTATION) in sideways:
        dpi = dpi[1], dpi[0]
    return Metadata(exif, order, _fresh_xmp(image.info.get("xmp") or b""), dpi, profile)


def holds_picture(data: bytes) -> bool:
    """Whether there is a picture file in these bytes, which would show the original."""
    return bool(re.search(_PICTURE, data))


def _fresh_exif(directory: Directory) -> Directory:
    fresh: Directory = {}
    for tag, value in directory.items():
        if isinstance(value, dict):
            fresh[tag] = _fresh_exif(value)
        elif holds_picture(value.data) or (
            tag == _MAKER_NOTE and len(value.data) >= _RAW_THUMBNAIL_BYTES
        ):
            what = "maker note" if tag == _MAKER_NOTE else f"EXIF tag {tag}"
            log.warning("the picture's %s is left out: it may hold a preview of the original", what)
        elif tag not in _STALE:
            fresh[tag] = value
    return fresh


def _fresh_xmp(packet: bytes | str) -> bytes:
    if not packet:
        return b""
    from .xmp import fresh_xmp

    try:
        return fresh_xmp(packet.encode() if isinstance(packet, str) else packet, holds_picture)
    except ValueError as error:
        log.warning("the picture's XMP is damaged, and is left out: %s", error)
        return b""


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
