"""A model as users give it, and what a file is when it turns out to be no model."""

import io
import os
import re
from pathlib import Path
from typing import IO, TypeAlias

from ..errors import InvalidArgument, InvalidProtobuf, NoSuchFile

Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Source: TypeAlias = Path | bytes

_IMPOSTORS = {
    rb"\Z": "is empty",
    rb"version https://git-lfs": "is a Git LFS pointer, not the model: run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": (
        "is an HTML page, not the model: download the raw file"
    ),
    rb"PK\x03\x04": "is a zip archive or a PyTorch checkpoint: unpack it, or export it to ONNX",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF": "is a picture, not a model",
}


def as_source(model: Model) -> Source:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")
    path = Path(model)
    if not path.exists():
        raise NoSuchFile(f"there is no model file {path}")
    if not path.is_file():
        raise InvalidArgument(
            f"{path} is {'a folder' if path.is_dir() else 'a device or pipe'}, not a model file"
        )
    # Not resolved: in the Hugging Face cache, external data lies beside the link.
    return path.absolute()


def label(source: Source) -> str:
    return source.name if isinstance(source, Path) else "the model"


def open_source(source: Source) -> IO[bytes]:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def _head(source: Source) -> bytes:
    with open_source(source) as file:
        return file.read(512)


def is_ort_format(source: Source) -> bool:
    return _head(source)[4:8] == b"ORTM"


def not_a_model(source: Source, problem: str) -> InvalidProtobuf:
    head = _head(source)
    known = (cause for pattern, cause in _IMPOSTORS.items() if re.match(pattern, head))
    # A model begins with its IR version or, if that is unset, its producer or graph.
    if head[:1] not in (b"\x08", b"\x12", b"\x3a"):
        problem = "is not an ONNX model"
    return InvalidProtobuf(f"{label(source)} {next(known, problem)}")
