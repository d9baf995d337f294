"""Encoding pictures."""

import io
import zlib
from typing import Any, NamedTuple

from PIL import Image

from ..errors import InvalidArgument
from .read import Picture, enable_heif


class Format(NamedTuple):
    name: str
    extensions: str
    has_alpha: bool = True
    animates: bool = False
    longest_side: int = 2**31 - 1


FORMATS = {
    extension: form
    for form in [
        Format("PNG", ".png .apng", animates=True),
        Format("JPEG", ".jpg .jpeg .jpe .jfif .mpo", has_alpha=False, longest_side=65500),
        Format("WEBP", ".webp", animates=True, longest_side=16383),
        Format("AVIF", ".avif", animates=True, longest_side=32768),
        Format("HEIF", ".heic .heif"),
        Format("TIFF", ".tif .tiff"),
        Format("BMP", ".bmp", has_alpha=False),
        Format("GIF", ".gif", animates=True, longest_side=65535),
    ]
    for extension in form.extensions.split()
}


def format_for(extension: str) -> Format:
    if extension.lower() not in FORMATS:
        known = " ".join(dict.fromkeys(form.extensions.split()[0] for form in FORMATS.values()))
        raise InvalidArgument(f"the output needs one of the extensions {known}, not {extension!r}")
    form = FORMATS[extension.lower()]
    if form.name == "HEIF":
        enable_heif()
    return form


def check_fits(picture: Picture, form: Format) -> None:
    if max(picture.frames[0].size) > form.longest_side:
        raise InvalidArgument(f"{form.name} holds at most {form.longest_side} px a side: use .png")


def on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _for_gif(image: Image.Image) -> Image.Image:
    """GIF's transparency is all or nothing, and takes one of the 256 colours."""
    if not image.has_transparency_data:
        return image
    indexed = on_white(image).quantize(255)
    indexed.putpalette([*(indexed.getpalette() or []), *[255] * 768][:768])
    indexed.paste(255, mask=image.getchannel("A").point(lambda alpha: 255 * (alpha < 128)))
    indexed.info["transparency"] = 255
    return indexed


def _options(picture: Picture, form: Format, quality: int) -> dict[str, Any]:
    by_format: dict[str, dict[str, Any]] = {
        # On photographs, run-length matching is as small as the default, in under half the time.
        "PNG": {"compress_type": zlib.Z_RLE},
        "JPEG": {"quality": quality, "subsampling": "4:4:4" if quality >= 90 else "4:2:0"},
        "WEBP": {"quality": quality, "lossless": quality == 100},
        "AVIF": {"quality": quality},
        "HEIF": {"quality": quality},
        "TIFF": {"compression": "tiff_adobe_deflate"},
    }
    options = by_format.get(form.name, {})
    if len(picture.frames) > 1:
        options |= {"save_all": True, "duration": [round(ms) for ms in picture.durations]}
        if form.name != "GIF":
            options["loop"] = picture.plays
        elif picture.plays != 1:
            options["loop"] = max(0, picture.plays - 1)
        if form.name == "GIF" and any(frame.has_transparency_data for frame in picture.frames):
            options["disposal"] = 2  # or a frame would show through the next
    return options


def encode(picture: Picture, form: Format, quality: int) -> bytes:
    check_fits(picture, form)
    frames = picture.frames
    if form.name == "GIF":
        frames = [_for_gif(frame) for frame in frames]
    elif not form.has_alpha:
        frames = [on_white(frame) for frame in frames]
    elif len({frame.mode for frame in frames}) > 1:
        frames = [frame.convert("RGBA") for frame in frames]
    file = io.BytesIO()
    frames[0].save(file, form.name, append_images=frames[1:], **_options(picture, form, quality))
    return file.getvalue()
