"""Picture files, and passing them through a model that changes nothing."""

import io
from functools import cache

import numpy as np
from PIL import Image

from ortc.style import Styler

from .networks import SAME


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


@cache
def styler(model=SAME, **options):
    return Styler(model, value_range=(0, 255), **options)


def converter(folder):
    """Gives `convert(source, name)`, from a path or bytes to a file in this folder."""

    def convert(source, name="out.png", quality=90, start=None, end=None, codec=None, **options):
        if isinstance(source, bytes):
            (folder / "in").write_bytes(source)
            source = folder / "in"
        choices = {"quality": quality, "start": start, "end": end, "codec": codec}
        styler(**options).style_file(source, folder / name, **choices)
        return folder / name

    return convert
