"""How the levels of a picture, from 0 to 255, map to the values of a tensor."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ..errors import InvalidArgument

Range: TypeAlias = tuple[float, float]
Normalization: TypeAlias = str | tuple[float | Sequence[float], float | Sequence[float]]


class Scale(NamedTuple):
    """Black is `low` and white is `high`. Then `mean` is taken off, and `std` divides."""

    low: float
    high: float
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    @property
    def is_normalized(self) -> bool:
        return (self.mean, self.std) != ((0,), (1,))

    @property
    def is_wide(self) -> bool:
        """Whether its values are of the order of 255, and not of 1."""
        return (self.high - self.low) / max(self.std) > 8

    def in_levels(self, bgr: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and deviation for each plane that make a value of `(level - mean) / std`."""
        order = -1 if bgr and self is IMAGENET else 1  # by its name, it follows the colours
        levels = 255 / (self.high - self.low)
        mean = tuple((mean - self.low) * levels for mean in self.mean[::order])
        return mean, tuple(std * levels for std in self.std[::order])

    def keywords(self) -> dict[str, str]:
        """Those of `Overrides` that say this of an input."""
        span = {"value_range": f"{self.low:g}:{self.high:g}"}
        if not self.is_normalized:
            return span
        numbers = "/".join(",".join(f"{x:g}" for x in part) for part in (self.mean, self.std))
        normalize = {"normalize": "imagenet" if self is IMAGENET else numbers}
        return normalize if (self.low, self.high) == (0, 1) else span | normalize

    def __str__(self) -> str:
        span = f"{self.low:g}:{self.high:g}"
        normalize = self.keywords().get("normalize")
        return f"{span}, normalised by {normalize}" if normalize else span


BYTES, UNIT, SIGNED = Scale(0, 255), Scale(0, 1), Scale(-1, 1)
LIGHTNESS = Scale(0, 100)  # Lab's
IMAGENET = Scale(0, 1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def range_scale(span: Range | str) -> Scale:
    """From a pair, or from text such as "-1:1" or "0-255"."""
    bound = r"(-?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?)"
    match = isinstance(span, str) and re.fullmatch(rf"{bound}(?::|-|\.\.){bound}", span)
    try:
        low, high = map(float, match.groups() if match else () if isinstance(span, str) else span)
    except (TypeError, ValueError):
        raise InvalidArgument(f"a range is LOW:HIGH, such as 0:1 or -1:1, not {span!r}") from None
    if not -math.inf < low < high < math.inf:
        raise InvalidArgument(f"a range goes from low to high, unlike {span}")
    return Scale(low, high)


def normalized(scale: Scale, normalize: Normalization) -> Scale:
    """`normalize` is "imagenet", "MEAN/STD" or a pair, with one number or one a channel in each."""
    if isinstance(normalize, str) and normalize.lower() == "imagenet":
        return IMAGENET  # whose numbers are shares of the range, whichever that is
    try:
        mean, std = map(numbers, normalize.split("/") if isinstance(normalize, str) else normalize)
    except (TypeError, ValueError):
        mean = std = ()
    if not (mean and std and min(std) > 0 and all(map(math.isfinite, mean + std))):
        raise InvalidArgument(
            "a normalisation is imagenet or MEAN/STD, such as 0.5/0.5 or 0.5,0.4,0.4/0.2,0.2,0.2, "
            f"with STD above 0, not {normalize!r}"
        )
    return scale._replace(mean=mean, std=std)


def numbers(given: str | float | Sequence[float]) -> tuple[float, ...]:
    """From one number, several, or text with commas. Raises ValueError or TypeError."""
    if isinstance(given, str):
        return tuple(map(_number, given.split(",")))
    return tuple(map(float, given)) if hasattr(given, "__iter__") else (float(given),)


def _number(text: str) -> float:
    try:
        return int(text)  # exact where a float is not, as for a seed
    except ValueError:
        return float(text)
