"""Execution providers in libraries of their own."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from .._library import open_library
from ..raw import api, ffi, native_path, out
from .environment import environment
from .strings import to_c


@cache
def installed() -> dict[str, str]:
    """The module of each installed plugin package, by provider name."""
    modules = [module.name for module in pkgutil.iter_modules()]
    return {
        module.removeprefix("onnxruntime_").removeprefix("ep_"): module
        for module in modules
        if module.startswith("onnxruntime_ep_") or module == "onnxruntime_qnn"
    }


def package_library(name: str) -> Path:
    return Path(import_module(installed()[name]).get_library_path())


def _devices() -> list[Any]:
    devices = ffi.new("OrtEpDevice***")
    return [devices[0][i] for i in range(out(api.GetEpDevices, environment(), devices))]


@cache
def register(library: Path) -> list[Any]:
    """The devices that a library offers. It stays: unregistering crashes live sessions."""
    open_library(library)  # the loader's error names a missing dependency; the runtime's doesn't
    before = _devices()
    api.RegisterExecutionProviderLibrary(environment(), to_c(library.stem), native_path(library))
    return [device for device in _devices() if device not in before]
