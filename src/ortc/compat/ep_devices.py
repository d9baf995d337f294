"""The devices that providers offer, and the plugin libraries that bring more."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import raw
from ..raw import api, ffi, out
from ..runtime.pointers import from_c, listed
from ..runtime.process.environment import environment
from ..runtime.providers import plugins
from .enums import OrtCompiledModelCompatibility, OrtHardwareDeviceType
from .lacking import Partial

# The library of each provider that the client has registered, by the runtime's name for it.
plugin_libraries: dict[str, Path] = {}


def _as_dict(pairs: raw.OrtKeyValuePairs) -> dict[str, str]:
    keys, values = ffi.new("char***"), ffi.new("char***")
    count = out(api.GetKeyValuePairs, pairs, keys, values)
    return {from_c(keys[0][index]): from_c(values[0][index]) for index in range(count)}


@dataclass(frozen=True)
class OrtHardwareDevice:
    """A processor in this machine."""

    type: OrtHardwareDeviceType
    vendor: str
    vendor_id: int
    device_id: int
    metadata: dict[str, str]


class OrtEpDevice(Partial):
    """A provider, `ep_name`, on one `device`. `get_ep_devices` lists them."""

    def __init__(self, handle: raw.OrtEpDevice) -> None:
        self.handle = handle
        self.ep_name = from_c(api.EpDevice_EpName(handle))
        self.ep_vendor = from_c(api.EpDevice_EpVendor(handle))
        self.ep_metadata = _as_dict(api.EpDevice_EpMetadata(handle))
        self.ep_options = _as_dict(api.EpDevice_EpOptions(handle))
        hardware = api.EpDevice_Device(handle)
        self.device = OrtHardwareDevice(
            type=OrtHardwareDeviceType(api.HardwareDevice_Type(hardware)),
            vendor=from_c(api.HardwareDevice_Vendor(hardware)),
            vendor_id=api.HardwareDevice_VendorId(hardware),
            device_id=api.HardwareDevice_DeviceId(hardware),
            metadata=_as_dict(api.HardwareDevice_Metadata(hardware)),
        )


def get_ep_devices() -> list[OrtEpDevice]:
    """The devices of the CPU provider and of the registered plugins."""
    return [OrtEpDevice(device) for device in listed(api.GetEpDevices, environment())]


def options_for(device: OrtEpDevice) -> dict[str, object]:
    """The options by which ortc chooses this one among a plugin's devices."""
    library = plugin_libraries.get(device.ep_name)
    for offered in plugins.devices(library) if library else []:
        if api.EpDevice_Device(offered.handle) == api.EpDevice_Device(device.handle):
            return {"device_type": offered.type, "device_id": offered.id}
    return {}


def register_execution_provider_library(name: str, path: str | os.PathLike[str], /) -> None:
    """Load a plugin, whose devices `get_ep_devices` then lists. Raises OrtError if it cannot."""
    library = Path(path).absolute()
    for device in plugins.register(library):
        plugin_libraries[OrtEpDevice(device).ep_name] = library


def unregister_execution_provider_library(name: str, /) -> None:
    """Does nothing: the plugin stays, because unloading it would crash the sessions that use it."""


def get_model_compatibility_for_ep_devices(
    ep_devices: Sequence[OrtEpDevice], compatibility_info: str
) -> OrtCompiledModelCompatibility:
    """How well the devices suit a compiled model. Raises RuntimeError if there is no device."""
    if not ep_devices:
        raise RuntimeError("ep_devices is empty")
    handles = [device.handle for device in ep_devices]
    verdict = out(api.GetModelCompatibilityForEpDevices, handles, len(handles), compatibility_info)
    return OrtCompiledModelCompatibility(verdict)
