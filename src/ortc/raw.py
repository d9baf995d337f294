"""The whole C API, by C names and in C argument order. Misuse crashes here, as it does in C.

options = own(out(api.CreateSessionOptions))
api.SetSessionGraphOptimizationLevel(options, lib.ORT_ENABLE_BASIC)
"""

from functools import cache
from typing import Any

from ._ffi import ffi, lib
from ._library import library, native_path
from .errors import Unimplemented, error_for

__all__ = ["api", "check", "ffi", "lib", "native_path", "out", "own"]

_STATUS = ffi.typeof("OrtStatus*")
_SUB_TABLES = {
    "OrtCompileApi": "GetCompileApi",
    "OrtModelEditorApi": "GetModelEditorApi",
    "OrtInteropApi": "GetInteropApi",
    "OrtEpApi": "GetEpApi",
}


def check(status: Any, function: str) -> None:
    """Release a failed status and raise its OrtError. Calls through `api` do this themselves."""
    if not status:
        return
    table = library().api
    try:
        code = table.GetErrorCode(status)
        message = ffi.string(table.GetErrorMessage(status)).decode(errors="replace")
    finally:
        table.ReleaseStatus(status)
    raise error_for(code, f"{function}: {message.strip()}")


def _checked(name: str, function: Any) -> Any:
    def returning_status(*args: Any) -> None:
        if status := function(*args):
            check(status, name)

    def returning_value(*args: Any) -> Any:
        return function(*args)

    ctype = ffi.typeof(function)
    fails = ctype.result is _STATUS and name != "CreateStatus"
    wrapper: Any = returning_status if fails else returning_value
    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__doc__ = ctype.cname.replace("(*)", f" {name}", 1)
    wrapper.ctype = ctype
    return wrapper


def _pointee(ctype: Any) -> str:
    return str(ctype.item.cname).removeprefix("struct ")


@cache
def _slots(struct: str) -> dict[str, int]:
    """Each function's first API version."""
    names = [name for name, _ in ffi.typeof(struct).fields]
    return dict(zip(names, getattr(lib, f"ortc_since_{struct}"), strict=True))


class _Table:
    """A struct of function pointers. The runtime loads when the first function is looked up."""

    def __init__(self, struct: str) -> None:
        self._struct = struct

    def __dir__(self) -> list[str]:
        return list(_slots(self._struct))

    def __repr__(self) -> str:
        return f"<{self._struct}: {len(_slots(self._struct))} functions>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in _slots(self._struct):
            raise AttributeError(f"the C API has no function {name!r} in this table", name=name)
        runtime, since = library(), _slots(self._struct)[name]
        if since > runtime.api_version:  # the slot holds garbage
            raise Unimplemented(
                f"{name} needs ONNX Runtime 1.{since} or newer; {runtime.version} is loaded"
            )
        table = runtime.api
        if self._struct in _SUB_TABLES:
            table = getattr(table, _SUB_TABLES[self._struct])()
        if not table or not getattr(table, name):
            raise Unimplemented(f"{name} is not part of this build of ONNX Runtime")
        function = _checked(name, getattr(table, name))
        if name in _SUB_TABLES.values():
            sub_table = _table(_pointee(function.ctype.result))
            function = lambda: sub_table  # noqa: E731
        setattr(self, name, function)
        return function


_table = cache(_Table)
api = _table("OrtApi")


def out(function: Any, *args: Any) -> Any:
    """Call `function` with room for its last argument, and return what it wrote there."""
    last = function.ctype.args[-1]
    if last.kind != "pointer":
        raise TypeError(f"the last argument of {function.__name__} is {last.cname}, not a result")
    result = ffi.new(last)
    function(*args, result)
    return result[0]


@cache
def _releaser(ctype: Any) -> Any:
    name = "Release" + _pointee(ctype).removeprefix("Ort").removesuffix("V2")
    for struct in ["OrtApi", *_SUB_TABLES]:
        if name in _slots(struct):
            return getattr(_table(struct), name)
    raise TypeError(f"the C API has no function that releases {ctype.cname}")


def own(pointer: Any, *parents: object) -> Any:
    """Release `pointer` when the result is collected, and keep `parents` alive until then."""
    release = _releaser(ffi.typeof(pointer))
    return ffi.gc(pointer, lambda pointer, _parents=parents: release(pointer))
