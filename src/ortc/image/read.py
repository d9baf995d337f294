"""Picture files, recognised by their content."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError

from ..errors import InvalidArgument, OrtError
from .color import as_seen

MAX_PIXELS = 250_000_000
MAX_ANIMATION_PIXELS = 1_000_000_000  # all frames are held, at 4 bytes a pixel

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(.{4}){0,6}?avi[fs]",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
}
_ANIMATED = {"GIF", "PNG", "WEBP", "AVIF"}  # an MPO's other frames are previews or depth maps


@dataclass(frozen=True)
class Picture:
    frames: list[Image.Image]
    durations: list[float] = field(default_factory=list)  # ms
    plays: int = 1  # 0 is for ever
    left_out: int = 0  # frames or pages that were not read


def _format(head: bytes) -> str | None:
    return next((f for f, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def is_picture(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _format(file.read(64)) is not None
    except OSError:
        return False


def enable_heif() -> None:
    try:
        import pillow_heif
    except ImportError:
        raise InvalidArgument(
            "HEIC needs ortc's `heic` extra: add it, or pip install pillow-heif"
        ) from None
    pillow_heif.register_heif_opener()


def read_picture(source: Path | bytes, name: str, animated: bool = False) -> Picture:
    """The first frame, or with `animated` all of them, as a viewer shows it."""
    if isinstance(source, Path) and not source.is_file():  # a pipe cannot seek
        source = source.read_bytes()
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        kind = _format(file.read(64))
        if not kind:
            raise InvalidArgument(
                f"{name} is not a picture (PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP, GIF)"
            )
        try:
            if kind == "HEIF":
                enable_heif()
            with Image.open(file, formats=[kind]) as image:
                return _decode(image, animated)
        except (OrtError, Image.DecompressionBombError) as error:
            raise InvalidArgument(f"{name}: {error}") from error
        except UnidentifiedImageError as error:
            raise InvalidArgument(f"{name} is a damaged or cut-off {kind} file") from error
        except Exception as error:  # Pillow's decoders raise many kinds
            raise InvalidArgument(f"{name} is a damaged or cut-off {kind} file: {error}") from error


def _decode(image: Image.Image, animated: bool) -> Picture:
    pixels = image.width * image.height
    if pixels > MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise InvalidArgument(
            f"{image.width}x{image.height} is over the limit of {limit} megapixels"
        )
    count = getattr(image, "n_frames", 1) if image.format in {*_ANIMATED, "TIFF"} else 1
    if count == 1 or not (animated and image.format in _ANIMATED):
        return Picture([as_seen(image)], left_out=count - 1)
    if pixels * count > MAX_ANIMATION_PIXELS:
        limit = MAX_ANIMATION_PIXELS // 10**6
        raise InvalidArgument(
            f"its {count} frames together are over the limit of {limit} megapixels"
        )

    plays = image.info.get("loop", 0 if image.format == "AVIF" else 1)
    if image.format == "GIF" and image.info.get("loop"):  # GIF counts repeats, not plays
        plays += 1
    frames, durations = [], []
    # An animated PNG can begin with a still for viewers that don't animate.
    for index in range(1 if image.info.get("default_image") else 0, count):
        image.seek(index)
        frames.append(_read_frame(image))
        durations.append(image.info.get("duration", 0))
    return Picture(frames, durations, plays)


def _read_frame(image: Any) -> Image.Image:
    """Loading a PNG frame draws on the canvas that Pillow keeps to undo that frame."""
    if not (image.format == "PNG" and getattr(image, "_prev_im", None)):
        return as_seen(image)
    canvas = image._prev_im.copy()
    frame, image._prev_im = as_seen(image), canvas
    return frame
