"""A decoded image as a viewer shows it: upright, 8-bit sRGB, with alpha if it has any."""

import io
import logging
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InvalidArgument

log = logging.getLogger("ortc.image")

_ORIENTATION, _BITS_PER_SAMPLE = 274, 258
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def as_seen(image: Image.Image) -> Image.Image:
    """A new RGB or RGBA image, without metadata."""
    if 0 in image.size:
        raise InvalidArgument(f"the picture is empty: {image.width}x{image.height}")
    _scale_transparent_key(image)
    image.load()
    profile, orientation = image.info.get("icc_profile"), image.getexif().get(_ORIENTATION)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None

    device_mode = (
        "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    )
    seen = (image.convert("RGBA") if image.mode == "P" and alpha else image).convert(device_mode)
    if transform := profile and _to_srgb(profile, device_mode):
        seen = transform.apply(seen)
    elif device_mode != "RGB":
        seen = seen.convert("RGB")
    if alpha:
        seen.putalpha(alpha)
    seen.info = {}
    return seen.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else seen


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
    samples = np.asarray(image)
    is_12_bits = getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE) == (12,)
    white = 1 if image.mode == "F" else 4095 if is_12_bits else 65535
    if not 0 <= samples.min() <= samples.max() <= white:
        raise InvalidArgument(f"the picture's values pass 0 to {white}: save it with 8 or 16 bits")
    grey = Image.fromarray((samples * np.float32(255 / white)).round().astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(samples != image.info["transparency"]))
    return grey


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> Any:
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
