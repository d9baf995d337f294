"""From a picture's pixels to a tensor of floats in any layout, and back."""

from typing import NamedTuple, TypeAlias

import numpy as np

from .layout import hwc_to_chw, merge_planes

# A value is `(level - mean) / std`, for levels up to 255. Each has one number, or one a plane.
MeanAndStd: TypeAlias = tuple[tuple[float, ...], tuple[float, ...]]


class PixelFormat(NamedTuple):
    """The form of a tensor that holds a picture."""

    channels: int
    channels_last: bool
    bgr: bool
    dtype: np.dtype
    batch: int | None  # None if there is no such axis

    @property
    def size_axes(self) -> tuple[int, int]:
        """The axes of height and width."""
        rows = (self.batch is not None) + (not self.channels_last)
        return rows, rows + 1

    def shape(self, height: int, width: int) -> tuple[int, ...]:
        first, last = (self.channels, height, width), (height, width, self.channels)
        picture = last if self.channels_last else first
        return picture if self.batch is None else (self.batch, *picture)

    def to_tensor(
        self, pixels: np.ndarray, levels: MeanAndStd, out: np.ndarray | None = None
    ) -> np.ndarray:
        """From H x W x C, in uint8 or uint16. `out` is room for the planes, if they need any."""
        if pixels.dtype == self.dtype == np.uint8 and levels == ((0,), (1,)) and not self.bgr:
            planes = np.moveaxis(pixels, 2, 0)
        else:
            planes = to_planes(pixels, self.bgr, levels, out)
            if self.dtype == np.uint8:
                planes = planes.round().clip(0, 255)
        tensor = planes.astype(self.dtype, copy=False)
        if self.channels_last:
            tensor = np.moveaxis(tensor, 0, 2)
        if self.batch is None:
            return tensor
        return np.broadcast_to(tensor, (self.batch, *tensor.shape))


def to_planes(
    pixels: np.ndarray, bgr: bool, levels: MeanAndStd, out: np.ndarray | None = None
) -> np.ndarray:
    """From H x W x C in uint8 or uint16, to C x H x W in float32."""
    if pixels.dtype == np.uint8:
        return hwc_to_chw(pixels, bgr, *levels, out)
    mean, std = _in_16_bits(levels)
    planes = np.moveaxis(pixels, 2, 0)[_plane_order(pixels.shape[2], bgr)].astype(np.float32)
    planes -= mean
    planes /= std
    return planes


def to_pixels(planes: np.ndarray, bgr: bool, levels: MeanAndStd, dtype: np.dtype) -> np.ndarray:
    """The inverse of `to_planes`. Raises FloatingPointError for NaN or infinity."""
    planes = planes.astype(np.float32, copy=False)
    if dtype == np.uint8:
        pixels, is_finite = merge_planes(planes, bgr, *levels, None)
        if not is_finite:
            raise FloatingPointError
        return pixels
    mean, std = _in_16_bits(levels)
    deep = (finite(planes) * std + mean)[_plane_order(len(planes), bgr)]
    return np.ascontiguousarray(np.moveaxis(deep.round().clip(0, 65535), 0, 2), dtype)


def finite(planes: np.ndarray) -> np.ndarray:
    """The same planes. Raises FloatingPointError for NaN or infinity."""
    if not np.isfinite([planes.min(), planes.max()]).all():
        raise FloatingPointError
    return planes


def _plane_order(channels: int, bgr: bool) -> list[int]:
    return [2, 1, 0, 3][:channels] if bgr and channels > 1 else list(range(channels))


def _in_16_bits(levels: MeanAndStd) -> list[np.ndarray]:
    return [np.array(part, np.float32).reshape(-1, 1, 1) * 257 for part in levels]
