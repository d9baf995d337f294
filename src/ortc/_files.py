"""Writing files so that a failure or Ctrl-C leaves what was there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .errors import InvalidArgument


def partial_name(beside: Path) -> Path:
    return beside.with_name(f".ortc-{os.urandom(6).hex()}.part")


def ensure_writable(path: Path) -> None:
    """Fail now, rather than after the slow work."""
    if path.is_dir():
        raise InvalidArgument(f"cannot write {path}: it is a folder")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InvalidArgument(f"cannot write {path}: it is read-only, or not a regular file")
    if not path.parent.is_dir():
        raise InvalidArgument(f"cannot write {path}: there is no folder {path.parent}")
    trial = partial_name(path.resolve())
    try:
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise InvalidArgument(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    path = path.resolve()  # write through a link, not over it
    partial = partial_name(path)
    try:
        with partial.open("x+b") as file:
            yield file
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
