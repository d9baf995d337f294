"""The command line of ortc-style."""

import argparse
import glob
import os
import re
from collections.abc import Sequence

from .. import __version__
from ..errors import InvalidArgument
from .arguments import number, provider
from .styler_flags import add_styler_flags

EXAMPLES = """examples:
  ortc-style demo photo.jpg painted.png
  ortc-style candy.onnx in.png out.png cuda
  ortc-style candy.onnx photos/ styled/ --strength 0.7 --skip-existing
  ortc-style upscaler.onnx a.jpg b.jpg large/ --keep-metadata
  ortc-style candy.onnx clip.mp4 styled.mp4
  ortc-style upscaler.onnx film.mkv frames/%04d.png --start 1:30 --end 1:35"""


def parser() -> argparse.ArgumentParser:
    """The parser. Which word is an input, the output or the provider is settled later."""
    parser = argparse.ArgumentParser(
        "ortc-style",
        usage="%(prog)s MODEL INPUT... OUTPUT [PROVIDER] [options]",
        description="Restyle pictures and video with a picture-to-picture ONNX model.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .ort file, or demo for the built-in filter")
    add("inputs", metavar="INPUT", nargs="+", help="a picture, a video, a folder, or - for stdin")
    add(
        "output",
        metavar="OUTPUT",
        help="a file, whose extension sets the format; a folder, such as out/; or - for stdout",
    )
    add("provider", metavar="PROVIDER", nargs="?", help="cpu (default), cuda, dml, auto, ...")
    add("-v", "--verbose", action="store_true", help="show what was chosen and why, and the times")
    add("--version", action="version", version=f"ortc {__version__}")

    add_styler_flags(parser)

    add = parser.add_argument_group("files", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--quality",
        type=number(int, 1, 100),
        metavar="1..100",
        help="for lossy formats and video (default 90)",
    )
    add(
        "--format",
        default=None,
        type=lambda text: "." + text.lower().lstrip("."),
        help="png, jpg, mp4, ...: for a folder or stdout",
    )
    add("--depth", type=int, choices=[8, 16], help="bits a sample; 16 for PNG and TIFF")
    add(
        "--keep-metadata",
        action="store_true",
        help="keep EXIF, XMP, text, the resolution and the colour profile",
    )
    add(
        "--skip-existing",
        action="store_true",
        default=False,
        help="leave outputs that exist, to resume a folder",
    )

    add = parser.add_argument_group("clips", argument_default=argparse.SUPPRESS).add_argument
    add("--start", type=_time, metavar="TIME", help="where to begin, in seconds or as H:MM:SS")
    add(
        "--end", type=_time, metavar="TIME", help="where to stop, counted from the clip's beginning"
    )
    add("--codec", metavar="NAME", help="a video encoder of PyAV's, such as libx265 or h264_nvenc")
    return parser


def _time(text: str) -> float:
    from ..style.job import seconds

    try:
        return seconds(text)
    except InvalidArgument as error:
        raise argparse.ArgumentTypeError(error) from error


def parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. The last of its `inputs` and `output` may still be the provider."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in ("--range", "--output-range"):
            joined[-1] += f"={word}"  # argparse would take -1:1 for a flag
        else:
            joined.append(word)
    args = parser.parse_intermixed_args(joined)
    args.feed = dict(args.feed)
    return args


def names_a_folder(word: str) -> bool:
    """Whether a word is an existing folder, or is written as one: out/, and on Windows out\\."""
    return word != "-" and (word.endswith(("/", os.sep)) or os.path.isdir(word))


def settle_paths(args: argparse.Namespace) -> None:
    """Take the provider from the end of the paths, if one is there, and expand patterns."""
    inputs, output = list(args.inputs), args.output
    args.provider = "cpu"
    if len(inputs) > 1 and _is_provider(output):
        args.provider, output = provider(output), inputs.pop()
    # The shells of Windows leave *.jpg to the program.
    args.inputs = [path for word in inputs for path in _expanded(word)]
    args.output = output


def _expanded(word: str) -> list[str]:
    is_pattern = re.search(r"[*?]", word) and not os.path.lexists(word)
    return (is_pattern and sorted(glob.glob(word.replace("[", "[[]")))) or [word]


def _is_provider(word: str) -> bool:
    """Raises InvalidArgument for a bare word that may be a new folder or a misspelt provider."""
    from ..runtime.providers.choose import names
    from ..runtime.providers.table import short_name

    known = [*names(), "auto"]
    if provider(word) != word or word.endswith((".so", ".dll", ".dylib")):
        return True
    if short_name(word) in known:
        return True
    if word.isidentifier() and not os.path.exists(word):
        raise InvalidArgument(
            f"unknown provider {word!r}; the known ones are {', '.join(known)}. "
            f"For a new folder, write {word}/"
        )
    return False
