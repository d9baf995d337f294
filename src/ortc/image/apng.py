"""Reading an animated PNG. Pillow decodes its frames, but would blend transparency wrongly."""

import io
import itertools
import struct
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from PIL import Image

from .color import as_seen, device_mode
from .png import SIGNATURE, chunk, chunks

_TO_BACKGROUND, _TO_PREVIOUS, _OVER = 1, 2, 1


class _Control(NamedTuple):
    """The fields of an fcTL chunk."""

    number: int
    width: int
    height: int
    left: int
    top: int
    delay: int
    delays_a_second: int
    disposal: int
    blending: int


def composed(image: Image.Image, file: IO[bytes]) -> Iterator[tuple[Image.Image, float]]:
    """Each frame of the file that `image` was opened from, with its milliseconds."""
    header, palette = b"", b""
    frames: list[tuple[_Control, list[tuple[bytes, int, int]]]] = []
    numbers = itertools.count()
    for kind, start, length in chunks(file):
        if kind in (b"fcTL", b"fdAT") and int.from_bytes(file.read(4)) != next(numbers):
            raise ValueError("its frames are out of order")
        if kind == b"IHDR":
            header = _checked(file, kind, start, length)
        elif kind in (b"PLTE", b"tRNS"):
            palette += chunk(kind, _checked(file, kind, start, length))
        elif kind == b"fcTL":
            fields = struct.unpack(">5L2H2B", _checked(file, kind, start, length))
            frames.append((_Control(*fields), []))
        elif kind in (b"IDAT", b"fdAT") and frames:  # one before is for viewers that don't animate
            frames[-1][1].append((kind, start, length))
    if len(frames) < getattr(image, "n_frames", 1) - bool(image.info.get("default_image")):
        raise ValueError("frames are missing")

    has_gaps = any(control.disposal for control, _ in frames) and any(
        (control.width, control.height) != image.size for control, _ in frames
    )
    mode = device_mode(image) + ("A" if image.has_transparency_data or has_gaps else "")
    canvas = Image.new("RGBA", image.size)
    for control, pieces in frames:
        right, bottom = control.left + control.width, control.top + control.height
        if right > canvas.width or bottom > canvas.height:
            raise ValueError("a frame lies outside the picture")
        own_header = struct.pack(">2L", control.width, control.height) + header[8:]
        still = bytearray(SIGNATURE + chunk(b"IHDR", own_header) + palette)
        for kind, start, length in pieces:
            data = _checked(file, kind, start, length)
            still += chunk(b"IDAT", data[4:] if kind == b"fdAT" else data)  # less its number
        still += chunk(b"IEND")
        place = control.left, control.top, right, bottom
        patch = as_seen(Image.open(io.BytesIO(still), formats=["PNG"])).convert("RGBA")
        below = canvas.crop(place)
        canvas.paste(
            Image.alpha_composite(below, patch) if control.blending == _OVER else patch, place
        )
        shown = canvas.convert(mode)
        shown.info = {key: value for key, value in image.info.items() if key != "transparency"}
        yield shown, 1000 * control.delay / (control.delays_a_second or 100)
        if control.disposal in (_TO_BACKGROUND, _TO_PREVIOUS):
            canvas.paste(below if control.disposal == _TO_PREVIOUS else (0, 0, 0, 0), place)


def _checked(file: IO[bytes], kind: bytes, start: int, length: int) -> bytes:
    file.seek(start)
    data = file.read(length)
    if file.read(4) != zlib.crc32(data, zlib.crc32(kind)).to_bytes(4):
        raise ValueError(f"a chunk {kind.decode()} has the wrong checksum")
    return data
