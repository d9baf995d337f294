"""Styler: from a picture of any size and kind, through a network, to a picture like it."""

import logging
import math
import os
import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image, ImageChops

from ..errors import InvalidArgument
from ..image.color import as_seen
from ..image.pixels import CHANNELS, Range
from ..image.read import MAX_PIXELS, Picture
from ..model.info import ModelInfo
from ..model.source import Model, as_source, is_ort_format
from ..runtime.providers.choose import Choice
from .checks import likelier_range
from .demo import demo_model
from .job import Job, stage
from .network import Network, NetworkSpec, whole_factor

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
        size: int | None = 2048,
        strength: float = 1.0,
        keep_colors: bool = False,
        rewrite: bool = True,
    ) -> None:
        if channels is not None and channels not in CHANNELS:
            raise InvalidArgument(f"channels is one of {', '.join(CHANNELS)}, not {channels!r}")
        if value_range is not None and not -math.inf < value_range[0] < value_range[1] < math.inf:
            raise InvalidArgument(f"a range goes from low to high, unlike {value_range}")
        if size is not None and size < 1:
            raise InvalidArgument(f"size must be at least 1, not {size}")
        if not 0 <= strength <= 1:
            raise InvalidArgument(f"strength must be from 0 to 1, not {strength}")
        source = demo_model() if isinstance(model, str) and model == "demo" else as_source(model)
        self._spec = NetworkSpec(source, providers, channels, value_range, rewrite)
        self._size, self._strength, self._keep_colors = size, strength, keep_colors
        self._said: set[str] = set()
        with stage("load"):
            self._network = Network(self._spec)

    @cached_property
    def _network(self) -> Network:
        """An unpickled Styler loads on first use, so a scheduler that passes it on never does."""
        return _shared_network(pickle.dumps(self._spec))

    def __getstate__(self) -> dict[str, Any]:
        """The model goes along, since another machine may lack the file."""
        spec, source = self._spec, self._spec.source
        if isinstance(source, Path) and (
            is_ort_format(source) or not ModelInfo.load(source).external_data
        ):
            spec = replace(spec, source=source.read_bytes())
        state = {**vars(self), "_spec": spec, "_said": set()}
        state.pop("_network", None)
        return state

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

    def _say_once(self, note: str) -> None:
        if note not in self._said:
            self._said.add(note)
            log.warning("%s", note)

    def _style(self, original: Image.Image) -> Image.Image:
        styled, factor = self._through_network(original)
        size = original.width * factor, original.height * factor
        if size[0] * size[1] > MAX_PIXELS:
            raise InvalidArgument(f"the result would be over {MAX_PIXELS // 10**6} megapixels")
        styled = _resized(styled, size)
        alpha_from = styled if styled.mode == "RGBA" else original
        if self._keep_colors or self._strength < 1:
            colors, styled = _resized(original.convert("RGB"), size), styled.convert("RGB")
            if self._keep_colors:
                styled = _with_brightness_of(colors, styled)
            styled = Image.blend(colors, styled, self._strength)
        if alpha_from.mode == "RGBA":
            styled.putalpha(_resized(alpha_from.getchannel("A"), size))
        return styled

    def _through_network(self, original: Image.Image) -> tuple[Image.Image, int]:
        """The network's result at whatever size it worked, and the network's factor."""
        network = self._network
        size = self._working_size(original.size)
        sizes = None if size[::-1] == network.export_size else network.sizes
        if not sizes and network.export_size:
            size = network.export_size[::-1]
        if size != original.size and not sizes and network.export_size:
            self._say_once(f"this model is fixed at {size[0]}x{size[1]}: resizing in and back out")
        elif size != original.size:
            self._say_once(
                f"working at {self._size} px on the long side and scaling back; "
                "--size N or --size full changes that"
            )

        width, height = size
        mode = network.format.mode
        picture = _resized(original if original.mode == mode else original.convert(mode), size)
        pixels = np.asarray(picture).reshape(height, width, -1)
        if sizes:
            padding = (0, sizes.fit(height) - height), (0, sizes.fit(width) - width), (0, 0)
            pixels = np.pad(pixels, padding, "symmetric")
        result = network.run(pixels)
        factor = whole_factor(pixels.shape[:2], result)
        if factor:
            result = result[: height * factor, : width * factor]
        else:
            self._say_once("the model changes the picture's size: resizing its result back")
        if advice := likelier_range(pixels, result, network.format.range):
            self._say_once(f"the result is nearly all black or saturated: try {advice}")
        return _to_image(result), factor or 1

    def _working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(1, (self._size or math.inf) / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@lru_cache(maxsize=2)
def _shared_network(spec: bytes) -> Network:
    """A worker gets a new copy of a Styler with each task, and loads the model once."""
    return Network(pickle.loads(spec))


def _to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image if image.size == size else image.resize(size, Image.Resampling.LANCZOS)


def _with_brightness_of(colors: Image.Image, source: Image.Image) -> Image.Image:
    old, new = colors.convert("L"), source.convert("L")
    lighter, darker = ImageChops.subtract(new, old), ImageChops.subtract(old, new)
    return ImageChops.subtract(
        ImageChops.add(colors, lighter.convert("RGB")), darker.convert("RGB")
    )
