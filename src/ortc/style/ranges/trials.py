"""Finding a model's ranges by running it on a small picture of our own."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ...image.pixels import Range
from ...image.range_clues import BYTES, SIGNED, UNIT
from ..planes import LUMA
from ..ports import Size

_HUGE = 1e30  # stands in for NaN and infinity
_HALF_A_LEVEL = 0.002  # on the scale of 0 to 1


def trial_picture(size: Size) -> np.ndarray:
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
    """`run` gives the C x H x W result for the trial picture in a range, and `size` its size.

    No range is run twice.
    """

    def __init__(self, run: Callable[[Size, Range], np.ndarray], size: Callable[[], Size]) -> None:
        def comparable(span: Range) -> np.ndarray:
            result = run(size(), span).astype(float)
            return np.where(np.isfinite(result), result, _HUGE)

        self._run, self._size = cache(comparable), size

    def input_range(self, shown_out: Range | None, is_mask: bool) -> Range:
        """For a model whose graph does not show it. `shown_out` is the output's range, if known."""
        # Our picture holds nothing to find, so a mask of it tells no more than its scale.
        if is_mask and shown_out != BYTES and (shown_out or self._gives_mask_at_unit()):
            return UNIT
        span_out = shown_out or _scale_of(self._run(UNIT))
        may_follow_input = not shown_out and span_out == UNIT
        if may_follow_input and (self.any_scale_gives_the_same() or self._is_for_bytes()):
            return BYTES
        first = span_out if span_out in (BYTES, SIGNED) else UNIT
        second = UNIT if first == BYTES else BYTES
        return second if self._fails_unlike((first, span_out), (second, span_out)) else first

    def output_range(self, span_in: Range, shown_out: Range | None, is_mask: bool) -> Range:
        """The input's range, unless the graph or a trial speaks clearly against it."""
        if shown_out == SIGNED and span_in == UNIT:
            # A Tanh also ends networks that learnt to keep above zero.
            return SIGNED if self._run(UNIT).min() < -0.1 else UNIT
        if shown_out:
            return span_in if _is_large(shown_out) and _is_large(span_in) else shown_out
        result = self._run(span_in)
        level = _high_level(abs(result))
        if not _is_large(span_in) and _high_level(result) > 48:
            return BYTES
        if is_mask and (level <= 1.5 or not _is_large(span_in)):
            return UNIT
        if _is_large(span_in) and 0.1 < level <= 1.5:
            return SIGNED if _high_level(-result) > 0.25 else UNIT
        return span_in

    def gives_logits(self, span_in: Range) -> bool:
        """For a mask whose graph shows no bounds."""
        result = self._run(span_in)
        if len(result) == 2:
            are_shares = any(np.allclose(result.sum(axis=0), whole, 0.05) for whole in (1, 255))
            return result.min() < -0.01 or not are_shares
        is_far_below = np.median(result) < -1.5 or (result.min() < -2 and result.max() < 64)
        return is_far_below and not self.any_scale_gives_the_same()

    def has_own_scale(self, span_in: Range) -> bool:
        """Whether the result goes far past the input's range, and not as a plain filter's does."""
        overshoots = self._run(span_in).max() > 1.5 * max(1, span_in[1])
        return overshoots and not self.any_scale_gives_the_same()

    def any_scale_gives_the_same(self) -> bool:
        """As for a plain filter: 255 times the picture gives 255 times the result."""
        return bool(np.abs(self._run(BYTES) - 255 * self._run(UNIT)).max() < 0.5)

    def _gives_mask_at_unit(self) -> bool:
        result = self._run(UNIT)
        if len(result) == 2 or self.gives_logits(UNIT):
            return True
        return _high_level(result) <= 1.5 and not self.any_scale_gives_the_same()

    def _fails_unlike(self, first: tuple[Range, Range], second: tuple[Range, Range]) -> bool:
        """Whether the first pair of ranges gives no picture, where the second does."""
        fault = _fault(self._run(first[0]), first[1])
        return fault > 0.6 and _fault(self._run(second[0]), second[1]) < fault - 0.4

    def _is_for_bytes(self) -> bool:
        """A network that adds its input to its result answers on any scale that it is asked in.

        Its biases give it away: made for 0-255, they are too large for a picture that goes up to 1.
        """
        if _scale_of(self._run(BYTES)) != BYTES:
            return False
        if self._fails_unlike((UNIT, UNIT), (BYTES, BYTES)):
            return True
        at_unit, at_bytes = (self._change(span) for span in (UNIT, BYTES))
        if _drift(at_bytes) > _drift(at_unit) / 2:
            return False
        is_swamped = _drift(at_unit) > 0.25
        if _variation(at_bytes) < _HALF_A_LEVEL:
            # A bounded change for 0-1, such as a brightening, vanishes beside 255 too.
            brightens = at_unit.mean(axis=(1, 2)).min() > 0.05
            return is_swamped and not brightens
        # Upscalers and denoisers keep a picture's tones. A mere shift of them may be meant.
        restores = _drift(at_bytes) < 2 * _HALF_A_LEVEL
        is_distorted = _variation(at_unit - at_bytes) > _HALF_A_LEVEL
        return is_swamped or (restores and is_distorted)

    def _change(self, span: Range) -> np.ndarray:
        """The result less the trial picture, at the picture's size and on the scale of 0 to 1."""
        result, (height, width) = self._run(span)[:3] / span[1], self._size()
        picture = np.moveaxis(trial_picture((height, width)), 2, 0) / 255
        if len(result) < 3:
            picture = np.tensordot(LUMA, picture, 1)[None]
        result = _block_means(result, -(-result.shape[1] // height))[:, :height, :width]
        # The middle alone: a network may trim its border, or spoil it.
        size = [side - side // 16 * 2 for side in result.shape[1:]]
        return np.asarray(_middle(result, *size) - _middle(picture, *size))


def _is_large(span: Range) -> bool:
    return span[1] - span[0] > 8


def _high_level(values: np.ndarray) -> float:
    """What a tenth of the values exceed."""
    return float(np.sort(values, axis=None)[values.size * 9 // 10])


def _scale_of(result: np.ndarray) -> Range:
    return BYTES if _high_level(result) > 8 else UNIT


def _fault(result: np.ndarray, span: Range) -> float:
    """From 0 for a likely picture, to 1 for one that is flat, or all black or saturated."""
    shares = (result - span[0]) / (span[1] - span[0])
    if shares.std(axis=(1, 2)).max() < 0.005:
        return 1
    return float(np.mean(abs(shares - 0.5) > 0.49))


def _middle(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = (planes.shape[1] - height) // 2, (planes.shape[2] - width) // 2
    return planes[:, top : top + height, left : left + width]


def _block_means(planes: np.ndarray, side: int) -> np.ndarray:
    side = min(side, *planes.shape[1:])
    rows, columns = planes.shape[1] // side, planes.shape[2] // side
    blocks = planes[:, : rows * side, : columns * side].reshape(-1, rows, side, columns, side)
    return np.asarray(blocks.mean(axis=(2, 4)))


def _drift(change: np.ndarray) -> float:
    """How far the tones of areas have moved, on average. Finer detail does not count."""
    return float(abs(_block_means(change, 8)).mean())


def _variation(change: np.ndarray) -> float:
    """How much a change differs from place to place."""
    return float(change.std(axis=(1, 2)).mean())
