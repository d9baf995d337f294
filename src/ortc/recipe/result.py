"""What a model gives, and how that becomes pixels."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..errors import InvalidArgument
from ..image.pixel_format import finite, to_pixels
from .overrides import CHANGES
from .ports import channel_axis
from .scales import UNIT, Scale

Values: TypeAlias = Scale | Literal["logits", "labels"]


class ResultForm(NamedTuple):
    """One output of a model. `kind` is one of `overrides.KINDS`, but never "picture"."""

    name: str
    channels: int  # all that it has
    taken: slice | None  # some of those, or of the classes
    kind: str
    values: Values

    @property
    def finds_things(self) -> bool:
        """Whether it tells what the picture shows, and so holds none of the photo's detail."""
        return self.kind in ("mask", "masks", "depth", "ab")

    @property
    def is_detail(self) -> bool:
        """Whether it is about the photo's finest detail, and so must be made at full size."""
        return self.kind in ("detail", *CHANGES)

    def pixels(self, planes: np.ndarray, bgr: bool, dtype: np.dtype) -> np.ndarray:
        """From all C x H x W to H x W x C. Depths and Lab's colours stay floats.

        Raises FloatingPointError for NaN or infinity.
        """
        if self.finds_things:  # a picture is checked as it becomes pixels, which saves a pass
            finite(planes)
        scale = self.values if isinstance(self.values, Scale) else UNIT
        planes = self._shares(planes) if self.kind == "mask" else planes[self.taken or slice(None)]
        if self.values == "logits" and self.kind == "masks":
            planes = _sigmoid(planes)
        if self.kind == "ab":
            planes = (planes - scale.low) / (scale.high - scale.low) * 256 - 128
        if self.kind in ("depth", "ab"):
            return np.moveaxis(planes, 0, 2).astype(np.float32)
        return to_pixels(planes, bgr, scale.in_levels(bgr), dtype)

    def _shares(self, planes: np.ndarray) -> np.ndarray:
        """One plane, of the classes that are taken. By default they are all but the first."""
        if self.values == "labels":
            first, stop = (self.taken.start or 0, self.taken.stop) if self.taken else (1, None)
            return np.asarray((first <= planes) & (planes < (stop or np.inf)), np.float32)
        if self.values == "logits" and len(planes) == 1:
            return _sigmoid(planes)
        taken = self.taken or slice(min(1, len(planes) - 1), None)
        if self.values == "logits":
            weights = np.exp(planes - planes.max(axis=0))
            planes = weights / weights.sum(axis=0)
        return np.asarray(planes[taken].sum(axis=0, keepdims=True, dtype=np.float32))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))  # this way it cannot overflow


def _channels_last(shape: tuple[Any, ...], prefer_last: bool) -> bool:
    """Many channels are told from the sides by being fixed, or by being unlike them."""
    if axis := channel_axis(shape, (1, 2, 3, 4), prefer_last):
        return axis == -1
    first, middle, last = shape[-3:]
    if isinstance(first, int) != isinstance(last, int):
        return isinstance(last, int) != isinstance(middle, int)
    if isinstance(first, int) and isinstance(middle, int) and first * last:
        unlike_first, unlike_last = (max(side / middle, middle / side) for side in (first, last))
        if max(unlike_first / unlike_last, unlike_last / unlike_first) > 2.5:
            return bool(unlike_last > unlike_first)
    return prefer_last


def picture_sides(shape: tuple[Any, ...], prefer_last: bool) -> tuple[Any, ...]:
    """The channels, height and width in a result's shape. Nothing if it has no such axes."""
    if len(shape) not in (3, 4):
        return (1, *shape) if len(shape) == 2 else ()
    return (shape[-1], *shape[-3:-1]) if _channels_last(shape, prefer_last) else shape[-3:]


def as_planes(tensor: np.ndarray, channels: int | None, prefer_last: bool) -> np.ndarray:
    """The first picture in a result, as C x H x W. Raises InvalidArgument if there is none."""
    if not (tensor.size and 2 <= tensor.ndim <= 4):
        raise InvalidArgument(f"the model's result is no picture: its shape is {tensor.shape}")
    planes = tensor[None] if tensor.ndim == 2 else tensor[0] if tensor.ndim == 4 else tensor
    axis = channel_axis(planes.shape, (channels or 0,), prefer_last)
    is_last = axis == -1 if axis else _channels_last(planes.shape, prefer_last)
    planes = np.moveaxis(planes, 2, 0) if is_last else planes
    return planes.astype(np.float32, copy=False)
