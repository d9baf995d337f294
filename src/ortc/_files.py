"""Writing files so that a failure or Ctrl-C leaves what was there."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .errors import InvalidArgument

_LONGEST_NAME = 255  # bytes


def partial_name(beside: Path) -> Path:
    """A new hidden name in the same folder, for a file that is still being written."""
    return beside.with_name(f".ortc-{os.urandom(6).hex()}.part")


def with_ending(path: Path, ending: str) -> Path:
    """The path with `ending` before its extension, and shortened if it would be too long."""
    stem = path.stem
    while stem and len(os.fsencode(stem + ending + path.suffix)) > _LONGEST_NAME:
        stem = stem[:-1]
    return path.with_name(stem + ending + path.suffix)


def real_path(path: Path) -> Path:
    """The path with its links followed. Unlike `Path.resolve`, a looping link is no error."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether this is a FIFO or a device, which is written into and never replaced."""
    return path.exists() and not path.is_dir() and not real_path(path).is_file()


def ensure_writable(path: Path) -> None:
    """Raise InvalidArgument now, rather than after the slow work, if `path` cannot be written."""
    if path.is_dir():
        raise InvalidArgument(f"cannot write {path}: it is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise InvalidArgument(f"cannot write {path}: it is read-only")
    if is_stream(path):
        return
    if not path.parent.is_dir():
        raise InvalidArgument(f"cannot write {path}: there is no folder {path.parent}")
    trial = partial_name(real_path(path))
    try:
        trial.touch()
    except OSError as error:
        raise InvalidArgument(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            trial.unlink()


@contextmanager
def naming(name: object, instead_of: Path | None = None) -> Iterator[None]:
    """Give `name` to a system error that names no file, or names the file `instead_of`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, instead_of and str(instead_of)):
            error.filename = str(name)
            del error.filename2
        raise


@contextmanager
def atomic_write(
    path: Path, replace: Callable[[Path, Path], None] = os.replace
) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` once the block has ended without an error.

    `replace(new, old)` makes that last step. A FIFO or a device is written directly. An OSError
    names `path`, not the temporary file.
    """
    if is_stream(path):
        with naming(path), path.open("wb") as stream:
            yield stream
        return
    final = real_path(path)  # write through a link, not over it
    partial = partial_name(final)
    try:
        with naming(path, instead_of=partial):
            with partial.open("x+b") as file:
                yield file
            if final.exists():
                shutil.copymode(final, partial)
            replace(partial, final)
    finally:
        partial.unlink(missing_ok=True)


def replace_with_backup(new: Path, old: Path, may_go: Callable[[Path], bool]) -> Path | None:
    """Put `new` in the place of `old`. Returns its backup's name, unless it is empty or may go."""
    if not (old.is_file() and old.stat().st_size) or may_go(old):
        new.replace(old)
        return None
    backup = _reserved_name(old)
    try:
        old.replace(backup)
        new.replace(old)
    except BaseException:
        if not old.exists():
            backup.replace(old)
        elif not backup.stat().st_size:
            backup.unlink()
        raise
    return backup


def _reserved_name(path: Path) -> Path:
    """An empty file holds the name, so that no other process chooses it too."""
    for number in itertools.count(1):
        backup = with_ending(path, ".backup" if number == 1 else f".backup{number}")
        with suppress(FileExistsError):
            backup.touch(exist_ok=False)
            break
    return backup
