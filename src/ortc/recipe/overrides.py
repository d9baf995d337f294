"""What a user can say of a model, in place of what ortc would find out."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..errors import InvalidArgument
from .scales import UNIT, Normalization, Range, normalized, range_scale

if TYPE_CHECKING:  # `ortc info` and the command line's parser do without them
    import numpy as np
    from PIL import Image

Fed: TypeAlias = "float | Sequence[float] | str | os.PathLike[str] | Image.Image | np.ndarray"

CHANNELS = {"rgb": 3, "bgr": 3, "gray": 1, "rgba": 4, "bgra": 4}
PICTURE_KINDS = "picture", "painting", "tones", "detail", "masks"  # the first is any of the others
CHANGES = {"noise": -1, "residual": 1}  # the sign with which each is added to the photo
KINDS = *PICTURE_KINDS, "mask", "depth", *CHANGES, "ab"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Overrides:
    """`Styler` explains each. Raises InvalidArgument for a value that is none."""

    channels: str | None = None
    value_range: Range | str | None = None
    normalize: Normalization | None = None
    output_range: Range | str | None = None
    result: str | None = None
    take: str | None = None
    feed: Mapping[str, Fed] | None = None

    def __post_init__(self) -> None:
        for name, known in ("channels", CHANNELS), ("result", KINDS):
            if (value := getattr(self, name)) not in (None, *known):
                raise InvalidArgument(f"{name} is one of {', '.join(known)}, not {value!r}")
        for span in self.value_range, self.output_range:
            if span is not None:
                range_scale(span)
        if self.normalize is not None:
            normalized(UNIT, self.normalize)
        if not isinstance(self.take, str | None):
            raise InvalidArgument(f"take is text, such as 'mask' or '[4:7]', not {self.take!r}")


def has_input_scale(said: Overrides) -> bool:
    return said.value_range is not None or said.normalize is not None


class Take(NamedTuple):
    """An output, and some of its channels. Either may be left open."""

    name: str = ""
    channels: slice | None = None

    @classmethod
    def parse(cls, text: str) -> Take:
        """From NAME, NAME[4:7] or [15]."""
        match = text and re.fullmatch(r"(?s)(.*)\[(?:(\d+)|(\d*):(\d*))\]", text)
        if not match:
            return cls(text)
        name, *numbers = match.groups()
        one, start, stop = (int(number) if number else None for number in numbers)
        return cls(name, slice(start, stop) if one is None else slice(one, one + 1))


def mentioned(keywords: Mapping[str, str]) -> str:
    """As a message names keywords."""
    return " ".join(f"`{keyword}={value!r}`" for keyword, value in keywords.items())
