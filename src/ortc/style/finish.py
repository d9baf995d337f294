"""From a network's result to the finished picture: its size, colours, strength and transparency."""

import numpy as np
from PIL import Image

from ..image.frames import stripes
from ..image.planes import LUMA, HeightWidth, converted, resized, top_level, with_depth
from ..recipe.describe import Recipe
from .options import StyleOptions, color


def finished(
    result: np.ndarray,
    pixels: np.ndarray,
    photo: np.ndarray,
    size: HeightWidth,
    recipe: Recipe,
    options: StyleOptions,
) -> np.ndarray:
    """`photo` is `pixels` without hidden colours. The result is of their type, and of this size."""
    if options.cutout:
        result = cut_out(resized(photo if size != pixels.shape[:2] else pixels, size), result)
    else:
        upscales_brightness = len(result) > len(pixels) and is_greyed(pixels, recipe)
        keep_colors = options.keep_colors or upscales_brightness
        alpha = next((rgba[:, :, 3:] for rgba in (result, pixels) if rgba.shape[2] == 4), None)
        result = resized(result, size)
        if keep_colors or options.strength < 1:
            result = mixed(photo[:, :, :3], result, options.strength, keep_colors)
        if alpha is not None:
            result = with_alpha(result, alpha)
    if options.background is not None and result.shape[2] == 4:
        result = on_background(result, color(options.background))
    return np.require(result, requirements=["C", "W"])


def is_greyed(pixels: np.ndarray, recipe: Recipe) -> bool:
    """Whether a photo has colours, and the network mends only its brightness."""
    is_grey = recipe.feeding.format.channels == recipe.result.channels == 1
    mends = is_grey and recipe.result.is_detail
    return mends and bool((pixels[:, :, 1:3] != pixels[:, :, :1]).any())


def stretched(depths: np.ndarray, span: tuple[float, float] | None, dtype: np.dtype) -> np.ndarray:
    """Grey, from black to white over `span`, or else over their own."""
    low, high = span or (depths.min(), depths.max())
    shares = ((depths - low) / ((high - low) or 1)).clip(0, 1)
    return np.asarray((shares * np.iinfo(dtype).max).round(), dtype)


def on_background(pixels: np.ndarray, background: tuple[int, int, int]) -> np.ndarray:
    """RGB, from RGBA."""
    top, result = top_level(pixels), np.empty((*pixels.shape[:2], 3), pixels.dtype)
    under = np.array(background, np.float32) * (top / 255)
    for band in stripes(pixels):
        opacity = pixels[band, :, 3:] / np.float32(top)
        result[band] = (under + (pixels[band, :, :3] - under) * opacity).round()
    return result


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
    """The photo, transparent where the mask is dark and where it was so before.

    Nothing stays under its fully transparent pixels, where any editor could bring it back.
    """
    mask = resized(mask, (photo.shape[0], photo.shape[1]))
    if photo.shape[2] == 4:
        top = top_level(photo)
        mask = ((mask.astype(np.uint32) * photo[:, :, 3:] + top // 2) // top).astype(photo.dtype)
    result = with_alpha(photo, mask)
    result *= mask > 0
    return result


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
