"""Finding a model's ranges by running it on a small picture of our own."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ...image.pixels import Range
from ...image.range_clues import BYTES, SIGNED, UNIT

_HUGE = 1e30  # stands in for NaN and infinity


def trial_picture(size: tuple[int, int]) -> np.ndarray:
    """Like a photo in what networks care for: shadows and lights, colours, edges and some grain."""
    y, x = np.ogrid[: size[0], : size[1]]
    v, u = (y / size[0])[..., None], (x / size[1])[..., None]
    light = 0.4 + 0.2 * np.sin(5 * u + 1) * np.cos(4 * v) + 0.05 * np.sin(23 * u + 17 * v)
    tint = 0.08 * np.sin(6 * u - 3 * v + np.array([0, 2, 4]))
    disc = 0.25 * (np.hypot(u - 0.62, v - 0.4) < 0.2)
    bar = -0.15 * (abs(u + 0.3 * v - 0.35) < 0.08)
    grain = ((x * 7 + y * 131) ** 2 % 61 / 61 - 0.5)[..., None] * 0.06
    return np.asarray((light + tint + disc + bar + grain).clip(0.03, 0.95) * 255, np.uint8)


class Trials:
    """`run` gives the C x H x W result for the trial picture in a range. No range is run twice."""

    def __init__(self, run: Callable[[Range], np.ndarray]) -> None:
        def comparable(span: Range) -> np.ndarray:
            result = run(span).astype(float)
            return np.where(np.isfinite(result), result, _HUGE)

        self._run = cache(comparable)

    def input_range(self, shown_out: Range | None, is_mask: bool) -> Range:
        """For a model whose graph does not show it. `shown_out` is the output's range, if known."""
        span_out = shown_out or _scale_of(self._run(UNIT))
        may_follow_input = not shown_out and span_out != BYTES
        if may_follow_input and self.any_scale_gives_the_same():
            return BYTES
        if is_mask and (span_out != BYTES or (not shown_out and self._gives_logits(UNIT))):
            return UNIT  # our picture holds nothing to find, so a mask of it tells nothing
        if may_follow_input and self._is_made_for_bytes(span_out):
            return BYTES
        first = span_out if span_out in (BYTES, SIGNED) else UNIT
        second = UNIT if first == BYTES else BYTES
        return second if self._fails_unlike((first, span_out), (second, span_out)) else first

    def output_range(self, span_in: Range, shown_out: Range | None, is_mask: bool) -> Range | None:
        """The input's range, unless the graph or a trial speaks against it. None is logits."""
        if not shown_out and is_mask and self._gives_logits(span_in):
            return None
        scale = shown_out or _scale_of(self._run(span_in))
        if _is_large(scale) != _is_large(span_in):
            return scale
        if scale == SIGNED and span_in == UNIT:
            # A Tanh also ends networks that learnt to keep above zero.
            return SIGNED if self._run(UNIT).min() < -0.1 else UNIT
        return scale if not _is_large(scale) and (shown_out or is_mask) else span_in

    def any_scale_gives_the_same(self) -> bool:
        """As for a plain filter: 255 times the picture gives 255 times the result."""
        return bool(np.abs(self._run(BYTES) - 255 * self._run(UNIT)).max() < 0.5)

    def _gives_logits(self, span_in: Range) -> bool:
        result = self._run(span_in)
        if len(result) == 2:
            return bool(result.min() < -0.01 or result.max() > 1.01) and result.max() < 200
        return bool(np.median(result) < -1.5 or (result.min() < -2 and result.max() < 64))

    def _fails_unlike(self, first: tuple[Range, Range], second: tuple[Range, Range]) -> bool:
        """Whether the first pair of ranges gives no picture, where the second does."""
        fault = _fault(self._run(first[0]), first[1])
        return fault > 0.6 and _fault(self._run(second[0]), second[1]) < fault - 0.4

    def _is_made_for_bytes(self, span_out: Range) -> bool:
        """A network that adds its input to its result answers on any scale that it is asked in.

        Its biases give it away. Made for 0-255, they swamp a picture that goes up to 1.
        """
        if _scale_of(self._run(BYTES)) != BYTES:
            return False
        if self._fails_unlike((span_out, span_out), (BYTES, BYTES)):
            return True
        at_unit, at_bytes = _drift(self._run(UNIT)), _drift(self._run(BYTES) / 255)
        # A bounded change for 0-1 vanishes beside 255, which only looks like a faithful result.
        return at_unit > 0.1 and at_unit / 100 < at_bytes < at_unit / 4


def _is_large(span: Range) -> bool:
    return span[1] - span[0] > 8


def _scale_of(result: np.ndarray) -> Range:
    values = np.sort(result, axis=None)
    if values[len(values) * 9 // 10] > 8:
        return BYTES
    return SIGNED if values[len(values) // 10] < -0.25 else UNIT


def _fault(result: np.ndarray, span: Range) -> float:
    """From 0 for a likely picture, to 1 for one that is flat, or all black or saturated."""
    shares = (result - span[0]) / (span[1] - span[0])
    if shares.std(axis=(1, 2)).max() < 0.005:
        return 1
    return float(np.mean(abs(shares - 0.5) > 0.49))


def _drift(result: np.ndarray) -> float:
    """How far a result on the scale of 0 to 1 is from the trial picture, on average."""
    picture = trial_picture(result.shape[1:]).mean(axis=2) / 255
    return float(np.abs(result[:3] - picture).mean())
