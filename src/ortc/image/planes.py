"""Resizing and converting arrays of pixels: H x W x C, in uint8 or uint16."""

from typing import TypeAlias

import numpy as np
from PIL import Image

HeightWidth: TypeAlias = tuple[int, int]

LONGEST_SIDE = 2048  # by default, for a network that needs the whole picture at once
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def top_level(pixels: np.ndarray) -> int:
    """255 or 65535."""
    return int(np.iinfo(pixels.dtype).max)


def shrunk(size: tuple[int, ...], longest: float) -> HeightWidth:
    """A height and width in the same proportion, of which neither is over `longest`."""
    scale = min(1, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resized(pixels: np.ndarray, size: HeightWidth) -> np.ndarray:
    """By Lanczos's filter. Each channel is resized by itself, and may be float32."""
    if pixels.shape[:2] == size:
        return pixels
    lanczos, is_deep = Image.Resampling.LANCZOS, pixels.dtype == np.uint16
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], lanczos))
    result = np.empty((*size, pixels.shape[2]), pixels.dtype)
    for channel, plane in enumerate(np.moveaxis(pixels, 2, 0)):
        if pixels.dtype == np.uint8:
            result[:, :, channel] = Image.fromarray(plane).resize(size[::-1], lanczos)
        else:  # Pillow's own 16-bit resizing wraps around where it overshoots
            levels = np.asarray(Image.fromarray(plane.astype("f4")).resize(size[::-1], lanczos))
            result[:, :, channel] = levels.round().clip(0, 65535) if is_deep else levels
    return result


def converted(pixels: np.ndarray, count: int) -> np.ndarray:
    """As grey (1), RGB (3) or RGBA (4). Transparency is dropped, or added as opaque."""
    if pixels.shape[2] == count:
        return pixels
    colors = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[:, :, :3]
    if count == 1:
        return np.asarray(np.round(colors @ LUMA), pixels.dtype)[:, :, None]
    if count == 4:
        return np.dstack([colors, np.full(pixels.shape[:2], top_level(pixels), pixels.dtype)])
    return colors


def with_depth(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As uint8 or uint16."""
    if pixels.dtype == dtype:
        return pixels
    return np.asarray(np.round(pixels * (np.iinfo(dtype).max / top_level(pixels))), dtype)
