"""The file formats: an input's is told from its content, and an output's from its extension."""

import os
import re
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ..errors import InvalidArgument

HEAD_BYTES = 1024  # enough to tell a format
MARK = b"written by ortc."


class Format(NamedTuple):
    """A format, with what a file of it can hold."""

    name: str
    extensions: str
    signature: bytes  # a pattern for the start of a file
    longest_side: int = 2**31 - 1
    has_alpha: bool = False
    has_metadata: bool = False  # EXIF, XMP and a colour profile
    has_resolution: bool = False  # and so pixels that are not square
    has_16_bits: bool = False
    animates: bool = False
    demuxer: str = ""  # FFmpeg's name for a video format's reader

    @property
    def is_video(self) -> bool:
        """Whether it goes through PyAV."""
        return bool(self.demuxer)


class Encoding(NamedTuple):
    """How to write. `is_stream` is true for stdout, a FIFO or a device, which cannot seek."""

    form: Format
    quality: int
    is_stream: bool = False
    codec: str | None = None  # a video's encoder, in place of the usual one


PNG = Format(
    "PNG",
    ".png .apng",
    rb"\x89PNG",
    has_alpha=True,
    has_metadata=True,
    has_resolution=True,
    has_16_bits=True,
    animates=True,
)
JPEG = Format(
    "JPEG",
    ".jpg .jpeg .jpe .jfif .mpo",
    rb"\xff\xd8\xff",
    65500,
    has_metadata=True,
    has_resolution=True,
)
WEBP = Format(
    "WEBP", ".webp", rb"RIFF....WEBP", 16383, has_alpha=True, has_metadata=True, animates=True
)
AVIF = Format(
    "AVIF",
    ".avif",
    rb"....ftyp(.{4}){0,6}?avi[fs]",
    32768,
    has_alpha=True,
    has_metadata=True,
    animates=True,
)
HEIF = Format(
    "HEIF",
    ".heic .heif .hif",
    rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    has_alpha=True,
    has_metadata=True,
)
TIFF = Format(
    "TIFF",
    ".tif .tiff",
    rb"II[*+]\0|MM\0[*+]",
    has_alpha=True,
    has_metadata=True,
    has_resolution=True,
    has_16_bits=True,
)
# A BMP's length has 32 bits.
BMP = Format("BMP", ".bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0", 37000, has_resolution=True)
GIF = Format("GIF", ".gif", rb"GIF8[79]a", 65535, has_alpha=True, animates=True)
PICTURES = PNG, JPEG, WEBP, AVIF, HEIF, TIFF, BMP, GIF

_video = partial(Format, longest_side=16384, has_alpha=True, animates=True)
MOV = _video("MOV", ".mov", rb"....(ftypqt|moov|mdat|wide|pnot)", demuxer="mov")
MP4 = _video("MP4", ".mp4 .m4v", rb"....ftyp", demuxer="mov", has_alpha=False)
WEBM = _video("WebM", ".webm", rb"\x1aE\xdf\xa3.{,56}webm", demuxer="matroska")
MKV = _video("MKV", ".mkv", rb"\x1aE\xdf\xa3", demuxer="matroska")

# These are only read.
AVI = Format("AVI", ".avi", rb"RIFF....AVI ", demuxer="avi")
MPG = Format("MPG", ".mpg .mpeg .vob .mod", rb"\0*\0\0\x01\xba", demuxer="mpeg")
# Packets of 188 bytes, or of 192 from a camcorder. Text can have its G's in those places too.
MTS = Format(
    "MTS",
    ".mts .m2ts .m2t .ts .tod",
    rb"(?=.*\0).{,191}?G((.{187}G){3}|(.{191}G){3})",
    demuxer="mpegts",
)
_3GP = Format("3GP", ".3gp .3g2", rb"....ftyp3g", demuxer="mov")
_FLV = Format("FLV", ".flv", rb"FLV\x01", demuxer="flv")

_WRITTEN = *PICTURES, MOV, MP4, WEBM, MKV
_IN_ORDER = _3GP, *_WRITTEN, _FLV, AVI, MPG, MTS  # the first match wins
FORMATS = {extension: form for form in _WRITTEN for extension in form.extensions.split()}
_CLIP_EXTENSIONS = " ".join(form.extensions for form in _IN_ORDER if form.is_video).split()

# Most of these are TIFF files whose first picture is a thumbnail.
RAW_EXTENSIONS = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf "
    ".pef .raf .rw2 .rwl .sr2 .srf .srw .x3f".split()
)
RAW_SIGNATURE = rb"II\*\0....CR\x02|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0"
RAW_REFUSAL = "it is a camera's RAW file: develop it to TIFF or JPEG first"

# How picture files begin: as they are, in base64 and in hex. Minolta spoils JPEG's first byte.
_EMBEDDED_PICTURE = (
    rb"\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe][\0-\xff]{99}|\x89PNG\r\n|GIF8[79]a|WEBPVP8|ftyp(avif|hei)"
    rb"|/9j/[24-7][\w+/]{40}|iVBORw0KGg|R0lGOD[dl]|UklGR.{7}RUJQ|SUkqA|TU0AKg|(?i:ffd8ff[de])\w{8}"
)


def holds_picture(data: bytes | str) -> bool:
    """Whether a picture file lies in this piece of metadata. It would show the original."""
    data = data.encode(errors="replace") if isinstance(data, str) else data
    return bool(re.search(_EMBEDDED_PICTURE, data))


def recognise(head: bytes) -> Format | None:
    """The format of a file that begins with these bytes."""
    return next((form for form in _IN_ORDER if re.match(form.signature, head, re.DOTALL)), None)


def format_of(path: Path) -> Format | None:
    """The format of a regular file, whatever its name. None if it has none, or cannot be read."""
    try:
        with path.open("rb") as file:
            return recognise(file.read(HEAD_BYTES))
    except OSError:
        return None


def is_clip(path: Path) -> bool:
    """Whether a file is named as a video. Programmers use three of those extensions too."""
    if path.suffix.lower() in (".ts", ".mts", ".mod"):
        return os.path.isfile(path) and format_of(path) is not None
    return path.suffix.lower() in _CLIP_EXTENSIONS


def format_for(extension: str) -> Format:
    """The format to write. Raises InvalidArgument if it is unknown, or its extra is missing."""
    form = FORMATS.get(extension.lower())
    if not form:
        known = " ".join(form.extensions.split()[0] for form in _WRITTEN)
        raise InvalidArgument(f"the output needs one of the extensions {known}, not {extension!r}")
    require_extra(form)
    return form


def has_video_extra() -> bool:
    """Whether clips can be read and written."""
    try:
        require_extra(MP4)
    except InvalidArgument:
        return False
    return True


def require_extra(form: Format) -> None:
    """Make ready the extra that a format needs, or raise InvalidArgument with its name."""
    if form.is_video:
        import_extra("av", "video", "video")
    elif form is HEIF:
        import_extra("pillow_heif", "heic", "HEIC").register_heif_opener()


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """The module that an extra brings. Raises InvalidArgument, which names the extra."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.replace("_", "-")
        raise InvalidArgument(
            f"{purpose} needs ortc's `{extra}` extra: add it, or pip install {package}"
        ) from error
