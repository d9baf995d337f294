"""Reading and checking a LoRA adapter file. Runtime 1.24 would crash on a damaged one.

A file is a FlatBuffer with the identifier TORT. Its root table has a format version, an adapter
version, a model version and a vector of parameters, sorted by name. A parameter has a name,
a shape, an ONNX element type and the raw data.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import number_types, table  # the onnxruntime wheel needs it too

from ..errors import InvalidArgument
from ..model import storage
from ..types import ElementType

IDENTIFIER = b"TORT"
FORMAT_VERSION = 1


class Parameter(NamedTuple):
    name: str
    element: ElementType
    shape: tuple[int, ...]
    data: np.ndarray  # a view of the file's bytes


class AdapterFile(NamedTuple):
    adapter_version: int
    model_version: int
    parameters: list[Parameter]


class _FlatTable:
    """The FlatBuffers table that `pointer` leads to, with its fields by number."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._table = table.Table(data, table.Table(data, 0).Indirect(pointer))

    def _offset(self, field: int) -> Any:
        if not (offset := self._table.Offset(4 + 2 * field)):
            raise ValueError("a field is missing")
        return offset

    def integer(self, field: int) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, number_types.Int32Flags))

    def vector(self, field: int, item: object = number_types.Uint8Flags) -> Any:
        return self._table.GetVectorAsNumpy(item, self._offset(field))

    def tables(self, field: int) -> Iterator["_FlatTable"]:
        for index in range(len(self.vector(field, number_types.Uint32Flags))):
            yield _FlatTable(self._data, self._table.Vector(self._offset(field)) + 4 * index)


def _parameter(fields: _FlatTable) -> Parameter:
    shape = tuple(fields.vector(1, number_types.Int64Flags).tolist())
    element, data = ElementType(fields.integer(2)), fields.vector(3)
    size = storage.stored_size(element, shape)
    if not element.bits or min(shape, default=0) < 0 or len(data) != size:
        raise ValueError("a tensor's type, shape and size disagree")
    return Parameter(fields.vector(0).tobytes().decode(), element, shape, data)


def parse(data: bytes) -> AdapterFile:
    """Raises InvalidArgument if `data` is no adapter, or is damaged."""
    try:
        root = _FlatTable(data, 0)
        if data[4:8] != IDENTIFIER or root.integer(0) != FORMAT_VERSION:
            raise ValueError("it has another identifier or version")
        return AdapterFile(root.integer(1), root.integer(2), [*map(_parameter, root.tables(3))])
    except (ValueError, TypeError, struct.error) as error:
        raise InvalidArgument("it is no adapter file, or is damaged") from error
