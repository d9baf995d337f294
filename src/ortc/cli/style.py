"""ortc-style"""

import argparse
import gc
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from .. import __version__
from ..errors import InvalidArgument
from .arguments import number, provider, value_range
from .terminal import describe, execute, note, progress

if TYPE_CHECKING:
    from ..style import Styler
    from ..style.job import Job

EXAMPLES = """examples:
  ortc-style demo photo.jpg painted.png
  ortc-style candy.onnx in.png out.png cuda
  ortc-style candy.onnx photos/ styled/ --strength 0.7 --skip-existing"""


def _size(text: str) -> int | str | None:
    if text == "auto":
        return text
    return None if text == "full" else int(number(int, 1)(text))


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ortc-style",
        description="Restyle a picture, or a folder of them, with a picture-to-picture ONNX model.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx or .ort file, or demo for the built-in filter")
    add("input", metavar="INPUT", help="a picture, a folder, or - for stdin")
    add("output", metavar="OUTPUT", help="a file, whose extension sets the format; a folder; or -")
    add(
        "provider",
        metavar="PROVIDER",
        nargs="?",
        type=provider,
        default="cpu",
        help="cpu (default), cuda, dml, auto, ...",
    )
    add(
        "--strength",
        type=number(float, 0, 1),
        default=1.0,
        help="0 is the original, 1 (default) all style",
    )
    add("--keep-colors", action="store_true", help="take only the brightness from the style")
    add(
        "--size",
        type=_size,
        default="auto",
        metavar="N|full",
        help="longest side to work at (default 2048)",
    )
    add(
        "--channels",
        type=str.lower,
        choices=["rgb", "bgr", "gray", "rgba", "bgra"],
        help="the model's channel order",
    )
    add(
        "--range",
        type=value_range,
        metavar="LOW:HIGH",
        help="the model's values: 0:255, 0:1, -1:1, 16:235",
    )
    add("--quality", type=number(int, 1, 100), default=90, help="for lossy formats (default 90)")
    add(
        "--format",
        type=lambda text: "." + text.lower().lstrip("."),
        help="png, jpg, ...: for a folder or stdout",
    )
    add("--skip-existing", action="store_true", help="leave outputs that exist, to resume a folder")
    add("--no-rewrite", action="store_true", help="don't rewrite the graph for speed on the CPU")
    add("-v", "--verbose", action="store_true", help="show what was chosen and why, and the times")
    add("--version", action="version", version=f"ortc {__version__}")
    return parser


def _styler(args: argparse.Namespace) -> "Styler":
    from ..style import Styler

    return Styler(
        args.model,
        [args.provider],
        channels=args.channels,
        value_range=args.range,
        size=args.size,
        strength=args.strength,
        keep_colors=args.keep_colors,
        rewrite=not args.no_rewrite,
    )


def _single_job(args: argparse.Namespace) -> "Job":
    from ..image.write import format_for
    from ..style.job import Job

    source, target = (None if name == "-" else Path(name) for name in (args.input, args.output))
    if source and target and (target.is_dir() or args.output.endswith("/")):
        target /= source.name + (args.format or "")
    if not target and sys.stdout.isatty():
        raise InvalidArgument("stdout is a terminal: redirect it, or name an output file")
    if target and args.format and format_for(target.suffix) != format_for(args.format):
        raise InvalidArgument(f"--format {args.format[1:]} contradicts the name {target}")
    if target and target.exists() and Path(args.model).exists() and target.samefile(args.model):
        raise InvalidArgument(f"{target} is the model: choose another output")
    return Job(source, target, args.quality, args.format)


def _style_one(args: argparse.Namespace, helper: Executor) -> int:
    job = _single_job(args)
    job.check()
    if args.skip_existing and job.target and job.target.exists():
        note(f"{job.target} exists, and is left as it is")
        return 0
    loading = helper.submit(_styler, args)
    try:
        picture = job.read()
    finally:
        styler = loading.result()  # its error says more, such as that the arguments are swapped
    picture = styler._style_frames(picture)
    helper.submit(styler._engine.close)  # freeing its memory takes half as long as writing
    job.write(picture)
    return 0


def _style_folder(args: argparse.Namespace) -> int:
    from .._files import ensure_writable
    from ..style.folder import plan_folder, run_jobs
    from ..style.job import Job

    if args.output == "-":
        raise InvalidArgument(f"{args.input} is a folder, so the output must be one")
    plan = plan_folder(args.input, args.output, args.format)
    jobs = [Job(a, b, args.quality) for a, b in plan if not (args.skip_existing and b.exists())]
    styler, failed = _styler(args), 0
    Path(args.output).mkdir(parents=True, exist_ok=True)
    ensure_writable(Path(args.output, ".trial"))
    with progress("pictures") as show:
        show("styling", 0, len(jobs))
        for done, (job, error) in enumerate(run_jobs(styler, jobs), 1):
            if error:
                failed += 1
                reason = describe(error)
                culprit = "" if str(job.source) in reason else f"{job.source}: "
                note(f"error: {culprit}{reason}")
            show("styling", done, len(jobs))
    counts = {"styled": len(jobs) - failed, "skipped": len(plan) - len(jobs), "failed": failed}
    note(", ".join(f"{count} {what}" for what, count in counts.items() if count))
    return 1 if failed else 0


def run(args: argparse.Namespace) -> int:
    gc.disable()  # imports make many objects and no garbage
    from ..runtime.process.environment import environment

    with ThreadPoolExecutor(1) as helper:
        helper.submit(environment)  # needs no GIL, so it is done when the imports are
        from PIL import Image

        from .. import style  # noqa: F401

        gc.freeze()
        gc.enable()
        Image.MAX_IMAGE_PIXELS = None  # Pillow's limit is below a phone's 200 megapixels
        if args.input != "-" and Path(args.input).is_dir():
            return _style_folder(args)
        return _style_one(args, helper)


def main() -> int:
    words = sys.argv[1:]
    if "--range" in words[:-1]:  # argparse would take -1:1 for a flag
        at = words.index("--range")
        words[at : at + 2] = [f"--range={words[at + 1]}"]
    return execute(run, parser().parse_intermixed_args(words))
