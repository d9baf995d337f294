"""Argument types and groups of flags that commands share."""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidArgument
from .terminal import note

if TYPE_CHECKING:
    from ..runtime.providers import Choice
    from ..tester import Inputs


def number(
    kind: Callable[[str], Any], low: float, high: float = sys.float_info.max
) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        bounds = f"from {low} to {high}" if high < sys.float_info.max else f"of at least {low}"
        what = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {what} {bounds}, got {text!r}")

    return parse


def value_range(text: str) -> tuple[float, float]:
    bound = r"(-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?)"
    match = re.fullmatch(rf"{bound}(?::|-|\.\.){bound}", text)
    if not match or float(match[1]) > float(match[2]):
        raise argparse.ArgumentTypeError(f"expected LOW:HIGH, such as 0:1 or -1:1, got {text!r}")
    return float(match[1]), float(match[2])


def provider(text: str) -> "Choice":
    """NAME, or NAME:KEY=VALUE,KEY=VALUE."""
    if not (match := re.fullmatch(r"(.+?):(\w+=.*)", text)):
        return text
    settings = (setting.partition("=") for setting in re.split(r",(?=\w+=)", match[2]))
    return match[1], {key: value for key, _, value in settings}


def _shape(text: str) -> list[int]:
    sizes = text.strip("[]() ")
    return [number(int, 0)(size) for size in re.split("[,x]", sizes)] if sizes else []


def _named(parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def parse_pair(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        if not name:
            raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
        return name, parse(value)

    return parse_pair


def files(texts: list[str]) -> dict[str | int, Path]:
    """[NAME=]FILE, by name or else by position."""
    found: dict[str | int, Path] = {}
    for position, text in enumerate(texts):
        name, _, file = text.partition("=")
        if Path(text).exists() or not file:
            found[position] = Path(text)
        elif name in found:
            raise InvalidArgument(f"{name!r} is given twice")
        else:
            found[name] = Path(file)
    return found


def add_input_flags(parser: argparse.ArgumentParser, default_seed: str) -> None:
    group = parser.add_argument_group("inputs; each flag but --seed may be repeated")
    repeatable: list[tuple[list[str], str, Callable[[str], Any], str]] = [
        (["-i", "--input"], "[NAME=]FILE", str, "a .pb or .npy file, or a picture"),
        (["-s", "--dimension"], "NAME=SIZE", _named(number(int, 0)), "a named dimension (else 1)"),
        (["--shape"], "NAME=1,3,...", _named(_shape), "an input's shape"),
        (
            ["--range"],
            "NAME=LOW:HIGH",
            _named(value_range),
            "an input's values, both ends included",
        ),
    ]
    for flags, metavar, parse, meaning in repeatable:
        group.add_argument(
            *flags, metavar=metavar, type=parse, action="append", default=[], help=meaning
        )
    group.add_argument("--seed", type=number(int, 0), help=f"default: {default_seed}")


def inputs(args: argparse.Namespace) -> "Inputs":
    from ..tester import Inputs

    return Inputs(
        given=files(args.input),
        dimensions=dict(args.dimension),
        shapes=dict(args.shape),
        ranges=dict(args.range),
        seed=args.seed,
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    meaning = "cpu (default), cuda, cuda:device_id=1, ...; may be repeated; all is each usable one"
    add("-p", "--provider", type=provider, action="append", help=meaning)
    add("-n", "--runs", type=number(int, 1), help="timed runs (default 10)")
    add("--threads", type=number(int, 1, 1024), help="the runtime's threads (default: one a core)")
    add("--atol", type=number(float, 0), help="absolute tolerance (default 1e-3)")
    add("--rtol", type=number(float, 0), help="relative tolerance (default 1e-3; 1.7e-2 on a GPU)")
    add_json_flag(parser)


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def providers(args: argparse.Namespace) -> list["Choice"]:
    from ..runtime.probe import check_providers

    chosen: list[Choice] = args.provider or ["cpu"]
    if "all" not in chosen:
        return chosen
    reasons = check_providers()
    usable = [name for name in reversed(reasons) if not reasons[name]]
    note(f"note: all is {', '.join(usable)}; `ortc providers` says why the others cannot load")
    return [*usable, *(choice for choice in chosen if choice not in ["all", *usable])]
