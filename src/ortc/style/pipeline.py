"""Styler: from a picture of any size and kind, through a network, to a picture like it."""

import logging
import os
import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

from ..errors import InvalidArgument
from ..image.color import as_seen
from ..image.pixels import Range
from ..image.read import Picture
from ..model.info import ModelInfo
from ..model.source import Model, as_source, is_ort_format
from ..runtime.providers.choose import Choice
from .demo import demo_model
from .engine import Engine
from .job import Job, stage
from .options import Size, StyleOptions

log = logging.getLogger("ortc.style")


class Styler:
    """A picture-to-picture model: a path, bytes, or "demo". Call it on pictures.

    `channels` and `value_range` override what the model declares. `size` is the longest side
    that the network works at, or None for no limit. Notes go to the logger `ortc.style`.
    """

    def __init__(
        self,
        model: Model,
        providers: str | Sequence[Choice] = ("cpu",),
        *,
        channels: str | None = None,
        value_range: Range | None = None,
        size: Size = "auto",
        strength: float = 1.0,
        keep_colors: bool = False,
        rewrite: bool = True,
    ) -> None:
        source = demo_model() if isinstance(model, str) and model == "demo" else as_source(model)
        self._options = StyleOptions(
            source,
            providers,
            channels=channels,
            value_range=value_range,
            size=size,
            strength=strength,
            keep_colors=keep_colors,
            rewrite=rewrite,
        )
        with stage("load"):
            self._engine = Engine(self._options)

    @cached_property
    def _engine(self) -> Engine:
        """An unpickled Styler loads on first use, so a scheduler that passes it on never does."""
        return _shared_engine(pickle.dumps(self._options))

    def __getstate__(self) -> dict[str, Any]:
        """The model goes along, since another machine may lack the file."""
        spec, source = self._options, self._options.source
        if isinstance(source, Path) and (
            is_ort_format(source) or not ModelInfo.load(source).external_data
        ):
            spec = replace(spec, source=source.read_bytes())
        return {"_options": spec}

    @overload
    def __call__(self, picture: Image.Image) -> Image.Image: ...
    @overload
    def __call__(self, picture: np.ndarray) -> np.ndarray: ...
    def __call__(self, picture: Image.Image | np.ndarray) -> Image.Image | np.ndarray:
        """A Pillow image gives one; so does a uint8 array, H x W or H x W x C, in RGB order."""
        if isinstance(picture, Image.Image):
            return self._style(as_seen(picture))
        if not isinstance(picture, np.ndarray):
            raise TypeError(f"expected a Pillow image or an array, got {type(picture).__name__}")
        if (
            picture.dtype != np.uint8
            or picture.ndim < 2
            or picture.shape[2:] not in [(), (1,), (3,), (4,)]
        ):
            raise InvalidArgument(
                f"expected uint8 (H, W) or (H, W, 1|3|4), got {picture.dtype} {picture.shape}"
            )
        return np.array(self._style(as_seen(_to_image(picture))))

    def style_file(
        self, source: str | os.PathLike[str], target: str | os.PathLike[str], *, quality: int = 90
    ) -> None:
        """Restyle one file. The target's extension chooses its format."""
        job = Job(Path(source), Path(target), quality)
        job.write(self._style_frames(job.read()))

    @stage("style")
    def _style_frames(self, picture: Picture) -> Picture:
        return replace(picture, frames=[self._style(frame) for frame in picture.frames])

    def _style(self, original: Image.Image) -> Image.Image:
        return _to_image(self._engine.restyle(np.asarray(original)))


@lru_cache(maxsize=2)
def _shared_engine(options: bytes) -> Engine:
    """A worker gets a new copy of a Styler with each task, and loads the model once."""
    return Engine(pickle.loads(options))


def _to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)
