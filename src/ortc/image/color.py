"""A decoded image as a viewer shows it: upright, 8-bit sRGB, with alpha if it has any."""

import io
import logging
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from ..errors import InvalidArgument

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

log = logging.getLogger("ortc.image")

_UNSIGNED = 1
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def as_seen(image: Image.Image, to_srgb: bool = True) -> Image.Image:
    """An RGB or RGBA image: the same one, if it needs no change.

    `to_srgb=False` leaves its profile unapplied. Our readers add what Pillow misses to the info:
    "color_space", "crop" and "is_negative".
    """
    if 0 in image.size:
        raise InvalidArgument(f"the picture is empty: {image.width}x{image.height}")
    _scale_transparent_key(image)
    image.load()
    transform = srgb_transform(image) if to_srgb else None
    info, turn, mode = image.info, upright_turn(image), device_mode(image)
    seen = _to_8_bits(image) if image.mode.startswith(("I", "F")) else image
    if seen.mode not in ("RGB", "RGBA") or transform or "transparency" in info:
        alpha = seen.convert("RGBA").getchannel("A") if seen.has_transparency_data else None
        seen = (seen.convert("RGBA") if seen.mode == "P" and alpha else seen).convert(mode)
        if info.get("is_negative"):
            seen = seen.point(range(255, -1, -1))
        seen = transform.apply(seen) if transform else seen.convert("RGB")
        if alpha:
            seen.putalpha(alpha)
    if (space := info.get("color_space")) and not space.is_srgb:
        seen = Image.fromarray(space.to_srgb(np.asarray(seen), 8))
    if crop := info.get("crop"):
        left, top, width, height = crop
        seen = seen.crop((left, top, left + width, top + height))
    if turn is not None:
        seen = seen.transpose(turn)
    if seen is not image:
        seen.info = {}
    return seen


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """What a loaded image's orientation asks for."""
    return _UPRIGHT.get(image.getexif().get(Tag.Orientation, 1))


def device_mode(image: Image.Image) -> str:
    """The kind of colours that the image's profile must describe: "L", "RGB" or "CMYK"."""
    if image.mode == "CMYK":
        return "CMYK"
    return "L" if image.mode.startswith(("I", "F")) or image.mode in ("1", "L", "LA") else "RGB"


def srgb_transform(image: Image.Image) -> "ImageCmsTransform | None":
    """From the image's profile to sRGB. None if it has none, or one that is as good as sRGB."""
    profile = image.info.get("icc_profile")
    return _to_srgb(profile, device_mode(image)) if profile else None


def rgb_profile(image: Image.Image) -> bytes:
    """The image's ICC profile, if it is one that an RGB result can carry."""
    profile: bytes = image.info.get("icc_profile") or b""
    return profile if device_mode(image) == "RGB" and profile[16:20] == b"RGB " else b""


def grey_levels(image: Image.Image, white: int) -> np.ndarray:
    """The samples of an image in one of Pillow's modes I and F, scaled to reach `white`."""
    samples = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    top = 1 if image.mode == "F" else 65535
    if tags.get(Tag.BitsPerSample) == (12,):
        top = 4095
    elif image.mode == "I" and tags and tags.get(Tag.SampleFormat, (_UNSIGNED,)) == (_UNSIGNED,):
        samples, top = samples.view(np.uint32), 2**32 - 1
    if not 0 <= samples.min() <= samples.max() <= top:
        raise InvalidArgument(f"the picture's values pass 0 to {top}: save it with 8 or 16 bits")
    levels: np.ndarray = (samples * np.float32(white / top)).round()
    return levels.astype(np.min_scalar_type(white))


def _scale_transparent_key(image: Any) -> None:
    """Pillow brings a PNG's samples to 8 bits, but not the value that marks transparency."""
    key, tiles = image.info.get("transparency"), getattr(image, "tile", None)
    if key is None or not tiles or image.format != "PNG":
        return
    match tiles[0].args:
        case "L;2" if key <= 3:
            image.info["transparency"] = key * 85
        case "L;4" if key <= 15:
            image.info["transparency"] = key * 17
        case "RGB;16B":
            image.info["transparency"] = tuple(sample >> 8 for sample in key)


def _to_8_bits(image: Image.Image) -> Image.Image:
    grey = Image.fromarray(grey_levels(image, 255))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(np.asarray(image) != image.info["transparency"]))
    return grey


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None if the profile is as good as sRGB, or unusable."""
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError as error:
        log.warning("the picture's colour profile is ignored: %s", error)
        return None
    if mode != "RGB":
        return transform
    lattice = (np.indices((6, 6, 6)).T.reshape(1, -1, 3) * 51).astype(np.uint8)
    moved = np.asarray(transform.apply(Image.fromarray(lattice))).astype(int) - lattice
    return transform if np.abs(moved).max() > 1 else None
