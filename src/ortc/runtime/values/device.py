"""Device: where a tensor's memory is, how to allocate it there, and how to copy it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ...errors import EPFail, InvalidArgument, OrtError
from ...raw import OrtAllocator, OrtMemoryInfo, OrtValue, api, ffi, lib, out, own
from ..pointers import default_allocator, from_c
from ..process.environment import cpu_memory, environment
from ..process.lifetime import delaying_exit
from ..process.turns import turn
from ..providers import nvidia, plugins
from ..providers.append import append
from ..providers.choose import find, names
from ..providers.diagnose import failure
from ..providers.table import Provider


@dataclass(frozen=True)
class Device:
    provider: Provider
    id: int = 0

    @classmethod
    def of(cls, memory: OrtMemoryInfo) -> Self:
        if out(api.MemoryInfoGetDeviceType, memory) == lib.OrtMemoryInfoDeviceType_CPU:
            return cls(find("cpu"))
        # The runtime names a memory after its provider: "Cuda", "WebGPU_Buffer", "DML".
        label = from_c(out(api.MemoryInfoGetName, memory)).lower()
        name = next((name for name in names() if label.startswith(name)), None)
        return cls(find(name) if name else Provider(label, label), out(api.MemoryInfoGetId, memory))

    @property
    def is_host(self) -> bool:
        return self.provider.name == "cpu"

    def turn(self) -> AbstractContextManager[object]:
        """Around every call that touches this device."""
        return turn(self.provider.serial)

    @property
    def memory(self) -> OrtMemoryInfo:
        return cpu_memory() if self.is_host else out(api.AllocatorGetInfo, self.allocator)

    @cached_property
    def allocator(self) -> OrtAllocator:
        """The environment's allocator, which unlike a session's outlives every value."""
        provider, library = self.provider, self.provider.plugin
        if self.is_host:
            return default_allocator()
        if provider.name == "cuda" and not library:
            append(provider, own(out(api.CreateSessionOptions)), {})  # for its error, if it has one
            library = nvidia.provider_library()
        if not library:
            raise InvalidArgument(
                f"a Value can be on cpu, cuda or an installed plugin, not {provider.name}"
            )
        try:
            devices = plugins.devices(library)
        except OrtError as error:
            raise failure(provider, error) from error
        for device in devices:
            memory = api.EpDevice_MemoryInfo(device, lib.OrtDeviceMemoryType_DEFAULT)
            is_wanted = memory and out(api.MemoryInfoGetId, memory) == self.id
            if is_wanted and (allocator := out(api.GetSharedAllocator, environment(), memory)):
                return allocator
        raise EPFail(f"{provider.name} has no memory on a device {self.id}")

    def copy(self, source: OrtValue, target: OrtValue) -> None:
        """Between this device and the host. The caller compares the sizes, as the runtime won't."""
        if out(api.GetTensorSizeInBytes, source):
            with self.turn(), delaying_exit():
                _ = self.allocator  # finding it teaches the environment to copy for this device
                api.CopyTensors(environment(), [source], [target], ffi.NULL, 1)


HOST = Device(find("cpu"))
