"""Reading and writing LoRA adapter files, which the C API can only load.

A file is a FlatBuffer with the identifier TORT. Its root table has a format version, an adapter
version, a model version and a vector of parameters, sorted by name. A parameter has a name,
a shape, an ONNX element type and the raw data.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np

from .._files import atomic_write
from ..errors import InvalidArgument
from ..model import storage
from ..types import ElementType
from .value import OrtValue

_IDENTIFIER = b"TORT"
_FORMAT_VERSION = 1


class _Table:
    """A FlatBuffers table. Reading outside `data` raises ValueError."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._integer(pointer)
        offsets = self._start - self._integer(self._start)
        count = int(np.frombuffer(data, "<u2", 1, offsets)[0]) // 2
        self._offsets = dict(enumerate(np.frombuffer(data, "<u2", count, offsets)[2:].tolist()))

    def _integer(self, position: int) -> int:
        return int(np.frombuffer(self._data, "<i4", 1, position)[0])

    def _extent(self, field: int) -> tuple[int, int]:
        """Where a vector's items start, and how many it has."""
        if not self._offsets.get(field):
            return 0, 0
        start = self._start + self._offsets[field] + self.integer(field)
        return start + 4, self._integer(start)

    def integer(self, field: int) -> int:
        return self._integer(self._start + offset) if (offset := self._offsets.get(field)) else 0

    def vector(self, field: int, dtype: str) -> np.ndarray:
        start, count = self._extent(field)
        return np.frombuffer(self._data, dtype, count, start)

    def tables(self, field: int) -> list["_Table"]:
        start, count = self._extent(field)
        return [_Table(self._data, start + 4 * index) for index in range(count)]


class AdapterFormat:
    """The contents of an `.onnx_adapter` file: two version numbers, and tensors by input name."""

    def __init__(self) -> None:
        self._format_version = _FORMAT_VERSION
        self._adapter_version = self._model_version = 0
        self._parameters: dict[str, OrtValue] = {}

    @classmethod
    def read_adapter(cls, file_path: str | os.PathLike[str]) -> Self:
        """Read a file. Raises InvalidArgument if it is no adapter, or is damaged."""
        adapter = cls()
        try:
            adapter._read(Path(file_path).read_bytes())
        except ValueError as error:
            raise InvalidArgument(f"{file_path} is no adapter file, or is damaged") from error
        return adapter

    def _read(self, data: bytes) -> None:
        if data[4:8] != _IDENTIFIER:
            raise ValueError(f"its identifier is {data[4:8]!r}")
        root = _Table(data, 0)
        self._format_version, self._adapter_version, self._model_version = map(
            root.integer, range(3)
        )
        for parameter in root.tables(3):
            shape, element = parameter.vector(1, "<i8").tolist(), ElementType(parameter.integer(2))
            array = storage.from_stored(parameter.vector(3, "u1").copy(), element, tuple(shape))
            name = parameter.vector(0, "u1").tobytes().decode()
            self._parameters[name] = OrtValue.ortvalue_from_numpy(array)

    def export_adapter(self, file_path: str | os.PathLike[str]) -> None:
        """Write the file, for `LoraAdapter` or `ortc.Adapter` to load."""
        import flatbuffers  # the onnxruntime wheel needs it too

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
