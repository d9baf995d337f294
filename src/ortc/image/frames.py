"""What travels from a reader, through a network, to a writer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image

from ..errors import InvalidArgument

if TYPE_CHECKING:
    from .tags import ByteOrder, Directory

MAX_PIXELS = 250_000_000  # of an input
USUAL_RATE = 25  # frames a second, where nothing tells; FFmpeg assumes the same


@dataclass(frozen=True)
class Wanted:
    """What the output can use of an input."""

    depth: int = 8
    metadata: bool = False
    profile: bool = False  # the output can carry a colour profile
    animation: bool = False  # every frame of an animation
    sequence: bool = False  # every frame of a video
    pages: bool = False  # every page of a TIFF
    tracks: bool = False  # a video's sound, subtitles and the like: the output is a video too
    start: float = 0  # seconds
    end: float = math.inf

    @property
    def is_part(self) -> bool:
        """Whether a start or an end is given."""
        return self.start > 0 or self.end < math.inf


@dataclass(frozen=True)
class Metadata:
    """What a picture file says besides its pixels."""

    exif: "Directory" = field(default_factory=dict)
    byte_order: "ByteOrder" = "<"
    xmp: bytes = b""
    text: dict[str, str] = field(default_factory=dict)  # a PNG's, or another format's comment
    dpi: tuple[float, float] | None = None
    profile: bytes = b""  # the ICC profile that the pixels are in; without one they are sRGB

    @property
    def says_something(self) -> bool:
        """Whether there is more than how to show the pixels."""
        return bool(self.exif or self.xmp or self.text)


@dataclass(frozen=True)
class Frame:
    """One upright picture: H x W x (1, 3 or 4) in uint8 or uint16, in RGB order."""

    pixels: np.ndarray
    time: float = 0  # seconds from the start
    duration: float = 0  # seconds
    metadata: Metadata = field(default_factory=Metadata)
    was_grey: bool = False  # its file had no colour

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.pixels.shape[1], self.pixels.shape[0]


@dataclass(frozen=True)
class Clip:
    """An open input: a picture, an animation, a video, or pictures piped one after another.

    `frames` decodes as it goes, and gives at least one frame or raises.
    """

    frames: Iterator[Frame]
    size: tuple[int, int]  # by the header: the frames may yet be turned, cropped or stretched
    count: int | None = 1  # None if only the end will tell; of several it can be an estimate
    plays: int = 1  # 0 is for ever
    is_animation: bool = False
    video: object = None  # the open video, from which a video's writer takes its sound

    @classmethod
    def of(cls, frame: Frame) -> Self:
        """The still that is this frame."""
        return cls(iter([frame]), frame.size)

    @property
    def is_still(self) -> bool:
        """Whether it is known to be one picture."""
        return self.count == 1 and not self.video


def check_size(width: int, height: int) -> None:
    """Raise InvalidArgument for an input that is too large to decode."""
    if Image.MAX_IMAGE_PIXELS and 2 * Image.MAX_IMAGE_PIXELS < width * height <= MAX_PIXELS:
        raise InvalidArgument(f"{width}x{height} is over twice Pillow's MAX_IMAGE_PIXELS")
    if width * height > MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise InvalidArgument(f"{width}x{height} is over the limit of {limit} megapixels")


def to_image(pixels: np.ndarray) -> Image.Image:
    """The Pillow image of 8-bit pixels."""
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)


def stripes(pixels: np.ndarray) -> list[slice]:
    """Runs of rows of about 256 kB, so that work on a large picture needs no copy of it."""
    rows = max(1, 2**18 // pixels[0].nbytes)
    return [slice(top, top + rows) for top in range(0, len(pixels), rows)]


def in_color(pixels: np.ndarray, alpha: bool = False) -> np.ndarray:
    """RGB, or with `alpha` RGBA. Transparency that has to go is laid on white."""
    count = 4 if alpha else 3
    if pixels.shape[2] == count:
        return pixels
    white = np.iinfo(pixels.dtype).max
    result = np.full((*pixels.shape[:2], count), white, pixels.dtype)
    if pixels.shape[2] < 4:
        result[:, :, :3] = pixels
        return result
    for rows in stripes(pixels):
        ink = (white - pixels[rows, :, :3]).astype(np.uint32) * pixels[rows, :, 3:]
        result[rows] = white - (ink + white // 2) // white
    return result
