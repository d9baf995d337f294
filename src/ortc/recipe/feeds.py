"""All that a network is fed: the photo, and numbers, tensors or pictures for its further inputs."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..errors import InvalidArgument
from ..image.color import as_seen
from ..image.pixel_format import MeanAndStd, PixelFormat
from ..image.planes import LONGEST_SIDE, HeightWidth, converted, resized, shrunk, with_depth
from ..image.read import read_picture
from ..model.graph import Graph
from ..model.shapes import Dims, infer
from ..types import TensorType, ValueInfo
from .clues import scale_of_input
from .overrides import CHANNELS, Fed
from .ports import channel_axis, takes_picture_or_mask
from .scales import BYTES, UNIT, Scale


class TensorFeed(NamedTuple):
    name: str
    tensor: np.ndarray
    size_axes: tuple[int, int] | None = None  # if its one number is repeated for each pixel

    def shape(self, size: HeightWidth) -> Dims:
        sides = dict(zip(self.size_axes or (), size, strict=False))
        return tuple(sides.get(axis, side) for axis, side in enumerate(self.tensor.shape))


class PictureFeed(NamedTuple):
    """A guide lies over the photo, so it is resized and tiled along with that."""

    name: str
    pixels: np.ndarray
    format: PixelFormat
    is_guide: bool
    mask_scale: Scale | None = None  # any other picture shares the photo's scale

    @property
    def size_axes(self) -> tuple[int, int] | None:
        return self.format.size_axes if self.is_guide else None

    def shape(self, size: HeightWidth) -> Dims:
        return self.format.shape(*size if self.is_guide else self.pixels.shape[:2])


class Feeding(NamedTuple):
    """Guides travel as further channels of the photo, so that padding and tiles apply to them."""

    name: str  # of the photo's input
    format: PixelFormat
    size: HeightWidth | None  # that the input declares
    scale: Scale = BYTES
    feeds: tuple[TensorFeed | PictureFeed, ...] = ()

    @property
    def guides(self) -> list[PictureFeed]:
        return [feed for feed in self.feeds if isinstance(feed, PictureFeed) and feed.is_guide]

    @property
    def mask(self) -> PictureFeed | None:
        return next((feed for feed in self.guides if feed.mask_scale), None)

    @property
    def size_axes(self) -> dict[str, tuple[int, int]]:
        """The axes of height and width, in each input that has the photo's size."""
        others = {feed.name: feed.size_axes for feed in self.feeds if feed.size_axes}
        return {self.name: self.format.size_axes, **others}

    def shapes(self, size: HeightWidth) -> dict[str, Dims]:
        others = {feed.name: feed.shape(size) for feed in self.feeds}
        return {self.name: self.format.shape(*size), **others}

    def with_pictures(self, change: Callable[[PictureFeed], np.ndarray]) -> "Feeding":
        """The same, with other pixels in each picture that is fed."""
        feeds = (
            feed._replace(pixels=change(feed)) if isinstance(feed, PictureFeed) else feed
            for feed in self.feeds
        )
        return self._replace(feeds=tuple(feeds))

    def stacked(self, photo: np.ndarray, size: HeightWidth) -> np.ndarray:
        """The photo at this size in the network's channels, followed by those of the guides."""
        photo = resized(converted(photo, self.format.channels), size)
        guides = [with_depth(resized(feed.pixels, size), photo.dtype) for feed in self.guides]
        return np.dstack([photo, *guides]) if guides else photo

    def _levels(self, form: PixelFormat, scale: Scale | None = None) -> MeanAndStd:
        scale = scale or self.scale
        if form.dtype == np.uint8 and not scale.is_wide:  # it is meant for the model's float end
            scale = BYTES
        return scale.in_levels(form.bgr)

    def tensors(self, stack: np.ndarray, room: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """For a run on a `stacked` picture, or on a tile of one. `room` may take its planes."""
        used, size = self.format.channels, (stack.shape[0], stack.shape[1])
        tensors = {
            self.name: self.format.to_tensor(stack[:, :, :used], self._levels(self.format), room)
        }
        for feed in self.feeds:
            if isinstance(feed, TensorFeed):
                tensors[feed.name] = np.broadcast_to(feed.tensor, feed.shape(size))
                continue
            pixels = feed.pixels
            if feed.is_guide:
                pixels, used = stack[:, :, used:][:, :, : pixels.shape[2]], used + pixels.shape[2]
            levels = self._levels(feed.format, feed.mask_scale)
            tensors[feed.name] = feed.format.to_tensor(pixels, levels)
        return tensors


def photo_feeding(value: ValueInfo, order: str | None) -> Feeding:
    """For the input that takes the photo. Raises InvalidArgument if `order` does not suit it."""
    channels = CHANNELS[order or "rgb"]
    form = _format_of(value, PixelFormat(channels, False, "bgr" in (order or ""), np.dtype("f"), 1))
    return Feeding(value.name, form, _declared_size(value, form))


def with_feeds(photo: Feeding, given: Mapping[ValueInfo, Fed], graph: Graph | None) -> Feeding:
    """Raises InvalidArgument for a value that does not suit its input."""
    feeding = photo._replace(feeds=tuple(_feed(*pair, photo, graph) for pair in given.items()))
    height, width = size = photo.size or (768, 768)

    def settled(feed: TensorFeed | PictureFeed, value: ValueInfo) -> TensorFeed | PictureFeed:
        """A picture is a guide if the graph takes it at the photo's size, and at no other."""
        if not isinstance(feed, PictureFeed):
            return feed
        if feed.is_guide:
            is_guide, shapes = bool(feed.mask_scale), feeding.shapes(size)
            if graph and infer(graph, shapes).runs:
                larger = {feed.name: feed.format.shape(2 * height, 2 * width)}
                is_guide = not infer(graph, shapes | larger).runs
            if is_guide:
                return feed
        own = _declared_size(value, feed.format) or shrunk(feed.pixels.shape[:2], LONGEST_SIDE)
        return feed._replace(pixels=resized(feed.pixels, own), is_guide=False)

    return feeding._replace(feeds=tuple(map(settled, feeding.feeds, given)))


def _feed(
    value: ValueInfo, given: Fed, photo: Feeding, graph: Graph | None
) -> TensorFeed | PictureFeed:
    form = _format_of(value, photo.format) if takes_picture_or_mask(value) else None
    like_photo = form is not None and _declared_size(value, form) == photo.size
    array = loaded(given, value.name)
    is_picture = array.dtype in ("u1", "u2") and array.ndim in (2, 3)
    if form and is_picture:
        is_mask = form.channels == 1 < photo.format.channels or "mask" in value.name.lower()
        is_wide = is_mask and graph and scale_of_input(graph, value.name) == BYTES
        scale = BYTES if is_wide else UNIT if is_mask else None
        pixels = converted(_pixels(array, is_mask, value.name), form.channels)
        return PictureFeed(value.name, pixels, form, like_photo, scale)
    if is_picture and not isinstance(given, np.ndarray):
        raise InvalidArgument(f"`feed` gives a picture to {value}, which takes numbers")
    tensor = _tensor_for(value, array)
    # Free channels mark a state that a run broadcasts, and not a map of the photo.
    if form and array.size == 1 and like_photo and channel_axis(value.shape):
        return TensorFeed(value.name, np.full(form.shape(1, 1), tensor.flat[0]), form.size_axes)
    return TensorFeed(value.name, tensor)


def loaded(given: Fed, name: str) -> np.ndarray:
    """The array for a value of `feed`. Only a picture has the type uint8 or uint16."""
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        if not path.is_file():
            raise InvalidArgument(f"there is no file {given} to feed to {name!r}")
        if path.suffix.lower() != ".npy":
            return np.asarray(read_picture(path, str(given)))
        try:
            with path.open("rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InvalidArgument(f"{given} is no NumPy file of numbers: {error}") from None
        return array.astype(np.int32) if array.dtype in ("u1", "u2") else array
    try:
        return np.asarray(as_seen(given) if isinstance(given, Image.Image) else given)
    except ValueError:
        raise InvalidArgument(f"the feed for {name!r} has rows of several lengths") from None


def _pixels(array: np.ndarray, is_mask: bool, name: str) -> np.ndarray:
    pixels = np.atleast_3d(array)
    if pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InvalidArgument(
            f"the picture for {name!r} is not (H, W) or (H, W, 1|3|4): {array.shape}"
        )
    if is_mask and pixels.shape[2] == 4 and np.ptp(alpha := pixels[:, :, 3:]):
        paint = pixels[alpha[:, :, 0] > alpha.max() // 2, :3]
        if np.ptp(paint, axis=0).max() > alpha.max() // 16:
            raise InvalidArgument(
                f"the mask for {name!r} has both transparency and several colours, and either "
                "could mark it: save it as white on black, or as one colour on a transparent layer"
            )
        return alpha
    return pixels


def _tensor_for(value: ValueInfo, array: np.ndarray) -> np.ndarray:
    """One number fills the input, and a vector lies along its one axis that has room for it."""
    dtype, what = value.dtype, f"{array.item()!r}" if array.size == 1 else f"{array.size} numbers"
    if array.dtype.kind not in "biuf":
        raise InvalidArgument(
            f"the feed for {value.name!r} is numbers or a picture, not {array.dtype}"
        )
    if not (isinstance(value.type, TensorType) and dtype and dtype.kind in "biuf"):
        raise InvalidArgument(f"`feed` gives {what} to {value}, which takes no numbers")
    with np.errstate(all="ignore"):
        tensor = array.astype(dtype)
    if not (np.isfinite(tensor) if dtype.kind == "f" else tensor == array).all():
        raise InvalidArgument(f"`feed` gives {what} to {value}, which cannot hold that")
    if value.shape is None:
        return tensor
    fixed = [side if isinstance(side, int) else 1 for side in value.shape]
    if tensor.size == 1:
        return np.full(fixed, tensor.item(), dtype)
    free = [axis for axis, side in enumerate(value.shape) if not isinstance(side, int)]
    shapes = [(1,) * (len(fixed) - tensor.ndim) + tensor.shape]
    if tensor.ndim == 1 or np.squeeze(tensor).shape == tuple(side for side in fixed if side > 1):
        shapes += [tuple(fixed)] * (math.prod(fixed) == tensor.size)
    if tensor.ndim == 1 and free:
        shapes.append((*fixed[: free[-1]], tensor.size, *fixed[free[-1] + 1 :]))
    for shape in shapes:
        fits = (axis in free or side == fixed[axis] for axis, side in enumerate(shape))
        if len(shape) == len(fixed) and math.prod(shape) == tensor.size and all(fits):
            return tensor.reshape(shape)
    raise InvalidArgument(
        f"`feed` gives {what} of the shape {array.shape} to {value}: they don't fit"
    )


def _declared_size(value: ValueInfo, form: PixelFormat) -> HeightWidth | None:
    """Where an input fixes one side, that stands for both."""
    match value.shape and [value.shape[axis] for axis in form.size_axes]:
        case [int(height), int(width)]:
            return height, width
        case [int(side), _] | [_, int(side)]:
            return side, side
    return None


def _format_of(value: ValueInfo, like: PixelFormat) -> PixelFormat:
    """What the input leaves open is as in `like`."""
    assert value.dtype is not None
    shape = value.shape or like.shape(0, 0)
    axis = channel_axis(shape, prefer_last=like.channels_last) or -3
    channels, batch = shape[axis], shape[0]
    return like._replace(
        channels=channels if isinstance(channels, int) else like.channels,
        channels_last=axis == -1,
        dtype=value.dtype,
        batch=None if len(shape) == 3 else batch if isinstance(batch, int) else 1,
    )
