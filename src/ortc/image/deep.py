"""Reading all 16 bits of a picture.

Pillow keeps them for grey alone. Of a colour sample it unpacks the high byte, so the file is
decoded once more as if its bytes were in the other order, which gives the low byte.
"""

import logging
import re
import sys
from collections.abc import Callable
from typing import IO

import numpy as np
from PIL import Image, ImageFile

from .color import as_seen, grey_levels, srgb_transform, upright_turn

log = logging.getLogger("ortc.image")

_BITS_PER_SAMPLE, _PLANAR_CONFIGURATION = 258, 284
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def open_image(file: IO[bytes], kind: str) -> ImageFile.ImageFile:
    """`Image.open`, which would take an uncompressed TIFF's 16-bit planes for 8-bit ones."""
    image = Image.open(file, formats=[kind])
    tags = getattr(image, "tag_v2", {})
    if 16 in tags.get(_BITS_PER_SAMPLE, ()) and image.mode in ("RGB", "RGBA"):
        order = "L" if getattr(tags, "prefix", b"") == b"II" else "B"
        _change_raw_mode(image, lambda mode: f"{mode};16{order}" if len(mode) == 1 else mode)
    return image


def read_16_bits(image: ImageFile.ImageFile, file: IO[bytes], to_srgb: bool) -> np.ndarray:
    """Upright uint16 pixels, H x W x (3 or 4), of an image that is not yet loaded from `file`.

    `to_srgb` is false for an RGB profile, which could be applied to 8 bits only.
    """
    layout = _raw_mode(image.tile[0].args) if image.tile else ""
    key = image.info.get("transparency")

    def decoded_as(change: Callable[[str], str]) -> np.ndarray:
        again = open_image(file, image.format or "")
        _change_raw_mode(again, change)
        return _upright(again, again)

    if image.mode.startswith(("I", "F")):
        grey = _upright(Image.fromarray(grey_levels(image, 65535)), image)
        pixels = _grey_to_rgb(grey, image)
        return pixels if key is None else _with_alpha(pixels, grey != key)
    if layout == "LA;16B":
        grey, alpha = np.moveaxis(decoded_as(lambda mode: "RGBA").view(">u2"), 2, 0)
        return np.dstack([_grey_to_rgb(grey, image), alpha]).astype(np.uint16)
    if re.fullmatch("(RGB[AX]?|R);16[BLN]", layout) and not _has_packed_planes(image):
        pixels = _upright(image, image).astype(np.uint16) << 8
        pixels |= decoded_as(lambda mode: mode[:-1] + _OTHER_ORDER[mode[-1]])
        return pixels if key is None else _with_alpha(pixels, (pixels != key).any(axis=2))
    if ";16" in layout and image.format == "TIFF":
        log.warning(
            "a TIFF in CMYK, with premultiplied alpha or in compressed planes is read at 8 bits: "
            "save it as interleaved RGB to keep all 16"
        )
    return np.asarray(as_seen(image, to_srgb), np.uint16) * 257


def _has_packed_planes(image: ImageFile.ImageFile) -> bool:
    """Pillow unpacks these in one way, whatever it is told."""
    is_planar = getattr(image, "tag_v2", {}).get(_PLANAR_CONFIGURATION) == 2
    return is_planar and image.tile[0].codec_name == "libtiff"


def _raw_mode(arguments: object) -> str:
    """Pillow's name for the layout of the bytes is a decoder's first or only argument."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _change_raw_mode(image: ImageFile.ImageFile, change: Callable[[str], str]) -> None:
    for index, tile in enumerate(image.tile):
        mode = change(_raw_mode(tile.args))
        arguments = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
        image.tile[index] = tile._replace(args=arguments)


def _upright(picture: Image.Image, like: Image.Image) -> np.ndarray:
    like.load()
    turn = upright_turn(like)
    return np.asarray(picture if turn is None else picture.transpose(turn))


def _grey_to_rgb(grey: np.ndarray, image: Image.Image) -> np.ndarray:
    """A grey profile is a curve, which its 8-bit steps describe well enough."""
    profile = Image.new("L", (1, 1))
    profile.info = image.info
    if transform := srgb_transform(profile):
        steps = np.arange(0, 256, 5, dtype=np.uint8)
        curve = np.asarray(transform.apply(Image.fromarray(steps[None])))[0, :, 1] * 257.0
        grey = np.interp(np.arange(65536), steps * 257.0, curve).round().astype(np.uint16)[grey]
    return grey[:, :, None].repeat(3, axis=2)


def _with_alpha(pixels: np.ndarray, is_opaque: np.ndarray) -> np.ndarray:
    return np.dstack([pixels, is_opaque * np.uint16(65535)])
