"""NVIDIA's side of the CUDA provider: its libraries in the nvidia-* wheels, and its driver."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..._library import library, open_library, package_files
from ...errors import OrtError

# Each comes after those that it needs.
_LINUX = "cudart nvJitLink nvrtc cublasLt cublas curand cufft cudnn"
# nvrtc and cuDNN open their own parts by bare name, which Windows does not look for beside them.
_WINDOWS = """cudart64 nvJitLink nvrtc-builtins64 nvrtc64 cublasLt64 cublas64 curand64 cufft64
    cudnn_graph64 cudnn_*64 cudnn64"""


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
