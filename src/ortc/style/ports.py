"""Which input of a model takes the photo, and which output gives the picture."""

from typing import TypeAlias

import numpy as np

from ..errors import InvalidArgument
from ..image.pixels import ELEMENTS, channel_axis
from ..model.info import ModelInfo
from ..model.source import label
from ..types import ElementType, Shape, TensorType, ValueInfo
from .options import StyleOptions

Size: TypeAlias = tuple[int, int]  # height and width, as in an array

_LABELS = ElementType.BOOL, ElementType.INT32, ElementType.INT64  # a mask may come as classes


def takes_picture(value: ValueInfo) -> bool:
    """Whether an input's type and shape allow for a picture."""
    is_numeric = isinstance(value.type, TensorType) and value.type.element in ELEMENTS
    return is_numeric and _could_hold_picture(value.shape, (1, 3, 4))


def _gives_picture(value: ValueInfo) -> bool:
    is_numeric = isinstance(value.type, TensorType) and value.type.element in ELEMENTS + _LABELS
    shape = value.shape
    if shape and len(shape) == 2:
        return is_numeric and _are_sides(*shape, least=5)
    return is_numeric and _could_hold_picture(shape, (1, 2, 3, 4))


def _could_hold_picture(shape: Shape, channel_counts: tuple[int, ...]) -> bool:
    if shape is None:
        return True
    if len(shape) not in (3, 4) or 0 in shape:
        return False
    # Class scores can be [1, N, 1, 1], and boxes [1, N, 4].
    least = 2 if len(shape) == 4 else 5
    for channels, *sides in shape[-3:], (shape[-1], *shape[-3:-1]):
        if channels in channel_counts and all(not isinstance(s, int) or s >= least for s in sides):
            return True
        if not isinstance(channels, int) and _are_sides(*sides, least=least):
            return True
    return False


def _are_sides(*sides: int | str | None, least: int) -> bool:
    """Both free or both fixed, unlike the axes of [N, classes]."""
    fixed = [side for side in sides if isinstance(side, int)]
    return not fixed or (len(fixed) == 2 and min(fixed) >= least)


def _result_channel_axis(shape: Shape, prefer_last: bool) -> int | None:
    return channel_axis(shape, (1, 2, 3, 4), prefer_last)


def picture_sides(
    shape: tuple[int | str | None, ...], prefer_last: bool
) -> tuple[int | str | None, ...]:
    """The channels, height and width in a result's shape."""
    if len(shape) == 2:
        return 1, *shape
    if _result_channel_axis(shape, prefer_last) == -1:
        return shape[-1], *shape[-3:-1]
    return shape[-3:]


def as_planes(result: np.ndarray, prefer_last: bool) -> np.ndarray:
    """The first picture in a result, as C x H x W. Raises InvalidArgument if there is none."""
    tensor = result[None] if result.ndim == 2 else result
    axis = _result_channel_axis(tensor.shape, prefer_last)
    if not (axis and tensor.size):
        raise InvalidArgument(f"the model's result is no picture: its shape is {result.shape}")
    return np.moveaxis(tensor[0] if tensor.ndim == 4 else tensor, axis, 0)


def choose_ports(info: ModelInfo, options: StyleOptions) -> tuple[ValueInfo, ValueInfo]:
    """The photo's input and the result's output. Raises InvalidArgument, with what to choose."""
    if not (any(map(takes_picture, info.inputs)) and any(map(_gives_picture, info.outputs))):
        raise InvalidArgument(
            f"{label(options.source)} does not turn one picture (NCHW or NHWC) into another. "
            f"Inputs: {_listed(info.inputs)}. Outputs: {_listed(info.outputs)}."
        )
    return _photo_input(info, options), _result_output(info, options.take)


def _listed(values: tuple[ValueInfo, ...] | list[ValueInfo]) -> str:
    return ", ".join(map(str, values)) or "none"


def _photo_input(info: ModelInfo, options: StyleOptions) -> ValueInfo:
    for name in options.feed.keys() - {value.name for value in info.inputs}:
        raise InvalidArgument(
            f"`feed` names {name!r}, which is no input of the model. It has {_listed(info.inputs)}"
        )
    unfed = [value for value in info.inputs if value.name not in options.feed]
    photo = next(filter(takes_picture, unfed), None)
    if photo is None:
        raise InvalidArgument("`feed` leaves no input for the photo: leave that one out")
    if missing := [value for value in unfed if value is not photo]:
        advice = " ".join(
            f"`feed={{{value.name!r}: {'PICTURE' if takes_picture(value) else 'NUMBER'}}}`"
            for value in missing
        )
        raise InvalidArgument(
            f"besides the photo in {photo.name!r}, the model needs {_listed(missing)}: add {advice}"
        )
    return photo


def _result_output(info: ModelInfo, take: str | None) -> ValueInfo:
    pictures = list(filter(_gives_picture, info.outputs))
    if take is None and len(pictures) > 1:
        raise InvalidArgument(
            f"the model gives several pictures: {_listed(pictures)}. "
            f"Choose one, as with `take={pictures[-1].name!r}`"
        )
    for value in pictures:
        if take in (None, value.name):
            return value
    raise InvalidArgument(
        f"`take` names {take!r}, which is no picture of the model's. It gives {_listed(pictures)}"
    )
