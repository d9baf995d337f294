"""Changing a model file's metadata, and no other byte of it."""

import filecmp
import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeAlias

from .._files import atomic_write, ensure_writable, real_path, replace_with_backup
from ..errors import InvalidArgument
from . import wire
from .info import ModelInfo
from .proto import pb, text

log = logging.getLogger("ortc.tester")

_METADATA = pb.ModelProto.METADATA_PROPS_FIELD_NUMBER
_CHUNK = 2**20

# For each key, the key and the value that take its place, or None if it goes.
Changes: TypeAlias = Mapping[str, tuple[str, str] | None]


def write_metadata(source: Path, target: Path, changes: Changes) -> None:
    """In one step. `target` may be the source itself."""
    ensure_writable(target)
    if target != source:
        _check_external_data(source, target)
    replace = os.replace if target == source else _keeping_another_model
    # The source closes first, since Windows does not replace an open file.
    with atomic_write(target, replace) as edited, source.open("rb") as original:
        _rewrite(original, edited, changes)


def _keeping_another_model(new: Path, old: Path) -> None:
    if backup := replace_with_backup(new, old, may_go=lambda path: _digest(path) == _digest(new)):
        log.warning("the old %s is no copy of this model, so it is kept as %s", old, backup.name)


def _digest(model: Path) -> bytes | None:
    """Of all but the metadata. None for a file that is no model."""
    digest = hashlib.sha256()
    with model.open("rb") as file, suppress(wire.Damaged):
        for field in wire.fields(file, model.stat().st_size, outermost=True):
            for piece in _pieces(file, field) if field.number != _METADATA else ():
                digest.update(piece)
        return digest.digest()
    return None


def _pieces(file: IO[bytes], field: wire.Field) -> Iterator[bytes]:
    file.seek(field.start)
    for position in range(field.start, field.stop, _CHUNK):
        yield file.read(min(_CHUNK, field.stop - position))


def _check_external_data(source: Path, target: Path) -> None:
    """A model finds its weights by a file's name, so that name must mean the same at `target`."""
    for name in ModelInfo.load(source).external_data:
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


def is_in_hub_cache(path: Path) -> bool:
    blobs = path.resolve().parent
    return blobs.name == "blobs" and blobs.with_name("snapshots").is_dir()


def _encoded(entry: tuple[str, str] | None) -> bytes:
    if entry is None:
        return b""
    pair = pb.StringStringEntryProto(key=entry[0], value=entry[1])
    return wire.delimited(_METADATA, pair.SerializeToString())


def _rewrite(original: IO[bytes], edited: IO[bytes], changes: Changes) -> None:
    """A changed entry keeps its place, and new ones go to the end of the file."""
    pending, end = dict(changes), original.seek(0, os.SEEK_END)
    original.seek(0)
    for field in wire.fields(original, end, outermost=True):
        if (field.number, field.wire_type) == (_METADATA, wire.DELIMITED):
            pair = pb.StringStringEntryProto.FromString(original.read(field.size))
            if (key := text(pair.key)) in changes:
                edited.write(_encoded(pending.pop(key, None)))
                continue
        edited.writelines(_pieces(original, field))
    edited.writelines(map(_encoded, pending.values()))
