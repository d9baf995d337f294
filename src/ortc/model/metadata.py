"""Changing a model file's metadata, and no other byte of it."""

import filecmp
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from .._files import atomic_write, ensure_writable, real_path
from ..errors import InvalidArgument, Unimplemented
from . import wire
from .info import IMAGE_METADATA, ModelInfo
from .proto import pb, text
from .source import as_source, is_ort_format

_METADATA = pb.ModelProto.METADATA_PROPS_FIELD_NUMBER
_CHUNK = 2**20
# ONNX has no key for the range of a model's result, so the last one is ortc's own.
_IMAGE_KEYS = {
    **IMAGE_METADATA,
    "Image.OutputPixelRange": IMAGE_METADATA["Image.NominalPixelRange"],
}


def edit_metadata(
    model: str | os.PathLike[str],
    values: Mapping[str, str] | None = None,
    *,
    unset: Iterable[str] = (),
    output: str | os.PathLike[str] | None = None,
) -> dict[str, str]:
    """Set `values` and remove the keys in `unset`. Returns the metadata that results.

    The model is replaced in one step, unless `output` names another file. `Image.*` keys match in
    any case. Raises InvalidArgument, and writes nothing, for a value that is not defined for
    such a key, or for a key to unset that the model does not have.
    """
    source, target = Path(model), Path(model if output is None else output)
    if is_ort_format(as_source(source)):
        raise Unimplemented(f"{source} is an .ort file: edit the .onnx model that it was made from")
    info = ModelInfo.load(source)
    changes = _changes(info, values or {}, [unset] if isinstance(unset, str) else unset)
    if not changes and output is None:
        return dict(info.metadata)

    ensure_writable(target)
    if target != source:
        _check_external_data(info, source, target)
    if output is None and _is_in_hub_cache(source):
        raise InvalidArgument(
            f"{source} is in Hugging Face's cache, where a file is named by its checksum: "
            "write a copy with `output`"
        )
    # The source closes first, since Windows does not replace an open file.
    with atomic_write(target) as edited, source.open("rb") as original:
        _rewrite(original, edited, changes)
    return dict(ModelInfo.load(target).metadata)


def _spelled(key: str) -> str:
    """ONNX's spelling of an Image.* key. Any other key stays as it is."""
    return next((known for known in _IMAGE_KEYS if known.lower() == key.lower()), key)


def _checked(key: str, value: str) -> str:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError(f"metadata is text, not {key!r}: {value!r}")
    if not key:
        raise InvalidArgument("a key cannot be empty")
    try:
        (key + value).encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{key!r} or its value is not valid UTF-8") from None
    if not (allowed := _IMAGE_KEYS.get(_spelled(key))):
        return value
    for known in allowed:
        if known.lower() == value.lower():
            return known
    raise InvalidArgument(f"{_spelled(key)} is one of {', '.join(allowed)}, not {value!r}")


def _changes(
    info: ModelInfo, values: Mapping[str, str], unset: Iterable[str]
) -> dict[str, str | None]:
    """The new value of each key that changes, and None for one that goes."""
    changes: dict[str, str | None] = {}
    for key, value in values.items():
        changes[_spelled(key)] = _checked(key, value)
    for key in map(_spelled, unset):
        if changes.get(key) is not None:
            raise InvalidArgument(f"{key!r} cannot be both set and unset")
        if key not in map(_spelled, info.metadata):
            listing = ", ".join(map(repr, info.metadata)) or "none"
            raise InvalidArgument(f"the model has no key {key!r} to unset; it has {listing}")
        changes[key] = None
    return changes


def _check_external_data(info: ModelInfo, source: Path, target: Path) -> None:
    """A model finds its weights by a file's name, so that name must mean the same at `target`."""
    for name in info.external_data:
        weights, found = source.parent / name, target.parent / name
        if any(target.exists() and p.exists() and target.samefile(p) for p in (weights, found)):
            raise InvalidArgument(f"{target} holds the model's weights: choose another file")
        if not (target.parent.samefile(source.parent) or found.exists()):
            raise InvalidArgument(
                f"the model keeps its weights in {name!r}, which is not in {target.parent}: "
                "copy that file there first, or write beside the model"
            )
        # Through a link, the model also lands in the folder of the file that is linked to.
        for other in found, real_path(target).parent / name:
            if other.exists() and not _same(weights, other):
                raise InvalidArgument(
                    f"{other} is not the same as the model's weights, {weights}: "
                    "replace that file first, or write to another folder"
                )


def _same(weights: Path, other: Path) -> bool:
    return weights.exists() and (weights.samefile(other) or filecmp.cmp(weights, other, False))


def _is_in_hub_cache(path: Path) -> bool:
    blobs = path.resolve().parent
    return blobs.name == "blobs" and blobs.with_name("snapshots").is_dir()


def _entry(key: str, value: str | None) -> bytes:
    if value is None:
        return b""
    pair = pb.StringStringEntryProto(key=key, value=value)
    return wire.delimited(_METADATA, pair.SerializeToString())


def _rewrite(original: IO[bytes], edited: IO[bytes], changes: Mapping[str, str | None]) -> None:
    """A changed entry keeps its place, and new ones go to the end of the file."""
    pending, end = dict(changes), original.seek(0, os.SEEK_END)
    original.seek(0)
    for field in wire.fields(original, end, outermost=True):
        if (field.number, field.wire_type) == (_METADATA, wire.DELIMITED):
            pair = pb.StringStringEntryProto.FromString(original.read(field.size))
            if (key := _spelled(text(pair.key))) in changes:
                edited.write(_entry(key, pending.pop(key, None)))
                continue
        original.seek(field.start)
        for position in range(field.start, field.stop, _CHUNK):
            edited.write(original.read(min(_CHUNK, field.stop - position)))
    edited.writelines(_entry(key, value) for key, value in pending.items())
