"""Reading and writing LoRA adapter files, which the C API can only load.

A file is a FlatBuffer with the identifier TORT. Its root table has a format version, an adapter
version, a model version and a vector of parameters, sorted by name. A parameter has a name,
a shape, an ONNX element type and the raw data.
"""

import os
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._files import atomic_write
from ..errors import InvalidArgument, Unimplemented
from ..model import storage
from ..types import ElementType
from .value import OrtValue

_IDENTIFIER = b"TORT"
_FORMAT_VERSION = 1


class _Table:
    """The FlatBuffers table that `pointer` leads to, with its fields by number."""

    def __init__(self, data: bytes, pointer: int) -> None:
        from flatbuffers import number_types, table  # the onnxruntime wheel needs it too

        self._types, self._data = number_types, data
        self._table = table.Table(data, table.Table(data, 0).Indirect(pointer))

    def _offset(self, field: int) -> Any:
        return self._table.Offset(4 + 2 * field)

    def integer(self, field: int) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, self._types.Int32Flags))

    def vector(self, field: int, kind: str) -> Any:
        flags, offset = getattr(self._types, f"{kind}Flags"), self._offset(field)
        return self._table.GetVectorAsNumpy(flags, offset) if offset else np.empty(0, np.uint8)

    def tables(self, field: int) -> Iterator["_Table"]:
        for index in range(len(self.vector(field, "Uint32"))):
            yield _Table(self._data, self._table.Vector(self._offset(field)) + 4 * index)


def _read_parameter(table: _Table) -> tuple[str, OrtValue]:
    shape, element = tuple(table.vector(1, "Int64").tolist()), ElementType(table.integer(2))
    data = table.vector(3, "Uint8")
    if (
        not element.bits
        or min(shape, default=0) < 0
        or len(data) != storage.stored_size(element, shape)
    ):
        raise ValueError("a tensor's type, shape and size disagree")
    array = storage.from_stored(data.copy(), element, shape)
    return table.vector(0, "Uint8").tobytes().decode(), OrtValue.ortvalue_from_numpy(array)


class AdapterFormat:
    """The contents of an `.onnx_adapter` file: two version numbers, and tensors by input name."""

    def __init__(self, contents: bytes | None = None, /) -> None:
        self._format_version, self._adapter_version, self._model_version = _FORMAT_VERSION, 0, 0
        self._parameters: dict[str, OrtValue] = {}
        if contents is not None:
            if contents[4:8] != _IDENTIFIER:
                raise ValueError(f"its identifier is {contents[4:8]!r}")
            root = _Table(contents, 0)
            versions = map(root.integer, range(3))
            self._format_version, self._adapter_version, self._model_version = versions
            if self._format_version != _FORMAT_VERSION:
                raise ValueError(f"its format is {self._format_version}")
            self._parameters = dict(map(_read_parameter, root.tables(3)))

    @classmethod
    def read_adapter(cls, file_path: str | os.PathLike[str]) -> Self:
        """Read a file. Raises InvalidArgument if it is no adapter, or is damaged."""
        data = Path(file_path).read_bytes()
        try:
            return cls(data)
        except (ValueError, TypeError, struct.error, Unimplemented) as error:
            raise InvalidArgument(f"{file_path} is no adapter file, or is damaged") from error

    def export_adapter(self, file_path: str | os.PathLike[str]) -> None:
        """Write the file, for `LoraAdapter` or `ortc.Adapter` to load."""
        import flatbuffers

        builder, parameters = flatbuffers.Builder(), []
        for name, value in sorted(self._parameters.items()):
            data = storage.to_stored(value.numpy(), ElementType(value.element_type())).tobytes()
            text = builder.CreateString(name)
            shape = builder.CreateNumpyVector(np.array(value.shape(), np.int64))
            builder.Prep(8, len(data))  # the runtime uses the data where it lies
            raw_data = builder.CreateByteVector(data)
            builder.StartObject(4)
            builder.PrependUOffsetTRelativeSlot(0, text, 0)
            builder.PrependUOffsetTRelativeSlot(1, shape, 0)
            builder.PrependInt32Slot(2, value.element_type(), 0)
            builder.PrependUOffsetTRelativeSlot(3, raw_data, 0)
            parameters.append(builder.EndObject())
        builder.StartVector(4, len(parameters), 4)
        for parameter in reversed(parameters):
            builder.PrependUOffsetTRelative(parameter)
        vector = builder.EndVector()
        builder.StartObject(4)
        builder.PrependInt32Slot(0, _FORMAT_VERSION, 0)
        builder.PrependInt32Slot(1, self._adapter_version, 0)
        builder.PrependInt32Slot(2, self._model_version, 0)
        builder.PrependUOffsetTRelativeSlot(3, vector, 0)
        builder.Finish(builder.EndObject(), _IDENTIFIER)
        with atomic_write(Path(file_path)) as file:
            file.write(builder.Output())

    def get_format_version(self) -> int:
        """The version of the file format."""
        return self._format_version

    def get_adapter_version(self) -> int:
        """The author's version number for the adapter."""
        return self._adapter_version

    def set_adapter_version(self, adapter_version: int) -> None:
        """Give the adapter a version number."""
        self._adapter_version = adapter_version

    def get_model_version(self) -> int:
        """The version of the model that the adapter is for."""
        return self._model_version

    def set_model_version(self, model_version: int) -> None:
        """Record the version of the model that the adapter is for."""
        self._model_version = model_version

    def get_parameters(self) -> dict[str, OrtValue]:
        """The tensors, by the name of the input that each feeds."""
        return dict(self._parameters)

    def set_parameters(self, params: Mapping[str, OrtValue]) -> None:
        """Replace all the tensors."""
        self._parameters = dict(params)
