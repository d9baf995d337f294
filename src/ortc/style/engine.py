"""Engine: from the pixels of a picture of any size, through a network, to pixels like them."""

import logging
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ..errors import InvalidArgument
from .blend import cut_out, mixed, with_alpha, without_hidden_colors
from .network import Network
from .options import StyleOptions
from .planes import resized, top_level
from .ports import Size
from .sizing import Plan, make_plan
from .tiles import Progress, run_tiles

log = logging.getLogger("ortc.style")

MAX_RESULT_PIXELS = 1000 * 10**6


class Engine:
    """A loaded model with its options. Threads may share one."""

    def __init__(self, options: StyleOptions) -> None:
        self._options = options
        self._network = network = Network(options)
        if options.cutout and network.result_channels > 2:
            raise InvalidArgument(
                "`cutout` needs a model that gives a mask, and this gives colours"
            )
        if network.conventions.output_range == "depths":  # each tile would get a scale of its own
            options = replace(options, tile=options.tile or "off")
        plan = partial(
            make_plan, geometry=network.geometry, options=options, is_mask=network.is_mask
        )
        self._plan = lru_cache(maxsize=16)(plan)
        self._notes: dict[str, object] = {}

    def result_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height that `restyle` gives. Raises InvalidArgument if that is too much."""
        if not (width and height):
            raise InvalidArgument("the picture has no pixels")
        sizes = self._plan((height, width)).sizes
        if sizes and sizes.upscales and not self._options.cutout:
            width, height = (round(side * (sizes.factor or 1)) for side in (width, height))
        if width * height > MAX_RESULT_PIXELS:
            raise InvalidArgument(
                f"the result would be {width}x{height}, which is over the limit of "
                f"{MAX_RESULT_PIXELS // 10**6:,} megapixels: make the picture smaller first"
            )
        return width, height

    def restyle(self, pixels: np.ndarray, progress: Progress | None = None) -> np.ndarray:
        """From H x W x 3 or 4, in uint8 or uint16, to a new array of that type.

        The result has 4 channels if it has transparency, 1 if it is a mask or the model's grey, and
        else 3. `progress` is called with the tiles that are done and their number.
        """
        options, network = self._options, self._network
        width, height = self.result_size(pixels.shape[1], pixels.shape[0])
        plan = self._plan(pixels.shape[:2])
        if plan.note:
            self._say_once(plan.note)
        photo = self._visible(pixels, plan)
        styled = self._through_network(photo, plan, progress or _ignore)
        if options.cutout:
            return cut_out(pixels, styled)
        styled = resized(styled, (height, width))
        alpha = next((rgba[:, :, 3:] for rgba in (styled, pixels) if rgba.shape[2] == 4), None)
        upscales_brightness = (
            network.inputs.format.channels == network.result_channels == 1
            and height > len(pixels)
            and not _is_grey(pixels)
        )
        keep_colors = options.keep_colors or upscales_brightness
        if keep_colors or options.strength < 1:
            styled = mixed(photo[:, :, :3], styled, options.strength, keep_colors)
        if alpha is not None:
            styled = with_alpha(styled, alpha)
        return np.require(styled, requirements=["C", "W"])

    def close(self) -> None:
        """Free the model's memory."""
        self._network.close()

    def _say_once(self, note: str) -> None:
        mine = object()
        if self._notes.setdefault(note, mine) is mine:  # one step, so two threads cannot both win
            log.warning("%s", note)

    def _visible(self, pixels: np.ndarray, plan: Plan) -> np.ndarray:
        """The photo without the colours under its transparency, if they could spread."""
        if pixels.shape[2] == 3:
            return pixels
        reach = self._network.geometry.reach
        if reach and reach.is_pointwise and plan.size == pixels.shape[:2]:
            return pixels
        return without_hidden_colors(pixels)

    def _through_network(self, photo: np.ndarray, plan: Plan, progress: Progress) -> np.ndarray:
        network = self._network
        stack = network.inputs.stacked(photo, plan.size)
        if plan.cuttings:
            styled = run_tiles(network.run, stack, *plan.cuttings, progress)
        else:
            self._say_once("the model changes the picture's size: resizing its result back")
            progress(0, 1)
            styled = self._run_resizing(stack, plan)
            progress(1, 1)
        if not network.is_mask and _extreme_share(styled) > 0.95 and _extreme_share(stack) < 0.5:
            self._say_once(
                "the result is nearly all black or saturated: "
                "the model may want another `value_range` or `output_range`"
            )
        return styled

    def _run_resizing(self, stack: np.ndarray, plan: Plan) -> np.ndarray:
        """For a result that is no whole multiple of the picture, such as a half-size mask."""
        if not plan.sizes:
            return self._network.run(stack)
        fitted: Size = plan.sizes.fit(plan.size[0], 0), plan.sizes.fit(plan.size[1], 1)
        return self._network.run(resized(stack, fitted))


def _ignore(done: int, total: int) -> None:
    pass


def _is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels[:, :, 1:3] == pixels[:, :, :1]).all())


def _extreme_share(pixels: np.ndarray) -> float:
    """The share of values that are black or saturated, in a sample."""
    sample = pixels[:: 1 + len(pixels) // 32, :: 1 + pixels.shape[1] // 32, :3] / top_level(pixels)
    return float(np.mean(abs(sample - 0.5) > 0.485))
