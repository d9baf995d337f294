"""When frames are shown: a part of a clip, and the times that an animation can hold."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from ..errors import InvalidArgument
from .frames import Frame, Wanted

Picture = TypeVar("Picture")
Timed = tuple[Picture, float, float]  # with its time and its duration, in seconds

ROUNDING = 1e-6  # seconds, between times that are meant to be one
_LINGERING = 0.1  # seconds
# Browsers show an animation's frame for a tenth of a second if it asks for next to no time.
_NO_TIME, _BROWSERS_TIME = 10, 100  # milliseconds


def in_turn(pictures: Iterable[tuple[Picture, float]]) -> Iterator[Timed[Picture]]:
    """An animation's pictures, each with its milliseconds, at the times when browsers show them."""
    time = 0.0
    for picture, milliseconds in pictures:
        duration = (milliseconds if milliseconds > _NO_TIME else _BROWSERS_TIME) / 1000
        yield picture, time, duration
        time += duration


def wanted_part(pictures: Iterable[Timed[Picture]], wanted: Wanted) -> Iterator[Timed[Picture]]:
    """Those from `wanted.start` to `wanted.end`, with times that count from the start.

    A picture belongs to the part in which it begins, so the parts of a split film share none.
    Only one that lingers, as a slide does, is in the next part too.
    """
    start, end, ending, is_empty = wanted.start, wanted.end, 0.0, True
    for picture, time, duration in pictures:
        ending = time + duration
        if time >= end - ROUNDING:
            break
        if time >= start - ROUNDING or ending >= min(start + _LINGERING, end):
            time, is_empty = max(time, start), False
            yield picture, time - start, min(ending, end) - time
        if ending >= end - ROUNDING:
            break
    if is_empty and not ending:
        raise InvalidArgument("it has no frame that can be decoded")
    if is_empty:
        raise InvalidArgument(f"it has no frame from `start` to `end`: it is {ending:.2f} s long")


def with_milliseconds(frames: Iterable[Frame], step: int) -> Iterator[tuple[Frame, int]]:
    """Frames with durations in multiples of `step`, whose rounding does not add up.

    A frame that would be too short for browsers gives its time to the next.
    """
    elapsed, written = 0.0, 0
    for frame in frames:
        elapsed += frame.duration * 1000
        milliseconds = round((elapsed - written) / step) * step
        if milliseconds > _NO_TIME or not written:
            milliseconds = max(milliseconds, _NO_TIME + step)
            written += milliseconds
            yield frame, milliseconds
