"""The samples in an .npz file or a folder, read one at a time."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..errors import InvalidArgument, NoSuchFile, blaming
from ..types import ValueInfo
from .result import Notes

_ROWS_A_RUN = 16
_BATCH_NAME = re.compile(r"(?i).*batch.*|[nb]|none|unk_+\d+|s\d+")  # and not "time" or "frames"
_TENSOR_SUFFIXES = ".npy", ".pb"


class Sample(NamedTuple):
    """The inputs of one run. If they are a batch of samples, `rows` has a name for each."""

    name: str
    feeds: dict[Any, Any]
    rows: Sequence[str] = ()


def given_samples(
    given: Mapping[Any, Any], inputs: Sequence[ValueInfo], notes: Notes
) -> Iterator[Sample]:
    """One .npz file or folder may be among `given`. Each of its samples gets the others too."""
    paths = {key: Path(item) for key, item in given.items() if isinstance(item, os.PathLike)}
    many = {key: path for key, path in paths.items() if path.is_dir() or _is_archive(path)}
    if not many:
        yield Sample("", dict(given))
        return
    if len(many) > 1:
        raise InvalidArgument(
            f"samples come from one place, not from {' and '.join(map(str, many.values()))}: "
            "save all inputs of a sample in one .npz file"
        )
    ((key, path),) = many.items()
    shared = {other: item for other, item in given.items() if other != key}
    found = (
        _in_folder(path, key, inputs, notes)
        if path.is_dir()
        else _in_file(path, key, inputs, notes)
    )
    is_empty = True
    for sample in found:
        is_empty = False
        yield sample._replace(feeds=sample.feeds | shared)
    if is_empty:
        raise NoSuchFile(f"{path} has no sample: no picture, and no .npz, .npy or .pb file")


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _in_folder(
    root: Path, key: str | int, inputs: Sequence[ValueInfo], notes: Notes
) -> Iterator[Sample]:
    """A folder with a file for each input is one sample. In any other, each file is one."""
    from ..image.formats import format_of

    def refuse(error: OSError) -> None:
        raise error

    names = {value.name for value in inputs}
    for folder, inner, listed in os.walk(root, onerror=refuse):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        files = [Path(folder, name) for name in sorted(listed) if not name.startswith(".")]
        tensors = [file for file in files if file.suffix.lower() in _TENSOR_SUFFIXES]
        parts: dict[Any, Path] = {file.stem: file for file in tensors if file.stem in names}
        for file in tensors:
            if number := re.fullmatch(r"input_([0-9]+)\.pb", file.name):
                parts[int(number[1])] = file
        if parts and len(parts) <= len(inputs) and _is_one_sample(parts, tensors):
            yield Sample(folder, parts)
            continue
        for file in files:
            if _is_archive(file) or file in tensors or format_of(file):
                yield from _in_file(file, key, inputs, notes)
            else:
                notes.add(f"the {file.suffix or 'other'} files in {root} are no samples")


def _is_one_sample(parts: Mapping[Any, Path], tensors: Sequence[Path]) -> bool:
    return all(file in parts.values() or file.name.startswith("output_") for file in tensors)


def _in_file(
    path: Path, key: str | int, inputs: Sequence[ValueInfo], notes: Notes
) -> Iterator[Sample]:
    if not _is_archive(path):
        yield Sample(str(path), {key: path})
        return
    try:
        with blaming(path), zipfile.ZipFile(path) as archive, ExitStack() as stack:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            arrays = {
                value: _Stored(stack.enter_context(archive.open(members[stored])))
                for value, stored in _matched([*members], key, inputs, notes).items()
            }
            yield from _split(str(path), arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        if isinstance(error, InvalidArgument):
            raise
        raise InvalidArgument(f"{path} is cut off, or no .npz file of arrays: {error}") from error


def _matched(
    stored: Sequence[str], key: str | int, inputs: Sequence[ValueInfo], notes: Notes
) -> dict[ValueInfo, str]:
    """The array for each input: by its name, or else by its place."""
    matched = {value: value.name for value in inputs if value.name in stored}
    has_no_names = len(inputs) == 1 or all(name.startswith("arr_") for name in stored)
    if not matched and isinstance(key, str) and len(stored) == 1:
        matched = {value: stored[0] for value in inputs if value.name == key}
    elif not matched and has_no_names and len(stored) <= len(inputs):
        matched = dict(zip(inputs, stored, strict=False))
    if not matched:
        raise InvalidArgument(
            f"it holds {list(stored)}, and the model takes {[v.name for v in inputs]}"
        )
    for name in stored:
        if name not in matched.values():
            notes.add(f"the array {name!r} is left out, as the model has no such input")
    return matched


class _Stored:
    """An array in an .npy file, which is read a few rows at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        npy = np.lib.format
        read = (
            npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        )
        self.shape, by_columns, self._dtype = read(file)
        self._file = file
        if by_columns:
            whole = np.frombuffer(file.read(), self._dtype).reshape(self.shape, order="F")
            self._file = io.BytesIO(whole.tobytes())

    def read(self, shape: tuple[int, ...]) -> np.ndarray:
        data = self._file.read(math.prod(shape) * self._dtype.itemsize)
        return np.frombuffer(data, self._dtype).reshape(shape)


def _split(name: str, arrays: Mapping[ValueInfo, _Stored]) -> Iterator[Sample]:
    """Samples may be stacked on an axis of their own, or on the model's batch axis."""

    def read(*rows: int) -> dict[str, np.ndarray]:
        return {
            value.name: array.read((*rows, *array.shape[1:])) for value, array in arrays.items()
        }

    counts = {array.shape[0] if array.shape else 0 for array in arrays.values()}
    count = counts.pop() if len(counts) == 1 else 0
    extra_axes = {v.shape is not None and len(a.shape) - len(v.shape) for v, a in arrays.items()}
    batch, *item = next(iter(arrays)).shape or [0]
    is_batch = count > 1 and extra_axes == {0}
    if count and extra_axes == {1}:
        yield from (Sample(f"{name}[{index}]", read()) for index in range(count))
    elif is_batch and item and _BATCH_NAME.fullmatch(str(batch)):
        for start in range(0, count, _ROWS_A_RUN):
            stop = min(count, start + _ROWS_A_RUN)
            rows = [f"{name}[{index}]" for index in range(start, stop)]
            yield Sample(f"{name}[{start}:{stop}]", read(stop - start), rows)
    elif is_batch and isinstance(batch, int) and 0 < batch < count and count % batch == 0:
        for start in range(0, count, batch):
            rows_taken = start if batch == 1 else f"{start}:{start + batch}"
            yield Sample(f"{name}[{rows_taken}]", read(batch))
    else:
        yield Sample(name, {value.name: array.read(array.shape) for value, array in arrays.items()})
