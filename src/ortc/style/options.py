"""What a user can choose about the way that a model restyles a picture."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
from PIL import Image

from ..errors import InvalidArgument
from ..image.pixels import CHANNELS, Range
from ..model.source import Source
from ..runtime.providers.choose import Choice

Feed: TypeAlias = float | str | os.PathLike[str] | Image.Image | np.ndarray
LongestSide: TypeAlias = int | Literal["auto"] | None
Tile: TypeAlias = int | Literal["off"] | None

SMALLEST_TILE = 16


@dataclass(frozen=True)
class StyleOptions:
    """A model and the keywords of `Styler`. Raises InvalidArgument for a value that is none."""

    source: Source
    providers: Sequence[Choice] | str = ("cpu",)
    channels: str | None = None
    value_range: Range | None = None
    output_range: Range | None = None
    take: str | None = None
    feed: Mapping[str, Feed] = field(default_factory=dict)
    tile: Tile = None
    cutout: bool = False
    size: LongestSide = "auto"
    strength: float = 1.0
    keep_colors: bool = False
    rewrite: bool = True

    def __post_init__(self) -> None:
        if self.channels is not None and self.channels not in CHANNELS:
            known = ", ".join(CHANNELS)
            raise InvalidArgument(f"channels is one of {known}, not {self.channels!r}")
        for span in self.value_range, self.output_range:
            if span is not None and not -math.inf < span[0] < span[1] < math.inf:
                raise InvalidArgument(f"a range goes from low to high, unlike {span}")
        if self.size not in (None, "auto") and not _at_least(self.size, 1):
            raise InvalidArgument(f"size must be at least 1, not {self.size!r}")
        if self.tile not in (None, "off") and not _at_least(self.tile, SMALLEST_TILE):
            raise InvalidArgument(
                f'tile must be "off" or at least {SMALLEST_TILE} pixels, not {self.tile!r}'
            )
        if not 0 <= self.strength <= 1:
            raise InvalidArgument(f"strength must be from 0 to 1, not {self.strength}")
        for name, value in self.feed.items():
            if not isinstance(value, Real | str | os.PathLike | Image.Image | np.ndarray):
                kind = type(value).__name__
                raise InvalidArgument(f"the feed for {name} is a number or a picture, not {kind}")


def _at_least(value: object, least: int) -> bool:
    return isinstance(value, Real) and least <= float(value) < math.inf
