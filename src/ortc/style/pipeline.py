"""Styler: a model and its options, to be called on pictures, arrays and files."""

import os
import pickle
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

from ..errors import InvalidArgument, OrtError
from ..image.color import as_seen
from ..image.frames import in_color, to_image
from ..image.pixels import Range
from ..image.read import read_picture
from ..model.info import ModelInfo
from ..model.source import Model, as_source, is_ort_format
from ..runtime.providers.choose import Choice
from .demo import demo_model
from .engine import Engine
from .job import Job
from .options import Feed, LongestSide, StyleOptions, Tile
from .stream import Progress, run_job, timed


class Styler:
    """A picture-to-picture model: a path, bytes, or "demo". Call it on pictures.

    What the model needs is found out unless it is given: `channels` is its channel order,
    `value_range` and `output_range` are the values that it takes and gives, `take` names the output
    that is the picture, and `feed` gives each further input a number or a picture.

    `size` is the longest side that the network works at, or None for no limit. `tile` is the side
    of a tile, or "off". `strength` blends the result with the original, `keep_colors` takes only
    its brightness, and `cutout` makes a mask the picture's transparency. `rewrite=False` leaves
    all arithmetic to the runtime's own kernels.

    For `style_file`, `keep_metadata` keeps EXIF, XMP, the resolution and the colour profile, and
    `depth` is the bits of a written sample: 8, or 16 in PNG and TIFF.

    Raises InvalidArgument for a bad option or an unfit model. Notes go to the logger `ortc.style`.
    """

    def __init__(
        self,
        model: Model,
        providers: str | Sequence[Choice] = ("cpu",),
        *,
        channels: str | None = None,
        value_range: Range | None = None,
        output_range: Range | None = None,
        take: str | None = None,
        feed: Mapping[str, Feed] | None = None,
        size: LongestSide = "auto",
        tile: Tile = None,
        strength: float = 1.0,
        keep_colors: bool = False,
        cutout: bool = False,
        rewrite: bool = True,
        keep_metadata: bool = False,
        depth: int = 8,
    ) -> None:
        if depth not in (8, 16):
            raise InvalidArgument(f"depth is 8 or 16, not {depth!r}")
        self._keep_metadata, self._depth = keep_metadata, depth
        self._options = StyleOptions(
            demo_model() if isinstance(model, str) and model == "demo" else as_source(model),
            providers,
            channels=channels,
            value_range=value_range,
            output_range=output_range,
            take=take,
            feed=dict(feed or {}),
            size=size,
            tile=tile,
            strength=strength,
            keep_colors=keep_colors,
            cutout=cutout,
            rewrite=rewrite,
        )
        with timed("load"):
            self._engine = Engine(self._options)

    @overload
    def __call__(
        self, picture: Image.Image, *, progress: Progress | None = None
    ) -> Image.Image: ...
    @overload
    def __call__(self, picture: np.ndarray, *, progress: Progress | None = None) -> np.ndarray: ...
    def __call__(
        self, picture: Image.Image | np.ndarray, *, progress: Progress | None = None
    ) -> Image.Image | np.ndarray:
        """Restyle a Pillow image, or an array, into another.

        An array is H x W or H x W x C in RGB order, of uint8 or uint16, and keeps its type.
        `progress(done, total)` is called as the tiles are done.
        """
        if isinstance(picture, Image.Image):
            return to_image(self._restyle(np.asarray(as_seen(picture)), progress))
        result = self._restyle(_checked_pixels(picture), progress)
        return result[:, :, 0] if result.shape[2] == 1 else result

    def style_file(
        self, source: str | os.PathLike[str], target: str | os.PathLike[str], *, quality: int = 90
    ) -> None:
        """Restyle a picture, an animation or a video. The target's extension chooses its format.

        `quality`, from 1 to 100, is for lossy formats. Raises InvalidArgument for a bad input, and
        OSError if writing fails; either way the target stays as it was.
        """
        job = Job(Path(source), Path(target), quality, self._depth, self._keep_metadata)
        run_job(lambda: self, job)

    def result_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of a picture's result. Raises InvalidArgument if it is too large."""
        return self._engine.result_size(width, height)

    def _restyle(self, pixels: np.ndarray, progress: Progress | None) -> np.ndarray:
        try:
            return self._engine.restyle(pixels, progress)
        except OrtError as error:
            if re.search("Failed to allocate memory|bad.alloc", str(error)):
                advice = "give a smaller `size`, or a small `tile`"
                raise type(error)(f"the network ran out of memory: {advice}") from error
            raise

    @cached_property
    def _engine(self) -> Engine:
        """An unpickled Styler loads on first use, so a scheduler that passes it on never does."""
        return _shared_engine(pickle.dumps(self._options))

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_options": _without_paths(self._options)}
        state.pop("_engine", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if spec := state.get("_spec"):  # as the first release stored it
            blend = {name: state[f"_{name}"] for name in ("size", "strength", "keep_colors")}
            options = StyleOptions(**vars(spec), **blend)
            state = {"_options": options, "_keep_metadata": False, "_depth": 8}
        vars(self).update(state)


@lru_cache(maxsize=2)
def _shared_engine(options: bytes) -> Engine:
    """A worker gets a new copy of a Styler with each task, and loads the model once."""
    return Engine(pickle.loads(options))


def _without_paths(options: StyleOptions) -> StyleOptions:
    """The model and the fed pictures go along, since another machine may lack their files."""
    source = options.source
    if isinstance(source, Path) and (
        is_ort_format(source) or not ModelInfo.load(source).external_data
    ):
        source = source.read_bytes()
    feed = dict(options.feed)
    for name, value in feed.items():
        if isinstance(value, str | os.PathLike):
            feed[name] = np.asarray(read_picture(Path(value), str(value)))
        elif isinstance(value, Image.Image):
            feed[name] = np.asarray(as_seen(value))
    return replace(options, source=source, feed=feed)


def _checked_pixels(array: np.ndarray) -> np.ndarray:
    """The array with 3 or 4 channels."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a Pillow image or an array, got {type(array).__name__}")
    if (
        array.dtype not in (np.uint8, np.uint16)
        or array.ndim < 2
        or array.shape[2:] not in [(), (1,), (3,), (4,)]
    ):
        raise InvalidArgument(
            f"expected uint8 or uint16 (H, W) or (H, W, 1|3|4), got {array.dtype} {array.shape}"
        )
    if not array.size:
        raise InvalidArgument(f"the picture is empty: {array.shape[1]}x{array.shape[0]}")
    pixels = np.atleast_3d(array)
    return in_color(pixels, alpha=pixels.shape[2] == 4)
