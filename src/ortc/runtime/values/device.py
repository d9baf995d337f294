"""Device: where a tensor's memory is, how to allocate it there, and how to copy it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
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
from ..providers.diagnose import explain, failure
from ..providers.table import Provider


@dataclass(frozen=True)
class Device:
    """One memory: the host's, or that of a provider's device."""

    provider: Provider
    id: int = 0

    @classmethod
    def named(cls, name: str, device_id: int = 0) -> Self:
        """The memory that this provider computes in."""
        provider = find(find(name).memory or name)
        return cls(provider, 0 if provider.name == "cpu" else device_id)

    @classmethod
    def of(cls, memory: OrtMemoryInfo) -> Self:
        if out(api.MemoryInfoGetDeviceType, memory) == lib.OrtMemoryInfoDeviceType_CPU:
            return cls(find("cpu"))
        # The runtime names a memory after its provider: "Cuda", "WebGPU_Buffer", "DML".
        label = from_c(out(api.MemoryInfoGetName, memory)).lower()
        name = next((name for name in names() if label.startswith(name)), None)
        return cls(find(name) if name else Provider(label, label), out(api.MemoryInfoGetId, memory))

    def __str__(self) -> str:
        return "cpu" if self.is_host else f"{self.provider.name} device {self.id}"

    @property
    def is_host(self) -> bool:
        return self.provider.name == "cpu"

    @property
    def memory(self) -> OrtMemoryInfo:
        """Of the host or of CUDA, for a tensor whose memory is another's."""
        return cpu_memory() if self.is_host else _cuda_memory(self.id)

    @property
    def has_memory(self) -> bool:
        """Whether a Value can be here. Many providers take only the host's memory."""
        if self.provider.plugin:
            return self._plugin_allocator() is not None
        return self.provider.name in ("cpu", "cuda")

    @cached_property
    def allocator(self) -> OrtAllocator:
        """One that lives as long as the process, and so outlives every value."""
        name = self.provider.name
        if self.is_host:
            return default_allocator()
        if self.provider.plugin:
            allocator = self._plugin_allocator()
        elif name == "cuda":
            allocator = _cuda_allocator(self.id)
        else:
            raise InvalidArgument(f"a Value can be on cpu, cuda or an installed plugin, not {name}")
        if allocator is None:
            raise EPFail(f"{name} has no memory on a device {self.id}")
        return allocator

    def _plugin_allocator(self) -> OrtAllocator | None:
        assert self.provider.plugin
        try:
            devices = plugins.devices(self.provider.plugin)
        except OrtError as error:
            raise failure(self.provider, error) from error
        for device in devices:
            memory = api.EpDevice_MemoryInfo(device.handle, lib.OrtDeviceMemoryType_DEFAULT)
            if memory and out(api.MemoryInfoGetId, memory) == self.id:
                return out(api.GetSharedAllocator, environment(), memory) or None
        return None

    @contextmanager
    def _calling(self) -> Iterator[OrtAllocator]:
        """Around every call that touches this device."""
        if self.provider.name == "cuda":
            nvidia.refuse_if_forked()
        allocator = self.allocator  # finding it teaches the environment to copy for this device
        try:
            with turn(self.provider.serial), delaying_exit():
                yield allocator
        except OrtError as error:
            explain(self.provider, error)
            raise

    def allocate(self, element: int, shape: tuple[int, ...]) -> OrtValue:
        with self._calling() as allocator:
            return out(api.CreateTensorAsOrtValue, allocator, shape, len(shape), element)

    def copy(self, source: OrtValue, target: OrtValue) -> None:
        """Within this device, or to or from the host. The runtime does not compare the sizes."""
        if out(api.GetTensorSizeInBytes, source):
            with self._calling():
                api.CopyTensors(environment(), [source], [target], ffi.NULL, 1)


@cache
def _cuda_memory(device_id: int) -> OrtMemoryInfo:
    device = lib.OrtMemoryInfoDeviceType_GPU, nvidia.VENDOR, device_id
    return out(api.CreateMemoryInfo_V2, "Cuda", *device, 0, 0, lib.OrtDeviceAllocator)


@cache
def _cuda_allocator(device_id: int) -> OrtAllocator | None:
    """From a session that is never released. None if there is no such GPU.

    The environment has one only for the GPUs that sysfs lists, and on WSL2 and Jetson that is none.
    """
    from ...model import tiny

    cuda, model, options = find("cuda"), tiny.relu(), own(out(api.CreateSessionOptions))
    api.SetIntraOpNumThreads(options, 1)
    with delaying_exit():
        try:
            append(cuda, options, {"device_id": device_id})
        except EPFail as error:
            if "Invalid device ID" in str(error):
                return None
            raise
        try:
            session = out(api.CreateSessionFromArray, environment(), model, len(model), options)
            plugins.register(nvidia.provider_library())  # with which the environment can copy
        except OrtError as error:
            raise failure(cuda, error) from error
    memory = ffi.new("OrtMemoryInfo*[1]")
    api.SessionGetMemoryInfoForOutputs(session, memory, 1)
    allocator = out(api.CreateAllocator, session, memory[0])
    # Alloc would keep a freed Value's memory in this session's arena, where no other could use it.
    allocator.Alloc = allocator.Reserve
    return allocator


HOST = Device(find("cpu"))
