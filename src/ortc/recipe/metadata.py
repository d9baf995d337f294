"""Editing a model's metadata. The keys of a recipe match in any case, and are checked."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..errors import InvalidArgument, Unimplemented
from ..model.info import ModelInfo
from ..model.metadata import Changes, is_in_hub_cache, write_metadata
from ..model.source import as_source, is_ort_format
from .declared import FEED_KEY, KEYS, spelled_key, spelled_value
from .overrides import Take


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

    if output is None and is_in_hub_cache(source):
        raise InvalidArgument(
            f"{source} is in Hugging Face's cache, where a file is named by its checksum: "
            "write a copy with `output`"
        )
    write_metadata(source, target, changes)
    return dict(ModelInfo.load(target).metadata)


def _checked(info: ModelInfo, key: str, value: str) -> str:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError(f"metadata is text, not {key!r}: {value!r}")
    if not key:
        raise InvalidArgument("a key cannot be empty")
    try:
        (key + value).encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{key!r} or its value is not valid UTF-8") from None
    name = spelled_key(key).removeprefix(FEED_KEY)
    if name != spelled_key(key) and name not in (inputs := [port.name for port in info.inputs]):
        raise InvalidArgument(f"{key} names no input of the model; it has {inputs}")
    outputs = [port.name for port in info.outputs]
    if spelled_key(key) == KEYS["take"] and {value, Take.parse(value).name}.isdisjoint(
        ["", *outputs]
    ):
        raise InvalidArgument(f"{value} names no output of the model; it has {outputs}")
    return spelled_value(key, value)


def _changes(info: ModelInfo, values: Mapping[str, str], unset: Iterable[str]) -> Changes:
    entries: dict[str, tuple[str, str] | None] = {}
    for key, value in values.items():
        value = _checked(info, key, value)
        entries[spelled_key(key)] = spelled_key(key), value
    for key in map(spelled_key, unset):
        if entries.get(key):
            raise InvalidArgument(f"{key!r} cannot be both set and unset")
        if key not in map(spelled_key, info.metadata):
            listing = ", ".join(map(repr, info.metadata)) or "none"
            raise InvalidArgument(f"the model has no key {key!r} to unset; it has {listing}")
        entries[key] = None
    # Of the stored spellings of a key, the first gets the new entry, and the others go.
    stored = [key for key in info.metadata if spelled_key(key) in entries]
    return {key: entries.pop(spelled_key(key), None) for key in stored} | entries
