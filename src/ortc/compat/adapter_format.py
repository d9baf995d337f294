"""Reading and writing LoRA adapter files, which the C API can only load."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np

from .._files import atomic_write
from ..errors import InvalidArgument, Unimplemented
from ..model import storage
from ..types import ElementType
from .value import OrtValue

# flatbuffers is imported late, since a plain session does without it.


class AdapterFormat:
    """The contents of an `.onnx_adapter` file: two version numbers, and tensors by input name."""

    def __init__(self) -> None:
        self._adapter_version = self._model_version = 0
        self._parameters: dict[str, OrtValue] = {}

    @classmethod
    def read_adapter(cls, file_path: str | os.PathLike[str]) -> Self:
        """Read a file. Raises InvalidArgument if it is no adapter, or is damaged."""
        from ..runtime.adapter_file import parse

        contents, parameters = Path(file_path).read_bytes(), {}
        try:
            file = parse(contents)
            for name, element, shape, data in file.parameters:
                array = storage.from_stored(data.copy(), element, shape)
                parameters[name] = OrtValue.ortvalue_from_numpy(array)
        except (ValueError, Unimplemented) as error:
            raise InvalidArgument(f"{file_path} is no adapter file, or is damaged") from error
        adapter = cls()
        adapter.set_adapter_version(file.adapter_version)
        adapter.set_model_version(file.model_version)
        adapter.set_parameters(parameters)
        return adapter

    def export_adapter(self, file_path: str | os.PathLike[str]) -> None:
        """Write the file, for `LoraAdapter` or `ortc.Adapter` to load."""
        import flatbuffers

        from ..runtime.adapter_file import FORMAT_VERSION, IDENTIFIER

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
        builder.PrependInt32Slot(0, FORMAT_VERSION, 0)
        builder.PrependInt32Slot(1, self._adapter_version, 0)
        builder.PrependInt32Slot(2, self._model_version, 0)
        builder.PrependUOffsetTRelativeSlot(3, vector, 0)
        builder.Finish(builder.EndObject(), IDENTIFIER)
        with atomic_write(Path(file_path)) as file:
            file.write(builder.Output())

    def get_format_version(self) -> int:
        """The version of the file format."""
        from ..runtime.adapter_file import FORMAT_VERSION

        return FORMAT_VERSION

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
