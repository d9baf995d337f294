"""Execution providers in libraries of their own."""

import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from ..._library import open_library
from ...errors import EPFail
from ...raw import OrtEpDevice, api, native_path
from ..pointers import from_c, listed
from ..process.environment import environment
from . import hardware

DEVICE_OPTIONS = "device_type", "device_id"  # ortc reads these, since a plugin is given its device


class PluginDevice(NamedTuple):
    """A processor that a plugin can run on."""

    handle: OrtEpDevice
    type: str
    id: int  # counted from 0 within its type, since equal cards have equal hardware numbers
    name: str

    def __str__(self) -> str:
        return f"device_type={self.type},device_id={self.id} ({self.name})"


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
    """The library of an installed plugin package. Raises EPFail if the package is broken."""
    module = installed()[name]
    try:
        return Path(import_module(module).get_library_path())
    except Exception as error:  # or one broken package would stop "auto"
        raise EPFail(f"the {name} provider cannot load: {module} is broken: {error}") from error


@cache
def register(library: Path) -> list[OrtEpDevice]:
    """Returns the devices that it adds. The library stays: unregistering it crashes sessions."""
    open_library(library)  # the loader's error names a missing dependency; the runtime's doesn't
    before = listed(api.GetEpDevices, environment())
    api.RegisterExecutionProviderLibrary(environment(), library.stem, native_path(library))
    return [device for device in listed(api.GetEpDevices, environment()) if device not in before]


def devices(library: Path) -> list[PluginDevice]:
    """In the runtime's order: NPUs, GPUs, CPUs. Raises EPFail if there is none."""
    names = {handle: from_c(api.EpDevice_EpName(handle)) for handle in register(library)}
    if not names:
        raise EPFail("it finds no device")
    # OpenVINO lists each device again for each of its modes, as "OpenVINOExecutionProvider.AUTO".
    plain = min(names.values(), key=len)
    found: list[PluginDevice] = []
    for handle in (handle for handle, name in names.items() if name == plain):
        processor = api.EpDevice_Device(handle)
        kind = hardware.type_of(processor)
        number = sum(device.type == kind for device in found)
        found.append(PluginDevice(handle, kind, number, hardware.name_of(processor)))
    return found


def select(found: Sequence[PluginDevice], kind: str | None, number: str | None) -> PluginDevice:
    """By type and id. Either defaults to that of the first device."""
    kind, _, suffix = (kind or found[0].type).lower().partition(".")  # OpenVINO's users write GPU.1
    number = number or suffix or "0"
    for device in found:
        if (device.type, str(device.id)) == (kind, number):
            return device
    raise EPFail(f"it has no {kind} {number}, only {' and '.join(map(str, found))}")
