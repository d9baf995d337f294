"""Creating an OrtSession, and naming the cause when that fails."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument, InvalidProtobuf, NoSuchFile, OrtError
from ..model.source import Source, is_ort_format, label
from ..raw import api, lib, native_path, out
from . import logs, providers
from .environment import delaying_exit, environment
from .options import EXTERNAL_FOLDER, Options, needs_extensions

MAX_BYTES = 2**31 - 1  # protobuf's limit; runtime 1.24 would wrap the length


def load(
    source: Source,
    chosen: list[tuple[providers.Provider, providers.Settings]],
    options: Options,
    listener: logs.Listener | None,
) -> Any:
    if isinstance(source, bytes) and len(source) > MAX_BYTES:
        raise InvalidArgument("a model over 2 GB loads only from a path, with external data")
    if options.dimensions:
        _check_dimensions(source, options.dimensions)
    env = environment()
    # Never above errors, where a provider may give its reason for failing.
    api.UpdateEnvWithCustomLogLevel(env, min(logs.severity_for(), lib.ORT_LOGGING_LEVEL_ERROR))
    with delaying_exit():
        native = options.build(source, listener)
        for provider, settings in chosen:
            providers.append(provider, native, settings)
        try:
            if isinstance(source, Path):
                return out(api.CreateSession, env, native_path(source), native)
            return out(api.CreateSessionFromArray, env, source, len(source), native)
        except OrtError as error:
            _raise_if_file_is_at_fault(source, options, error)
            if chosen[0][0].name != "cpu" and providers.is_setup_failure(error):
                raise providers.failure(chosen[0][0], error) from error
            raise


def _check_dimensions(source: Source, dimensions: Iterable[str]) -> None:
    """The runtime ignores a name that it does not find, and all of them for an .ort file."""
    from ..model.info import ModelInfo

    if is_ort_format(source):
        raise InvalidArgument("the dimensions of an .ort model cannot be fixed")
    known = {size for value in ModelInfo.load(source).inputs for size in value.shape or ()}
    for name in set(dimensions) - known:
        listing = ", ".join(sorted(repr(size) for size in known if isinstance(size, str))) or "none"
        raise InvalidArgument(
            f"there is no input with a dimension {name!r}; the model has {listing}"
        )


def _raise_if_file_is_at_fault(source: Source, options: Options, error: OrtError) -> None:
    """The runtime says "Protobuf parsing failed" of a web page and a cut-off download alike."""
    from ..model.info import ModelInfo

    if is_ort_format(source):
        if "verification failed" in str(error):
            raise InvalidProtobuf(f"{label(source)} is a damaged or cut-off .ort file") from error
        return
    info = ModelInfo.load(source)
    folder = options.config.get(
        EXTERNAL_FOLDER, source.parent if isinstance(source, Path) else None
    )
    for name in info.external_data:
        if folder is None:
            raise InvalidArgument(
                f"the model keeps its weights in {name!r}: load it from its path, "
                f"or name their folder in config[{EXTERNAL_FOLDER!r}]"
            ) from error
        if not Path(str(folder), name).exists():
            raise NoSuchFile(f"{label(source)} needs the file {name!r} in {folder}") from error
    if needs_extensions(info.operators) and not (options.extensions or options.custom_ops):
        error.args = (f"{error}; it uses onnxruntime-extensions: pass extensions=True",)
