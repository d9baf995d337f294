"""Writing a stream of frames as a picture, pages, an animation or a video."""

import errno
import io
import itertools
import logging
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np
from PIL import Image

from ..errors import InvalidArgument, OrtError
from . import formats
from .formats import Encoding, Format
from .frames import Clip, Frame, Metadata, check_size, in_color, stripes, to_image
from .mark import add_mark

log = logging.getLogger("ortc.image")

_MOST_WEBP_PLAYS = 2**16 - 1


def check_fits(size: tuple[int, int], form: Format) -> None:
    """Raise InvalidArgument if the format cannot hold a picture of this size."""
    if max(size) > form.longest_side:
        advice = "" if form.is_video else ": use .png"
        raise InvalidArgument(f"{form.name} holds at most {form.longest_side} px a side{advice}")


def write_clip(file: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    """Write the clip's frames as they come. Raises InvalidArgument if the format refuses them."""
    reading_errors: list[Exception] = []

    def frames() -> Iterator[Frame]:
        try:
            yield from clip.frames
        except Exception as error:
            reading_errors.append(error)
            raise

    try:
        _write(file, replace(clip, frames=frames()), encoding)
    except Exception as error:  # encoders raise many kinds for what they cannot store
        if reading_errors or isinstance(error, OrtError | MemoryError):
            raise
        if isinstance(error, OSError) and error.errno in errno.errorcode:
            raise OSError(error.errno, error.strerror) from error
        problem = f"the result cannot be written as {encoding.form.name}: {error}"
        raise InvalidArgument(problem) from error


def _write(file: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    form = encoding.form
    if form.is_video:
        from .video.target import write_video

        frames = _alike(_with_square_pixels(clip.frames, form))
        write_video(file, replace(clip, frames=frames), encoding)
        add_mark(file, form, encoding.is_stream)
    elif not encoding.is_stream:
        _write_file(file, clip, encoding)
    else:
        has_pages = form is formats.TIFF and clip.count and not clip.video
        is_one_file = form is formats.GIF or has_pages or (form.animates and clip.is_animation)
        for each in [clip] if is_one_file else map(Clip.of, clip.frames):
            _write_file(encoded := io.BytesIO(), each, encoding)
            file.write(encoded.getbuffer())
            file.flush()


def _write_file(file: IO[bytes], clip: Clip, encoding: Encoding) -> None:
    form = encoding.form
    start = list(itertools.islice(clip.frames, 1 if clip.is_still else 2))
    is_still = len(start) == 1
    if start[0].metadata.says_something and not form.has_metadata:
        log.warning("%s holds no EXIF, XMP or text, so they are left out", form.name)
    frames: Iterator[Frame] = itertools.chain(start, () if is_still else clip.frames)
    frames = _with_square_pixels(frames, form)
    if form.animates and not is_still:
        frames = _alike(frames)
    frames = (_with_channels_of(form, frame) for frame in frames)
    if form is formats.TIFF:
        from .tiff import write_tiff

        write_tiff(file, frames, clip.count or 1)
    elif form is formats.GIF:
        from .gif import write_gif

        write_gif(file, frames, 1 if is_still else clip.plays)
    elif form is formats.PNG:
        from .png import write_apng, write_png

        if is_still:
            write_png(file, next(frames))
        else:
            write_apng(file, frames, clip.plays)
    elif is_still:
        frame = next(frames)
        file.write(_saved(to_image(frame.pixels), frame.metadata, encoding).getbuffer())
    elif form.animates:
        file.write(_saved_animation(frames, clip.plays, encoding).getbuffer())
    else:
        raise InvalidArgument(
            f"several pictures came, and a {form.name} file holds one: write to standard output, "
            "numbered stills such as %04d.png, an animation or a video"
        )
    add_mark(file, form)


def _alike(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Frames in colour, with the first one's channels, and fitted into its size."""
    size, has_alpha = None, False
    for frame in frames:
        if not size:
            size, has_alpha = frame.size, frame.pixels.shape[2] == 4
        pixels = in_color(frame.pixels, has_alpha)
        if frame.size != size:
            from PIL import ImageOps

            pixels = _resized(pixels, partial(ImageOps.pad, size=size))
        yield replace(frame, pixels=pixels, was_grey=False)


def _with_square_pixels(frames: Iterator[Frame], form: Format) -> Iterator[Frame]:
    """Stretched, unless the format, or the EXIF that goes along, can say that they are oblong."""
    for frame in frames:
        x, y = frame.metadata.dpi or (1, 1)
        can_say = form.has_resolution or (form.has_metadata and frame.metadata.exif)
        if can_say or math.isclose(x, y, rel_tol=0.01):
            yield frame
            continue
        (width, height), dpi = frame.size, max(x, y)
        size = round(width * dpi / x), round(height * dpi / y)
        check_size(*size)
        pixels = _resized(frame.pixels, partial(Image.Image.resize, size=size))
        yield replace(frame, pixels=pixels, metadata=replace(frame.metadata, dpi=(dpi, dpi)))


def _resized(pixels: np.ndarray, resize: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    """A channel at a time, and as floats: only so does Pillow scale 16 bits."""
    planes = map(Image.fromarray, np.moveaxis(pixels, 2, 0).astype(np.float32))
    resized = np.dstack([np.asarray(resize(plane)) for plane in planes])
    return resized.round().clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype)


def _with_channels_of(form: Format, frame: Frame) -> Frame:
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


def _saved_animation(frames: Iterator[Frame], plays: int, encoding: Encoding) -> io.BytesIO:
    """Pillow's WebP and AVIF writers want all frames at once, but take them from an open file."""
    import tempfile

    from PIL.PngImagePlugin import PngImageFile

    from .avif import set_plays
    from .png import write_apng

    first = next(frames)
    bare = (replace(frame, metadata=Metadata()) for frame in itertools.chain([first], frames))
    with tempfile.TemporaryFile() as spool:
        durations = write_apng(spool, bare, plays)
        spool.seek(0)
        options = {"save_all": True, "duration": durations, "loop": min(plays, _MOST_WEBP_PLAYS)}
        encoded = _saved(PngImageFile(spool), first.metadata, encoding, **options)
    if encoding.form is formats.AVIF:
        set_plays(encoded, plays)
    return encoded


def _saved(
    image: Image.Image, metadata: Metadata, encoding: Encoding, **options: object
) -> io.BytesIO:
    form, quality = encoding.form, encoding.quality
    if form is formats.JPEG:
        options["subsampling"] = "4:4:4" if quality >= 90 else "4:2:0"
    elif form is formats.WEBP:
        options["lossless"] = quality == 100
    if metadata != Metadata():
        from .metadata import pillow_options

        options |= pillow_options(metadata, is_jpeg=form is formats.JPEG)
    with _memory_file() as file:
        image.save(file, form.name, quality=quality, **options)
        length = file.tell()
        file.write(b"?")  # fails if a limit on files' sizes has cut Pillow's last write short
        file.seek(0)
        return io.BytesIO(file.read(length))


def _memory_file() -> IO[bytes]:
    """Pillow lets other threads run only while it encodes into a real file.

    That must not be on a disk, which can fill up: Pillow takes a short write for a whole one.
    """
    return open(os.memfd_create("ortc"), "w+b") if hasattr(os, "memfd_create") else io.BytesIO()
