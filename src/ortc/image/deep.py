"""Reading all 16 bits of a picture. Pillow keeps them for grey alone, and imagecodecs the rest."""

import logging
from typing import IO

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from .color import as_seen, grey_levels, srgb_transform, upright_turn
from .formats import import_extra

log = logging.getLogger("ortc.image")
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # it warns of sound PNG files

_PNG_DEPTH_AT = 24
_IN_PLANES, _PREMULTIPLIED = 2, 1


def read_16_bits(image: Image.Image, file: IO[bytes] | None, to_srgb: bool) -> np.ndarray:
    """Upright uint16 pixels, H x W x (3 or 4), of an image that is not yet loaded from `file`.

    `to_srgb` is false for an RGB profile, which could be applied to 8 bits only.
    """
    turn = upright_turn(image)
    image.load()
    if image.mode.startswith(("I", "F")):
        planes = [grey_levels(image, 65535)]
        if "transparency" in image.info:
            planes.append(np.uint16(65535) * (planes[0] != image.info["transparency"]))
        if image.info.get("is_negative"):
            planes[0] = ~planes[0]
        turn = upright_turn(image)  # none, if loading has turned it
    elif not (file and (planes := _planes(image, file))):
        return np.asarray(as_seen(image, to_srgb), np.uint16) * 257
    if len(planes) < 3:
        planes[:1] = [_grey_in_srgb(planes[0], image.info.get("icc_profile"))] * 3
    if turn is not None:
        planes = [np.asarray(Image.fromarray(plane).transpose(turn)) for plane in planes]
    pixels, space = np.dstack(planes), image.info.get("color_space")
    return space.to_srgb(pixels, 16) if space and not space.is_srgb else pixels


def _planes(image: Image.Image, file: IO[bytes]) -> list[np.ndarray]:
    """Each channel as it is stored; none if Pillow's 8 bits are all that there is to be had."""
    tags = getattr(image, "tag_v2", {})
    file.seek(_PNG_DEPTH_AT)
    if 16 not in (file.read(1) if image.format == "PNG" else tags.get(Tag.BitsPerSample, ())):
        return []
    if image.mode not in ("RGB", "RGBA") or _PREMULTIPLIED in tags.get(Tag.ExtraSamples, ()):
        log.warning("a TIFF in CMYK, Lab or with premultiplied alpha is read at 8 bits")
        return []
    codecs = import_extra("imagecodecs", "depth16", "16-bit colour")
    file.seek(0)
    if image.format == "PNG":
        return list(np.moveaxis(codecs.png_decode(file.read()), 2, 0))
    samples = codecs.tiff_decode(file.read())
    if tags.get(Tag.PlanarConfiguration) != _IN_PLANES:
        samples = np.moveaxis(samples, 2, 0)
    return list(samples[: len(image.mode)])


def _grey_in_srgb(grey: np.ndarray, profile: bytes | None) -> np.ndarray:
    """A grey profile is a curve, which its 8-bit steps describe well enough."""
    steps = np.arange(0, 256, 5, dtype=np.uint8)
    ramp = Image.fromarray(steps[None])
    ramp.info["icc_profile"] = profile
    if not srgb_transform(ramp):
        return grey
    curve = np.asarray(as_seen(ramp))[0, :, 1]
    table: np.ndarray = np.interp(np.arange(65536), steps * 257.0, curve * 257.0)
    return table.round().astype(np.uint16).take(grey)
