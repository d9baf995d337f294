"""The samples in an .npz file or a folder, read one run at a time."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..errors import InvalidArgument, NoSuchFile, blaming
from ..model.dimensions import picture_axes
from ..types import ValueInfo

_NO_BATCH = re.compile("(?i)time|seq|len|frame|step|token|node|edge|point|^t$")
_TENSOR_SUFFIXES = ".npy", ".pb"


class Sample(NamedTuple):
    """The inputs of one run. It has no name unless it is from an .npz file or a folder."""

    name: str
    feeds: dict[Any, Any]


def is_archive(item: object) -> bool:
    return isinstance(item, os.PathLike) and Path(item).suffix.lower() == ".npz"


@dataclass
class SampleReader:
    """Samples that are stacked on a free batch axis come `batch` at a time."""

    inputs: Sequence[ValueInfo]
    batch: int
    note: Callable[[str], None]

    def read(self, given: Mapping[Any, Any]) -> Iterator[Sample]:
        """One .npz file or folder may be among `given`. Each of its samples gets the others too."""
        paths = {key: Path(item) for key, item in given.items() if isinstance(item, os.PathLike)}
        many = {key: path for key, path in paths.items() if path.is_dir() or is_archive(path)}
        if not many:
            yield Sample("", dict(given))
            return
        if len(many) > 1:
            raise InvalidArgument(
                f"samples come from one place, not from {' and '.join(map(str, many.values()))}: "
                "save all inputs of a sample in one .npz file"
            )
        ((key, path),) = many.items()
        shared, name = {other: item for other, item in given.items() if other != key}, None
        for name, feeds in (self._in_folder if path.is_dir() else self._in_archive)(path, key):
            yield Sample(name, feeds | shared)
        if name is None:
            raise NoSuchFile(f"{path} has no sample: no picture, and no .npz, .npy or .pb file")

    def _in_folder(self, root: Path, key: str | int) -> Iterator[Sample]:
        """A folder with a file for each input is one sample. In any other, each file is one."""
        from ..image.formats import format_of

        def refuse(error: OSError) -> None:
            raise error

        for folder, inner, listed in os.walk(root, onerror=refuse):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            for link in filter(Path.is_symlink, (Path(folder, name) for name in inner)):
                self.note(f"{link} is left out, as it is a link to a folder")
            files = [Path(folder, name) for name in sorted(listed) if not name.startswith(".")]
            if feeds := self._one_sample(files):
                yield Sample(folder, feeds)
                continue
            for file in files:
                if is_archive(file):
                    yield from self._in_archive(file, key)
                elif file.suffix.lower() in _TENSOR_SUFFIXES or format_of(file):
                    yield Sample(str(file), {key: file})
                else:
                    self.note(f"the {file.suffix or 'other'} files in {root} are no samples")

    def _one_sample(self, files: Sequence[Path]) -> dict[Any, Path]:
        """The file for each input, unless there are other tensors than those and outputs."""
        feeds: dict[Any, Path] = {}
        for file in (file for file in files if file.suffix.lower() in _TENSOR_SUFFIXES):
            if number := re.fullmatch(r"input_([0-9]+)\.pb", file.name):
                feeds[int(number[1])] = file
            elif any(value.name == file.stem for value in self.inputs):
                feeds[file.stem] = file
            elif not file.name.startswith("output_"):
                return {}
        return feeds if len(feeds) <= len(self.inputs) else {}

    def _in_archive(self, path: Path, key: str | int) -> Iterator[Sample]:
        try:
            with blaming(path), zipfile.ZipFile(path) as archive, ExitStack() as stack:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                arrays = {
                    value: _Stored(stack.enter_context(archive.open(members[stored])))
                    for value, stored in self._matched([*members], key).items()
                }
                yield from self._split(str(path), arrays)
        except InvalidArgument:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise InvalidArgument(f"{path} is cut off, or no .npz of arrays: {error}") from error

    def _matched(self, stored: Sequence[str], key: str | int) -> dict[ValueInfo, str]:
        """The array for each input: by its name, or else by its place."""
        inputs = self.inputs
        matched = {value: value.name for value in inputs if value.name in stored}
        has_no_names = len(inputs) == 1 or all(name.startswith("arr_") for name in stored)
        if not matched and isinstance(key, str) and len(stored) == 1:
            matched = {value: stored[0] for value in inputs if value.name == key}
        elif not matched and has_no_names and len(stored) <= len(inputs):
            matched = dict(zip(inputs, stored, strict=False))
        if not matched:
            taken = [value.name for value in inputs]
            raise InvalidArgument(f"it holds {list(stored)}, and the model takes {taken}")
        for name in (name for name in stored if name not in matched.values()):
            self.note(f"the array {name!r} is left out, as the model has no such input")
        return matched

    def _split(self, name: str, arrays: Mapping[ValueInfo, "_Stored"]) -> Iterator[Sample]:
        """Samples may be stacked on an axis of their own, or on the model's batch axis."""
        stacks = {value: array for value, array in arrays.items() if array.shape}
        scalars = {v.name: array.read(()) for v, array in arrays.items() if v not in stacks}
        match [*{(a.shape[0], self._rows_a_run(value, a.shape)) for value, a in stacks.items()}]:
            case [(count, int(batch))] if count and batch:
                for start in range(0, count, batch):
                    rows = min(batch, count - start)
                    feeds = {v.name: array.read_rows(rows, v) for v, array in stacks.items()}
                    place = start if rows == 1 else f"{start}:{start + rows}"
                    yield Sample(f"{name}[{place}]", feeds | scalars)
            case _:
                yield Sample(name, {v.name: a.read(a.shape) for v, a in stacks.items()} | scalars)

    def _rows_a_run(self, value: ValueInfo, shape: tuple[int, ...]) -> int | None:
        """None if an array of this shape is no stack of samples."""
        declared = value.shape
        if declared is not None and len(shape) == len(declared) + 1:
            return 1
        if not declared or len(shape) != len(declared) or shape[0] < 2:
            return None
        if isinstance(first := declared[0], int):
            return first if first < shape[0] and shape[0] % (first or 1) == 0 else None
        is_batch = "batch" in str(first) or (len(shape) > 1 and not _NO_BATCH.search(first or ""))
        return self.batch if is_batch and 0 not in picture_axes(value.type) else None


class _Stored:
    """An array in an .npy file, which is read a few rows at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        npy = np.lib.format
        is_old = npy.read_magic(file)[0] == 1
        header = npy.read_array_header_1_0(file) if is_old else npy.read_array_header_2_0(file)
        self.shape, by_columns, self._dtype = header
        self._file = file
        if by_columns:
            whole = np.frombuffer(file.read(), self._dtype).reshape(self.shape, order="F")
            self._file = io.BytesIO(whole.tobytes())

    def read(self, shape: tuple[int, ...]) -> np.ndarray:
        data = self._file.read(math.prod(shape) * self._dtype.itemsize)
        return np.frombuffer(data, self._dtype).reshape(shape)

    def read_rows(self, count: int, value: ValueInfo) -> np.ndarray:
        """The next few, without the first axis if that is none of `value`'s."""
        has_own_axis = len(self.shape) > len(value.shape or ())
        return self.read(self.shape[1:] if has_own_axis else (count, *self.shape[1:]))
