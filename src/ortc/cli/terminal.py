"""What every command shares: safe text, errors, notes and progress."""

import argparse
import io
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..errors import OrtError, plain_message
from .keywords import show_as_flags
from .signals import Stopped

if TYPE_CHECKING:
    from .bar import Bar

ShowProgress = Callable[[str, int, int | None], None]

_flags: dict[str, str] = {}  # of the command that is running


def printable(value: object) -> str:
    """Control characters become escapes, so a model's text cannot drive the terminal."""
    return "".join(
        c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value)
    )


def as_flags(message: str) -> str:
    """The message with its Python keywords shown as the running command's flags."""
    return show_as_flags(message, _flags)


def note(message: object) -> None:
    """Print a line on stderr. If nobody can read it, the work goes on."""
    with suppress(OSError):
        print(printable(as_flags(str(message))), file=sys.stderr)


def describe(error: BaseException) -> str:
    """An error's cause, in one line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return as_flags(plain_message(error)) or type(error).__name__


def format_bytes(count: int) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def print_json(document: object) -> None:
    """JSON has no NaN or infinity, so those become strings."""
    import json

    strict = json.loads(json.dumps(document, default=str), parse_constant=str)
    print(json.dumps(strict, indent=2))


@contextmanager
def progress(unit: str | None, delay: float = 0) -> Iterator[ShowProgress]:
    """Give `show(label, done, total)`, which draws a bar if stderr is a terminal.

    `unit` is what is counted; None means that the label says it. Work that ends within `delay`
    seconds gets no bar, and is spared the import of rich.
    """
    if not sys.stderr.isatty():
        yield lambda label, done, total: None
        return
    state: tuple[str, int, int | None] = "", 0, None
    bar: Bar | None = None
    showing = threading.Lock()

    def show(label: str, done: int, total: int | None) -> None:
        nonlocal state
        with showing:
            state = printable(label), done, total
            if bar:
                bar.show(*state)

    def start() -> None:
        nonlocal bar
        from .bar import Bar

        with showing:
            bar = Bar(unit)
            bar.show(*state)
            bar.start()

    starting = threading.Timer(delay, start)
    starting.start()
    try:
        if not delay:
            starting.join()
        yield show
    finally:
        starting.cancel()
        starting.join()
        if bar:
            bar.stop()


class _Notes(logging.Handler):
    """Gives each warning once, though a thousand pictures cause it."""

    def __init__(self) -> None:
        super().__init__()
        self.given: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            note(message)
        elif message not in self.given:
            self.given.add(message)
            note(f"note: {message}")


_NOTES = _Notes()


def _prepare_streams() -> None:
    """Make closed or unbuffered standard streams safe to use."""
    # The next file to be opened would get a closed stream's number, and with it the stream's
    # text. The stand-ins for stdin and stdout face the wrong way, so that using them fails.
    if sys.stdin is None:
        os.open(os.devnull, os.O_WRONLY)
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if (original := sys.__stdout__) and original is sys.stdout and original.write_through:
        # Under PYTHONUNBUFFERED, Python would take a short write for a whole one.
        sys.stdout = os.fdopen(1, "w", 1, original.encoding, closefd=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritten_text() -> None:
    """Python would try again at exit, complain, and change the exit status."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def execute(
    command: Callable[[argparse.Namespace], int],
    args: argparse.Namespace,
    flags: Mapping[str, str] | None = None,
) -> int:
    """Run a command, and turn its failure into a line and an exit status.

    `flags` maps the Python keywords that the library's messages name to this command's flags.
    """
    # NumPy does no algebra here, and its idle threads would compete with the runtime's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _prepare_streams()
    _flags.clear()
    _flags.update(flags or {})
    _NOTES.given.clear()
    logging.getLogger("ortc").addHandler(_NOTES)
    logging.getLogger("ortc").setLevel(logging.WARNING if args.verbose else logging.CRITICAL)
    for ours in "image", "providers", "style", "tester":
        logging.getLogger(f"ortc.{ours}").setLevel(
            logging.INFO if args.verbose else logging.WARNING
        )
    try:
        status = command(args)
        sys.stdout.flush()
    except KeyboardInterrupt as interruption:
        note(": ".join(["interrupted", *getattr(interruption, "__notes__", ())]))
        return 128 + (interruption.args[0] if isinstance(interruption, Stopped) else signal.SIGINT)
    except (OrtError, OSError, MemoryError) as error:
        if isinstance(error, BrokenPipeError) and not error.filename:
            return 1  # a reader of text, such as `head`, has seen enough
        for line in traceback.format_exc().splitlines() if args.verbose else ():
            note(line)
        note(f"error: {describe(error)}")
        return 1
    finally:
        _drop_unwritten_text()
    return status
