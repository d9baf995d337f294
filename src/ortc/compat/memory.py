"""Devices, descriptions of their memory, and allocators that sessions share."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import Self

from .. import raw
from ..errors import InvalidArgument
from ..raw import api, out, own
from ..runtime.pointers import from_c
from ..runtime.process.environment import cpu_memory, environment
from .enums import OrtAllocatorType, OrtDeviceMemoryType, OrtMemoryInfoDeviceType, OrtMemType
from .lacking import Partial, Settable


class OrtDeviceVendorId(IntEnum):
    """PCI's numbers for the makers of devices."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


# The kind, the maker and the name of the allocator, for each name that clients give a device.
_DEVICES = {
    "cpu": (OrtMemoryInfoDeviceType.CPU, OrtDeviceVendorId.NONE, "Cpu"),
    "cuda": (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NVIDIA, "Cuda"),
    "dml": (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.MICROSOFT, "DML"),
    "webgpu": (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NONE, "WebGPU_Buf"),
}


@cache
def device_name(name: str, vendor_id: int = -1) -> str:
    """A key of _DEVICES. Clients may also give the kind, "gpu", and its maker."""
    for known, (kind, vendor, _) in _DEVICES.items():
        if name.lower() == known or (name.upper(), vendor_id) == (kind.name, vendor):
            return known
    raise InvalidArgument(f"unknown device {name!r}; the known ones are {', '.join(_DEVICES)}")


@cache
def memory_of(device_type: str, device_id: int) -> raw.OrtMemoryInfo:
    kind, vendor, allocator = _DEVICES[device_name(device_type)]
    if kind is OrtMemoryInfoDeviceType.CPU:  # whatever its number: PyTorch's clients give -1
        return cpu_memory()
    return out(api.CreateMemoryInfo_V2, allocator, kind, vendor, device_id, 0, 0, 0)


class OrtDevice(Partial):
    """One device. `OrtDevice.make("cuda", 0)` makes one.

    The constructor is that of the official binding's class: a kind, such as `OrtDevice.cpu()`,
    `OrtDevice.default_memory()`, the maker's number if it is not NVIDIA's, and the device's.
    """

    @staticmethod
    def cpu() -> int:
        """The kind of a CPU."""
        return OrtMemoryInfoDeviceType.CPU

    @staticmethod
    def cuda() -> int:
        """The kind of a GPU."""
        return OrtMemoryInfoDeviceType.GPU

    dml = cuda

    @staticmethod
    def default_memory() -> int:
        """The type of a device's own memory."""
        return OrtDeviceMemoryType.DEFAULT

    def __init__(self, kind: int, memory_type: int, /, *numbers: int) -> None:
        vendor_id, self._id = (OrtDeviceVendorId.NVIDIA, *numbers)[-2:]
        self.name = device_name(OrtMemoryInfoDeviceType(kind).name, vendor_id)

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        """Raises InvalidArgument unless the name is cpu, cuda, dml or webgpu."""
        kind, vendor, _ = _DEVICES[device_name(ort_device_name, vendor_id)]
        return cls(kind, OrtDeviceMemoryType.DEFAULT, vendor, device_id)

    def device_id(self) -> int:
        """Its number among the devices of its kind."""
        return self._id

    def device_type(self) -> int:
        """An `OrtMemoryInfoDeviceType`."""
        return _DEVICES[self.name][0]

    def device_vendor_id(self) -> int:
        """An `OrtDeviceVendorId`."""
        return _DEVICES[self.name][1]

    def device_mem_type(self) -> int:
        """An `OrtDeviceMemoryType`."""
        return OrtDeviceMemoryType.DEFAULT


class OrtMemoryInfo(Partial):
    """Some memory, by its allocator's name, such as "Cpu" or "Cuda", and its device's number."""

    def __init__(
        self,
        name: str | raw.OrtMemoryInfo,
        allocator_type: int = 0,
        device_id: int = 0,
        mem_type: int = 0,
        /,
    ) -> None:
        if isinstance(name, str):
            name = own(out(api.CreateMemoryInfo, name, allocator_type, device_id, mem_type))
        self.handle = handle = name
        self.name = from_c(out(api.MemoryInfoGetName, handle))
        self.device_id = out(api.MemoryInfoGetId, handle)
        self.device_vendor_id = api.MemoryInfoGetVendorId(handle)
        self.mem_type = OrtMemType(out(api.MemoryInfoGetMemType, handle))
        self.allocator_type = OrtAllocatorType(out(api.MemoryInfoGetType, handle))
        self.device_mem_type = OrtDeviceMemoryType(api.MemoryInfoGetDeviceMemType(handle))

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: int,
        vendor_id: int,
        device_id: int,
        device_mem_type: int,
        alignment: int,
        allocator_type: int,
        /,
    ) -> Self:
        """Describe memory whose name the runtime does not know."""
        device = device_type, vendor_id, device_id, device_mem_type
        return cls(own(out(api.CreateMemoryInfo_V2, name, *device, alignment, allocator_type)))


class OrtArenaCfg(Settable):
    """How a pool of memory grows: a dict of these attributes, or the first four in order."""

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(self, first: Mapping[str, int] | int, /, *others: int) -> None:
        if not isinstance(first, Mapping):
            self.max_mem = first
            strategy, self.initial_chunk_size_bytes, self.max_dead_bytes_per_chunk = others
            self.arena_extend_strategy = strategy
            return
        for name, value in first.items():
            setattr(self, name, value)


def create_and_register_allocator(memory: OrtMemoryInfo, config: OrtArenaCfg | None, /) -> None:
    """Make a CPU allocator for all sessions whose entry `session.use_env_allocators` is "1"."""
    create_and_register_allocator_v2("CPUExecutionProvider", memory, {}, config)


def create_and_register_allocator_v2(
    provider: str, memory: OrtMemoryInfo, options: Mapping[str, str], config: OrtArenaCfg | None, /
) -> None:
    """Make a shared allocator for any provider, with that provider's options."""
    limits = {key: value for key, value in vars(config).items() if value >= 0} if config else {}
    arena = own(out(api.CreateArenaCfgV2, list(limits), list(limits.values()), len(limits)))
    pairs = list(options), list(options.values()), len(options)
    api.CreateAndRegisterAllocatorV2(environment(), provider, memory.handle, arena, *pairs)
