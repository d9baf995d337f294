"""A picture as a model's input: decoded to its layout, or as bytes that the model decodes."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from ..errors import InvalidArgument
from ..image.color import on_white
from ..image.pixels import CHANNELS, ELEMENTS, Range, choose_format, declared_range
from ..image.range_clues import BYTES
from ..image.read import read_picture
from ..types import TensorType, ValueInfo
from .result import log
from .subject import Subject


def check_encoded(data: bytes) -> None:
    """The extensions' decoder exits the process, or hangs, on what it cannot read."""
    read_picture(data, "it")
    with Image.open(io.BytesIO(data)) as image:
        if image.format not in ("PNG", "JPEG", "MPO") or image.mode == "CMYK":
            raise InvalidArgument(
                f"the model decodes PNG and RGB JPEG only, not {image.mode} {image.format}"
            )
        if image.format == "PNG":
            try:
                image.verify()  # decoding alone does not look at the checksums or the file's end
            except (OSError, SyntaxError) as error:
                raise InvalidArgument(f"it is a damaged or cut-off PNG file: {error}") from error


def random_png(random: np.random.Generator) -> np.ndarray:
    """The bytes of a PNG file of noise."""
    file = io.BytesIO()
    Image.fromarray(random.integers(0, 256, (224, 224, 3), np.uint8)).save(file, "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)


def to_tensor(
    data: bytes,
    value: ValueInfo,
    subject: Subject,
    channels: str | None,
    value_range: Range | None,
) -> np.ndarray:
    """The picture keeps its size where `value` leaves that free."""
    image = read_picture(data, "it")
    kind, shape = value.type, (None,) * 4 if value.shape is None else value.shape
    if not (isinstance(kind, TensorType) and kind.element in ELEMENTS and len(shape) in (3, 4)):
        raise InvalidArgument(f"it is a picture, which does not fit {value}")
    batched = shape if len(shape) == 4 else (1, *shape)
    if channels is not None and channels not in CHANNELS:
        raise InvalidArgument(f"`channels` is one of {', '.join(CHANNELS)}, not {channels!r}")
    value = replace(value, type=TensorType(kind.element, batched))
    if not (value_range or value.dtype == np.uint8 or declared_range(subject.info, value)):
        value_range = subject.picture_range(value) or BYTES
        note = "the picture for %r is scaled from %g to %g; `ranges` sets that"
        log.warning(note, value.name, *value_range)
    form = choose_format(subject.info, value, channels, value_range)

    image = (image if form.mode == "RGBA" else on_white(image)).convert(form.mode)
    height, width = (
        size if isinstance(size := batched[axis], int) else own
        for axis, own in zip(form.size_axes, image.size[::-1], strict=True)
    )
    pixels = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))
    tensor = form.to_tensor(pixels.reshape(height, width, -1))
    return tensor if len(shape) == 4 else tensor[0]
