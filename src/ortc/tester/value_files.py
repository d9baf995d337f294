"""From files to a model's inputs and outputs: which is which, and reading each."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InvalidArgument, blaming
from ..runtime.values import convert
from ..types import OptionalType, ValueInfo
from . import protos
from .recipes import ToTensor
from .subject import Subject, is_byte_string


def match_names(given: Mapping[Any, Any], declared: Sequence[ValueInfo]) -> list[tuple[str, Any]]:
    """A key is a name or a position. A .pb file's own name comes before its position.

    A name comes as often as it is declared, since a model may list an output twice.
    """
    free = {position: value.name for position, value in enumerate(declared)}
    listing = ", ".join(map(repr, free.values())) or "none"
    matched: list[tuple[str, Any]] = []
    unnamed = []
    for key, item in given.items():
        item = Path(item) if isinstance(item, os.PathLike) else item
        name = key if isinstance(key, str) else _own_name(item, declared)
        if name is None:
            unnamed.append((int(key), item))
        elif name in free.values():
            matched.append((free.pop(next(p for p in free if free[p] == name)), item))
        elif name in (earlier := dict(matched)):
            raise InvalidArgument(f"{earlier[name]} and {item} are both {name!r}")
        else:
            raise InvalidArgument(f"the model has no {name!r} there, only {listing}")
    for position, item in unnamed:
        if not free or position >= len(declared):
            raise InvalidArgument(f"{item} is one too many: the model has {listing}")
        matched.append((free.pop(position if position in free else min(free)), item))
    return matched


def _own_name(item: Any, declared: Sequence[ValueInfo]) -> str | None:
    if not (isinstance(item, Path) and item.suffix.lower() == ".pb"):
        return None
    data = item.read_bytes()
    kinds = {type(value.type): value.type for value in declared}
    stored = {group: protos.stored_name(data, kind) for group, kind in kinds.items()}
    return next((v.name for v in declared if stored[type(v.type)] == v.name), None)


def read_value(path: Any, value: ValueInfo, to_tensor: ToTensor | None = None) -> Any:
    """A .pb or .npy file, or with `to_tensor` a picture. What is no Path stays as it is."""
    if not isinstance(path, Path):
        return path
    data = path.read_bytes()
    with blaming(path):
        if data.startswith(b"\x93NUMPY"):
            try:
                return np.load(io.BytesIO(data))
            except (ValueError, EOFError) as error:
                raise InvalidArgument(f"it is cut off, or holds objects: {error}") from error
        if path.suffix.lower() == ".pb" or not to_tensor:
            return protos.decode(data, value.type)
        return np.frombuffer(data, np.uint8) if is_byte_string(value) else to_tensor(data, value)


def checked(content: Any, value: ValueInfo, subject: Subject, item: object) -> Any:
    """Exactly as `value` declares it. If `item` is the file that held it, an error names that."""
    kind = value.type
    if isinstance(kind, OptionalType):
        if content is None:
            return None
        kind = kind.item
    with blaming(f"{item}, as {value.name!r}" if isinstance(item, Path) else repr(value.name)):
        content = convert.decode(convert.encode(content, kind))
        if subject.decodes(value):
            _check_picture_file(content.tobytes())
    return content


def _check_picture_file(data: bytes) -> None:
    """The extensions' decoder exits the process, or hangs, on what it cannot read."""
    from PIL import Image

    from ..image.read import read_picture

    read_picture(data, "it")
    with Image.open(io.BytesIO(data)) as image:
        if image.format not in ("PNG", "JPEG", "MPO") or image.mode == "CMYK":
            form = f"{image.mode} {image.format}"
            raise InvalidArgument(f"the model decodes PNG and RGB JPEG only, not {form}")
        try:
            image.verify()  # decoding alone does not look at a PNG's checksums, or at its end
        except (OSError, SyntaxError) as error:
            raise InvalidArgument(f"it is a damaged or cut-off PNG file: {error}") from error
