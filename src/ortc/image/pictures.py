"""Decoding a picture file with Pillow: a still, the pages of a TIFF, or an animation."""

import errno
import itertools
import logging
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import InvalidArgument, OrtError
from . import formats
from .color import as_seen, device_mode, rgb_profile, srgb_transform
from .formats import Format
from .frames import USUAL_RATE, Clip, Frame, Metadata, Wanted, check_size
from .tags import MP_ENTRIES

log = logging.getLogger("ortc.image")

# What a phone's photo can have after it, by the words in its XMP.
_EXTRAS = {
    rb"(MotionPhoto|MicroVideo)(=.|>)1": "video",
    rb"hdr-gain-map|HDRGainMap": "HDR gain map",
}


def picture_clip(file: IO[bytes], form: Format, name: str, wanted: Wanted) -> Clip:
    """Reads only the header. A bad file raises InvalidArgument, now or at its frame."""

    def once(decode: Callable[[], Frame]) -> Iterator[Frame]:
        """The generator holds neither the image nor its frame, which can be large."""
        with _decoding(name, form):
            yield decode()

    with _decoding(name, form):
        if form is formats.TIFF:
            from .pages import Pages

            pages = Pages(file)
            size, count = pages.open(0)[0].size, len(pages)
            check_size(*size)
            frames = once(lambda: _frame(*pages.open(0), name, wanted))
            if count > 1 and wanted.pages:
                later = _later_pages(pages.open, count, name, wanted)
                return Clip(itertools.chain(frames, later), size, count)
        else:
            image = _open(file, form)
            size, count = image.size, _count(image)
            if count > 1 and form.animates:
                animation = _animation(image, file, form, name, wanted)
                if wanted.animation:
                    return animation
                frames, count = itertools.islice(animation.frames, 1), animation.count or 1
            else:
                frames = once(lambda: _frame(_open(file, form), file, name, wanted))
    if count > 1:
        log.warning("%s has %d frames or pages: the first is used", name, count)
    elif wanted.is_part:
        log.warning("%s is a still, to which `start` and `end` don't apply", name)
    return Clip(frames, size)


@contextmanager
def _decoding(name: str, form: Format) -> Iterator[None]:
    """Pillow's decoders raise many kinds of error for a bad file."""
    damaged = f"{name} is a damaged or cut-off {form.name} file"
    try:
        yield
    except (OrtError, Image.DecompressionBombError) as error:
        raise InvalidArgument(f"{name}: {error}") from error
    except (UnidentifiedImageError, SyntaxError) as error:
        raise InvalidArgument(f"{damaged}, or a rare kind that Pillow cannot read") from error
    except MemoryError:
        raise
    except Exception as error:
        if re.search("(?i)out of memory|memory allocation|decoder error -9", str(error)):
            raise MemoryError from error
        if isinstance(error, OSError) and error.errno == errno.EIO:
            raise OSError(error.errno, error.strerror, name) from error
        raise InvalidArgument(f"{damaged}: {error}") from error


def _open(file: IO[bytes], form: Format) -> Image.Image:
    # `Image.open` would import the readers of five formats, which delays a short job.
    if form is not formats.HEIF:
        import_module(f"PIL.{'WebP' if form is formats.WEBP else form.name.title()}ImagePlugin")
    file.seek(0)
    image: Image.Image = Image.OPEN[form.name][0](file, "")
    check_size(*image.size)
    if form is formats.PNG:
        from .png import note_color_space

        note_color_space(image, file)
    elif form in (formats.AVIF, formats.HEIF):
        from .avif import note_properties

        note_properties(image, file)
    elif form is formats.GIF:
        from .gif import note_aspect

        note_aspect(image, file)
    return image


def _count(image: Any) -> int:
    """An MPO's other frames are previews or maps, unless it is a 3D photo or a panorama."""
    if image.format != "MPO":
        return getattr(image, "n_frames", 1)
    kinds = [entry["Attribute"]["MPType"] for entry in image.mpinfo[MP_ENTRIES]]
    return 1 + sum(kind.startswith("Multi-Frame") for kind in kinds[1:])


def _later_pages(
    open_page: Callable[[int], tuple[Image.Image, IO[bytes]]], count: int, name: str, wanted: Wanted
) -> Iterator[Frame]:
    for index in range(1, count):
        page = f"page {index + 1} of {name}"
        try:
            with _decoding(page, formats.TIFF):
                frame = _frame(*open_page(index), page, wanted)
        except InvalidArgument as error:
            log.warning("%s; that page is left out", error)
        else:
            yield frame


def _animation(image: Any, file: IO[bytes], form: Format, name: str, wanted: Wanted) -> Clip:
    from .timing import in_turn, wanted_part

    count, plays = image.n_frames, image.info.get("loop", 1)
    pictures = _pillows_frames(image)
    if form is formats.PNG:
        from .apng import composed

        pictures, count = composed(image, file), count - bool(image.info.get("default_image"))
    elif form is formats.AVIF:
        from .avif import read_plays

        plays = read_plays(file)
    elif form is formats.GIF:
        from .gif import is_ever_cleared, with_alpha

        pictures = with_alpha(pictures) if is_ever_cleared(file) else pictures
        plays += bool(image.info.get("loop"))  # GIF counts repeats, not plays

    def frames() -> Iterator[Frame]:
        with _decoding(name, form):
            first = None
            for picture, time, duration in wanted_part(in_turn(pictures), wanted):
                if first:
                    frame = replace(
                        first, pixels=_pixels(picture, None, first.metadata.profile, wanted)
                    )
                else:
                    frame = first = _frame(picture, None, name, wanted)
                yield replace(frame, time=time, duration=duration)

    return Clip(frames(), image.size, count, plays, is_animation=True)


def _pillows_frames(animation: Any) -> Iterator[tuple[Image.Image, float]]:
    for index in range(animation.n_frames):
        animation.seek(index)
        check_size(*animation.size)
        animation.load()  # WebP and AVIF tell the duration only now
        yield animation, animation.info.get("duration", 0)


def _frame(image: Image.Image, file: IO[bytes] | None, name: str, wanted: Wanted) -> Frame:
    """`file` is None for an animation, which has 8 bits and is no TIFF."""
    check_size(*image.size)
    # Pixels stay in their own colour space if its profile goes with them.
    keeps_profile = wanted.metadata or (wanted.depth == 16 and srgb_transform(image))
    profile = rgb_profile(image) if keeps_profile and wanted.profile else b""
    pixels = _pixels(image, file, profile, wanted)
    metadata = Metadata(profile=profile)
    if wanted.metadata or _has_oblong_pixels(image):
        from .metadata import read_metadata, resolution

        metadata = read_metadata(image, file) if wanted.metadata else Metadata()
        metadata = replace(metadata, dpi=resolution(image, file), profile=profile)
    _name_what_is_lost(image, name)
    return Frame(pixels, 0, 1 / USUAL_RATE, metadata, was_grey=device_mode(image) == "L")


def _pixels(
    image: Image.Image, file: IO[bytes] | None, profile: bytes, wanted: Wanted
) -> np.ndarray:
    if wanted.depth == 8:
        return np.asarray(as_seen(image, to_srgb=not profile))
    from .deep import read_16_bits

    return read_16_bits(image, file, to_srgb=not profile)


def _has_oblong_pixels(image: Image.Image) -> bool:
    """Some viewers stretch them and some don't, so a result says the same if it can."""
    x, y = (
        image.info.get("dpi") or image.info.get("aspect") or image.info.get("jfif_density", (1, 1))
    )
    return not math.isclose(x, y, rel_tol=0.01)


def _name_what_is_lost(image: Image.Image, name: str) -> None:
    if (space := image.info.get("color_space")) and space.is_hdr:
        log.warning("%s is HDR, and is converted to ordinary colours (SDR)", name)
    xmp = image.info.get("xmp")
    for words, extra in _EXTRAS.items():
        if isinstance(xmp, bytes) and re.search(words, xmp):
            log.warning("the %s in a photo is left out: it would not match the result", extra)
