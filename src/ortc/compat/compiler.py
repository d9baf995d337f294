"""ModelCompiler: the C API's model compiler, with all its switches and callbacks."""

import os
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from .. import raw
from ..errors import Fail, InvalidArgument
from ..model.source import Model, as_source
from ..raw import api, ffi, lib, native_path, out
from ..runtime.pointers import from_c
from ..runtime.values import convert
from ..types import TensorType
from . import loading
from .enums import GraphOptimizationLevel, OrtCompileApiFlags
from .lacking import Partial
from .session_options import SessionOptions
from .value import OrtValue


@dataclass(frozen=True)
class OrtExternalInitializerInfo:
    """Where a weight lies in a file beside the model."""

    filepath: str
    file_offset: int
    byte_size: int


Place = OrtExternalInitializerInfo | None


class ModelCompiler(Partial):
    """Compiles a model for the providers that were added to `sess_options`.

    `get_initializer_location_func(name, value, place)` can store each weight itself, and return
    its place, or None to leave it in the model. What a callback raises comes out as Fail.
    """

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: Model,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: str | os.PathLike[str] | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: int = GraphOptimizationLevel.ORT_DISABLE_ALL,
        get_initializer_location_func: Callable[[str, OrtValue, Place], Place] | None = None,
    ) -> None:
        if external_initializers_file_path and get_initializer_location_func:
            raise InvalidArgument("give a file for the initializers or a function, not both")
        self._options = copy(sess_options)
        self._source = as_source(input_model_path_or_bytes)
        self._embed = embed_compiled_data_into_model
        self._weights_file = external_initializers_file_path
        self._threshold = external_initializers_size_threshold
        self._flags = flags
        self._level = graph_optimization_level
        self._locate = get_initializer_location_func

    def compile_to_file(self, output_model_path: str | os.PathLike[str] | None = None) -> None:
        """Write the compiled model, by default to the model's name with `_ctx.onnx`."""
        from ..runtime.saving import staged  # with protobuf, which a plain session does without

        if output_model_path:
            target = Path(output_model_path)
        elif isinstance(self._source, Path):
            target = self._source.with_name(f"{self._source.stem}_ctx.onnx")
        else:
            raise InvalidArgument("a model that was given as bytes needs an output_model_path")
        if self._flags & OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS and target.exists():
            raise Fail(f"{target} exists already")
        with staged(self._source, target) as path:
            self._compile(path)

    def compile_to_bytes(self) -> bytes:
        """The compiled model."""
        parts: list[bytes] = []
        self._compile(parts.append)
        return b"".join(parts)

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        """Call `write_function` with each piece of the compiled model."""
        self._compile(write_function)

    def _compile(self, target: Path | Callable[[bytes], object]) -> None:
        from ..runtime.compiling import compiling  # with protobuf too

        wanted, compiler = self._options.added.providers, api.GetCompileApi()
        chosen, options = loading.translated(self._source, self._options, wanted)
        with compiling(self._source, chosen, options) as job:
            compiler.ModelCompilationOptions_SetEpContextEmbedMode(job, self._embed)
            compiler.ModelCompilationOptions_SetFlags(job, self._flags)
            compiler.ModelCompilationOptions_SetGraphOptimizationLevel(job, self._level)
            if isinstance(target, Path):
                compiler.ModelCompilationOptions_SetOutputModelPath(job, native_path(target))
            else:
                write = _callback(
                    "OrtWriteBufferFunc", lambda data, size: target(ffi.buffer(data, size)[:])
                )
                compiler.ModelCompilationOptions_SetOutputModelWriteFunc(job, write, ffi.NULL)
            if self._weights_file:
                compiler.ModelCompilationOptions_SetOutputModelExternalInitializersFile(
                    job, native_path(self._weights_file), self._threshold
                )
            if self._locate:
                place = _callback("OrtGetInitializerLocationFunc", self._place_initializer)
                compiler.ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(
                    job, place, ffi.NULL
                )

    def _place_initializer(
        self,
        name: raw.Pointer[bytes],
        tensor: raw.OrtValue,
        old: raw.OrtExternalInitializerInfo,
        new: raw.Pointer[raw.OrtExternalInitializerInfo],
    ) -> None:
        assert self._locate
        place = None
        if old:
            place = OrtExternalInitializerInfo(
                os.fsdecode(ffi.string(api.ExternalInitializerInfo_GetFilePath(old))),
                api.ExternalInitializerInfo_GetFileOffset(old),
                api.ExternalInitializerInfo_GetByteSize(old),
            )
        # A copy, since the function may keep it, and the runtime's goes away.
        kind = TensorType(*convert.layout(tensor))
        value = OrtValue(convert.encode(convert.decode(tensor), kind))
        if place := self._locate(from_c(name), value, place):
            where = native_path(place.filepath), place.file_offset, place.byte_size
            new[0] = out(api.CreateExternalInitializerInfo, *where)


def _callback(ctype: str, function: Callable[..., object]) -> Callable[..., object]:
    """`function` as a C callback that returns a status. cffi would turn an exception into OK."""

    def call(_state: object, *args: object) -> object:
        try:
            function(*args)
        except BaseException as error:
            return api.CreateStatus(lib.ORT_FAIL, repr(error))
        return ffi.NULL

    callback: Callable[..., object] = ffi.callback(ctype, call)
    return callback
