"""CUDA's libraries from the nvidia-* wheels, which the provider does not look for itself."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..._library import library, open_library, package_files
from ...errors import OrtError

# Each comes after those that it needs.
_LIBRARIES = ["cudart", "nvJitLink", "nvrtc", "cublasLt", "cublas", "curand", "cufft", "cudnn"]


@cache
def preload() -> None:
    for name in _LIBRARIES:
        pattern = f"*/bin/**/{name}64_*.dll" if sys.platform == "win32" else f"*/lib/lib{name}.so.*"
        for path in package_files("nvidia", pattern):
            with suppress(OrtError):  # if the provider needs this one, its own error says so
                open_library(path)


def provider_library() -> Path:
    name = "onnxruntime_providers_cuda"
    return library().path.with_name(f"{name}.dll" if sys.platform == "win32" else f"lib{name}.so")
