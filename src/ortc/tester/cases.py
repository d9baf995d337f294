"""ONNX's standard test layout: a model beside test_data_set_N/{input,output}_K.pb."""

import json
import os
import re
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument, NoSuchFile
from ..runtime.session import Session
from .files import match_names, read_checked, read_value
from .subject import Subject

DATA_SET = "test_data_set_"


def numbered(folder: Path, prefix: str, suffix: str = "") -> dict[int, Path]:
    pattern = re.compile(f"{prefix}([0-9]+){re.escape(suffix)}")
    found = ((pattern.fullmatch(path.name), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def _no_data_set(folder: Path) -> NoSuchFile:
    return NoSuchFile(f"there is no {DATA_SET}0 in {folder}: `ortc make-data` writes one")


def find_cases(folder: str | os.PathLike[str]) -> list[Path]:
    """The folders, from this one down, that hold data sets."""
    folder = Path(folder)
    if not folder.is_dir():
        hint = ": for a model without test data, use `ortc bench`" if folder.exists() else ""
        raise NoSuchFile(f"{folder} is not a folder{hint}")
    cases = []
    for parent, folders, _ in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if any(name.startswith(DATA_SET) for name in folders):
            cases.append(Path(parent))
            folders.clear()
    if not cases:
        find_model(folder)
        raise _no_data_set(folder)
    return cases


def find_model(case: Path) -> Path:
    for pattern in "model.onnx", "model.ort", "[!.]*.onnx", "[!.]*.ort":
        match sorted(case.glob(pattern)):
            case [model]:
                return model
            case [first, second, *_]:
                raise InvalidArgument(
                    f"{case} has several models ({first.name}, {second.name}): name one model.onnx"
                )
    raise NoSuchFile(f"there is no model.onnx or other model in {case}")


def data_sets(case: Path) -> list[Path]:
    found = [path for path in case.glob(f"{DATA_SET}*") if path.is_dir()]
    if not found:
        raise _no_data_set(case)
    return sorted(found, key=lambda path: (len(path.name), path.name))


def stored_tolerances(case: Path) -> dict[str, float]:
    path = case / "data.json"
    if not path.exists():
        return {}
    try:
        settings = json.loads(path.read_bytes())
        tolerances = {key: float(settings[key]) for key in ("atol", "rtol") if key in settings}
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"{path} is not JSON with numbers for atol and rtol") from error
    if not all(tolerance >= 0 for tolerance in tolerances.values()):
        raise InvalidArgument(f"{path}: a tolerance must be 0 or more")
    return tolerances


def read_inputs(data_set: Path, subject: Subject, session: Session) -> dict[str, Any]:
    signature = session._signature
    files = match_names(numbered(data_set, "input_", ".pb"), list(signature.feedable.values()))
    for position, value in enumerate(signature.inputs):
        if value.name in signature.required and value.name not in files:
            raise NoSuchFile(f"{data_set} has no input for {value.name!r}: input_{position}.pb")
    return {n: read_checked(path, signature.feedable[n], subject) for n, path in files.items()}


def read_outputs(data_set: Path, subject: Subject, session: Session) -> dict[str, tuple[Path, Any]]:
    declared = session._signature.outputs
    files = match_names(numbered(data_set, "output_", ".pb"), declared)
    return {
        value.name: (files[value.name], read_value(files[value.name], value, subject))
        for value in declared
        if value.name in files
    }
