"""ONNX's standard test layout: a model beside test_data_set_N/{input,output}_K.pb."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument, NoSuchFile
from ..runtime.session import Session
from .result import log
from .subject import Subject
from .tolerances import FILES as TOLERANCE_FILES
from .value_files import checked, match_names, read_value

DATA_SET = "test_data_set_"
_MODEL_SUFFIXES = ".onnx", ".ort"


def numbered(folder: Path, prefix: str, suffix: str = "") -> dict[int, Path]:
    """The entries that are named by a prefix, a number and a suffix, in the numbers' order."""
    pattern = re.compile(f"{prefix}([0-9]+){re.escape(suffix)}")
    found = ((pattern.fullmatch(path.name), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def _no_data_set(folder: Path) -> NoSuchFile:
    return NoSuchFile(f"there is no {DATA_SET}0 in {folder}: `ortc make-data` writes one")


def _is_dangling(path: Path) -> bool:
    return os.path.lexists(path) and not os.path.exists(path)


def _refuse_dangling(path: Path) -> None:
    if _is_dangling(path):
        raise NoSuchFile(f"{path} is a link to {os.readlink(path)}, which cannot be reached")


def _is_data_set(path: Path) -> bool:
    """A file with a suffix is an archive or a note. Anything else of that name must be checked."""
    return path.name.startswith(DATA_SET) and not (path.suffix and os.path.isfile(path))


def find_cases(folder: str | os.PathLike[str], *, strict: bool = False) -> list[Path]:
    """The folders that hold data sets, from this one down: through links, and inside other cases.

    An unreadable folder or a dangling link may hide a case, so it is listed too, and `run_case`
    fails it. A model without a data set gets a warning, or is listed if `strict`. Hidden folders
    are left out. Raises NoSuchFile if there is no case.
    """
    folder = Path(folder)
    _refuse_dangling(folder)
    if not folder.is_dir():
        hint = ": for a model without test data, use `ortc bench`" if folder.exists() else ""
        raise NoSuchFile(f"{folder} is not a folder{hint}")
    found = dict(_search(folder))
    cases = [path for path, is_case in found.items() if is_case]
    if not cases:
        find_model(bare := next(iter(found), folder))
        raise _no_data_set(bare)
    # A model often lies above the cases that were made from it.
    parents = {parent for case in cases for parent in case.parents}
    listed = [path for path, is_case in found.items() if is_case or path not in parents]
    if strict:
        return listed
    for path in (path for path in listed if not found[path]):
        log.warning("%s is not tested: it has a model, but no %s0", path, DATA_SET)
    return cases


def _search(root: Path) -> Iterator[tuple[Path, bool]]:
    """Each folder of interest, with False if all that it has is a model."""
    pending, seen = [root], set()
    while pending:
        folder = pending.pop()
        try:
            entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError:
            yield folder, True
            continue
        if (real := os.path.realpath(folder)) in seen:  # links can lead round in a circle
            continue
        seen.add(real)
        is_case = any(map(_is_data_set, entries))
        if is_case or any(path.suffix in _MODEL_SUFFIXES for path in entries):
            yield folder, is_case
        for path in reversed(entries):
            is_part = path.suffix in _MODEL_SUFFIXES or path.name in TOLERANCE_FILES
            may_be_folder = not os.path.exists(path) and not (is_case and is_part)
            if (os.path.isdir(path) or may_be_folder) and not _is_data_set(path):
                pending.append(path)


def find_model(case: Path) -> Path:
    """model.onnx, model.ort, or else the one model in the folder."""
    _refuse_dangling(case)
    entries = sorted(case.iterdir())  # unlike glob, this says when the folder is unreadable
    for pattern in "model.onnx", "model.ort", "[!.]*.onnx", "[!.]*.ort":
        match [path for path in entries if path.match(pattern)]:
            case [model]:
                _refuse_dangling(model)
                return model
            case [first, second, *_]:
                raise InvalidArgument(
                    f"{case} has several models ({first.name}, {second.name}): name one model.onnx"
                )
    raise NoSuchFile(f"there is no model.onnx or other model in {case}")


def data_sets(case: Path) -> list[Path]:
    """In the order of their numbers. Raises NoSuchFile if there is none, or one is out of reach."""
    found = list(filter(_is_data_set, case.iterdir()))
    if not found:
        raise _no_data_set(case)
    for path in found:
        _refuse_dangling(path)
    return sorted(found, key=lambda path: (len(path.name), path.name))


def read_inputs(data_set: Path, subject: Subject, session: Session) -> dict[str, Any]:
    """The data set's feeds. Raises an error that names a file which is missing or does not fit."""
    signature = session.core.signature
    files = dict(match_names(numbered(data_set, "input_", ".pb"), [*signature.feedable.values()]))
    for position, value in enumerate(signature.inputs):
        if value.name in signature.required and value.name not in files:
            raise NoSuchFile(f"{data_set} has no input for {value.name!r}: input_{position}.pb")
    fed = ((signature.feedable[name], file) for name, file in files.items())
    return {v.name: checked(read_value(file, v), v, subject, file) for v, file in fed}


def read_outputs(data_set: Path, session: Session) -> list[tuple[str, Path, Any]]:
    """The name, the file and the value of each output that the data set expects."""
    declared = {value.name: value for value in session.outputs}
    files = match_names(numbered(data_set, "output_", ".pb"), session.outputs)
    return [(name, file, read_value(file, declared[name])) for name, file in files]
