"""The flags of ortc-style that say how a model is run, and what is made of its result."""

import argparse
from pathlib import Path

from .arguments import number, value_range

# The keywords of Styler that have a flag of the same name, and then the others.
_SAME = "channels output_range take feed size tile strength keep_colors cutout keep_metadata depth"
KEYWORDS = [*_SAME.split(), "value_range", "rewrite"]
FLAGS = {name: "--" + name.replace("_", "-") for name in [*_SAME.split(), "quality"]} | {
    "value_range": "--range",
    "size=None": "--size full",
    "rewrite=False": "--no-rewrite",
}


def _size(text: str) -> int | str | None:
    if text == "auto":
        return text
    return None if text == "full" else int(number(int, 1)(text))


def _tile(text: str) -> int | str:
    return text if text == "off" else int(number(int, 16)(text))


def _feed(text: str) -> tuple[str, float | Path]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"expected INPUT=NUMBER or INPUT=PICTURE, got {text!r}")
    for kind in int, float:
        try:
            return name, kind(value)
        except ValueError:
            pass
    return name, Path(value).expanduser()  # not every shell expands a ~ after a =


def add_styler_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the result").add_argument
    add(
        "--strength",
        type=number(float, 0, 1),
        default=1.0,
        metavar="0..1",
        help="0 is the original, 1 (default) all style",
    )
    add("--keep-colors", action="store_true", help="take only the brightness from the style")
    add("--cutout", action="store_true", help="make the model's mask the picture's transparency")
    add(
        "--size",
        type=_size,
        default="auto",
        metavar="N|full",
        help="longest side to work at (default: full for tiles and upscalers, else 2048)",
    )
    add("--tile", type=_tile, metavar="N|off", help="work in tiles of this side, or in none")

    add = parser.add_argument_group("the model; most need none of these").add_argument
    add(
        "--channels",
        type=str.lower,
        choices=["rgb", "bgr", "gray", "rgba", "bgra"],
        help="its channel order",
    )
    add(
        "--range",
        dest="value_range",
        type=value_range,
        metavar="LOW:HIGH",
        help="its values: 0:255, 0:1, -1:1, 16:235",
    )
    add("--output-range", type=value_range, metavar="LOW:HIGH", help="its result's, if they differ")
    add("--take", metavar="OUTPUT", help="which of its outputs is the picture")
    add(
        "--feed",
        type=_feed,
        action="append",
        default=[],
        metavar="INPUT=NUMBER|PICTURE",
        help="the value of a further input; may be repeated",
    )
    add(
        "--no-rewrite",
        dest="rewrite",
        action="store_false",
        help="on the CPU, use only the runtime's own kernels",
    )
