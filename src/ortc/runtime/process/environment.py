"""The process's one OrtEnv."""

import os
from functools import cache

from ... import _run
from ..._library import library
from ...raw import OrtEnv, OrtMemoryInfo, api, check, ffi, lib, out
from ..pointers import address
from . import logs


def _raise_status(status: int, function: str) -> None:
    check(ffi.cast("OrtStatus*", status), function)


@cache
def environment() -> OrtEnv:
    """Never released: a run after that would crash."""
    _run.connect(address(library().api), _raise_status)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # again, as it is read only now
    return out(api.CreateEnvWithCustomLogger, logs.FUNCTION, ffi.NULL, logs.severity_for(), "ortc")


@cache
def cpu_memory() -> OrtMemoryInfo:
    return out(api.CreateCpuMemoryInfo, lib.OrtDeviceAllocator, lib.OrtMemTypeDefault)
