"""Creating an OrtSession, and naming the cause when that fails."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .. import _run
from ..errors import InvalidArgument, InvalidProtobuf, NoSuchFile, OrtError
from ..model.descriptions import read_descriptions
from ..model.source import Source, is_ort_format, label
from ..raw import OrtSession, OrtSessionOptions, OrtValue, api, ffi, lib, native_path, out, own
from .options import EXTERNAL_FOLDER, Options, default_config, needs_extensions
from .pointers import from_c
from .process import logs
from .process.environment import environment
from .process.lifetime import delaying_exit
from .providers import diagnose
from .providers.append import append
from .providers.choose import Chosen

MAX_BYTES = 2**31 - 1  # protobuf's limit; runtime 1.24 would wrap the length


class Prepared(NamedTuple):
    source: Source
    options: OrtSessionOptions
    providers: tuple[str, ...]
    borrowed: list[object]  # what a session made from these points to


class Loaded(NamedTuple):
    handle: OrtSession
    providers: tuple[str, ...]
    borrowed: list[object]
    descriptions: Mapping[str, str]
    denormals_as_zero: bool
    replays: bool


def load(
    source: Source, chosen: Sequence[Chosen], options: Options, listener: logs.Listener | None
) -> Loaded:
    with preparing(source, chosen, options, listener) as prepared, ExitStack() as stack:
        data, native = prepared.source, prepared.options
        if options.save_optimized:
            from .saving import saving_optimized

            stack.enter_context(saving_optimized(native, source, options.save_optimized))
        if isinstance(data, Path):
            handle = out(api.CreateSession, environment(), native_path(data), native)
        else:
            handle = out(api.CreateSessionFromArray, environment(), data, len(data), native)
        handle = own(handle, prepared.borrowed)
    denormals_as_zero = _config_entry(native, "session.set_denormal_as_zero") == "1"
    replays = any(choice.replays(partial(_config_entry, native)) for choice in chosen)
    descriptions = read_descriptions(source)
    return Loaded(
        handle, prepared.providers, prepared.borrowed, descriptions, denormals_as_zero, replays
    )


@contextmanager
def preparing(
    source: Source,
    chosen: Sequence[Chosen],
    options: Options,
    listener: logs.Listener | None = None,
) -> Iterator[Prepared]:
    """Gives what the runtime needs to load a model, and explains an error in the block."""
    if isinstance(source, bytes) and len(source) > MAX_BYTES:
        raise InvalidArgument("a model over 2 GB loads only from a path, with external data")
    if options.dimensions:
        _check_dimensions(source, options.dimensions)
    # Never above errors, where a provider may give its reason for failing.
    level = min(logs.severity_for(), lib.ORT_LOGGING_LEVEL_ERROR)
    api.UpdateEnvWithCustomLogLevel(environment(), level)
    # The runtime warns of each weight that `editing` declares overridable.
    noise = tuple(f"Initializer {name} appears in graph inputs" for name in options.initializers)
    prepared = _prepare(source, chosen, options, listener)
    float_mode = _run.float_mode()
    try:
        with delaying_exit(), logs.ignoring(noise):
            yield prepared
    except OrtError as error:
        if from_operator := _run.operator_exception(str(error).encode(errors="replace")):
            raise from_operator from None
        _raise_if_file_is_at_fault(source, options, error)
        first = next(choice.provider for choice in chosen if choice.provider.name != "fastconv")
        if first.name != "cpu" and diagnose.is_setup_failure(error):
            raise diagnose.failure(first, error) from error
        raise
    finally:
        _run.set_float_mode(float_mode)  # the first session would change this thread's for good


def _prepare(
    source: Source, chosen: Sequence[Chosen], options: Options, listener: logs.Listener | None
) -> Prepared:
    data, config = source, default_config(source)
    shared: Mapping[str, OrtValue] = {}
    if options.expose or options.initializers or chosen[0].provider.name == "fastconv":
        from .editing import edit  # with protobuf, which a plain session does without

        try:
            data, chosen, more_config, shared = edit(source, chosen, options)
        except OrtError as error:
            _raise_if_file_is_at_fault(source, options, error)
            raise
        config |= more_config
    native = own(out(api.CreateSessionOptions))
    api.SetSessionLogId(native, label(source))
    if listener:
        api.SetUserLoggingFunction(native, logs.FUNCTION, listener.key)
    for name, value in shared.items():
        api.AddInitializer(native, name, value)
    borrowed = options.apply(native, config)
    with delaying_exit():
        for choice in chosen:
            append(choice.provider, native, choice.settings)
    # The runtime runs an .ort model in the caller's bytes, if it is told to.
    if _config_entry(native, "session.use_ort_model_bytes_directly") == "1":
        borrowed.append(data)
    names = tuple(choice.provider.name for choice in chosen)
    return Prepared(data, native, names, [*borrowed, native, shared])


def _config_entry(options: OrtSessionOptions, key: str) -> str | None:
    """From the runtime, since `configure` may have set it."""
    if not out(api.HasSessionConfigEntry, options, key):
        return None
    size = ffi.new("size_t*")
    api.GetSessionConfigEntry(options, key, ffi.NULL, size)
    api.GetSessionConfigEntry(options, key, text := ffi.new("char[]", size[0]), size)
    return from_c(text)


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
