"""Argument types and groups of flags that commands share."""

import argparse
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidArgument
from ..recipe.overrides import CHANNELS
from ..recipe.scales import UNIT, normalized
from .terminal import note

if TYPE_CHECKING:
    from ..model.info import ModelInfo
    from ..runtime.providers.choose import Choice
    from ..tester import Inputs


# The library's messages name these keywords, and the commands show their flags instead.
FLAGS = {
    "atol": "--atol",
    "channels": "--channels",
    "dimensions": "-s",
    "given": "-i",
    "layers": "--layers",
    "max_slowdown": "--max-slowdown",
    "min_agreement": "--min-agreement",
    "min_cosine": "--min-cosine",
    "normalize": "--normalize",
    "optimizations": "--optimization",
    "output": "-o",
    "providers": "-p",
    "ranges": "--range",
    "rtol": "--rtol",
    "runs": "--runs",
    "shapes": "--shape",
    "threads": "--threads",
    "value_range": "--range",
}


class Last(argparse.Action):
    """A flag with one value. Given twice, it keeps the last, and says so."""

    def __call__(
        self, parser: object, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        earlier = vars(args).setdefault("given_flags", {})
        if earlier.setdefault(self.dest, value) != value:
            hint = f"; {flag} 1,2,4 gives a row for each" if isinstance(value, list) else ""
            note(f"note: {flag} is given more than once, and only the last counts{hint}")
        setattr(args, self.dest, value)


class ByName(argparse.Action):
    """A flag that collects NAME=VALUE pairs. For a name given twice, it keeps the last."""

    def __call__(
        self, parser: object, args: argparse.Namespace, pair: Any, flag: str | None = None
    ) -> None:
        earlier, (name, value) = getattr(args, self.dest) or {}, pair
        if earlier.get(name, value) != value:
            note(f"note: {flag} sets {name!r} more than once, and only the last counts")
        setattr(args, self.dest, {**earlier, name: value})


def number(
    kind: Callable[[str], Any], low: float, high: float = sys.float_info.max
) -> Callable[[str], Any]:
    """An argument type for an int or a float between two bounds."""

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
    """LOW:HIGH, also with a dash or two dots between them."""
    bound = r"(-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?)"
    match = re.fullmatch(rf"{bound}(?::|-|\.\.){bound}", text)
    if not match or float(match[1]) > float(match[2]):
        raise argparse.ArgumentTypeError(f"expected LOW:HIGH, such as 0:1 or -1:1, got {text!r}")
    return float(match[1]), float(match[2])


def _normalization(text: str) -> str:
    try:
        normalized(UNIT, text)
    except InvalidArgument as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def provider(text: str) -> "Choice":
    """NAME, or NAME:KEY=VALUE,KEY=VALUE."""
    if not (match := re.fullmatch(r"(.+?):(\w+=.*)", text)):
        return text
    settings = (setting.partition("=") for setting in re.split(r",(?=\w+=)", match[2]))
    return match[1], {key: value for key, _, value in settings}


def _shape(text: str) -> list[int]:
    sizes = text.strip("[]() ")
    return [number(int, 0)(size) for size in re.split("[,x]", sizes)] if sizes else []


def _several(parse: Callable[[str], int]) -> Callable[[str], list[int]]:
    return lambda text: list(dict.fromkeys(map(parse, text.split(","))))


def setting(text: str) -> tuple[str, str]:
    """KEY=VALUE. The value may be empty, or hold further signs."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    return key, value


def _percent(text: str) -> float:
    return float(number(float, 0)(text.removesuffix("%")))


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


def add_size_flags(parser: argparse.ArgumentParser, rows: bool = False) -> Callable[..., object]:
    """Start the group of input flags with -s and --shape. Returns its `add_argument`.

    With `rows`, -s takes a list of sizes.
    """
    add = parser.add_argument_group("inputs; flags with a NAME may be repeated").add_argument
    add_named = partial(add, action=ByName, default={})
    size, meaning = _named(number(int, 0)), "a named dimension"
    if rows:
        size, meaning = _named(_several(number(int, 0))), f"{meaning}; 1,8,32 gives a row for each"
    add_named("-s", "--dimension", metavar="NAME=SIZE", type=size, help=meaning)
    add_named("--shape", metavar="NAME=1,3,...", type=_named(_shape), help="an input's shape")
    return add


def sizes_for(
    model: object, info: "ModelInfo", args: argparse.Namespace
) -> tuple[dict[str, Any], dict[str, list[int]]]:
    """What -s and --shape set. Of several models, each takes the sizes that it has a name for."""
    from ..model.dimensions import dimension_names

    if len(args.models) == 1:
        return args.dimension, args.shape
    named = dimension_names(info.inputs)
    dimensions = {name: size for name, size in args.dimension.items() if name in named}
    shapes = {v.name: args.shape[v.name] for v in info.inputs if v.name in args.shape}
    for name in sorted({*args.dimension, *args.shape} - {*dimensions, *shapes}):
        note(f"note: {model} has no dimension or input {name!r}")
    return dimensions, shapes


def add_input_flags(parser: argparse.ArgumentParser, default_seed: str, rows: bool = False) -> None:
    """The flags that `inputs` reads."""
    add = add_size_flags(parser, rows)
    meaning = "a .pb, .npy or .npz file, a picture, or a folder of samples"
    add("-i", "--input", metavar="[NAME=]FILE", action="append", default=[], help=meaning)
    bounds, meaning = _named(value_range), "an input's values, both ends included"
    add("--range", metavar="NAME=LOW:HIGH", type=bounds, action=ByName, default={}, help=meaning)
    add("--channels", type=str.lower, choices=[*CHANNELS], help="a picture's order in the model")
    meaning = "take a mean off a picture, and divide"
    add("--normalize", metavar="imagenet|MEAN/STD", type=_normalization, help=meaning)
    add("--seed", type=number(int, 0), help=f"default: {default_seed}")


def inputs(args: argparse.Namespace) -> "Inputs":
    """What the flags of `add_input_flags` ask for."""
    from ..tester import Inputs

    return Inputs(
        given=files(args.input),
        dimensions=args.dimension,
        shapes=args.shape,
        ranges=args.range,
        seed=args.seed,
        channels=args.channels,
        normalize=args.normalize,
    )


def add_tolerance_flags(parser: argparse.ArgumentParser) -> None:
    """--atol and --rtol."""
    add = parser.add_argument
    add("--atol", type=number(float, 0), help="absolute tolerance (default: up to 1e-3)")
    add("--rtol", type=number(float, 0), help="relative tolerance (default 1e-3; 1.7e-2 on a GPU)")


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `ortc test` and `ortc bench` share."""
    add = parser.add_argument
    meaning = "cpu (default), cuda, cuda:device_id=1, ...; may be repeated; all is each usable one"
    add("-p", "--provider", type=provider, action="append", help=meaning)
    add("-n", "--runs", type=number(int, 1), help="timed runs (default 10)")
    meaning = "the runtime's threads (default: one a core); 1,2,4 gives a row for each"
    add("--threads", type=_several(number(int, 1, 1024)), metavar="N[,N...]", help=meaning)
    add_tolerance_flags(parser)
    add_json_flag(parser)
    add = parser.add_argument_group("as a gate").add_argument
    meaning = "fail an output that is all NaN, or that should be checked and cannot be"
    add("--strict", action="store_true", help=meaning)
    add("--junit", metavar="FILE", type=Path, help="also write a report for a CI system")
    add("--baseline", metavar="FILE", type=Path, help="compare the times with an earlier --json")
    meaning = "fail what is this much slower than the baseline, beyond the runs' spread"
    add("--max-slowdown", metavar="PERCENT", type=_percent, help=meaning)


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    """--json."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def providers(args: argparse.Namespace) -> list["Choice"]:
    """Those of -p, with "all" spelt out."""
    from ..runtime.probe import check_providers

    chosen: list[Choice] = args.provider or ["cpu"]
    if "all" not in chosen:
        return chosen
    reasons = check_providers()
    usable = [name for name in reversed(reasons) if not reasons[name]]
    note(f"note: all is {', '.join(usable)}; `ortc providers` says why the others cannot load")
    return [*usable, *(choice for choice in chosen if choice not in ["all", *usable])]
