"""Styler: a model and its options, to be called on pictures, arrays and files."""

import logging
import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from PIL import Image

from .._old_pickles import styler_arguments
from ..errors import InvalidArgument
from ..image.color import as_seen
from ..image.frames import in_color, to_image
from ..image.planes import HeightWidth, resized, shrunk
from ..model.info import ModelInfo
from ..model.source import Model, Source, as_source, is_ort_format
from ..recipe.describe import PictureModel, Recipe, describe
from ..recipe.feeds import loaded
from ..recipe.overrides import mentioned
from ..runtime.providers.choose import Choice
from .check import check_cutout, note_if_blank
from .finish import finished, is_greyed, stretched
from .job import Job
from .network import Network
from .options import StyleOptions, fit_box
from .plan import make_plan
from .run import run_photo, visible
from .stream import run_job, timed
from .tiles import Progress

log = logging.getLogger("ortc.style")

MAX_RESULT_PIXELS = 1000 * 10**6


class _Loaded(NamedTuple):
    """Recipes by their keywords, which only `candidates` have, and networks by their output."""

    recipes: dict[str, Recipe]
    networks: dict[str, Network]
    notes: dict[str, object]  # that have been given


@dataclass(frozen=True, eq=False, repr=False)
class Styler(StyleOptions):
    """A picture-to-picture model: a path, bytes, or "demo". Call it on pictures, from any thread.

    What the model needs is found out unless it is given:

    channels: its channel order, such as "bgr".
    value_range, output_range: the values that it takes and gives, such as (0, 1) or "-1:1".
    normalize: "imagenet", or a mean and a deviation, each one number or one a channel.
    result: what it gives, such as "picture", "mask", "depth", "noise" or "ab".
    take: an output, some of its channels or a class, as "NAME", "NAME[4:7]" or "[15]".
    feed: for each further input a number, a vector, an array, a picture or a file.
    candidates: gives a sheet of the picture under each plausible recipe, captioned with its
        keywords. A function in place of True can word the captions.

    size: the longest side that the network works at, or None for no limit.
    tile: the side of a tile, or "off".
    strength, keep_colors: blend the result with the original, or take only its brightness.
    cutout: makes a mask the picture's transparency.
    scale, fit: the result's size, as a factor of the input's or as a (width, height) to fit in.
    background: a colour to lay under transparency.
    rewrite: False leaves all arithmetic to the runtime's own kernels.
    keep_metadata, depth: for `style_file`, whether to keep EXIF, XMP, the resolution and the colour
        profile, and the bits of a written sample: 8, or 16 in PNG and TIFF.

    Raises InvalidArgument for a bad option or an unfit model. Notes go to the logger `ortc.style`.
    """

    __module__ = "ortc.style"

    model: Model
    providers: str | Sequence[Choice] = ("cpu",)

    def __post_init__(self) -> None:
        super().__post_init__()
        with timed("load"):
            vars(self)["_loaded"] = self._load()

    @cached_property
    def _source(self) -> Source:
        if isinstance(self.model, str) and self.model == "demo":
            from .demo import demo_model

            return demo_model()
        return as_source(self.model)

    def _load(self) -> _Loaded:
        model, options = PictureModel.read(self._source), StyleOptions(**self._options())
        if model.info.image_format.gamma == "Linear":
            log.warning("the model declares linear gamma, and gets sRGB values all the same")
        if self.candidates:
            from .candidates import candidates

            recipes = candidates(model, options)
        else:
            recipes = {"": _stated(describe(model, options, self.cutout), self.cutout)}
        networks = {}
        for recipe in recipes.values():
            if (output := recipe.result.name) not in networks:
                graph = model.rewritten(output, recipe.feeding, recipe.freeing)
                networks[output] = Network(graph, self.providers, self.rewrite)
        return _Loaded(recipes, networks, {})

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
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        *,
        quality: int = 90,
        start: float | str | None = None,
        end: float | str | None = None,
        codec: str | None = None,
    ) -> None:
        """Restyle a picture, an animation or a video. The target's extension chooses its format.

        `quality`, from 1 to 100, is for lossy formats. `start` and `end` choose a part of a clip,
        in seconds or as "H:MM:SS", and `codec` names its encoder. A target such as
        `frames/%04d.png` gets numbered stills. Raises InvalidArgument for a bad input, and OSError
        if writing fails; either way the target stays as it was.
        """
        job = Job(
            Path(source),
            Path(target),
            quality,
            self.depth,
            self.keep_metadata,
            start=start,
            end=end,
            codec=codec,
        )
        run_job(lambda: self, job)

    def result_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of a picture's result. Raises InvalidArgument if it is too large."""
        if not (width and height):
            raise InvalidArgument("the picture has no pixels")
        if self.candidates:
            from .candidates import sheet_size

            return sheet_size((height, width), len(self._loaded.recipes))[::-1]
        rule = self._loaded.recipes[""].geometry.rule
        factor = float(rule.factor or 1) if rule and rule.upscales and not self.cutout else 1
        if self.fit is not None:
            box = fit_box(self.fit)
            factor = min(box[0] / width, box[1] / height)
        width, height = (max(1, round(side * (self.scale or factor))) for side in (width, height))
        _check_size(width, height)
        return width, height

    def for_clip(self, frames: Iterable[np.ndarray]) -> Callable[..., np.ndarray]:
        """What restyles a clip's frames. It shows depths on one scale, taken from these of them."""
        recipe = self._loaded.recipes.get("")
        if not recipe or recipe.result.kind != "depth":
            return self
        depths = (self._run(_checked_pixels(pixels), recipe, None)[0] for pixels in frames)
        lows, highs = zip(*((float(each.min()), float(each.max())) for each in depths), strict=True)
        return lambda pixels, progress=None: self._restyle(
            _checked_pixels(pixels), progress, (min(lows), max(highs))
        )

    def _restyle(
        self,
        pixels: np.ndarray,
        progress: Progress | None,
        depths: tuple[float, float] | None = None,
    ) -> np.ndarray:
        size = self.result_size(pixels.shape[1], pixels.shape[0])[::-1]
        if not self.candidates:
            return self._finish(pixels, self._loaded.recipes[""], size, progress, depths)
        from .candidates import WORKING_SIDE, sheet

        pixels = resized(pixels, size := shrunk(pixels.shape[:2], WORKING_SIDE))
        word = self.candidates if callable(self.candidates) else str
        recipes = self._loaded.recipes
        results = {word(key): partial(self._finish, pixels, recipes[key], size) for key in recipes}
        return sheet(pixels, results)

    def _finish(
        self,
        pixels: np.ndarray,
        recipe: Recipe,
        size: HeightWidth,
        progress: Progress | None = None,
        depths: tuple[float, float] | None = None,
    ) -> np.ndarray:
        result, photo = self._run(pixels, recipe, progress)
        kind = recipe.result.kind
        # In a clip, one frame's depths may well be flat.
        if kind != "ab" and not depths and (note := note_if_blank(result, photo, recipe)):
            self._say_once(note)
        if kind == "depth":
            result = stretched(result, depths, pixels.dtype)
        elif kind == "ab":
            from .lab import colored

            result = colored(photo, result)
        is_bare_mask = kind == "mask" and not self.cutout and pixels.shape[2] == 3
        if is_bare_mask and self.background is not None:
            self._say_once("`background` lies under transparency, which a mask has with `cutout`")
        if not self.keep_colors and len(result) <= len(pixels) and is_greyed(pixels, recipe):
            self._say_once("this model works in grey; `keep_colors` brings the colours back")
        return finished(result, pixels, photo, size, recipe, self)

    def _run(
        self, pixels: np.ndarray, recipe: Recipe, progress: Progress | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The network's result, and the photo as it saw it."""
        network, progress = self._loaded.networks[recipe.result.name], progress or _ignore
        plan = make_plan((pixels.shape[0], pixels.shape[1]), recipe, self)
        factor = float(plan.rule.factor or 1) if plan.rule else 1
        _check_size(*(round(side * factor) for side in plan.size[::-1]))
        photo = visible(pixels, recipe, plan)
        if recipe.hole is not None:
            from .inpaint import inpainted

            return inpainted(photo, recipe, network, self, progress), photo
        rows, columns = (len(cut.pieces) for cut in plan.cuttings) if plan.cuttings else (1, 1)
        height, width = plan.size
        self._say_once(f"working at {width}x{height}, in {columns} by {rows} tiles", logging.INFO)
        if plan.note:
            self._say_once(plan.note)
        return run_photo(photo, recipe, network, plan, progress), photo

    def _say_once(self, note: str, level: int = logging.WARNING) -> None:
        if log.isEnabledFor(level) and not self.candidates:
            mine = object()
            if self._loaded.notes.setdefault(note, mine) is mine:  # two threads cannot both win
                log.log(level, "%s", note)

    def _options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(StyleOptions)}

    @cached_property
    def _loaded(self) -> _Loaded:
        """An unpickled Styler loads on first use, so a scheduler that passes it on never does."""
        return _load_once(pickle.dumps(self.__getstate__()))

    def __getstate__(self) -> dict[str, Any]:
        """The model and the fed files go along, since another machine may lack them."""
        source = self._source
        if isinstance(source, Path) and (
            is_ort_format(source) or not ModelInfo.load(source).external_data
        ):
            source = source.read_bytes()
        feed = {name: loaded(value, name) for name, value in (self.feed or {}).items()}
        model = source if isinstance(source, bytes) else str(source)
        return self._options() | {"model": model, "providers": self.providers, "feed": feed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(styler_arguments(state))


@lru_cache(maxsize=2)
def _load_once(arguments: bytes) -> _Loaded:
    """A worker gets a new copy of a Styler with each task."""
    return Styler(**pickle.loads(arguments))._loaded  # noqa: SLF001 (its own class)


def _stated(recipe: Recipe, cutout: bool) -> Recipe:
    for part, reason in recipe.reasons.items():
        log.info("%s %s", part, reason)
    if cutout:
        check_cutout(recipe)
    if recipe.doubts:
        log.warning(
            "guessing %s for this model; if the result looks wrong, `candidates` shows the others",
            mentioned(recipe.doubts),
        )
    return recipe


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_RESULT_PIXELS:
        raise InvalidArgument(
            f"the result would be {width}x{height}, which is over the limit of "
            f"{MAX_RESULT_PIXELS // 10**6:,} megapixels: make the picture smaller first"
        )


def _ignore(done: int, total: int) -> None:
    pass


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
