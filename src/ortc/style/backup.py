"""Replacing an output without destroying a file that ortc did not write."""

import itertools
import logging
from contextlib import suppress
from pathlib import Path

from .._files import with_ending
from ..image.mark import has_mark

log = logging.getLogger("ortc.style")


def keeping_foreign_file(new: Path, old: Path) -> None:
    """Put `new` in the place of `old`, which gets a backup name unless it is ours or empty."""
    if not old.is_file() or not old.stat().st_size or has_mark(old):
        new.replace(old)
        return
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
    log.warning("ortc did not write the old %s, so it is kept as %s", old, backup.name)


def _reserved_name(path: Path) -> Path:
    """An empty file holds the name, so that no other process chooses it too."""
    for number in itertools.count(1):
        backup = with_ending(path, ".backup" if number == 1 else f".backup{number}")
        with suppress(FileExistsError):
            backup.touch(exist_ok=False)
            break
    return backup
