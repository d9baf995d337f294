"""Mixing a network's result with the photo: its colours, its strength and its transparency."""

import numpy as np
from PIL import Image

from ..image.frames import stripes
from .planes import LUMA, converted, resized, top_level, with_depth


def mixed(photo: np.ndarray, styled: np.ndarray, strength: float, keep_colors: bool) -> np.ndarray:
    """`strength` of the way from the RGB photo to the result, or to the result's brightness."""
    photo = resized(photo, (styled.shape[0], styled.shape[1]))
    result = np.empty(photo.shape, photo.dtype)
    for band in stripes(photo):  # in floats, a whole result could be gigabytes
        old = photo[band].astype(np.float32)
        new = styled[band, :, :3]
        if keep_colors:
            lighter = converted(new, 1) - (old @ LUMA).round()[:, :, None]
            new = (old + lighter).clip(0, top_level(photo))
        result[band] = (old + (new - old) * np.float32(strength)).round()
    return result


def with_alpha(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """RGBA, from colours or grey, and an H x W x 1 transparency of any size."""
    alpha = resized(alpha, (pixels.shape[0], pixels.shape[1]))
    return np.concatenate([converted(pixels, 3), alpha], axis=2)


def cut_out(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The photo, transparent where the mask is dark and where it was so before."""
    mask = resized(mask, (photo.shape[0], photo.shape[1]))
    if photo.shape[2] == 4:
        top = top_level(photo)
        mask = ((mask.astype(np.uint32) * photo[:, :, 3:] + top // 2) // top).astype(photo.dtype)
    return with_alpha(photo, mask)


def without_hidden_colors(photo: np.ndarray) -> np.ndarray:
    """An RGBA photo in which each transparent pixel has the colour of the nearest others.

    Editors leave black, white or the erased background there. A network cannot tell that it is
    hidden, and would paint it into the visible edge.
    """
    colors, hidden = photo[:, :, :3], photo[:, :, 3:] == 0
    if not hidden.any():
        return photo
    visible = with_alpha(with_depth(colors, np.dtype("u1")), ~hidden * np.uint8(255))
    filling = np.asarray(_filled(Image.fromarray(visible)))
    return with_alpha(np.where(hidden, with_depth(filling, photo.dtype), colors), photo[:, :, 3:])


def _filled(image: Image.Image) -> Image.Image:
    """Fills the holes from a picture of half the size, which is filled in the same way."""
    alpha = image.getchannel("A")
    if alpha.getextrema()[0] == 255 or image.size == (1, 1):
        return image.convert("RGB")
    half = image.reduce(2)  # Pillow weighs the colours by their opacity
    half.putalpha(half.getchannel("A").point([0] + [255] * 255))
    filled = _filled(half).resize(image.size, Image.Resampling.BILINEAR)
    filled.paste(image, mask=alpha)
    return filled
