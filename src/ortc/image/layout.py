"""Interleaved bytes to and from float planes, through the kernels of csrc/kernels/layout.c."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._ffi import ffi, lib
from ..errors import InvalidArgument

PerChannel = float | Sequence[float] | np.ndarray

_BYTES, _FLOATS = np.dtype(np.uint8), np.dtype(np.float32)


def hwc_to_chw(
    pixels: np.ndarray,
    swap_rb: bool = False,
    mean: PerChannel = 0,
    std: PerChannel = 1,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """uint8 [N,] H, W, C to float32 [N,] C, H, W, as `(pixel - mean) / std`.

    `mean` and `std` are one number or one a channel, in the order of the planes.
    """
    pixels = _source(pixels, "pixels", _BYTES, channel_axis=-1)
    *batch, height, width, channels = pixels.shape
    form = _format(channels, swap_rb, _hashable(mean), _hashable(std))
    out = _target(out, (*batch, channels, height, width), _FLOATS)
    if not _has_dense_rows(pixels):
        pixels = pixels.copy()
    planes = out if out.flags.carray and not np.may_share_memory(pixels, out) else out.copy()
    _convert(lib.ortc_hwc_to_chw, form, pixels, planes)
    if planes is not out:
        out[...] = planes
    return out


def chw_to_hwc(
    planes: np.ndarray,
    swap_rb: bool = False,
    mean: PerChannel = 0,
    std: PerChannel = 1,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The inverse of `hwc_to_chw`. It rounds half to even and clamps; NaN gives 0."""
    return merge_planes(planes, swap_rb, mean, std, out)[0]


def merge_planes(
    planes: np.ndarray, swap_rb: bool, mean: PerChannel, std: PerChannel, out: np.ndarray | None
) -> tuple[np.ndarray, bool]:
    """What `chw_to_hwc` gives, and whether all the values were finite."""
    planes = _source(planes, "planes", _FLOATS, channel_axis=-3)
    *batch, channels, height, width = planes.shape
    form = _format(channels, swap_rb, _hashable(mean), _hashable(std))
    out = _target(out, (*batch, height, width, channels), _BYTES)
    if not (planes.flags.c_contiguous and planes.flags.aligned):
        planes = planes.copy()
    pixels = out if _has_dense_rows(out) and not np.may_share_memory(planes, out) else out.copy()
    is_finite = all(_convert(lib.ortc_chw_to_hwc, form, pixels, planes))
    if pixels is not out:
        out[...] = pixels
    return out, is_finite


def _source(value: np.ndarray, name: str, dtype: np.dtype[Any], channel_axis: int) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype != dtype:
        raise InvalidArgument(f"{name} must be {dtype}, got {array.dtype}")
    if array.ndim not in (3, 4) or array.shape[channel_axis] not in (1, 3, 4):
        axes = "H, W, C" if channel_axis == -1 else "C, H, W"
        raise InvalidArgument(
            f"{name} must have the shape ([N,] {axes}) with 1, 3 or 4 channels, got {array.shape}"
        )
    return array


def _target(out: np.ndarray | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise InvalidArgument("out must be a writable NumPy array")
    if out.shape != shape or out.dtype != dtype:
        raise InvalidArgument(f"out must be {dtype} {shape}, got {out.dtype} {out.shape}")
    return out


def _hashable(values: PerChannel) -> tuple[float, ...]:
    return (values,) if isinstance(values, int | float) else tuple(np.ravel(values).tolist())


@lru_cache(maxsize=64)
def _format(channels: int, swap_rb: bool, mean: tuple[float, ...], std: tuple[float, ...]) -> Any:
    limits = np.finfo(np.float32)
    for name, values, least in [("mean", mean, 0), ("std", std, float(limits.tiny))]:
        if len(values) not in (1, channels):
            raise InvalidArgument(f"{name} must be 1 or {channels} numbers, got {len(values)}")
        if not all(least <= abs(value) <= float(limits.max) for value in values):
            raise InvalidArgument(f"{name} must be finite{' and not 0' if least else ''}: {values}")
    return ffi.new("ortc_format*", [channels, bool(swap_rb), (mean * 4)[:4], (std * 4)[:4]])


def _has_dense_rows(pixels: np.ndarray) -> bool:
    return pixels.flags.c_contiguous or pixels.strides[-2:] == (pixels.shape[-1], 1)


def _convert(function: Any, form: Any, pixels: np.ndarray, planes: np.ndarray) -> list[Any]:
    """Call a kernel on each picture of a batch."""
    if not pixels.size:
        return []
    if pixels.ndim == 4:
        return [_convert(function, form, *each)[0] for each in zip(pixels, planes, strict=True)]
    height, width, _ = pixels.shape
    first_row, floats = ffi.from_buffer(pixels[0]), ffi.from_buffer("float[]", planes)
    return [function(form, first_row, pixels.strides[0], floats, height, width)]
