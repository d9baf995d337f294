"""A picture's metadata on its way from one file to another, less what restyling makes stale."""

import io
import logging
import re
import struct
from dataclasses import replace
from typing import IO

from PIL import Image
from PIL.ExifTags import Base as Tag

from . import tags
from .formats import MARK, holds_picture
from .frames import Metadata
from .tags import ByteOrder, Directory

log = logging.getLogger("ortc.image")

_PHOTOSHOP_IPTC = 0x404
_INCHES, _CENTIMETRES = 2, 3
_JPEG_SEGMENT_BYTES = 65500
_COMMENT = "Comment"
_TEXT_THAT_IS_EXIF_OR_XMP = "XML:com.adobe.xmp|Raw profile type (exif|xmp)|exif:|tiff:"
_RAW_THUMBNAIL_BYTES = 80 * 60 * 2  # the least that bare pixels take, and they have no signature

# EXIF's first directory also describes how the pixels are stored, so only these tags are kept.
_DESCRIPTIVE = {
    *(Tag.DocumentName, Tag.PageName, Tag.ImageDescription, Tag.Artist, Tag.Copyright),
    *(Tag.Make, Tag.Model, Tag.Software, Tag.HostComputer, Tag.DateTime, Tag.IPTCNAA),
    *(Tag.Rating, Tag.RatingPercent, *range(Tag.XPTitle, Tag.XPSubject + 1), tags.EXIF, tags.GPS),
}
# In the directories below it, these tell places in the old pixels or in the old file.
_STALE = {
    *(Tag.ExifImageWidth, Tag.ExifImageHeight, Tag.SubjectLocation, 0x9214),  # SubjectArea
    *(Tag.JpegIFOffset, Tag.JpegIFByteCount),
}


def read_metadata(image: Image.Image, file: IO[bytes] | None) -> Metadata:
    """The EXIF, XMP and text of `image`, which has been loaded from `file`."""
    found, order = _exif(image, file)
    exif = {tag: value for tag, value in found.items() if tag in _DESCRIPTIVE}
    if iptc := image.info.get("photoshop", {}).get(_PHOTOSHOP_IPTC):
        exif[Tag.IPTCNAA] = tags.Entry(tags.UNDEFINED, iptc)
    return Metadata(_fresh_exif(exif), order, _fresh_xmp(image), _fresh_text(image))


def resolution(image: Image.Image, file: IO[bytes] | None) -> tuple[float, float] | None:
    """The dots an inch of the upright picture. Of a mere ratio, the fewer are 72."""
    exif = image.getexif()
    per_inch = 2.54 if exif.get(Tag.ResolutionUnit) == _CENTIMETRES else 1
    ratio = image.info.get("aspect") or image.info.get("jfif_density") or (1, 1)
    try:
        x, y = image.info.get("dpi") or (
            (72 * side / min(ratio) for side in ratio)
            if ratio[0] != ratio[1]
            else (per_inch * exif[tag] for tag in (Tag.XResolution, Tag.YResolution))
        )
        # Pillow gives 1 for a TIFF that has no resolution, and JPEG stores 16 bits.
        if not (1 < x < 2**16 and 1 < y < 2**16):
            return None
    except (KeyError, TypeError, ZeroDivisionError):
        return None
    found, order = _exif(image, file)  # loading a TIFF turns it, and Pillow then forgets how
    sideways = [tags.numbers(tags.SHORT, order, turn) for turn in (5, 6, 7, 8)]
    return (float(y), float(x)) if found.get(Tag.Orientation) in sideways else (float(x), float(y))


def exif_directory(metadata: Metadata) -> Directory:
    """EXIF with the resolution. The text, for which it has no place, joins its description."""
    directory, order = dict(metadata.exif), metadata.byte_order
    if metadata.dpi:
        x, y = (tags.numbers(tags.RATIONAL, order, round(n * 100), 100) for n in metadata.dpi)
        inches = tags.numbers(tags.SHORT, order, _INCHES)
        directory |= {Tag.XResolution: x, Tag.YResolution: y, Tag.ResolutionUnit: inches}
    if metadata.text:
        own = directory.get(Tag.ImageDescription)
        lines = [
            own.data.rstrip(b"\0 ") if isinstance(own, tags.Entry) else b"",
            _comment(metadata),
        ]
        directory[Tag.ImageDescription] = tags.Entry(
            tags.ASCII, b"\n".join(filter(None, lines)) + b"\0"
        )
    return directory


def exif_block(metadata: Metadata) -> bytes:
    """EXIF as other formats than TIFF embed it; empty if there is nothing to say."""
    directory, order = exif_directory(metadata), metadata.byte_order
    return tags.header(order, 8) + tags.pack_tags(directory, order, 8) if directory else b""


def pillow_options(metadata: Metadata, is_jpeg: bool) -> dict[str, object]:
    """The keywords with which Pillow saves the metadata."""
    blocks = {"xmp": metadata.xmp}
    if is_jpeg:  # it has places of its own for a comment and for IPTC
        exif = dict(metadata.exif)
        if isinstance(iptc := exif.pop(Tag.IPTCNAA, None), tags.Entry):
            resource = struct.pack(">HHL", _PHOTOSHOP_IPTC, 0, len(iptc.data)) + iptc.data
            blocks["iptc"] = b"Photoshop 3.0\08BIM" + resource + bytes(len(resource) % 2)
        blocks["comment"] = _comment(metadata)
        metadata = replace(metadata, exif=exif, text={})
    blocks["exif"] = (block := exif_block(metadata)) and b"Exif\0\0" + block
    for name in [name for name in blocks if is_jpeg and len(blocks[name]) > _JPEG_SEGMENT_BYTES]:
        message = "the picture's %s is too long for JPEG, and is left out: use .png or .tif"
        log.warning(message, name.upper())
        del blocks[name]
    if segment := blocks.pop("iptc", b""):
        blocks["extra"] = b"\xff\xed" + (2 + len(segment)).to_bytes(2) + segment
    options = {**blocks, "icc_profile": metadata.profile, "dpi": metadata.dpi}
    return {key: value for key, value in options.items() if value}


def _fresh_exif(directory: Directory) -> Directory:
    fresh: Directory = {}
    for tag, value in directory.items():
        if isinstance(value, dict):
            fresh[tag] = _fresh_exif(value)
        elif holds_picture(value.data) or (
            tag == Tag.MakerNote and len(value.data) >= _RAW_THUMBNAIL_BYTES
        ):
            what = "maker note" if tag == Tag.MakerNote else f"EXIF tag {tag}"
            log.warning("the picture's %s is left out: it may hold a preview of the original", what)
        elif tag not in _STALE:
            fresh[tag] = value
    return fresh


def _fresh_xmp(image: Image.Image) -> bytes:
    in_hex = image.info.get("Raw profile type xmp", "").split()[2:]  # after its name and length
    if not ((packet := image.info.get("xmp")) or in_hex):
        return b""
    from .xmp import fresh_xmp

    if isinstance(packet, bytes) and b"HasExtendedXMP" in packet:
        log.warning("the picture's extended XMP is left out: it may hold a preview of the original")
    try:
        packet = packet or bytes.fromhex("".join(in_hex))
        return fresh_xmp(packet.encode() if isinstance(packet, str) else packet)
    except ValueError as error:
        log.warning("the picture's XMP is damaged, and is left out: %s", error)
        return b""


def _fresh_text(image: Image.Image) -> dict[str, str]:
    """Pillow's info holds a PNG's text among other things, of which none is a string."""
    found = image.info if image.format in ("PNG", None) else {}
    text = {str(key): str(value) for key, value in found.items() if isinstance(value, str)}
    if isinstance(comment := image.info.get("comment"), bytes) and comment.strip(b"\0") != MARK:
        text[_COMMENT] = comment.rstrip(b"\0").decode(errors="replace")
    for key, value in list(text.items()):
        if re.match(_TEXT_THAT_IS_EXIF_OR_XMP, key):
            del text[key]
        elif key.startswith("Raw profile type") or holds_picture(value):
            log.warning("the picture's text %r is left out: it may hold a preview", key)
            del text[key]
    return text


def _comment(metadata: Metadata) -> bytes:
    lines = (text if key == _COMMENT else f"{key}: {text}" for key, text in metadata.text.items())
    return "\n".join(lines).encode()


def _exif(image: Image.Image, file: IO[bytes] | None) -> tuple[Directory, ByteOrder]:
    if file and image.format == "TIFF":
        return tags.read_tags(file)
    block = image.info.get("exif") or image.getexif().tobytes()  # a PNG can hold it as text
    return tags.read_tags(io.BytesIO(block.removeprefix(b"Exif\0\0")))
