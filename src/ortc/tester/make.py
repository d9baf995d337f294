"""make_data: add a data set to a test folder."""

import filecmp
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._files import atomic_write, partial_name
from ..errors import InvalidArgument
from ..runtime.core import core_of
from . import protos
from .cases import DATA_SET, numbered
from .feeds import Inputs, make_feeds
from .floats import describe_not_finite
from .mismatch import find_mismatches
from .result import log
from .subject import Subject
from .tolerances import Tolerance
from .value_files import match_names, read_checked


def make_data(
    model: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    inputs: Inputs | None = None,
    outputs: Mapping[str | int, Any] | None = None,
    *,
    strict: bool = False,
) -> Path:
    """Copy the model into `folder`, add the next data set, and return that set's path.

    The expected outputs come from a run on the CPU, unless `outputs` gives them as `Inputs.given`
    does. The default seed is the set's number. An expected output without a finite value gets a
    warning. With `strict` it raises InvalidArgument, as bad inputs do, and nothing is written.
    """
    subject, folder, inputs = Subject(Path(model)), Path(folder), inputs or Inputs()
    if folder.exists() and not folder.is_dir():
        raise InvalidArgument(f"{folder} is a file, not a folder")
    copies = _missing_copies(subject, Path(model), folder)
    number = max(numbered(folder, DATA_SET) if folder.exists() else [], default=-1) + 1

    with subject.load() as session:
        signature = core_of(session).signature
        feeds = make_feeds(subject, inputs, signature.initializers, number)
        results = session.run(feeds)
    declared = {value.name: value for value in signature.outputs}
    for name, item in match_names(outputs or {}, signature.outputs).items():
        expected = read_checked(item, declared[name], subject, inputs.channels)
        for mismatch in find_mismatches(name, results[name], expected, Tolerance()):
            log.warning("the CPU's result is not the given one: %s", mismatch)
        results[name] = expected
    for doubt in filter(None, map(describe_not_finite, results, results.values())):
        advice = f"{doubt}, so this set proves little: try other inputs, with `ranges` or `given`"
        if strict:
            raise InvalidArgument(advice)
        log.warning("%s", advice)

    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as original, atomic_write(target) as copy:
            shutil.copyfileobj(original, copy)
    data_set = folder / f"{DATA_SET}{number}"
    partial = partial_name(data_set)
    partial.mkdir()
    try:
        sides = [("input", signature.feedable, feeds), ("output", declared, results)]
        for role, kinds, values in sides:
            for position, name in enumerate(name for name in kinds if name in values):
                data = protos.encode(values[name], kinds[name].type, name)
                (partial / f"{role}_{position}.pb").write_bytes(data)
        partial.rename(data_set)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return data_set


def _missing_copies(subject: Subject, model: Path, folder: Path) -> dict[Path, Path]:
    """Each file that `folder` still needs, with its source. The model comes last."""
    own_name = "model.ort" if subject.is_ort else "model.onnx"
    other_name = "model.onnx" if subject.is_ort else "model.ort"
    copies = {}
    for name in subject.info.external_data:
        if Path(name).is_absolute() or ".." in Path(name).parts or name == own_name:
            raise InvalidArgument(f"the model's external data {name!r} cannot lie in {folder}")
        copies[folder / name] = model.parent / name
    copies[folder / own_name] = model
    for target, source in copies.items():
        if target.exists() and source.exists() and not filecmp.cmp(source, target, shallow=False):
            raise InvalidArgument(f"{target} is from another model: choose another folder")
    if (folder / other_name).exists():
        raise InvalidArgument(f"{folder / other_name} is another model: choose another folder")
    return {target: source for target, source in copies.items() if not target.exists()}
