"""Execution providers in libraries of their own."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from ..._library import open_library
from ...errors import EPFail
from ...raw import OrtEpDevice, api, native_path
from ..pointers import listed
from ..process.environment import environment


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


@cache
def _register(library: Path) -> list[OrtEpDevice]:
    """The library stays: unregistering it crashes live sessions."""
    open_library(library)  # the loader's error names a missing dependency; the runtime's doesn't
    before = listed(api.GetEpDevices, environment())
    api.RegisterExecutionProviderLibrary(environment(), library.stem, native_path(library))
    return [device for device in listed(api.GetEpDevices, environment()) if device not in before]


def devices(library: Path) -> list[OrtEpDevice]:
    if not (found := _register(library)):
        raise EPFail("it finds no device; check the GPU's driver (on Linux, also libvulkan1)")
    return found
