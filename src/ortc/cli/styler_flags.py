"""The flags of ortc-style that say how a model is run, and what is made of its result."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument
from ..recipe.overrides import CHANNELS, KINDS
from ..recipe.scales import numbers
from ..style.options import StyleOptions
from .terminal import as_flags


def given(args: argparse.Namespace, options: type) -> dict[str, Any]:
    """The fields of a dataclass that the command line gives."""
    names = {option.name for option in fields(options)}
    return {name: value for name, value in vars(args).items() if name in names}


def flags_of(parser: argparse.ArgumentParser) -> dict[str, str]:
    """The flag for each keyword that the library's messages name."""
    actions = parser._actions  # noqa: SLF001 (argparse has no other way to list them)
    flags = {action.dest: action.option_strings[-1] for action in actions if action.option_strings}
    return flags | {"size=None": "--size full"}


def _checked(keyword: str, read: Callable[[str], object], text: str) -> object:
    """A bad value is wrong usage, in the library's words."""
    value: Any = text
    with suppress(ValueError):
        value = read(text)
    try:
        StyleOptions(**{keyword: value})
    except InvalidArgument as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return value


def _size(text: str) -> int | None:
    return None if text == "full" else int(text)


def _feed(text: str) -> tuple[str, tuple[float, ...] | Path]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"expected INPUT=NUMBERS or INPUT=FILE, got {text!r}")
    try:
        return name, numbers(value)
    except ValueError:
        return name, Path(value).expanduser()  # not every shell expands a ~ after a =


def add_styler_flags(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given is left out, so that `Styler`'s own default holds."""
    unset = argparse.SUPPRESS
    result = parser.add_argument_group("the result", argument_default=unset)
    model = parser.add_argument_group("the model; most need none of these", argument_default=unset)

    def add(
        group: Any,
        flag: str,
        metavar: str,
        text: str,
        read: Callable[[str], object] = str,
        dest: str = "",
    ) -> None:
        dest = dest or flag[2:].replace("-", "_")
        group.add_argument(
            flag, dest=dest, type=partial(_checked, dest, read), metavar=metavar, help=text
        )

    add(result, "--strength", "0..1", "0 is the original, 1 (default) all style", float)
    switch = partial(result.add_argument, action="store_true")
    switch("--keep-colors", help="take only the brightness from the style")
    switch("--cutout", help="make the model's mask the picture's transparency")
    add(result, "--background", "COLOUR", "what lies under transparency: white, 00b140, ...")
    add(result, "--scale", "F", "make the result F times the input's size", float)
    add(result, "--fit", "WxH", "make the result the largest that fits in this")
    add(result, "--size", "N|full", "the longest side that the network works at", _size)
    add(result, "--tile", "N|off", "work in tiles of this side, or in none", int)

    model.add_argument(
        "--candidates",
        action="store_const",
        const=as_flags,
        help="write a sheet of the picture under each plausible choice of the flags below",
    )
    add(model, "--channels", "ORDER", f"its channels: {', '.join(CHANNELS)}", str.lower)
    add(model, "--range", "LOW:HIGH", "its values: 0:255, 0:1, -1:1, ...", dest="value_range")
    add(model, "--normalize", "imagenet|MEAN/STD", "take a mean off its input, and divide")
    add(model, "--output-range", "LOW:HIGH", "its result's values, if they differ")
    add(model, "--result", "KIND", f"what it gives: {', '.join(KINDS)}", str.lower)
    add(model, "--take", "OUTPUT", "an output, some channels or a class: NAME, NAME[4:7], [15]")
    model.add_argument(
        "--feed",
        type=_feed,
        action="append",
        default=[],
        metavar="INPUT=VALUE",
        help="for a further input: 4, 0,1,0, a picture or an .npy file; may be repeated",
    )
    model.add_argument(
        "--no-rewrite",
        dest="rewrite",
        action="store_false",
        help="on the CPU, use only the runtime's own kernels",
    )
