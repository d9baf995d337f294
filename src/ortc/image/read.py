"""Opening any input as a stream of frames. Formats are recognised by content."""

import errno
import io
import itertools
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from .._files import naming
from ..errors import InvalidArgument, OrtError, blaming
from . import formats, tags
from .color import as_seen, device_mode, rgb_profile, srgb_transform
from .deep import read_16_bits
from .formats import HEAD_BYTES, Format
from .frames import Clip, Frame, Wanted, check_size
from .metadata import Metadata, read_metadata
from .piped import Pipe, split_pictures

log = logging.getLogger("ortc.image")

_RAW_REFUSAL = "it is a camera's RAW file: develop it to TIFF or JPEG first"
_PIPED_FRAME_SECONDS = 1 / 25  # as FFmpeg assumes
_SENSOR_DATA = 32803, 34892  # two values of the photometric tag


def read_picture(source: Path | bytes, name: str) -> Image.Image:
    """A file's first picture as a viewer shows it: upright, 8-bit sRGB, in mode RGB or RGBA."""
    if isinstance(source, Path) and not source.is_file():  # a pipe cannot seek
        source = source.read_bytes()
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        form = _recognise(file.read(HEAD_BYTES), name)
        if form.is_video:
            raise InvalidArgument(f"{name} is a video, not a picture")
        with _decoding(name, form):
            return as_seen(_open(file, form))


@contextmanager
def open_clip(source: Path | None, name: str, wanted: Wanted) -> Iterator[Clip]:
    """Open a file, or stdin for None. A bad input raises InvalidArgument, now or at its frame."""
    if source and source.is_file():
        with source.open("rb") as file, _open_file(file, name, wanted) as clip:
            yield clip
        return
    with ExitStack() as stack:
        pipe = Pipe(stack.enter_context(_open_stream(source)))
        with naming(name):
            form = _recognise(pipe.peek(0, HEAD_BYTES), name)
        if form.is_video:
            yield stack.enter_context(_open_file(stack.enter_context(_spooled(pipe)), name, wanted))
        else:
            yield _piped_clip(split_pictures(pipe, name), name, wanted)


@contextmanager
def _open_file(file: IO[bytes], name: str, wanted: Wanted) -> Iterator[Clip]:
    file.seek(0)
    form = _recognise(file.read(HEAD_BYTES), name)
    if form.is_video:
        from .video.source import open_video

        with open_video(file, form, name, wanted) as clip:
            yield clip
    else:
        yield _picture_clip(file, name, wanted)


def _open_stream(source: Path | None) -> IO[bytes]:
    """Unbuffered, so that a read returns what has come, and holds no lock while it waits."""
    if source:
        return source.open("rb", buffering=0)
    if sys.stdin is None:
        raise OSError(errno.EBADF, "it is closed", "standard input")
    return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)


@contextmanager
def _spooled(pipe: Pipe) -> Iterator[IO[bytes]]:
    """A video's index can be at its end, so a piped one goes to a temporary file first."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        with naming(tempfile.gettempdir()):
            file.writelines(pipe.chunks())
            file.flush()
        yield file


def _recognise(head: bytes, name: str) -> Format:
    form = formats.recognise(head)
    has_raw_name = Path(name).suffix.lower() in formats.RAW_EXTENSIONS
    if re.match(formats.RAW_SIGNATURE, head, re.DOTALL) or (
        has_raw_name and form in (None, formats.TIFF)
    ):
        raise InvalidArgument(f"{name}: {_RAW_REFUSAL}")
    if not head:
        raise InvalidArgument(f"{name} is not a picture: it is empty")
    if not form:
        raise InvalidArgument(
            f"{name} is not a picture (PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP, GIF) "
            "or a video (MP4, MOV, WebM, MKV)"
        )
    with blaming(name):
        formats.require_extra(form)
    return form


@contextmanager
def _decoding(name: str, form: Format) -> Iterator[None]:
    """Pillow's decoders raise many kinds of error for a bad file."""
    damaged = f"{name} is a damaged or cut-off {form.name} file"
    try:
        yield
    except (OrtError, Image.DecompressionBombError) as error:
        raise InvalidArgument(f"{name}: {error}") from error
    except UnidentifiedImageError as error:
        raise InvalidArgument(f"{damaged}, or a rare kind that Pillow cannot read") from error
    except MemoryError:
        raise
    except Exception as error:
        if re.search("(?i)out of memory|memory allocation|decoder error -9", str(error)):
            raise MemoryError from error
        if isinstance(error, OSError) and error.errno == errno.EIO:
            raise OSError(error.errno, error.strerror, name) from error
        raise InvalidArgument(f"{damaged}: {error}") from error


def _open(file: IO[bytes], form: Format) -> ImageFile.ImageFile:
    if form is formats.TIFF and _is_raw(file):
        raise InvalidArgument(_RAW_REFUSAL)
    image = Image.open(file, formats=[form.name])
    check_size(*image.size)
    if form is formats.TIFF:
        _mend_16_bit_planes(image)
    return image


def _mend_16_bit_planes(tiff: Any) -> None:
    """Pillow would read an uncompressed TIFF's 16-bit colour planes as 8-bit ones."""
    if 16 in tiff.tag_v2.get(Tag.BitsPerSample, ()) and tiff.mode in ("RGB", "RGBA"):
        order = "L" if tiff.tag_v2.prefix == b"II" else "B"
        for index, tile in enumerate(tiff.tile):
            if len(band := tile.args[0]) == 1:
                tiff.tile[index] = tile._replace(args=(f"{band};16{order}", *tile.args[1:]))


def _is_raw(file: IO[bytes]) -> bool:
    """A DNG, a sensor's values, or a thumbnail with the real picture in a directory below it."""
    found, order = tags.read_tags(file)
    sensor_data = [tags.numbers(tags.SHORT, order, kind) for kind in _SENSOR_DATA]
    return (
        Tag.DNGVersion in found
        or found.get(Tag.PhotometricInterpretation) in sensor_data
        or (
            Tag.SubIFDs in found
            and found.get(Tag.NewSubfileType) == tags.numbers(tags.LONG, order, 1)
        )
    )


def _picture_clip(file: IO[bytes], name: str, wanted: Wanted) -> Clip:
    file.seek(0)
    form = _recognise(file.read(HEAD_BYTES), name)
    with _decoding(name, form):
        image = _open(file, form)
        # An MPO's other frames are previews or depth maps.
        count = getattr(image, "n_frames", 1) if form.animates or form is formats.TIFF else 1
        if count == 1 or not (form.animates and wanted.animation):
            if count > 1:
                log.warning("%s has %d frames or pages: the first is used", name, count)
            return Clip(_still([image], file, name, form, wanted), size=image.size)
    plays = image.info.get("loop", 0 if form is formats.AVIF else 1)
    if form is formats.GIF and image.info.get("loop"):  # GIF counts repeats, not plays
        plays += 1
    # An animated PNG can begin with a still for viewers that don't animate.
    indices = range(1 if image.info.get("default_image") else 0, count)

    def frames() -> Iterator[Frame]:
        time = 0.0
        for index in indices:
            with _decoding(name, form):
                image.seek(index)
                check_size(*image.size)
                with _canvas_kept(image):
                    frame = _frame(image, None, wanted)
            duration = image.info.get("duration", 0) / 1000
            yield replace(frame, time=time, duration=duration)
            time += duration

    return Clip(frames(), len(indices), plays, is_animation=True)


def _still(
    images: list[ImageFile.ImageFile], file: IO[bytes], name: str, form: Format, wanted: Wanted
) -> Iterator[Frame]:
    """Decodes when asked, and keeps neither the image nor its frame alive after that."""
    with _decoding(name, form):
        frames = [_frame(images.pop(), file, wanted)]
    yield frames.pop()


def _piped_clip(files: Iterator[bytes], name: str, wanted: Wanted) -> Clip:
    first = _picture_clip(io.BytesIO(next(files)), name, wanted)

    def frames() -> Iterator[Frame]:
        clip, time = first, 0.0
        for number in itertools.count(2):
            for frame in clip.frames:
                duration = frame.duration if clip.is_animation else _PIPED_FRAME_SECONDS
                yield replace(frame, time=time, duration=duration)
                time += duration
            with naming(name):
                data = next(files, None)
            if data is None:
                return
            clip = _picture_clip(io.BytesIO(data), f"picture {number} of {name}", wanted)

    return replace(first, frames=frames(), count=first.count if first.is_animation else None)


def _frame(image: ImageFile.ImageFile, file: IO[bytes] | None, wanted: Wanted) -> Frame:
    """`file` is None for an animation, which has 8 bits and is no TIFF."""
    # Pixels stay in their own colour space if its profile goes with them.
    keeps_profile = wanted.metadata or (wanted.depth == 16 and srgb_transform(image))
    profile = rgb_profile(image) if keeps_profile and wanted.profile else b""
    if wanted.depth == 16 and file:
        pixels = read_16_bits(image, file, to_srgb=not profile)
    else:
        pixels = np.asarray(as_seen(image, to_srgb=not profile))
        if wanted.depth == 16:
            pixels = pixels * np.uint16(257)
    metadata = read_metadata(image, file, profile) if wanted.metadata else Metadata(profile=profile)
    return Frame(pixels, metadata=metadata, was_grey=device_mode(image) == "L")


@contextmanager
def _canvas_kept(image: Any) -> Iterator[None]:
    """Loading a PNG frame draws on the canvas that Pillow keeps to undo that frame."""
    canvas = getattr(image, "_prev_im", None) if image.format == "PNG" else None
    copy = canvas.copy() if canvas else None
    yield
    if copy:
        image._prev_im = copy  # noqa: SLF001 (Pillow has no public way)
