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
RANGES: dict[str, Range] = {
    "NominalRange_0_255": (0, 255),
    "Normalized_0_1": (0, 1),
    "Normalized_1_1": (-1, 1),
    "NominalRange_16_235": (16, 235),
}
INPUT_RANGE_KEY = "Image.NominalPixelRange"
OUTPUT_RANGE_KEY = "Image.OutputPixelRange"  # ortc's own: ONNX has one range for both ends
ELEMENTS = ElementType.FLOAT32, ElementType.FLOAT16, ElementType.FLOAT64, ElementType.UINT8


def channel_axis(
    shape: Shape, counts: tuple[int, ...] = (1, 3, 4), prefer_last: bool = False
) -> int | None:
    """-3 for [N,] C, H, W and -1 for [N,] H, W, C. None if neither holds one of the `counts`."""
    if shape is None or len(shape) not in (3, 4):
        return None
    axes = (-1, -3) if prefer_last else (-3, -1)
    return next((axis for axis in axes if shape[axis] in counts), None)


@dataclass(frozen=True)
class PixelFormat:
    """The form in which a model's input takes a picture."""

    channels: int
    channels_last: bool
    bgr: bool
    range: Range
    dtype: np.dtype
    batch: int | None  # None if there is no such axis

    @property
    def size_axes(self) -> tuple[int, int]:
        """The axes of height and width."""
        rows = (self.batch is not None) + (not self.channels_last)
        return rows, rows + 1

    @property
    def mode(self) -> str:
        """As Pillow names it."""
        return {1: "L", 3: "RGB", 4: "RGBA"}[self.channels]

    def shape(self, height: int, width: int) -> tuple[int, ...]:
        first, last = (self.channels, height, width), (height, width, self.channels)
        picture = last if self.channels_last else first
        return picture if self.batch is None else (self.batch, *picture)

    def to_tensor(self, pixels: np.ndarray) -> np.ndarray:
        """From H x W x C, in uint8 or uint16."""
        mean, std = _mean_and_std(self.range, self.dtype)
        if pixels.dtype == np.uint8:
            planes = hwc_to_chw(pixels, self.bgr, mean, std)
        else:
            planes = np.moveaxis(pixels, 2, 0)[_plane_order(self.channels, self.bgr)].astype("f4")
            planes -= mean * 257
            planes /= std * 257
        if self.dtype == np.uint8:
            planes = planes.round().clip(0, 255)
        tensor = planes.astype(self.dtype, copy=False)
        if self.channels_last:
            tensor = np.moveaxis(tensor, 0, 2)
        if self.batch is None:
            return tensor
        return np.broadcast_to(tensor, (self.batch, *tensor.shape))


def to_pixels(planes: np.ndarray, bgr: bool, span: Range, dtype: np.dtype) -> np.ndarray:
    """From C x H x W in the range `span`, to H x W x C in uint8 or uint16."""
    mean, std = _mean_and_std(span, planes.dtype)
    planes = planes.astype(np.float32, copy=False)
    if dtype == np.uint8:
        return chw_to_hwc(planes, bgr, mean, std)
    levels = planes[_plane_order(len(planes), bgr)]
    levels *= std * 257
    levels += mean * 257
    return np.moveaxis(levels.round().clip(0, 65535), 0, 2).astype(dtype, order="C")


def _plane_order(channels: int, bgr: bool) -> list[int]:
    return [2, 1, 0, 3][:channels] if bgr and channels > 1 else list(range(channels))


def _mean_and_std(span: Range, dtype: np.dtype) -> Range:
    low, high = span
    if dtype == np.uint8 and high - low <= 2:  # the range is meant for the model's float end
        low, high = 0, 255
    std = 255 / (high - low)
    return -low * std, std


def _channel_order(info: ModelInfo, value: ValueInfo, given: str | None) -> tuple[str | None, str]:
    if given:
        return given, "as given"
    if declared := info.image_format.pixel_format:
        if (order := declared.lower().removesuffix("8")) not in CHANNELS:
            raise InvalidArgument(
                f"the model's pixel format {declared!r} is unknown: use `channels`"
            )
        return order, "from the model's metadata"
    words = re.findall(r"(?<![a-z])(bgr|rgb)a?(?![a-z])", value.description.lower())
    if len(set(words)) > 1:
        raise InvalidArgument("the input's description mentions both RGB and BGR: use `channels`")
    return (words[0], "from the input's description") if words else (None, "by default")


def range_in_metadata(info: ModelInfo, key: str, keyword: str) -> Range | None:
    """The range under a key, in any case. The error for an unknown one advises `keyword`."""
    declared = {name.lower(): text for name, text in info.metadata.items()}.get(key.lower())
    known = {name.lower(): span for name, span in RANGES.items()}
    if declared and declared.lower() not in known:
        raise InvalidArgument(f"the model's pixel range {declared!r} is unknown: use `{keyword}`")
    return known[declared.lower()] if declared else None


def range_in_description(value: ValueInfo) -> Range | None:
    """The one range that a description names, as in "0-255", "[0, 1]" or "from -1 to 1"."""
    pattern = r"(?<![\w.-])(-1|0|16)(?:\.0*)? *(?:-|,|:|~|\.\.|to|and) *\+?(1|235|255)(?:\.0*)?"
    pairs = re.findall(pattern + r"(?!\w|[.,] ?\d)", value.description)
    named = {(int(low), int(high)) for low, high in pairs} & set(RANGES.values())
    return named.pop() if len(named) == 1 else None


def declared_range(info: ModelInfo, value: ValueInfo) -> Range | None:
    """The range of an input, from the model's metadata or else the input's description."""
    return range_in_metadata(info, INPUT_RANGE_KEY, "value_range") or range_in_description(value)


def choose_format(
    info: ModelInfo, value: ValueInfo, channels: str | None = None, value_range: Range | None = None
) -> PixelFormat:
    """The format of the input `value`: as given, else as declared, else RGB from 0 to 255."""
    assert value.dtype is not None
    shape = value.shape or (None,) * 4
    order, reason = _channel_order(info, value, channels)
    axis = channel_axis(shape) or -3
    declared = shape[axis]
    count = declared if isinstance(declared, int) else CHANNELS[order or "rgb"]
    if count not in CHANNELS.values() or (channels and CHANNELS[channels] != count):
        raise InvalidArgument(
            f"the model's input is {value}, which is not {channels or 'a picture'}"
        )
    bgr = bool(order and order.startswith("bgr"))
    log.info("input %s, read as %s", value, "NHWC" if axis == -1 else "NCHW")
    log.info(
        "channels %s, %s", "gray" if count == 1 else ("bgra" if bgr else "rgba")[:count], reason
    )
    if info.image_format.gamma == "Linear":
        log.warning("the model declares linear gamma, and gets sRGB values all the same")
    batch = None if len(shape) == 3 else shape[0] if isinstance(shape[0], int) else 1
    span = value_range or declared_range(info, value) or (0, 255)
    return PixelFormat(count, axis == -1, bgr, span, value.dtype, batch)
