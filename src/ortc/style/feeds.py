"""A model's further inputs: numbers, and pictures such as a style or a mask."""

import logging
import math
import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InvalidArgument
from ..image.color import as_seen
from ..image.pixels import PixelFormat, Range, channel_axis
from ..image.read import read_picture
from ..types import TensorType, ValueInfo
from .options import Feed
from .planes import LONGEST_SIDE, converted, resized, shrunk
from .ports import Size, takes_picture

log = logging.getLogger("ortc.style")


@dataclass(frozen=True)
class NumberFeed:
    """One number, in every element of an input."""

    name: str
    number: np.ndarray
    dims: tuple[int, ...]
    size_axes: tuple[int, int] | None  # of an input that holds the number for each pixel

    def shape(self, size: Size) -> tuple[int, ...]:
        sides = dict(zip(self.size_axes or (), size, strict=False))
        return tuple(sides.get(axis, side) for axis, side in enumerate(self.dims))


@dataclass(frozen=True)
class PictureFeed:
    """A picture. A guide lies over the photo, so it is resized and tiled along with that."""

    name: str
    pixels: np.ndarray
    format: PixelFormat
    fixed_size: Size | None
    may_be_guide: bool
    is_guide: bool = False

    @property
    def size_axes(self) -> tuple[int, int] | None:
        return self.format.size_axes if self.is_guide else None

    def shape(self, size: Size) -> tuple[int, ...]:
        return self.format.shape(*size if self.is_guide else self.pixels.shape[:2])

    def to_tensor(self, pixels: np.ndarray, photo: PixelFormat) -> np.ndarray:
        """It shares the photo's range, unless it is a mask beside a photo in colour."""
        is_mask = self.format.channels == 1 < photo.channels
        span: Range = (0, 1) if is_mask else photo.range
        return replace(self.format, range=span).to_tensor(pixels)


def make_feed(
    value: ValueInfo, given: Feed, photo: ValueInfo, photo_format: PixelFormat
) -> NumberFeed | PictureFeed:
    """Raises InvalidArgument if `given` does not suit the input `value`."""
    form = _format_of(value, photo_format) if takes_picture(value) else None
    size = declared_size(value, form) if form else None
    like_photo = bool(form) and size == declared_size(photo, photo_format)
    if isinstance(given, Real):
        dims = tuple(side if isinstance(side, int) else 1 for side in value.shape or ())
        # Free channels mark a state that a run broadcasts, and not a map of the photo.
        is_map = like_photo and channel_axis(value.shape)
        axes = form.size_axes if form and is_map else None
        return NumberFeed(value.name, _number_for(value, float(given)), dims, axes)
    if form is None:
        raise InvalidArgument(f"`feed` gives a picture to {value}, which takes a number")
    pixels = converted(_read(given, value.name), form.channels)
    pixels = resized(pixels, size or shrunk(pixels.shape[:2], LONGEST_SIDE))
    is_mask = like_photo and form.channels == 1 < photo_format.channels
    return PictureFeed(value.name, pixels, form, size, like_photo, is_mask)


def declared_size(value: ValueInfo, form: PixelFormat) -> Size | None:
    """The height and width that an input fixes. Where it fixes one, that stands for both."""
    match value.shape and [value.shape[axis] for axis in form.size_axes]:
        case [int(height), int(width)]:
            return height, width
        case [int(side), _] | [_, int(side)]:
            return side, side
    return None


def _format_of(value: ValueInfo, photo: PixelFormat) -> PixelFormat:
    assert value.dtype is not None
    shape = value.shape or photo.shape(0, 0)
    axis = channel_axis(shape, prefer_last=photo.channels_last) or -3
    channels, batch = shape[axis], shape[0]
    return replace(
        photo,
        channels=channels if isinstance(channels, int) else photo.channels,
        channels_last=axis == -1,
        dtype=value.dtype,
        batch=None if len(shape) == 3 else batch if isinstance(batch, int) else 1,
    )


def _number_for(value: ValueInfo, number: float) -> np.ndarray:
    dtype = value.dtype
    if isinstance(value.type, TensorType) and dtype and dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            stored = np.array(number).astype(dtype)
        if math.isfinite(stored) and (dtype.kind == "f" or stored == number):
            return stored
    raise InvalidArgument(f"`feed` gives {number:g} to {value}, which cannot hold it")


def _read(given: Feed, name: str) -> np.ndarray:
    if isinstance(given, str | os.PathLike):
        if not Path(given).is_file():
            raise InvalidArgument(f"there is no picture {given} to feed to {name!r}")
        given = read_picture(Path(given), str(given))
    pixels = np.asarray(as_seen(given) if isinstance(given, Image.Image) else given)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.dtype not in ("u1", "u2") or pixels.shape[2:] not in [(1,), (3,), (4,)]:
        raise InvalidArgument(
            f"the feed for {name!r} must be uint8 or uint16 (H, W) or (H, W, 1|3|4), "
            f"not {pixels.dtype} {pixels.shape}"
        )
    return pixels
