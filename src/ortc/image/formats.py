"""The file formats: an input's is told from its content, and an output's from its extension."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ..errors import InvalidArgument

HEAD_BYTES = 64  # enough to tell a format


class Format(NamedTuple):
    """A format, with what a file of it can hold."""

    name: str
    extensions: str
    signature: bytes  # a pattern for the start of a file
    longest_side: int = 2**31 - 1
    has_alpha: bool = False
    has_metadata: bool = False  # EXIF, XMP and a colour profile
    has_16_bits: bool = False
    animates: bool = False
    is_video: bool = False


PNG = Format(
    "PNG",
    ".png .apng",
    rb"\x89PNG",
    has_alpha=True,
    has_metadata=True,
    has_16_bits=True,
    animates=True,
)
JPEG = Format("JPEG", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff", 65500, has_metadata=True)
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
    ".heic .heif",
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
    has_16_bits=True,
)
BMP = Format("BMP", ".bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0", 37000)  # its length has 32 bits
GIF = Format("GIF", ".gif", rb"GIF8[79]a", 65535, has_alpha=True, animates=True)
MOV = Format("MOV", ".mov", rb"....(ftypqt|moov|mdat|wide)", 16384, animates=True, is_video=True)
MP4 = Format("MP4", ".mp4 .m4v", rb"....ftyp", 16384, animates=True, is_video=True)
WEBM = Format(
    "WebM", ".webm", rb"\x1aE\xdf\xa3.*webm", 16384, has_alpha=True, animates=True, is_video=True
)
MKV = Format("MKV", ".mkv", rb"\x1aE\xdf\xa3", 16384, animates=True, is_video=True)

_IN_ORDER = PNG, JPEG, WEBP, AVIF, HEIF, TIFF, BMP, GIF, MOV, MP4, WEBM, MKV  # the first match wins
FORMATS = {extension: form for form in _IN_ORDER for extension in form.extensions.split()}

# Most of these are TIFF files whose first picture is a thumbnail.
RAW_EXTENSIONS = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf "
    ".pef .raf .rw2 .rwl .sr2 .srf .srw .x3f".split()
)
RAW_SIGNATURE = rb"II\*\0....CR\x02|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0"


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


def format_for(extension: str) -> Format:
    """The format to write. Raises InvalidArgument if it is unknown, or its extra is missing."""
    if extension.lower() not in FORMATS:
        known = " ".join(form.extensions.split()[0] for form in _IN_ORDER)
        raise InvalidArgument(f"the output needs one of the extensions {known}, not {extension!r}")
    form = FORMATS[extension.lower()]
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
