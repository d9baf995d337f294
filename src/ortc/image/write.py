"""Writing a stream of frames as a picture, an animation or a video."""

import errno
import io
import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import InvalidArgument, OrtError
from . import formats
from .formats import Format
from .frames import Clip, Frame, in_color, stripes, to_image
from .mark import add_mark
from .metadata import Metadata
from .png import write_apng, write_png

log = logging.getLogger("ortc.image")

_JPEG_SEGMENT_BYTES = 65500
_MOST_WEBP_PLAYS = 2**16 - 1


@dataclass(frozen=True)
class Encoding:
    """How to write. `is_stream` is true for stdout, a FIFO or a device, which cannot seek."""

    form: Format
    quality: int
    is_stream: bool = False


def check_fits(size: tuple[int, int], form: Format) -> None:
    """Raise InvalidArgument if the format cannot hold a picture of this size."""
    if max(size) > form.longest_side:
        advice = "" if form.is_video else ": use .png"
        raise InvalidArgument(f"{form.name} holds at most {form.longest_side} px a side{advice}")


def write_clip(file: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    """Write the clip's frames as they come. Raises InvalidArgument if the format refuses them."""
    form = encoding.form
    with _encoding(form):
        if form.is_video:
            from .video.target import write_video

            clip = replace(clip, frames=_alike(clip.frames))
            write_video(file, clip, form, encoding.quality, encoding.is_stream)
        elif not encoding.is_stream:
            _write_file(file, clip, encoding)
        elif form is formats.GIF or (form.animates and clip.is_animation):
            _write_to_stream(file, clip, encoding)
        else:
            for frame in clip.frames:
                _write_to_stream(file, Clip(iter([frame])), encoding)
        if not encoding.is_stream:
            add_mark(file, form)


@contextmanager
def _encoding(form: Format) -> Iterator[None]:
    """Encoders raise many kinds of error for what they cannot store."""
    try:
        yield
    except (OrtError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in errno.errorcode:
            raise OSError(error.errno, error.strerror) from error
        raise InvalidArgument(f"the result cannot be written as {form.name}: {error}") from error


def _write_to_stream(stream: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    file = io.BytesIO()
    _write_file(file, clip, encoding)
    stream.write(file.getbuffer())
    stream.flush()


def _write_file(file: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    form = encoding.form
    start = list(itertools.islice(clip.frames, 1 if clip.is_still else 2))
    if start[0].metadata.exif and not form.has_metadata:
        log.warning("%s holds no EXIF or XMP, so they are left out", form.name)
    if len(start) == 1:
        _write_still(file, _fitted(start[0], form), encoding)
    elif form.animates:
        frames = _alike(itertools.chain(start, clip.frames))
        _write_animation(file, (_fitted(frame, form) for frame in frames), clip.plays, encoding)
    else:
        raise InvalidArgument(
            f"several pictures came, and a {form.name} file holds one: "
            "write to standard output, an animation or a video"
        )


def _alike(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Frames with the first one's shape, all written in colour."""
    size, alpha = None, False
    for number, frame in enumerate(frames, 1):
        if not size:
            size, alpha = frame.size, frame.pixels.shape[2] == 4
        if frame.size != size:
            raise InvalidArgument(
                f"picture {number} has another size than the first, so they make no one clip"
            )
        yield replace(frame, pixels=in_color(frame.pixels, alpha), was_grey=False)


def _fitted(frame: Frame, form: Format) -> Frame:
    """The frame with the channels that its file is to have."""
    pixels = frame.pixels
    if pixels.shape[2] == 4 and not form.has_alpha:
        pixels = in_color(pixels)
    # Far more programs read 16-bit grey than 16-bit colour.
    if frame.was_grey and pixels.dtype == np.uint16 and pixels.shape[2] == 3 and _is_grey(pixels):
        pixels = pixels[:, :, :1]
    metadata = replace(frame.metadata, profile=b"") if pixels.shape[2] == 1 else frame.metadata
    return replace(frame, pixels=pixels, metadata=metadata)


def _is_grey(pixels: np.ndarray) -> bool:
    return all((pixels[rows] == pixels[rows, :, :1]).all() for rows in stripes(pixels))


def _write_still(file: IO[bytes], frame: Frame, encoding: Encoding) -> None:
    if encoding.form is formats.PNG:
        write_png(file, frame)
    elif encoding.form is formats.TIFF:
        from .tiff import write_tiff

        write_tiff(file, frame)
    elif encoding.form is formats.GIF:
        _write_animation(file, iter([replace(frame, duration=0)]), 1, encoding)
    else:
        _save(file, to_image(frame.pixels), frame.metadata, encoding)


def _write_animation(
    file: IO[bytes], frames: Iterator[Frame], plays: int, encoding: Encoding
) -> None:
    if encoding.form is formats.PNG:
        write_apng(file, _timed(frames, 1), plays)
    elif encoding.form is formats.GIF:
        from .gif import write_gif

        write_gif(file, _timed(frames, 10), plays)
    else:
        _save_animation(file, frames, plays, encoding)


def _timed(frames: Iterator[Frame], step: int) -> Iterator[tuple[Frame, int]]:
    """Each frame with its milliseconds, in multiples of `step` whose rounding does not add up."""
    elapsed, written = 0.0, 0
    for frame in frames:
        elapsed += frame.duration * 1000
        milliseconds = round((elapsed - written) / step) * step
        written += milliseconds
        yield frame, milliseconds


def _save_animation(
    file: IO[bytes], frames: Iterator[Frame], plays: int, encoding: Encoding
) -> None:
    """Pillow's WebP and AVIF writers want all frames at once, but take them from an open file."""
    import tempfile

    durations: list[int] = []
    metadata = Metadata()

    def noted() -> Iterator[tuple[Frame, int]]:
        nonlocal metadata
        for frame, milliseconds in _timed(frames, 1):
            metadata = frame.metadata
            durations.append(milliseconds)
            yield replace(frame, metadata=Metadata()), milliseconds

    with tempfile.TemporaryFile() as spool:
        write_apng(spool, noted(), plays)
        spool.seek(0)
        options = {"save_all": True, "duration": durations, "loop": min(plays, _MOST_WEBP_PLAYS)}
        _save(file, PngImagePlugin.PngImageFile(spool), metadata, encoding, **options)


def _save(
    file: IO[bytes], image: Image.Image, metadata: Metadata, encoding: Encoding, **options: object
) -> None:
    form, quality = encoding.form, encoding.quality
    exif, xmp = metadata.exif_block(), metadata.xmp
    if form is formats.JPEG:
        options["subsampling"] = "4:4:4" if quality >= 90 else "4:2:0"
        exif, xmp = _for_jpeg(exif, "EXIF"), _for_jpeg(xmp, "XMP")
    elif form is formats.WEBP:
        options["lossless"] = quality == 100
    kept = {
        "exif": exif and b"Exif\0\0" + exif,
        "xmp": xmp,
        "icc_profile": metadata.profile,
        "dpi": metadata.dpi,
    }
    options |= {key: value for key, value in kept.items() if value}
    encoded = io.BytesIO()  # given a real file, Pillow would take a short write for a whole one
    image.save(encoded, form.name, quality=quality, **options)
    file.write(encoded.getbuffer())


def _for_jpeg(block: bytes, name: str) -> bytes:
    if len(block) <= _JPEG_SEGMENT_BYTES:
        return block
    log.warning("the picture's %s is too long for JPEG, and is left out: use .png or .tif", name)
    return b""
