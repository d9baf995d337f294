"""What Pillow lacks for GIF: pixels' shape, late transparency, and writing a frame at a time."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from PIL import GifImagePlugin, Image

from .frames import Frame, in_color, to_image
from .timing import with_milliseconds

_TRANSPARENT = 255  # the palette's last entry
_CLEAR_AFTERWARDS = 2
_CONTROL = b"\xf9"  # the extension with a frame's transparency and disposal
_ASPECT_AT = 12
_LARGEST_NUMBER = 2**16 - 1


def note_aspect(image: Image.Image, file: IO[bytes]) -> None:
    """Add "aspect" to the info, as for a PNG: the pixels in a unit of length, across and down."""
    file.seek(_ASPECT_AT)
    if aspect := file.read(1)[0]:
        image.info["aspect"] = 64, aspect + 15


def palette_bytes(flags: int) -> int:
    """The length of the palette that follows a header with these flags."""
    return 6 << (flags & 7) if flags & 0x80 else 0


def is_ever_cleared(file: IO[bytes]) -> bool:
    """Whether some frame leaves its place transparent."""
    file.seek(0)
    file.seek(palette_bytes(file.read(13)[10]), io.SEEK_CUR)
    while (kind := file.read(1)) in (b"!", b","):
        head = file.read(1 if kind == b"!" else 9)
        if kind == b",":
            file.seek(palette_bytes(int.from_bytes(head[8:])) + 1, io.SEEK_CUR)
        while block := file.read(int.from_bytes(file.read(1))):
            if head == _CONTROL and block[0] & 1 and block[0] >> 2 & 7 == _CLEAR_AFTERWARDS:
                return True
    return False


def with_alpha(frames: Iterator[tuple[Image.Image, float]]) -> Iterator[tuple[Image.Image, float]]:
    """Pillow paints each frame over the last, which has alpha only if the first had."""
    for image, duration in frames:
        if image.mode == "RGB":
            image.putalpha(255)
        yield image if image.mode == "RGBA" else image.convert("RGBA"), duration


def write_gif(file: IO[bytes], frames: Iterable[Frame], plays: int) -> None:
    """Write frames of one size, each with its own palette."""
    for index, (frame, milliseconds) in enumerate(with_milliseconds(frames, 10)):
        if index == 0:
            file.write(b"GIF89a" + struct.pack("<2H3B", *frame.size, 0x70, 0, 0))
            if plays != 1:
                repeats = min(max(0, plays - 1), _LARGEST_NUMBER)
                file.write(b"!\xff\x0bNETSCAPE2.0\x03\x01" + struct.pack("<HB", repeats, 0))
        options = {"duration": min(milliseconds, 10 * _LARGEST_NUMBER), "include_color_table": True}
        if frame.pixels.shape[2] == 4:  # a frame must not show through the next
            options |= {"transparency": _TRANSPARENT, "disposal": _CLEAR_AFTERWARDS}
        pieces = GifImagePlugin.getdata(_indexed(frame.pixels), (0, 0), **options)
        file.writelines(pieces)
        pieces.clear()  # the list belongs to a class, which only the garbage collector frees
    file.write(b";")


def _indexed(pixels: np.ndarray) -> Image.Image:
    """GIF's transparency is all or nothing, and takes one of the 256 colours."""
    opaque = to_image(in_color(pixels))
    if pixels.shape[2] < 4:
        return opaque.quantize(256)
    indexed = opaque.quantize(255)
    indexed.putpalette([*(indexed.getpalette() or []), *[255] * 768][:768])
    indexed.paste(_TRANSPARENT, mask=Image.fromarray(pixels[:, :, 3] < 128))
    return indexed
