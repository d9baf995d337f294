"""A sheet of one picture under each recipe that a model could have, to choose from by eye."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..errors import InvalidArgument
from ..image.frames import in_color
from ..image.planes import HeightWidth, resized, shrunk, with_depth
from ..recipe.describe import PictureModel, Recipe, describe
from ..recipe.overrides import Take, has_input_scale, mentioned
from ..recipe.ports import picture_outputs
from ..recipe.result import picture_sides
from ..recipe.scales import BYTES, IMAGENET, SIGNED, UNIT, Scale
from .check import check_cutout
from .options import StyleOptions

log = logging.getLogger("ortc.style")

WORKING_SIDE = 768
_CELL, _CAPTION, _COLUMNS = 384, 56, 5
_MOST = 30
_SCALES = UNIT, BYTES, SIGNED, IMAGENET, Scale(-0.5, 0.5)
_ORDERS = "rgb", "bgr"
_Keywords = dict[str, Any]


def candidates(model: PictureModel, options: StyleOptions) -> dict[str, Recipe]:
    """By the keywords that give them. What the user has given stays as it is."""
    readings = list(_readings(model, options))
    scales: list[_Keywords] = [{}] if has_input_scale(options) else [s.keywords() for s in _SCALES]
    orders: list[_Keywords] = [{}] if options.channels else [{"channels": c} for c in _ORDERS]
    if len(readings) * len(scales) * len(orders) > _MOST:
        orders = [{}]
    if len(readings) * len(scales) > _MOST:
        scales = [{}]
    found, failures = {}, []
    for reading, order, scale in itertools.product(readings[:_MOST], orders, scales):
        for keywords in reading | scale | order, reading | scale:  # a grey model has no order
            try:
                recipe = describe(model, replace(options, **keywords), options.cutout)
                if options.cutout:
                    check_cutout(recipe)
            except InvalidArgument as error:
                failures.append(error)
            else:
                found[mentioned(keywords)] = recipe
                break
    if not found:
        raise failures[-1]
    return found


def _readings(model: PictureModel, options: StyleOptions) -> Iterator[_Keywords]:
    """Each output, and each way to read its channels."""
    outputs, take = picture_outputs(model.info.outputs), Take.parse(options.take or "")
    if take.channels or not outputs:
        yield {}
        return
    for output in [value for value in model.info.outputs if value.name == take.name] or outputs:
        name = output.name if outputs[1:] or take.name else ""
        whole = {"take": name} if name else {}
        yield whole
        count, *_ = picture_sides(output.shape or (), False) or [None]
        if count == 2 and not options.result:
            yield whole | {"result": "ab"}
        if count == 1 and not (options.result or options.cutout or outputs[1:]):
            yield whole | {"result": "depth"}
        if isinstance(count, int) and 4 < count <= 16:
            yield from ({"take": f"{name}[{first}:{first + 3}]"} for first in range(count - 2))


def sheet_size(photo: HeightWidth, count: int) -> HeightWidth:
    height = _cell_size(photo)[0] + _CAPTION
    return math.ceil(count / _COLUMNS) * height, min(count, _COLUMNS) * _CELL


def _cell_size(photo: HeightWidth) -> HeightWidth:
    return shrunk((photo[0] * _CELL, photo[1] * _CELL), _CELL - 8)


def sheet(photo: np.ndarray, results: Mapping[str, Callable[[], np.ndarray]]) -> np.ndarray:
    """RGB, with each result above its caption. A recipe that fails leaves its place empty."""
    size, font = _cell_size(photo.shape[:2]), ImageFont.load_default(14)
    page = Image.new("RGB", sheet_size(photo.shape[:2], len(results))[::-1], "gainsboro")
    for index, (caption, result) in enumerate(results.items()):
        row, column = divmod(index, _COLUMNS)
        left, top = column * _CELL + 4, row * (size[0] + _CAPTION) + 4
        log.info("row %d, column %d: %s", row + 1, column + 1, caption)
        try:
            pixels = in_color(with_depth(resized(result(), size), np.dtype("u1")))
            page.paste(Image.fromarray(pixels), (left, top))
        except InvalidArgument:
            caption += " (no result)"
        lines = [""]
        for word in caption.replace(" --", "\0--").replace("` `", "\0").strip("`").split("\0"):
            if lines[-1] and font.getlength(f"{lines[-1]} {word}") > _CELL - 8:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".lstrip()
        ImageDraw.Draw(page).text((left, top + size[0]), "\n".join(lines), "black", font, spacing=2)
    return with_depth(np.array(page), photo.dtype)
