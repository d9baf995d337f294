"""Opening any input as a stream of frames. Formats are recognised by content."""

import io
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from PIL import Image

from .._files import naming
from ..errors import InvalidArgument, blaming
from . import formats
from .formats import HEAD_BYTES, Format
from .frames import Clip, Frame, Wanted, to_image
from .pictures import picture_clip


def read_picture(source: Path | bytes, name: str) -> Image.Image:
    """A file's first picture as a viewer shows it: upright, 8-bit sRGB, in mode RGB or RGBA."""
    if isinstance(source, Path) and not source.is_file():  # a pipe cannot seek
        source = source.read_bytes()
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        form = _recognise(file.read(HEAD_BYTES), name)
        if form.is_video:
            raise InvalidArgument(f"{name} is a video, not a picture")
        return to_image(next(picture_clip(file, form, name, Wanted()).frames).pixels)


@contextmanager
def open_clip(source: Path | None, name: str, wanted: Wanted) -> Iterator[Clip]:
    """Open a file, or stdin for None. A bad input raises InvalidArgument, now or at its frame."""
    with ExitStack() as stack:
        file: IO[bytes]
        if source and source.is_file():
            file = stack.enter_context(source.open("rb"))
            form = _recognise(file.read(HEAD_BYTES), name)
        else:
            from .piped import Pipe, open_stream, split_pictures

            pipe = Pipe(stack.enter_context(open_stream(source)))
            with naming(name):
                form = _recognise(pipe.head(), name)
            if not form.is_video:
                yield _piped_clip(split_pictures(pipe, name), name, wanted)
                return
            file = stack.enter_context(pipe.spooled())
        if form.is_video:
            from .video.source import open_video

            yield stack.enter_context(open_video(file, form, name, wanted))
        else:
            yield picture_clip(file, form, name, wanted)


def _recognise(head: bytes, name: str) -> Format:
    form = formats.recognise(head)
    has_raw_name = Path(name).suffix.lower() in formats.RAW_EXTENSIONS
    if re.match(formats.RAW_SIGNATURE, head, re.DOTALL) or (
        has_raw_name and form in (None, formats.TIFF)
    ):
        raise InvalidArgument(f"{name}: {formats.RAW_REFUSAL}")
    if not head:
        raise InvalidArgument(f"{name} is not a picture: it is empty")
    if not form:
        raise InvalidArgument(
            f"{name} is not a picture (PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP, GIF) "
            "or a video (MP4, MOV, WebM, MKV, AVI, MTS, MPG, 3GP, FLV)"
        )
    with blaming(name):
        formats.require_extra(form)
    return form


def _piped_clip(files: Iterator[bytes], name: str, wanted: Wanted) -> Clip:
    from .timing import Timed, wanted_part

    def opened(data: bytes, name: str) -> Clip:
        form = _recognise(data[:HEAD_BYTES], name)
        return picture_clip(io.BytesIO(data), form, name, replace(wanted, start=0, end=math.inf))

    first = opened(next(files), name)

    def timed() -> Iterator[Timed[Frame]]:
        clip, time = first, 0.0
        for number in itertools.count(2):
            for frame in clip.frames:
                yield frame, time, frame.duration
                time += frame.duration
            with naming(name):
                data = next(files, None)
            if data is None:
                return
            clip = opened(data, f"picture {number} of {name}")

    part = wanted_part(timed(), wanted)
    frames = (replace(frame, time=time, duration=duration) for frame, time, duration in part)
    return replace(first, frames=frames, count=None)
