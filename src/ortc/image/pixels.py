"""How a model wants its pixels, and the conversion both ways."""

import logging
import re
from dataclasses import dataclass

import numpy as np

from ..errors import InvalidArgument
from ..model.info import ModelInfo
from ..types import ElementType, Shape, ValueInfo
from .layout import chw_to_hwc, hwc_to_chw

log = logging.getLogger("ortc.image")

Range = tuple[float, float]

CHANNELS = {"rgb": 3, "bgr": 3, "gray": 1, "rgba": 4, "bgra": 4}
_RANGES: dict[str, Range] = {
    "NominalRange_0_255": (0, 255),
    "Normalized_0_1": (0, 1),
    "Normalized_1_1": (-1, 1),
    "NominalRange_16_235": (16, 235),
}
ELEMENTS = ElementType.FLOAT32, ElementType.FLOAT16, ElementType.FLOAT64, ElementType.UINT8


def channel_axis(shape: Shape, preferred: int = 1) -> int | None:
    """1 for NCHW, 3 for NHWC, None if the shape is neither."""
    if shape is None or len(shape) != 4:
        return None
    return next((axis for axis in (preferred, 4 - preferred) if shape[axis] in (1, 3, 4)), None)


@dataclass(frozen=True)
class PixelFormat:
    channels: int
    axis: int
    bgr: bool
    range: Range
    dtype: np.dtype
    batch: int

    @property
    def size_axes(self) -> tuple[int, int]:
        return (2, 3) if self.axis == 1 else (1, 2)

    @property
    def mode(self) -> str:
        """As Pillow names it."""
        return {1: "L", 3: "RGB", 4: "RGBA"}[self.channels]

    def shape(self, height: int, width: int) -> tuple[int, ...]:
        n, c = self.batch, self.channels
        return (n, c, height, width) if self.axis == 1 else (n, height, width, c)

    def _mean_and_std(self, dtype: np.dtype) -> Range:
        low, high = self.range
        if dtype == np.uint8 and high - low <= 2:  # the range is meant for the model's float end
            low, high = 0, 255
        std = 255 / (high - low)
        return -low * std, std

    def to_tensor(self, pixels: np.ndarray) -> np.ndarray:
        planes = hwc_to_chw(pixels[None], self.bgr, *self._mean_and_std(self.dtype))
        if self.dtype == np.uint8:
            planes = planes.round().clip(0, 255)
        tensor = planes.astype(self.dtype, copy=False)
        if self.batch > 1:
            tensor = tensor.repeat(self.batch, axis=0)
        return tensor if self.axis == 1 else tensor.transpose(0, 2, 3, 1)

    def to_pixels(self, tensor: np.ndarray) -> np.ndarray:
        axis = channel_axis(tensor.shape, self.axis)
        if not (axis and tensor.size):
            raise InvalidArgument(f"the model's result is no picture: its shape is {tensor.shape}")
        planes = np.moveaxis(tensor[0], axis - 1, 0).astype(np.float32, copy=False)
        return chw_to_hwc(planes, self.bgr, *self._mean_and_std(tensor.dtype))


def _channel_order(info: ModelInfo, value: ValueInfo, given: str | None) -> tuple[str | None, str]:
    if given:
        return given, "as given"
    if declared := info.image_format.pixel_format:
        if (order := declared.lower().removesuffix("8")) not in CHANNELS:
            raise InvalidArgument(
                f"the model's pixel format {declared!r} is unknown: use --channels"
            )
        return order, "from the model's metadata"
    words = re.findall(r"(?<![a-z])(bgr|rgb)a?(?![a-z])", value.description.lower())
    if len(set(words)) > 1:
        raise InvalidArgument("the input's description mentions both RGB and BGR: use --channels")
    return (words[0], "from the input's description") if words else (None, "by default")


def _range(info: ModelInfo, given: Range | None) -> tuple[Range, str]:
    if given:
        return given, "as given"
    if declared := info.image_format.pixel_range:
        if declared not in _RANGES:
            raise InvalidArgument(f"the model's pixel range {declared!r} is unknown: use --range")
        return _RANGES[declared], "from the model's metadata"
    return (0, 255), "by default"


def choose_format(
    info: ModelInfo, value: ValueInfo, channels: str | None = None, value_range: Range | None = None
) -> PixelFormat:
    assert value.dtype is not None
    shape = value.shape or (None,) * 4
    order, order_reason = _channel_order(info, value, channels)
    value_range, range_reason = _range(info, value_range)
    axis = channel_axis(shape) or 1
    declared = shape[axis]
    count = declared if isinstance(declared, int) else CHANNELS[order or "rgb"]
    if count not in CHANNELS.values() or (channels and CHANNELS[channels] != count):
        raise InvalidArgument(
            f"the model's input is {value}, which is not {channels or 'a picture'}"
        )
    bgr = bool(order and order.startswith("bgr"))
    name = "gray" if count == 1 else ("bgra" if bgr else "rgba")[:count]
    log.info("input %s, read as %s", value, "NCHW" if axis == 1 else "NHWC")
    log.info("channels %s, %s", name, order_reason)
    log.info("range %g:%g, %s", *value_range, range_reason)
    if info.image_format.gamma == "Linear":
        log.warning("the model declares linear gamma, and gets sRGB values all the same")
    batch = shape[0] if isinstance(shape[0], int) else 1
    return PixelFormat(count, axis, bgr, value_range, value.dtype, batch)
