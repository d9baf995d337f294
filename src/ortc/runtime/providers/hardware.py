"""The processors that the runtime sees in this machine."""

from ...raw import OrtHardwareDevice, api, ffi, lib, out
from ..pointers import from_c
from ..process.environment import environment

_TYPES = {
    lib.OrtHardwareDeviceType_CPU: "cpu",
    lib.OrtHardwareDeviceType_GPU: "gpu",
    lib.OrtHardwareDeviceType_NPU: "npu",
}


def processors() -> list[OrtHardwareDevice]:
    """On Linux they come from sysfs, which lists no GPU on WSL2 and Jetson."""
    found = ffi.new("OrtHardwareDevice*[]", out(api.GetNumHardwareDevices, environment()))
    api.GetHardwareDevices(environment(), found, len(found))
    return list(found)


def type_of(processor: OrtHardwareDevice) -> str:
    """One of "cpu", "gpu" and "npu", or "other" from a newer runtime."""
    return _TYPES.get(api.HardwareDevice_Type(processor), "other")


def name_of(processor: OrtHardwareDevice) -> str:
    """The product's name where the system gives one, and else its vendor and PCI numbers."""
    if name := api.GetKeyValue(api.HardwareDevice_Metadata(processor), "Description"):
        return from_c(name)
    vendor = from_c(api.HardwareDevice_Vendor(processor))
    numbers = api.HardwareDevice_VendorId(processor), api.HardwareDevice_DeviceId(processor)
    return "{} {:04x}:{:04x}".format(vendor, *numbers).strip()
