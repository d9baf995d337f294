"""make_data: add a data set to a test folder."""

import filecmp
import os
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from .._files import atomic_write, partial_name
from ..errors import InvalidArgument
from ..runtime.session import Session
from . import protos
from .cases import DATA_SET, numbered
from .doubts import blank_outputs, never_finite_outputs
from .feeds import Feeder, Inputs
from .mismatch import find_mismatches
from .result import log
from .subject import Subject
from .tolerances import choose_tolerance
from .value_files import checked, match_names, read_value


def make_data(
    model: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    inputs: Inputs | None = None,
    outputs: Mapping[str | int, Any] | None = None,
    *,
    strict: bool = False,
) -> Path:
    """Copy the model into `folder`, add a data set for each sample, and return the last one's path.

    The expected outputs come from a run on the CPU, unless `outputs` gives them as `Inputs.given`
    does. The default seed is the first new set's number. An output that proves little, as it is
    empty, constant or random, gets a warning. With `strict`, a set that a strict test would fail
    raises InvalidArgument, as bad inputs do, and is not written.
    """
    subject, folder, inputs = Subject(Path(model)), Path(folder), inputs or Inputs()
    if folder.exists() and not folder.is_dir():
        raise InvalidArgument(f"{folder} is a file, not a folder")
    copies = _missing_copies(subject, Path(model), folder)
    first = max(numbered(folder, DATA_SET) if folder.exists() else [], default=-1) + 1
    tolerance = choose_tolerance([], {})

    with subject.load() as session:
        feeder = Feeder(subject, inputs, session.overridable_initializers, first)
        samples = feeder.samples()
        if outputs:
            samples = iter(first_two := list(islice(samples, 2)))
            if len(first_two) > 1:
                raise InvalidArgument("expected outputs are those of one sample, not of several")
        for number, sample in enumerate(samples, first):
            # A seeded node goes on from where its last run ended.
            with subject.load() if subject.random_nodes else nullcontext(session) as fresh:
                results = fresh.run(sample.feeds)
            declared = {value.name: value for value in session.outputs}
            for name, item in match_names(outputs or {}, session.outputs):
                content = read_value(item, declared[name], feeder.recipes.output_tensor)
                expected = checked(content, declared[name], subject, item)
                for mismatch in find_mismatches(name, results[name], expected, tolerance):
                    log.warning("the CPU's result is not the given one: %s", mismatch)
                results[name] = expected
            _doubt(subject, results, strict)
            while copies:
                _copy(*copies.pop(0))
            _write(data_set := folder / f"{DATA_SET}{number}", session, sample.feeds, results)
    return data_set


def _doubt(subject: Subject, results: Mapping[str, Any], strict: bool) -> None:
    blank = blank_outputs(subject, results)
    advice = "so this set proves little: try other inputs, with `ranges` or `given`"
    doubts = [f"{why}, {advice}" for why in blank.values()]
    if subject.randomness:
        doubts.append(f"{subject.randomness}, so what depends on it cannot be checked")
    is_grave = subject.randomness or never_finite_outputs(results) or len(blank) == len(results) > 0
    if strict and is_grave:
        raise InvalidArgument(doubts[0])
    for doubt in doubts:
        subject.note(doubt)


def _copy(target: Path, source: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, atomic_write(target) as copy:
        shutil.copyfileobj(original, copy)


def _write(
    data_set: Path, session: Session, feeds: Mapping[str, Any], results: Mapping[str, Any]
) -> None:
    partial = partial_name(data_set)
    partial.mkdir()
    try:
        fed = [value for value in session.core.signature.feedable.values() if value.name in feeds]
        for role, declared, values in ("input", fed, feeds), ("output", session.outputs, results):
            for position, value in enumerate(declared):
                data = protos.encode(values[value.name], value.type, value.name)
                (partial / f"{role}_{position}.pb").write_bytes(data)
        partial.rename(data_set)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _missing_copies(subject: Subject, model: Path, folder: Path) -> list[tuple[Path, Path]]:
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
    return [(target, source) for target, source in copies.items() if not target.exists()]
