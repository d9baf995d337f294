"""Folders, and several inputs at once: which file goes where."""

import itertools
import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from .._files import real_path, with_ending
from ..errors import InvalidArgument
from ..image.formats import FORMATS, RAW_EXTENSIONS, format_for, format_of, has_video_extra, is_clip

log = logging.getLogger("ortc.style")


@dataclass
class Listing:
    """What is to be done with the entries of some folders."""

    pairs: list[tuple[Path, Path]] = field(default_factory=list)  # an input and its output
    failures: list[Exception] = field(default_factory=list)  # each names its entry
    passed_over: list[Path] = field(default_factory=list)  # clips, without the extra for them


def plan_folder(
    source: str | os.PathLike[str], target: str | os.PathLike[str], extension: str | None = None
) -> list[tuple[Path, Path]]:
    """Each picture and clip in and below `source`, with its path under `target`.

    Names stay. A new `extension`, such as ".png", is appended, so that no two files get one name.
    An entry that cannot be read is left out, with a warning to the logger `ortc.style`.
    Raises InvalidArgument if there is no picture, or if an output would replace an input.
    """
    os.scandir(source).close()  # raises if it is no folder
    listing = list_inputs([Path(source)], Path(target), extension)
    for failure in listing.failures:
        log.warning("%s", failure)
    return listing.pairs


def differ_in_size(paths: Iterable[Path]) -> bool:
    """As far as Pillow tells from their headers. One that it cannot read may have any size."""
    sizes: set[object] = set()
    for path in filter(Path.is_file, paths):  # a pipe can be read only once
        try:
            with Image.open(path) as image:
                sizes.add(image.size)
        except Exception:  # its job reports it
            sizes.add(path)
        if len(sizes) > 1:
            return True
    return False


def output_name(source: Path, extension: str | None) -> str:
    """A file's name in the output folder.

    A picture format's `extension` is for pictures alone, and a video format's for clips.
    """
    own = FORMATS.get(source.suffix.lower())
    wanted = FORMATS.get((extension or "").lower())
    if extension and wanted and wanted is not own and wanted.is_video == is_clip(source):
        return source.name + extension
    return source.name if own else source.name + (".mp4" if is_clip(source) else ".png")


def list_inputs(sources: Sequence[Path], target: Path, extension: str | None) -> Listing:
    """List files and folders. One folder is mirrored as `target`; of several, each goes into it."""
    if extension:
        format_for(extension)
    if target.exists() and not target.is_dir():
        reason = f"{sources[0]} is a folder" if len(sources) == 1 else "there are several inputs"
        raise InvalidArgument(f"{reason}, so the output must be a folder; {target} is a file")
    listing = Listing()
    folders: dict[Path, Path] = {}  # of each input's output
    for source in sources:
        if not os.path.isdir(source):
            folders[source] = target
            continue
        if target.exists() and target.samefile(source):
            raise InvalidArgument(f"{target} is the input folder: choose another output")
        mirror = target if len(sources) == 1 else target / Path(os.path.abspath(source)).name
        for path in _inputs(source, [], real_path(target), listing):
            folders[path] = mirror / path.parent.relative_to(source)
    if not (folders or listing.failures):
        if listing.passed_over:
            format_for(listing.passed_over[0].suffix)  # raises, and names the extra
        raise InvalidArgument(f"there is no picture in {', '.join(map(str, sources))}")
    listing.pairs = _named(folders, extension)
    return listing


def _inputs(folder: Path, above: list[Path], output: Path, listing: Listing) -> Iterator[Path]:
    """The files to restyle; what else needs a word goes into the listing. Links are followed."""
    real = real_path(folder)
    if real == output:
        return
    if any(parent.is_relative_to(real) for parent in above):
        log.warning("%s is a link to a folder above it, and is not followed", folder)
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        listing.failures.append(error)
        return
    # Hidden files are passed over: macOS leaves a `._a.jpg` beside each `a.jpg`.
    for path in (folder / name for name in names if not name.startswith(".")):
        has_known_name = path.suffix.lower() in FORMATS or path.suffix.lower() in RAW_EXTENSIONS
        if os.path.isdir(path):
            yield from _inputs(path, [*above, real], output, listing)
        elif is_clip(path) and not has_video_extra():
            listing.passed_over.append(path)
        elif os.path.isfile(path):
            if has_known_name or is_clip(path) or ((form := format_of(path)) and not form.is_video):
                yield path
        elif not os.path.exists(path):  # a broken link, perhaps to a folder: its job reports it
            if has_known_name or not path.suffix:
                yield path
        elif has_known_name:  # opening a FIFO would wait for ever
            listing.failures.append(InvalidArgument(f"{path} is not a regular file"))


def _named(folders: dict[Path, Path], extension: str | None) -> list[tuple[Path, Path]]:
    """Give each input a name in its folder that no other gets, even where case is ignored."""
    wanted = {path: folder / output_name(path, extension) for path, folder in folders.items()}
    owners: dict[str, Path] = {}
    for path in sorted(wanted, key=lambda path: wanted[path].name != path.name):
        owners.setdefault(_key(wanted[path]), path)  # those that keep their name choose first
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
    inputs = {real_path(path) for path in folders}
    pairs = []
    for path, name in wanted.items():
        output = name
        while owners.setdefault(_key(output), path) != path:
            output = with_ending(name, f"-{next(numbers[_key(name)])}")
        if real_path(output) in inputs:
            raise InvalidArgument(f"{output} is one of the inputs: choose another output folder")
        pairs.append((path, output))
    if numbered := [pair for pair in pairs if pair[1] != wanted[pair[0]]]:
        log.warning("inputs of one name are numbered in their order: %s becomes %s", *numbered[0])
    return pairs


def _key(path: Path) -> str:
    """Alike for two names that the disks of Windows or macOS take for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()
