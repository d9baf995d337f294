"""Creating an OrtSession, and naming the cause when that fails."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .. import _run
from ..errors import InvalidArgument, InvalidProtobuf, NoSuchFile, OrtError
from ..model.descriptions import read_descriptions
from ..model.source import Source, is_ort_format, label
from ..raw import OrtSession, OrtSessionOptions, api, ffi, lib, native_path, out, own
from .editing import Edited, Frozen, edit
from .options import EXTERNAL_FOLDER, Options, default_config, needs_extensions
from .pointers import from_c
from .process import logs
from .process.environment import environment
from .process.lifetime import delaying_exit
from .providers import diagnose
from .providers.append import append
from .providers.choose import Chosen

if TYPE_CHECKING:
    from ..model.graph import Graph

log = logging.getLogger("ortc.rewrite")

MAX_BYTES = 2**31 - 1  # protobuf's limit; runtime 1.24 would wrap the length


class Prepared(NamedTuple):
    edited: Edited
    source: Source  # the user's own, or else the serialised graph
    options: OrtSessionOptions
    providers: tuple[str, ...]
    borrowed: list[object]  # what a session made from these points to


class Loaded(NamedTuple):
    handle: OrtSession
    providers: tuple[str, ...]
    borrowed: list[object]
    descriptions: Mapping[str, str]
    frozen: Frozen | None
    denormals_as_zero: bool
    replays: bool


def load(
    model: Source | Graph,
    chosen: Sequence[Chosen],
    options: Options,
    listener: logs.Listener | None,
    freeze: bool,
) -> Loaded:
    with preparing(model, chosen, options, listener, freeze) as prepared, ExitStack() as stack:
        edited, native = prepared.edited, prepared.options
        if options.save_optimized:
            from .saving import saving_optimized

            stack.enter_context(saving_optimized(native, prepared.source, options.save_optimized))
        try:
            if isinstance(data := edited.source, Path):
                handle = out(api.CreateSession, environment(), native_path(data), native)
            else:
                handle = out(api.CreateSessionFromArray, environment(), data, len(data), native)
        except OrtError as error:
            if not edited.has_fastconv:
                raise
            # The runtime's inference can trip over the shapes that the rewrite declares.
            loaded = load(model, chosen[1:], options, listener, freeze)
            log.warning("fastconv is left out, as the runtime refused its graph: %s", error)
            return loaded
        handle = own(handle, prepared.borrowed)
    return Loaded(
        handle,
        prepared.providers,
        prepared.borrowed,
        read_descriptions(data) if edited.descriptions is None else edited.descriptions,
        edited.frozen,
        denormals_as_zero=_config_entry(native, "session.set_denormal_as_zero") == "1",
        replays=any(choice.replays(partial(_config_entry, native)) for choice in chosen),
    )


@contextmanager
def preparing(
    model: Source | Graph,
    chosen: Sequence[Chosen],
    options: Options,
    listener: logs.Listener | None = None,
    freeze: bool = False,
) -> Iterator[Prepared]:
    """Gives what the runtime needs to load a model, and explains an error in the block."""
    if isinstance(model, bytes) and len(model) > MAX_BYTES:
        raise InvalidArgument("a model over 2 GB loads only from a path, with external data")
    if options.dimensions:
        _check_dimensions(model, options.dimensions)
    # Never above errors, where a provider may give its reason for failing.
    level = min(logs.severity_for(), lib.ORT_LOGGING_LEVEL_ERROR)
    with delaying_exit():  # it takes a lock of the whole process, which a fork must not find held
        api.UpdateEnvWithCustomLogLevel(environment(), level)
    # The runtime warns of each weight that `rewriting` declares overridable.
    noise = tuple(f"Initializer {name} appears in graph inputs" for name in options.initializers)
    try:
        edited = edit(model, chosen, options, freeze)
    except OrtError as error:
        if isinstance(model, Source):
            _raise_if_file_is_at_fault(model, options.config, options, error)
        raise
    source = model if isinstance(model, Source) else edited.source
    prepared = _prepare(edited, source, chosen, options, listener)
    float_mode = _run.float_mode()
    try:
        with delaying_exit(), logs.ignoring(noise):
            yield prepared
    except OrtError as error:
        if from_operator := _run.operator_exception(str(error).encode(errors="replace")):
            raise from_operator from None
        _raise_if_file_is_at_fault(source, {**edited.config, **options.config}, options, error)
        device = next((choice.provider for choice in chosen if not choice.provider.on_cpu), None)
        if device:
            diagnose.explain(device, error)
        raise
    finally:
        _run.set_float_mode(float_mode)  # the first session would change this thread's for good


def _prepare(
    edited: Edited,
    source: Source,
    chosen: Sequence[Chosen],
    options: Options,
    listener: logs.Listener | None,
) -> Prepared:
    native = own(out(api.CreateSessionOptions))
    api.SetSessionLogId(native, label(source))
    if listener:
        api.SetUserLoggingFunction(native, logs.FUNCTION, listener.key)
    for name, value in edited.shared.items():
        api.AddInitializer(native, name, value)
    borrowed = options.apply(native, {**default_config(source), **edited.config})
    chosen = [choice for choice in chosen if edited.has_fastconv or not choice.optional]
    with delaying_exit():
        for choice in chosen:
            append(choice.provider, native, choice.settings)
    if edited.has_fastconv:
        from . import fastconv

        fastconv.register(native)
    # The runtime runs an .ort model in the caller's bytes, if it is told to.
    if _config_entry(native, "session.use_ort_model_bytes_directly") == "1":
        borrowed.append(edited.source)
    names = tuple(choice.provider.name for choice in chosen)
    return Prepared(edited, source, native, names, [*borrowed, native, edited.shared])


def _config_entry(options: OrtSessionOptions, key: str) -> str | None:
    """From the runtime, since `configure` may have set it."""
    if not out(api.HasSessionConfigEntry, options, key):
        return None
    size = ffi.new("size_t*")
    api.GetSessionConfigEntry(options, key, ffi.NULL, size)
    api.GetSessionConfigEntry(options, key, text := ffi.new("char[]", size[0]), size)
    return from_c(text)


def _check_dimensions(model: Source | Graph, dimensions: Iterable[str]) -> None:
    """The runtime ignores a name that it does not find, and all of them for an .ort file."""
    from ..model import contents
    from ..model.skeleton import read_skeleton

    if isinstance(model, Source) and is_ort_format(model):
        raise InvalidArgument("the dimensions of an .ort model cannot be fixed")
    proto = read_skeleton(model).graph if isinstance(model, Source) else model.proto
    known = {size for value in contents.inputs(proto) for size in value.shape or ()}
    for name in set(dimensions) - known:
        listing = ", ".join(sorted(repr(size) for size in known if isinstance(size, str))) or "none"
        raise InvalidArgument(
            f"there is no input with a dimension {name!r}; the model has {listing}"
        )


def _raise_if_file_is_at_fault(
    source: Source, config: Mapping[str, object], options: Options, error: OrtError
) -> None:
    """The runtime says "Protobuf parsing failed" of a web page and a cut-off download alike."""
    from ..model.info import ModelInfo

    if is_ort_format(source):
        if "verification failed" in str(error):
            raise InvalidProtobuf(f"{label(source)} is a damaged or cut-off .ort file") from error
        return
    info = ModelInfo.load(source)
    folder = config.get(EXTERNAL_FOLDER, source.parent if isinstance(source, Path) else None)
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
