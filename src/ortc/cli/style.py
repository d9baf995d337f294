"""ortc-style"""

import argparse
import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .._threads import submit
from ..errors import InvalidArgument
from .signals import raise_if_stopped, stop_on_signals
from .style_arguments import names_a_folder, parse, parser, settle_paths
from .styler_flags import flags_of, given
from .terminal import describe, execute, note, progress

if TYPE_CHECKING:
    from ..runtime.providers.choose import Choice
    from ..style import Styler
    from ..style.job import Job

log = logging.getLogger("ortc.style")

_BAR_DELAY = 1.0  # seconds; one picture that is done sooner gets no progress bar


def _styler(args: argparse.Namespace, inputs: Sequence[Path] = ()) -> "Styler":
    from ..runtime.probe import for_mixed_sizes
    from ..style import Styler
    from ..style.folder import differ_in_size
    from ..style.options import StyleOptions

    providers: Sequence[Choice] | str = [args.provider]
    if inputs and (tuned := for_mixed_sizes(providers)) != providers and differ_in_size(inputs):
        log.info("the pictures differ in size, so cuDNN chooses its algorithms by its heuristic")
        providers = tuned
    styler = Styler(args.model, providers, **given(args, StyleOptions))
    gc.freeze()
    gc.enable()
    return styler


def _refuse_to_replace_what_is_used(args: argparse.Namespace, target: Path) -> None:
    used = {f"the feed for {name}": path for name, path in args.feed.items()}
    for role, path in {"the model": Path(args.model), **used}.items():
        if isinstance(path, Path) and path.exists() and target.exists() and target.samefile(path):
            raise InvalidArgument(f"{target} is {role}: choose another output")


def _job(
    args: argparse.Namespace,
    source: Path | None,
    target: Path | None,
    extension: str | None,
    makes_folders: bool,
) -> "Job":
    from ..style.job import Job

    options = given(args, Job)
    return Job(source, target, extension=extension, makes_folders=makes_folders, **options)


def _single_job(args: argparse.Namespace) -> "Job":
    from ..image.formats import format_for
    from ..style.folder import output_name

    source, target = (None if name == "-" else Path(name) for name in (*args.inputs, args.output))
    into_folder, extension = names_a_folder(args.output), args.format
    if extension:
        format_for(extension)
    if target and into_folder:
        if not source:
            raise InvalidArgument(f"standard input has no name to give a file in {args.output}")
        target, extension = target / output_name(source, extension), None
    if not target and sys.stdout.isatty():
        raise InvalidArgument("stdout is a terminal: redirect it, or name an output file")
    if target:
        if extension and target.suffix and format_for(target.suffix) != format_for(extension):
            raise InvalidArgument(f"--format {extension[1:]} contradicts the name {target}")
        _refuse_to_replace_what_is_used(args, target)
    return _job(args, source, target, extension, into_folder)


def _style_one(args: argparse.Namespace) -> int:
    from ..style.stream import run_job

    job = _single_job(args)
    job.check()
    if args.skip_existing and job.target and job.target.is_file():
        note(f"{job.target} exists, and is left as it is")
        return 0
    with progress(None, _BAR_DELAY) as show:

        def show_part(_: "Job", unit: str, done: int, total: int | None) -> None:
            raise_if_stopped()
            show(*(("styling", 0, None) if total == 1 else (unit, done, total)))

        show("loading", 0, None)
        run_job(lambda: _styler(args), job, show_part)
    return 0


def _style_many(args: argparse.Namespace) -> int:
    from .._files import ensure_writable
    from ..image.formats import FORMATS
    from ..style.folder import list_inputs

    names_a_file = Path(args.output).suffix.lower() in FORMATS and not names_a_folder(args.output)
    if args.output == "-" or names_a_file:
        reason = "there are several inputs" if args.inputs[1:] else f"{args.inputs[0]} is a folder"
        raise InvalidArgument(f"{reason}, so the output must be a folder, not {args.output}")
    if "-" in args.inputs:
        raise InvalidArgument("standard input cannot be one of several inputs")
    listing = list_inputs([Path(name) for name in args.inputs], Path(args.output), args.format)
    jobs = [
        _job(args, source, target, None, makes_folders=True)
        for source, target in listing.pairs
        if not (args.skip_existing and os.path.exists(target))
    ]
    for _, target in listing.pairs if args.feed else ():
        _refuse_to_replace_what_is_used(args, target)
    styler = _styler(args, [source for source, _ in listing.pairs])
    Path(args.output).mkdir(parents=True, exist_ok=True)
    ensure_writable(Path(args.output, ".trial"))
    for failure in listing.failures:
        note(f"error: {describe(failure)}")

    styled = _run_with_progress(styler, jobs)
    counts = {
        "styled": styled,
        "skipped": len(listing.pairs) - len(jobs),
        "failed": len(jobs) - styled + len(listing.failures),
        "passed over (video needs ortc's `video` extra)": len(listing.passed_over),
    }
    note(", ".join(f"{count} {what}" for what, count in counts.items() if count))
    return 1 if counts["failed"] else 0


def _run_with_progress(styler: "Styler", jobs: list["Job"]) -> int:
    """Report each failure, and return how many jobs went well."""
    from ..style.stream import run_jobs

    def show_part(job: "Job", unit: str, parts_done: int, parts: int | None) -> None:
        raise_if_stopped()
        if parts != 1 and jobs[done : done + 1] == [job]:
            show(f"styling, {unit} {parts_done}/{parts or '?'}", done, len(jobs))

    done = styled = 0
    try:
        with progress("pictures") as show, closing(run_jobs(styler, jobs, show_part)) as results:
            show("styling", 0, len(jobs))
            for job, error in results:
                done, styled = done + 1, styled + (not error)
                if error:
                    reason = describe(error)
                    culprit = "" if str(job.source) in reason else f"{job.source}: "
                    note(f"error: {culprit}{reason}")
                show("styling", done, len(jobs))
    except KeyboardInterrupt as interruption:
        advice = f"{styled} of {len(jobs)} are done; to resume, run it again with --skip-existing"
        if older := sum(os.path.exists(job.target or "") for job in jobs[done:]):
            advice += f", which also leaves {older} of the others' outputs as they were before"
        interruption.add_note(advice)
        raise
    return styled


def run(args: argparse.Namespace) -> int:
    """Do what the parsed command line asks for, and return the exit status."""
    from ..runtime.process.environment import environment

    starting = submit(environment)  # needs no GIL, so it is done when the imports are
    from PIL import Image

    from ..style import Styler  # noqa: F401

    starting.exception()  # waits; a failure comes again when the model is loaded
    Image.MAX_IMAGE_PIXELS = None  # Pillow's limit is below a phone's 200 megapixels
    settle_paths(args)
    if args.inputs[1:] or (args.inputs != ["-"] and os.path.isdir(args.inputs[0])):
        return _style_many(args)
    return _style_one(args)


def main(words: list[str] | None = None) -> int:
    """Run a command line, by default the process's, and return the exit status."""
    if words is None:  # the process is ours
        gc.disable()  # until the model is loaded: so far there are many objects and no garbage
        stop_on_signals()
        warnings.showwarning = lambda message, *_: note(f"note: {message}")  # Pillow's, on bad EXIF
    grammar = parser()
    return execute(run, parse(grammar, sys.argv[1:] if words is None else words), flags_of(grammar))


def entry_point() -> NoReturn:
    if status := main():
        sys.exit(status)
    os._exit(0)  # all is written, and Python's teardown would add 3% to one picture's time
