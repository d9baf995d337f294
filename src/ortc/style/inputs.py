"""All that a network is fed: the photo, and what its further inputs get."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..image.pixels import Range, choose_format
from ..model.graph import Graph
from ..model.info import ModelInfo
from ..model.shapes.dry_run import dry_run
from ..model.shapes.tensor import Dims
from ..types import ValueInfo
from .feeds import NumberFeed, PictureFeed, declared_size, make_feed
from .options import StyleOptions
from .planes import converted, resized, with_depth
from .ports import Size


class Inputs:
    """Guides travel as further channels of the photo, so that padding and tiles apply to them."""

    def __init__(
        self, info: ModelInfo, photo: ValueInfo, options: StyleOptions, graph: Graph | None
    ) -> None:
        self.name = photo.name
        self.format = choose_format(info, photo, options.channels, options.value_range)
        self.size = declared_size(photo, self.format)
        self._feeds = [
            make_feed(value, options.feed[value.name], photo, self.format)
            for value in info.inputs
            if value is not photo
        ]
        if graph and any(feed.may_be_guide for feed in self._pictures):
            self._find_guides(graph)

    @property
    def _pictures(self) -> list[PictureFeed]:
        return [feed for feed in self._feeds if isinstance(feed, PictureFeed)]

    def _find_guides(self, graph: Graph) -> None:
        """A picture is a guide if the graph takes it at the photo's size, and at no other."""
        height, width = size = self.size or (768, 768)
        alike = self.shapes(size) | {
            f.name: f.format.shape(*size) for f in self._pictures if f.may_be_guide
        }
        if not dry_run(graph, alike):
            return
        for index, feed in enumerate(self._feeds):
            if isinstance(feed, PictureFeed) and feed.may_be_guide:
                larger = {feed.name: feed.format.shape(2 * height, 2 * width)}
                self._feeds[index] = replace(feed, is_guide=not dry_run(graph, alike | larger))

    @property
    def size_axes(self) -> dict[str, tuple[int, int]]:
        """The axes of height and width, in each input that has the photo's size."""
        others = {feed.name: feed.size_axes for feed in self._feeds if feed.size_axes}
        return {self.name: self.format.size_axes, **others}

    def shapes(self, size: Size) -> dict[str, Dims]:
        others = {feed.name: feed.shape(size) for feed in self._feeds}
        return {self.name: self.format.shape(*size), **others}

    def stacked(self, photo: np.ndarray, size: Size) -> np.ndarray:
        """The photo at this size in the network's channels, followed by those of the guides."""
        photo = resized(converted(photo, self.format.channels), size)
        guides = [
            with_depth(resized(feed.pixels, size), photo.dtype)
            for feed in self._pictures
            if feed.is_guide
        ]
        return np.dstack([photo, *guides]) if guides else photo

    def tensors(self, stack: np.ndarray, span: Range) -> dict[str, np.ndarray]:
        """The feeds of a run on a `stacked` picture, or on a tile of one."""
        form, size = replace(self.format, range=span), (stack.shape[0], stack.shape[1])
        tensors, used = {self.name: form.to_tensor(stack[:, :, : form.channels])}, form.channels
        for feed in self._feeds:
            if isinstance(feed, NumberFeed):
                tensors[feed.name] = np.full(feed.shape(size), feed.number)
            elif feed.is_guide:
                pixels = stack[:, :, used : used + feed.format.channels]
                tensors[feed.name], used = feed.to_tensor(pixels, form), used + pixels.shape[2]
            else:
                tensors[feed.name] = feed.to_tensor(feed.pixels, form)
        return tensors

    def trial_tensors(
        self, paint: Callable[[Size], np.ndarray], size: Size, span: Range
    ) -> dict[str, np.ndarray]:
        """The same with none of the user's pictures, so that a trial tells of the model alone."""
        form = replace(self.format, range=span)
        tensors = self.tensors(self.stacked(paint(size), size), span)
        for feed in self._pictures:
            pixels = paint(size if feed.is_guide else feed.fixed_size or size)
            tensors[feed.name] = feed.to_tensor(converted(pixels, feed.format.channels), form)
        return tensors
