"""Models that the runtime writes: optimised ones, and compiled ones."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._files import ensure_writable, is_stream, real_path
from ..errors import InvalidArgument
from ..model.info import ModelInfo
from ..model.source import Source, is_ort_format
from ..raw import OrtSessionOptions, api, native_path


def weights_file(source: Source, target: Path) -> str | None:
    """A model with external data is saved with it too, since it may be over 2 GB."""
    has_external_data = not is_ort_format(source) and ModelInfo.load(source).external_data
    return f"{target.name}.data" if has_external_data else None


def _files_of(source: Source) -> set[Path]:
    if not isinstance(source, Path):
        return set()
    names = () if is_ort_format(source) else ModelInfo.load(source).external_data
    return set(map(real_path, [source, *(source.parent / name for name in names)]))


@contextmanager
def staged(source: Source, target: Path) -> Iterator[Path]:
    """A path for the runtime to write. In the end, all files there move to `target`'s folder."""
    ensure_writable(target)
    if is_stream(target):
        raise InvalidArgument(f"cannot write {target}: it is not a regular file")
    inputs = _files_of(source)
    with tempfile.TemporaryDirectory(prefix=".ortc-", dir=target.parent) as folder:
        yield Path(folder, target.name).absolute()
        written = sorted(os.listdir(folder), key=lambda name: name == target.name)  # the model last
        for name in written:
            if real_path(target.parent / name) in inputs:
                raise InvalidArgument(f"{name} is part of the model itself: choose another name")
        for name in written:
            Path(folder, name).replace(real_path(target.parent / name))


@contextmanager
def saving_optimized(options: OrtSessionOptions, source: Source, target: Path) -> Iterator[None]:
    """Around the creation of a session."""
    form = target.suffix[1:].upper()
    if form not in ("ONNX", "ORT"):
        raise InvalidArgument(f"`save_optimized` is an .onnx or .ort file, not {target.name}")
    api.AddSessionConfigEntry(options, "session.save_model_format", form)
    if form == "ONNX" and (weights := weights_file(source, target)):
        key = "session.optimized_model_external_initializers_file_name"
        api.AddSessionConfigEntry(options, key, weights)
    with staged(source, target) as path:
        api.SetOptimizedModelFilePath(options, native_path(path))
        yield
