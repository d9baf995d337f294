"""Adding a provider to a session's options."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeAlias

from ..._ffi import lib
from ..._library import library
from ...errors import EPFail, InvalidArgument, OrtError
from ...raw import OrtSessionOptions, api, check, ffi
from ..process import logs
from ..process.environment import environment
from . import nvidia, plugins
from .diagnose import failure
from .table import NNAPI_FLAGS, Provider

Spelt: TypeAlias = dict[str, str]

log = logging.getLogger("ortc.providers")


def setting(value: object) -> str:
    """A value as the runtime's own settings spell it."""
    return str(int(value) if isinstance(value, bool) else value)


def spell(provider: Provider, settings: Mapping[str, object]) -> Spelt:
    """The options as this provider takes them. Some ignore another spelling of a boolean."""

    def text(value: object) -> str:
        word = str(value).lower()
        if provider.booleans and word in ("false", "true"):
            return provider.booleans[word == "true"]
        return setting(value)

    return {key: text(value) for key, value in settings.items()}


def _check_keys(provider: Provider, keys: Iterable[str]) -> None:
    """An unknown key gets only a warning if it is passed on: a newer provider may know it."""
    if provider.options is None:
        return
    known = [*provider.options.split(), *(plugins.DEVICE_OPTIONS if provider.plugin else ())]
    for key in (key for key in keys if key not in known):
        if provider.name in ("cpu", "fastconv", "nnapi"):  # whose options ortc reads itself
            listing = ", ".join(known) or "none"
            raise InvalidArgument(f"{provider.name} has no option {key!r}; it has {listing}")
        from difflib import get_close_matches

        close = get_close_matches(str(key), known, 1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        log.warning(
            "ortc knows no option %r of %s, which may ignore it%s", key, provider.name, hint
        )


def _pairs(settings: Spelt) -> tuple[list[str], list[str], int]:
    return list(settings), list(settings.values()), len(settings)


def _flag(settings: Spelt, key: str, default: str = "0") -> bool:
    if (value := settings.get(key, default)) not in ("0", "1"):
        raise InvalidArgument(f"{key} is 0 or 1, not {value!r}")
    return value == "1"


def _append_cpu(_: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    if not _flag(settings, "use_arena", "1"):
        api.DisableCpuMemArena(options)


def _append_fastconv(_: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    """Its operators are added only to a session whose graph has them."""
    if not lib.ortc_cpu_features():
        raise EPFail(
            "fastconv needs a CPU with AVX2 and FMA, or a 64-bit ARM: use the cpu provider"
        )


def _append_by_name(provider: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    api.SessionOptionsAppendExecutionProvider(options, provider.runtime_name, *_pairs(settings))


def _append_nvidia(kind: str, _: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    native = nvidia.provider_options(kind, settings)
    getattr(api, f"SessionOptionsAppendExecutionProvider_{kind}_V2")(options, native)


def _append_dml(provider: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    api.DisableMemPattern(options)
    _append_by_name(provider, options, settings)


def _append_nnapi(_: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    name = "OrtSessionOptionsAppendExecutionProvider_Nnapi"
    function = lib.ortc_symbol(library().handle, name.encode())
    if not function:
        raise EPFail("NNAPI is not supported in this build")
    flags = sum(1 << bit for bit, flag in enumerate(NNAPI_FLAGS) if _flag(settings, flag))
    check(ffi.cast("OrtStatus* (*)(OrtSessionOptions*, uint32_t)", function)(options, flags), name)


def _append_plugin(provider: Provider, options: OrtSessionOptions, settings: Spelt) -> None:
    assert provider.plugin
    kind, number = (settings.pop(key, None) for key in plugins.DEVICE_OPTIONS)
    device = plugins.select(plugins.devices(provider.plugin), kind, number)
    api.SessionOptionsAppendExecutionProvider_V2(
        options, environment(), [device.handle], 1, *_pairs(settings)
    )


_SPECIAL: dict[str, Callable[[Provider, OrtSessionOptions, Spelt], None]] = {
    "cpu": _append_cpu,
    "fastconv": _append_fastconv,
    "cuda": partial(_append_nvidia, "CUDA"),
    "tensorrt": partial(_append_nvidia, "TensorRT"),
    "dml": _append_dml,
    "nnapi": _append_nnapi,
}


def append(provider: Provider, options: OrtSessionOptions, settings: Mapping[str, object]) -> None:
    """Add a provider with its options. Raises EPFail, with the cause and the remedy."""
    _check_keys(provider, settings)
    function = _append_plugin if provider.plugin else _SPECIAL.get(provider.name, _append_by_name)
    environment()  # providers log while they load
    with logs.collecting_errors() as logged:
        try:
            function(provider, options, spell(provider, settings))
        except OrtError as error:
            if logged and "Failed to load provider" in str(error):  # OpenVINO only logs its reason
                error.args = (logged[0],)
            raise failure(provider, error) from error
