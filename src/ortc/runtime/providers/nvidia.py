"""NVIDIA's side of the CUDA provider: its libraries in the nvidia-* wheels, and its driver."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..._library import library, open_library, package_files
from ...errors import EPFail, InvalidArgument, OrtError
from ...raw import api, out, own
from ..pointers import allocated

VENDOR = 0x10DE
DEFAULT_STREAM = 1  # the legacy one, as DLPack and CUDA both name it: to the runtime, 0 is none
INSTALL = 'run `pip install "onnxruntime-gpu[cuda,cudnn]"`'
FORKED = (
    "CUDA cannot be used in a process that was forked after it started: "
    'start processes with multiprocessing\'s "spawn" method, or fork before the first use of CUDA'
)
# The C API accepts these, but neither stores nor reports them.
_UNREPORTED = "gpu_external_alloc=0;gpu_external_free=0;gpu_external_empty_cache=0"
_NOT_INITIALIZED = 3  # cudaErrorInitializationError
_started_in: int | None = None  # the process that first used CUDA

# Each comes after those that it needs.
_LINUX = "cudart nvJitLink nvrtc cublasLt cublas curand cufft cudnn"
# nvrtc and cuDNN open their own parts by bare name, which Windows does not look for beside them.
_WINDOWS = """cudart64 nvJitLink nvrtc-builtins64 nvrtc64 cublasLt64 cublas64 curand64 cufft64
    cudnn_graph64 cudnn_*64 cudnn64"""


class IgnoredOption(EPFail):
    """The provider works, but without something that was asked of it."""


def wheel_libraries() -> list[Path]:
    """Those that the provider needs, in the order in which to open them."""
    if sys.platform == "win32":
        patterns = [f"*/bin/**/{name}_*.dll" for name in _WINDOWS.split()]
    else:
        patterns = [f"*/lib/lib{name}.so.*" for name in _LINUX.split()]
    return list(dict.fromkeys(path for each in patterns for path in package_files("nvidia", each)))


@cache
def preload() -> None:
    """Open the wheels' libraries, which the provider does not look for itself."""
    for path in wheel_libraries():
        with suppress(OrtError):  # if the provider needs this one, its own error says so
            open_library(path)


def provider_options(kind: str, settings: Mapping[str, str]) -> Any:
    """The C API's options for "CUDA" or "TensorRT". Each of `settings` takes effect, or raises."""
    global _started_in
    refuse_if_forked()
    if stream := user_stream(settings):
        if stream == DEFAULT_STREAM and settings.get("enable_cuda_graph") == "1":
            raise InvalidArgument("a graph cannot be captured on the default stream: give another")
        # CUDA's provider drops a stream that comes without the second option.
        settings = {**settings, "user_compute_stream": str(stream), "has_user_compute_stream": "1"}
    # Create and Update name the cause of a failure; Append alone would not.
    native = out(getattr(api, f"Create{kind}ProviderOptions"))
    preload()
    pairs = list(settings), list(settings.values()), len(settings)
    getattr(api, f"Update{kind}ProviderOptions")(native, *pairs)
    _started_in = os.getpid()
    native = own(native)  # only now: releasing it needs the provider's library
    kept = f";{allocated(getattr(api, f'Get{kind}ProviderOptionsAsString'), native)};{_UNREPORTED};"
    for key, value in settings.items():
        spellings = value, value.lstrip("+0") or "0"
        if f";{key}=" in kept and not any(f";{key}={each};" in kept for each in spellings):
            raise IgnoredOption(f"{kind} would ignore the option {key}={value}: leave it out")
    return native


def user_stream(settings: Mapping[str, object]) -> int | None:
    """The stream that a provider's options name. PyTorch gives 0 for the default one."""
    stream = str(settings.get("user_compute_stream", ""))
    is_denied = str(settings.get("has_user_compute_stream")).lower() in ("0", "false")
    if not stream.isdecimal() or (is_denied and not int(stream)):
        return None
    return int(stream) or DEFAULT_STREAM


def refuse_if_forked() -> None:
    if _started_in not in (None, os.getpid()):
        raise EPFail(FORKED)


@cache
def _cuda_runtime() -> Any:
    """Any release will do, as all share the driver's streams."""
    import ctypes

    preload()
    for major in 13, 12:
        with suppress(OSError):
            name = f"cudart64_{major}.dll" if sys.platform == "win32" else f"libcudart.so.{major}"
            cuda = ctypes.CDLL(name)
            cuda.cudaGetErrorString.restype = ctypes.c_char_p
            return cuda
    raise EPFail(f"CUDA's libraries are missing: {INSTALL}")


def synchronize(device_id: int) -> None:
    """Wait for all work that is queued on a card."""
    import ctypes

    refuse_if_forked()
    cuda, current = _cuda_runtime(), ctypes.c_int()
    status = cuda.cudaGetDevice(ctypes.byref(current)) or cuda.cudaSetDevice(device_id)
    if not status:
        status = cuda.cudaDeviceSynchronize()
        cuda.cudaSetDevice(current)
    if status == _NOT_INITIALIZED:  # another library started CUDA, before the fork
        raise EPFail(FORKED)
    if status:
        raise EPFail(f"cuda device {device_id}: {cuda.cudaGetErrorString(status).decode()}")


def provider_library() -> Path:
    """The CUDA provider's own library, beside the runtime's."""
    name = "onnxruntime_providers_cuda"
    return library().path.with_name(f"{name}.dll" if sys.platform == "win32" else f"lib{name}.so")


class Driver(NamedTuple):
    """The installed NVIDIA driver."""

    cuda: tuple[int, int]  # the newest CUDA that it runs, such as (12, 4)
    cards: list[str]


def driver() -> Driver | None:
    """What the driver itself says, or None if there is none."""
    import ctypes

    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    # A call that fails leaves its result at 0.
    version, count, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    cuda.cuDriverGetVersion(ctypes.byref(version))
    if not version.value:
        return None
    cuda.cuInit(0)
    cuda.cuDeviceGetCount(ctypes.byref(count))
    cards = []
    for ordinal in range(count.value):
        cuda.cuDeviceGetName(name, len(name), ordinal)
        cards.append(name.value.decode(errors="replace"))
    return Driver((version.value // 1000, version.value % 1000 // 10), cards)
