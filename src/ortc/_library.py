"""Finding and opening ONNX Runtime's shared library."""

import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ._ffi import ffi, lib
from .errors import Fail, InvalidArgument, NoSuchFile

OLDEST_API = 24
_FILE_PATTERNS = {"win32": "onnxruntime.dll", "darwin": "libonnxruntime.*.dylib"}
_REDISTRIBUTABLE = "https://aka.ms/vs/17/release/vc_redist.x64.exe"


class Library(NamedTuple):
    """The runtime that this process has opened."""

    path: Path
    version: str
    api_version: int  # the runtime's own, which may be newer than the binding's
    handle: Any
    api: Any


def native_path(path: str | os.PathLike[str]) -> str | bytes:
    """A path as `ORTCHAR_T*` takes it: text on Windows, bytes elsewhere."""
    if "\0" in os.fspath(path):
        raise InvalidArgument(f"the path {os.fspath(path)!r} has a NUL character")
    return os.fspath(path) if sys.platform == "win32" else os.fsencode(path)


def package_files(package: str, pattern: str) -> list[Path]:
    """Files of an installed package, found without importing it."""
    spec = find_spec(package)
    folders = spec.submodule_search_locations if spec else None
    return sorted(file for folder in folders or [] for file in Path(folder).glob(pattern))


def open_library(path: Path) -> Any:
    """Load a shared library for good and return its handle, or raise `Fail` with the reason."""
    error = ffi.new("char[1024]")
    if handle := lib.ortc_open(native_path(path.absolute()), error, len(error)):
        return handle
    reason = os.fsdecode(ffi.string(error))
    if sys.platform == "win32":
        reason = reason.replace("%1", path.name)  # Windows' messages leave a gap for the name
    if reason.lower().startswith(("it needs msvcp", "it needs vcruntime")):
        reason += f": install Microsoft's Visual C++ Redistributable from {_REDISTRIBUTABLE}"
    raise Fail(f"cannot load {path.name}: {reason}")


def _locate() -> Path:
    if chosen := os.environ.get("ORTC_LIBRARY"):
        if not Path(chosen).is_file():
            raise NoSuchFile(f"ORTC_LIBRARY names {chosen}, which is not a file")
        return Path(chosen).absolute()
    pattern = _FILE_PATTERNS.get(sys.platform, "libonnxruntime.so.*")
    found = package_files("onnxruntime", f"capi/{pattern}")
    if not found:
        raise NoSuchFile("ONNX Runtime is missing: pip install onnxruntime, or set ORTC_LIBRARY")
    if len(found) > 1:
        raise Fail(
            f"two onnxruntime wheels are mixed in {found[0].parent} ({found[0].name}, "
            f"{found[1].name}): uninstall all of them and install one, or set ORTC_LIBRARY"
        )
    return found[0]


@cache
def library() -> Library:
    """Open the runtime, with its telemetry off unless ORT_DISABLE_TELEMETRY says otherwise."""
    telemetry_off = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") == "1"
    path = _locate()
    handle = open_library(path)
    entry_point = lib.ortc_symbol(handle, b"OrtGetApiBase")
    if not entry_point:
        raise Fail(f"{path} is not ONNX Runtime: it has no OrtGetApiBase")
    base = ffi.cast("OrtApiBase* (*)(void)", entry_point)()
    version = ffi.string(base.GetVersionString()).decode()
    api_version = int(version.split(".")[1])
    if api_version < OLDEST_API:
        raise Fail(f"{path} is ONNX Runtime {version}; ortc needs 1.{OLDEST_API} or newer")
    api = base.GetApi(min(api_version, lib.ORT_API_VERSION))
    if telemetry_off and sys.platform == "win32":
        # Windows' runtime does not read the variable, and logs events while it creates its
        # environment. The switch is for the whole process and ignores the environment it is given.
        api.DisableTelemetryEvents(ffi.NULL)
    return Library(path, version, api_version, handle, api)
