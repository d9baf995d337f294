"""Providers as the official package takes them: an order of preference, not a demand."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress, product
from typing import TypeAlias, TypeVar

from ..errors import InvalidArgument, OrtError
from ..raw import api, ffi, out
from ..runtime import probe
from ..runtime.pointers import from_c
from ..runtime.providers.choose import find, names
from ..runtime.providers.nvidia import IgnoredOption
from ..runtime.providers.table import short_name
from .ep_devices import plugin_libraries

T = TypeVar("T")
Preferences: TypeAlias = dict[str, dict[str, object]]  # options, by the provider's name

CPU = "CPUExecutionProvider"
# In the runtime's order of preference.
_ALL = """Tensorrt CUDA MIGraphX OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML Dml Rknpu WebNN
    WebGpu Xnnpack CANN Azure CPU""".split()

use_fastconv = False


def get_all_providers() -> list[str]:
    """Every provider that some build of the runtime has."""
    return [f"{name}ExecutionProvider" for name in _ALL]


@cache
def _built_in() -> list[str]:
    items = ffi.new("char***")
    count = out(api.GetAvailableProviders, items)
    built_in = [from_c(name) for name in items[0][0:count]]
    api.ReleaseAvailableProviders(items[0], count)
    return built_in


def is_in_table(name: str) -> bool:
    """Whether `Session` knows the provider. The runtime may have others, such as Azure's."""
    is_plugin = name in plugin_libraries or name.endswith((".so", ".dll", ".dylib"))
    return is_plugin or short_name(name) in [*names(), "auto"]


def is_known(name: str) -> bool:
    return is_in_table(name) or name in _built_in() or name in get_all_providers()


def runtime_name(name: str) -> str:
    """Clients of ortc may also give its own short names, or "auto"."""
    is_short = short_name(name) == name.lower() and name not in plugin_libraries
    return probe.resolve(name)[0].provider.runtime_name if is_short else name


def get_available_providers() -> list[str]:
    """Those in this build of the runtime, less those whose libraries or device are missing."""
    return [
        name
        for name in _built_in()
        if name == CPU or not (is_in_table(name) and probe.why_unusable(short_name(name)))
    ]


def get_device() -> str:
    """Returns "GPU" if CUDA works here, and else "CPU"."""
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def parse(providers: object, options: object = None) -> Preferences:
    """Both ways to give options, as one. Raises InvalidArgument for anything else."""
    if providers is None:
        return {}
    if isinstance(providers, str):
        providers = [providers]
    if not isinstance(providers, Sequence):
        raise InvalidArgument(f"providers is a list, such as [{CPU!r}], not {providers!r}")
    if options:
        if not isinstance(options, Sequence) or len(options) != len(providers):
            raise InvalidArgument("providers and provider_options must have the same length")
        providers = list(zip(providers, options, strict=True))
    chosen: Preferences = {}
    for choice in providers:
        match (choice, {}) if isinstance(choice, str) else choice:
            case [str(name), Mapping()] if name in chosen:
                warnings.warn(f"{name} is listed twice; the first one counts", stacklevel=3)
            case [str(name), Mapping() as settings]:
                chosen[name] = {str(key): value for key, value in settings.items()}
            case _:
                raise InvalidArgument(f"a provider is a name or (name, options), not {choice!r}")
    return chosen


def as_text(options: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in options.items()}


def check_and_normalize_provider_args(
    providers: object, provider_options: object, available_provider_names: object
) -> tuple[list[str], list[dict[str, str]]]:
    """`parse`, in the official package's form."""
    chosen = parse(providers, provider_options)
    return list(chosen), [as_text(options) for options in chosen.values()]


def why_absent(name: str) -> str | None:
    """Why no model and no options could make a provider work, if that is so."""
    if name in _built_in() or name in plugin_libraries or name in ("auto", "fastconv"):
        return None
    if not is_in_table(name):
        return "this build of ONNX Runtime has no such provider"
    provider = find(name)
    if provider.plugin or provider.runtime_name in _built_in():
        return None
    return probe.why_unusable(provider.name)


def load_preferred(
    load: Callable[[Preferences], T], wanted: Preferences, fallback: bool
) -> tuple[T, Preferences]:
    """`load` with the best of `wanted` that work, and those. It warns of each that is left out.

    Without `fallback`, only those that this runtime lacks are left out.
    """
    reasons, present = {}, []
    for name in wanted:
        if short_name(name) == "cpu":  # it takes every node that is left
            break
        if reason := why_absent(name):
            reasons[name] = reason
        else:
            present.append(name)
    # All of them, then without the last, and so on down to none.
    for selection in product([True, False], repeat=len(present)):
        tried = {name: wanted[name] for name in compress(present, selection)}
        try:
            loaded = load(tried)
            break
        except OrtError as error:
            if not (tried and fallback) or isinstance(error, IgnoredOption):
                raise
            reasons |= dict.fromkeys(tried, str(error))
    for name, reason in reasons.items():
        if name not in tried:
            warnings.warn(f"{name} is left out: {reason}", stacklevel=5)
    return loaded, tried
