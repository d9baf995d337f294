"""Carrying what a network did to the tones of a small picture over to the whole photo."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from ..image.frames import stripes
from ..image.planes import resized, top_level

_RADIUS = 2
_FLAT = 0.01  # a deviation below which a window says little of the gain
_MOST_GAIN = 16


def carried(result: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """The result at the photo's size, and with its detail. Both have the same channels.

    This is a guided filter. In each small window, the result is about a gain times the photo plus
    an offset, and these two change so slowly that they can be enlarged.
    """
    top, whole = top_level(photo), np.empty(photo.shape, photo.dtype)
    size = min(len(result), len(photo)), min(result.shape[1], photo.shape[1])
    before, after = (resized(pixels, size).astype(np.float32) / top for pixels in (photo, result))
    mean_before, mean_after = _mean(before), _mean(after)
    variance = _mean(before * before) - mean_before**2
    covariance = _mean(before * after) - mean_before * mean_after
    ratio = (mean_after + 0.02) / (mean_before + 0.02)  # the gain where the photo is flat
    gains = _mean(((covariance + ratio * _FLAT**2) / (variance + _FLAT**2)).clip(0, _MOST_GAIN))
    offsets = (after - gains * before) * top

    rows = size[0] / len(photo)
    for channel in range(photo.shape[2]):
        maps = [
            Image.fromarray(np.ascontiguousarray(part[:, :, channel])) for part in (gains, offsets)
        ]
        for band in stripes(photo[:, :, channel]):  # in floats, a whole photo could be gigabytes
            levels = photo[band, :, channel]
            box = 0, band.start * rows, size[1], min(size[0], (band.start + len(levels)) * rows)
            gain, offset = (
                np.asarray(part.resize(levels.shape[::-1], Image.Resampling.BILINEAR, box))
                for part in maps
            )
            whole[band, :, channel] = (gain * levels + offset).round().clip(0, top)
    return whole


def _mean(pixels: np.ndarray) -> np.ndarray:
    """Of the square window around each pixel."""
    pixels = np.pad(pixels, [(_RADIUS, _RADIUS)] * 2 + [(0, 0)], "symmetric")
    for axis in 0, 1:
        shifted = np.moveaxis(sliding_window_view(pixels, 2 * _RADIUS + 1, axis), -1, 0)
        pixels = sum(shifted[1:], shifted[0]) / np.float32(len(shifted))
    return pixels
