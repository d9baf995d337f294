"""What every command shares: safe text, errors, notes and progress."""

import argparse
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..errors import OrtError, plain_message


def printable(value: object) -> str:
    """Control characters become escapes, so a model's text cannot drive the terminal."""
    return "".join(
        c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value)
    )


def note(message: object) -> None:
    print(printable(message), file=sys.stderr)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else plain_message(error)


def format_bytes(count: int) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def print_json(document: object) -> None:
    """JSON has no NaN or infinity, so those become strings."""
    strict = json.loads(json.dumps(document, default=str), parse_constant=str)
    print(json.dumps(strict, indent=2))


def print_table(
    rows: Sequence[Sequence[object]], header: Sequence[str] = (), numbers: range = range(0)
) -> None:
    """`numbers` are the columns to align right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=bool(header), pad_edge=False)
    for index in range(len(header or rows[0])):
        title, justify = header[index] if header else "", index in numbers
        table.add_column(title, justify="right" if justify else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


@contextmanager
def progress(unit: str) -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives `show(label, done, total)`, which draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda label, done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[rate]}"),
        bars.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        bar.add_task("", total=None, rate="")

        def show(label: str, done: int, total: int | None) -> None:
            (task,) = bar.tasks
            if not done:  # a new phase, with its own rate
                bar.remove_task(task.id)
                bar.add_task(printable(label), total=total, rate=f"0/{total}" if total else "")
            else:
                count = f"{done}/{total}" if total else done
                rate = f"{count}, {done / (task.elapsed or 1):,.2f} {unit}/s"
                bar.update(task.id, description=printable(label), completed=done, rate=rate)

        yield show


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("note: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def execute(command: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    """Run a command, and turn its failure into a line and an exit status."""
    # NumPy does no algebra here, and its idle threads would compete with the runtime's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("ortc").addHandler(_Notes())
    logging.getLogger("ortc").setLevel(logging.WARNING if args.verbose else logging.CRITICAL)
    for ours in "image", "style", "tester":
        logging.getLogger(f"ortc.{ours}").setLevel(
            logging.INFO if args.verbose else logging.WARNING
        )
    try:
        status = command(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit complains again
        return 1
    except (OrtError, OSError, MemoryError) as error:
        if args.verbose:
            print(*map(printable, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
        note(f"error: {describe(error)}")
        return 1
    return status
