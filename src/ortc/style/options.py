"""What a user can choose about the way that a model restyles a picture."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ..errors import InvalidArgument
from ..recipe.overrides import Overrides

SMALLEST_TILE = 16


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StyleOptions(Overrides):
    """`Styler` explains each. Raises InvalidArgument for a value that is none."""

    size: int | Literal["auto"] | None = "auto"
    tile: int | Literal["off"] | None = None
    strength: float = 1.0
    keep_colors: bool = False
    cutout: bool = False
    scale: float | None = None
    fit: tuple[int, int] | str | None = None
    background: tuple[int, int, int] | str | None = None
    candidates: bool | Callable[[str], str] = False
    rewrite: bool = True
    keep_metadata: bool = False
    depth: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size not in (None, "auto") and not _at_least(self.size, 1):
            raise InvalidArgument(f"size must be at least 1, not {self.size!r}")
        if self.tile not in (None, "off") and not _at_least(self.tile, SMALLEST_TILE):
            raise InvalidArgument(
                f'tile must be "off" or at least {SMALLEST_TILE} pixels, not {self.tile!r}'
            )
        if not (_at_least(self.strength, 0) and self.strength <= 1):
            raise InvalidArgument(f"strength must be from 0 to 1, not {self.strength!r}")
        if self.depth not in (8, 16):
            raise InvalidArgument(f"depth is 8 or 16, not {self.depth!r}")
        if self.scale is not None and not (_at_least(self.scale, 0) and 0 < self.scale < 1e6):
            raise InvalidArgument(
                f"scale is a factor above 0, such as 2 or 0.5, not {self.scale!r}"
            )
        if self.fit is not None and fit_box(self.fit) and self.scale:
            raise InvalidArgument("`scale` and `fit` both set the result's size: give one of them")
        if self.background is not None:
            color(self.background)


def fit_box(fit: tuple[int, int] | str) -> tuple[int, int]:
    """The width and the height, from a pair or from "WxH"."""
    match re.split("[xX×]", fit) if isinstance(fit, str) else fit:
        case [width, height] if all(
            re.fullmatch(r"0*[1-9]\d{0,8}", str(s)) for s in (width, height)
        ):
            return int(width), int(height)
    raise InvalidArgument(f"fit is WIDTHxHEIGHT, such as 1920x1080, not {fit!r}")


def color(given: tuple[int, int, int] | str) -> tuple[int, int, int]:
    """Red, green and blue, from those or from text such as "white", "#00b140" or "0,177,64"."""
    from PIL import ImageColor

    text = given if isinstance(given, str) else ",".join(map(str, given))
    text = f"rgb({text})" if re.fullmatch(r"[\d, ]+,[\d ]+", text) else text
    if re.fullmatch(r"[\da-fA-F]{6}", text):  # a shell takes # for a comment
        text = f"#{text}"
    try:
        red, green, blue = ImageColor.getrgb(text)  # type: ignore[misc]
    except ValueError:
        red = green = blue = 256
    if max(red, green, blue) > 255:
        raise InvalidArgument(
            f"background is an opaque colour, such as white, #00b140 or 0,177,64, not {given!r}"
        )
    return red, green, blue


def _at_least(value: object, least: int) -> bool:
    return isinstance(value, Real) and least <= float(value) < math.inf
