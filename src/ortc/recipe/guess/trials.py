"""Running a model on a small picture of our own, and reading what it made of that."""

import logging
import random
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...errors import OrtError
from ...image.pixel_format import to_planes
from ...image.planes import HeightWidth, converted, resized
from ...model.graph import Graph
from ...model.shapes import Dims
from ...model.source import Source
from ...runtime.core import Core
from ...runtime.options import Options
from ...runtime.probe import resolve
from ...runtime.process import logs
from ..feeds import Feeding, PictureFeed
from ..result import as_planes
from ..scales import UNIT, Scale

HUGE = 1e15  # stands in for NaN and infinity
GRAINY, NOISY, STATIC = 0.1, 0.3, 4.0  # amounts of grain, from its darkest to its brightest
_SHARES = UNIT.in_levels(bgr=False)
# The runtime says this for every Resize of many TensorFlow exports, which no user can act on.
RUNTIME_NOISE = ("`tf_half_pixel_for_nn` is deprecated",)


def _scene(size: HeightWidth, grain: float) -> np.ndarray:
    """Like a photo in what networks care for: shadows and lights, colours, edges and grain."""
    y, x = np.ogrid[: size[0], : size[1]]
    v, u = (y / size[0])[..., None], (x / size[1])[..., None]
    light = 0.4 + 0.2 * np.sin(5 * u + 1) * np.cos(4 * v) + 0.05 * np.sin(23 * u + 17 * v)
    tint = 0.08 * np.sin(6 * u - 3 * v + np.array([0, 2, 4]))
    bar = -0.15 * (abs(u + 0.3 * v - 0.35) < 0.08)
    static = np.frombuffer(random.Random(0).randbytes(size[0] * size[1] * 3), np.uint8)
    scene = (
        light + tint + 0.25 * hole(size, 0.2) + bar + grain * (static.reshape(*size, 3) / 255 - 0.5)
    )
    return np.asarray((scene * 255).clip(0, 255), np.uint8)


def hole(size: HeightWidth, radius: float = 0.25) -> np.ndarray:
    """Where a trial's mask is white: over a bright disc, which an inpainting model will remove."""
    y, x = np.ogrid[: size[0], : size[1]]
    return np.asarray(np.hypot(x / size[1] - 0.62, y / size[0] - 0.4) < radius)[..., None]


class Trial(NamedTuple):
    """C x H x W planes. `picture` went in, from 0 to 1, and `clean` is that without its grain."""

    picture: np.ndarray
    clean: np.ndarray
    result: np.ndarray

    def taking(self, channels: slice | None) -> "Trial":
        return self._replace(result=self.result[channels or slice(None)])

    @property
    def level(self) -> float:
        """What a tenth of the result's values exceed."""
        return float(np.sort(self.result, axis=None)[self.result.size * 9 // 10])

    def shown(self, scale: Scale) -> np.ndarray:
        """The result, with 0 for black and 1 for white."""
        mean, std = (np.reshape(part, (-1, 1, 1)) / 255 for part in scale.in_levels(False))
        return np.asarray(self.result * std + mean)

    def seen(self, scale: Scale | None) -> np.ndarray:
        """As much of it as a picture holds. Without a scale, it stays as it is."""
        return self.shown(scale).clip(0, 1) if scale else self.result

    def beside_picture(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The picture and a result, alike in channels and size, less the border."""
        picture, (height, width) = self.picture[:3], self.picture.shape[1:]
        if min(len(picture), len(planes)) < 3:
            picture, planes = (part[:3].mean(axis=0, keepdims=True) for part in (picture, planes))
        planes = block_means(planes[:3], -(-planes.shape[1] // height))[:, :height, :width]
        if planes.shape[1] * 2 <= height:
            planes = np.moveaxis(
                resized(np.moveaxis(planes, 0, 2).astype("f"), (height, width)), 2, 0
            )
        size = [side - side // 16 * 2 for side in planes.shape[1:]]
        return _middle(picture, *size), _middle(planes, *size)

    @property
    def likeness(self) -> float:
        """The correlation of the result's lights and shadows with the picture's."""
        pair = self.beside_picture(self.result)
        return correlation(*(block_means(part, part.shape[1] // 16).mean(axis=0) for part in pair))

    @property
    def is_unlike(self) -> bool:
        """Whether the result is something else than a version of the picture."""
        return self.likeness < 0.5

    def change(self, scale: Scale) -> np.ndarray:
        picture, result = self.beside_picture(self.shown(scale))
        return np.asarray(result - picture)

    def drift(self, scale: Scale) -> float:
        """How far the tones of areas have moved, on average. Finer detail does not count."""
        return float(abs(block_means(self.change(scale), 8)).mean())


class Trials:
    """Runs on the CPU, where a failure or an odd size costs little. The first loads the model."""

    def __init__(
        self, model: Callable[[], Graph | Source], feeding: Feeding, output: str, is_bound: bool
    ) -> None:
        """A model that `is_bound` to its size must run at that, so it pays to optimise it."""
        self._model, self._feeding, self._output = model, feeding, output
        self._is_bound = is_bound
        self._done: dict[tuple[HeightWidth, Scale, float], Trial] = {}

    @cached_property
    def _core(self) -> Core:
        optimization = "all" if self._is_bound else "none"
        options = Options(optimization=optimization, log_level=logging.CRITICAL)  # some must fail
        with logs.ignoring(RUNTIME_NOISE):
            return Core(self._model(), resolve("cpu", offer_fastconv=self._is_bound), options)

    def _run(self, picture: np.ndarray, scale: Scale) -> np.ndarray:
        """It gets none of the user's pictures, so that it tells of the model alone."""
        size = picture.shape[0], picture.shape[1]

        def stand_in(feed: PictureFeed) -> np.ndarray:
            if feed is self._feeding.mask:
                return converted(hole(size) * np.uint8(255), feed.format.channels)
            own = size if feed.is_guide else (feed.pixels.shape[0], feed.pixels.shape[1])
            return converted(_scene(own, GRAINY), feed.format.channels)

        feeding = self._feeding.with_pictures(stand_in)._replace(scale=scale)
        selection = self._core.signature.select([self._output])
        tensors = feeding.tensors(feeding.stacked(picture, size))
        return np.asarray(self._core.run(tensors, selection)[self._output])

    def shape_at(self, size: HeightWidth) -> Dims | None:
        """The result's, or None if the run fails."""
        _ = self._core  # a model that cannot load fails at any size
        try:
            return self._run(_scene(size, 0), self._feeding.scale).shape
        except OrtError:
            return None

    def run(self, size: HeightWidth, scale: Scale, grain: float = GRAINY) -> Trial:
        """No run is made twice."""
        if (key := (size, scale, grain)) not in self._done:
            form, picture = self._feeding.format, _scene(size, grain)
            result = as_planes(self._run(picture, scale), None, form.channels_last).astype(float)
            self._done[key] = Trial(
                picture=to_planes(converted(picture, form.channels), form.bgr, _SHARES),
                clean=to_planes(converted(_scene(size, 0), form.channels), form.bgr, _SHARES),
                result=np.where(np.isfinite(result), result, HUGE).clip(-HUGE, HUGE),
            )
        return self._done[key]

    def close(self) -> None:
        if "_core" in vars(self):
            self._core.close()


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """0 if either is flat."""
    first, second = first - first.mean(), second - second.mean()
    spread = first.std() * second.std()
    return float((first * second).mean() / spread) if spread > 1e-12 else 0


def block_means(planes: np.ndarray, side: int) -> np.ndarray:
    side = max(1, min(side, *planes.shape[1:]))
    rows, columns = planes.shape[1] // side, planes.shape[2] // side
    blocks = planes[:, : rows * side, : columns * side].reshape(-1, rows, side, columns, side)
    return np.asarray(blocks.mean(axis=(2, 4)))


def _middle(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = (planes.shape[1] - height) // 2, (planes.shape[2] - width) // 2
    return planes[:, top : top + height, left : left + width]
