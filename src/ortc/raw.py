"""The whole C API, by C names and in C argument order. Misuse crashes here, as it does in C.

options = own(out(api.CreateSessionOptions))
api.SetSessionGraphOptimizationLevel(options, lib.ORT_ENABLE_BASIC)
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from operator import is_
from typing import TYPE_CHECKING, Any, Generic, TypeVar, TypeVarTuple

from ._ffi import ffi
from ._ffi import lib as _lib
from ._library import library, native_path
from ._run import deliver_logs
from .errors import InvalidArgument, Unimplemented, error_for

if TYPE_CHECKING:
    from ._c_api import *  # noqa: F403
    from ._c_api import Handle, OrtStatus, api, lib

__all__ = ["Pointer", "api", "check", "disown", "ffi", "lib", "native_path", "out", "own"]

_Item = TypeVar("_Item")
_Handle = TypeVar("_Handle", bound="Handle")
_Arguments = TypeVarTuple("_Arguments")

_STATUS = ffi.typeof("OrtStatus*")
_TEXT, _TEXTS = ffi.typeof("char*"), ffi.typeof("char**")
_PATH, _PATHS = ffi.typeof("ORTCHAR_T*"), ffi.typeof("ORTCHAR_T**")
_SUB_TABLES = {
    "OrtCompileApi": "GetCompileApi",
    "OrtModelEditorApi": "GetModelEditorApi",
    "OrtInteropApi": "GetInteropApi",
    "OrtEpApi": "GetEpApi",
}


class Pointer(Generic[_Item]):
    """For annotations: a C pointer or array, as `ffi.new` makes. `char*` is `Pointer[bytes]`."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> _Item: ...
        def __setitem__(self, index: int, item: _Item) -> None: ...


class _HandleClass(type):
    """The type of `OrtSession` and its like. Their instances are cffi's pointers."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, ffi.CData) and ffi.typeof(value) is ffi.typeof(cls.__name__ + "*")


def check(status: "OrtStatus", function: str) -> None:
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


def _c_string(text: object, ctype: Any) -> object:
    """A C copy of `text` if it is a str or bytes, and anything else as it is."""
    if isinstance(text, str):
        if "\0" in text:
            raise InvalidArgument(f"{text!r} has a NUL character, at which C would cut it off")
        if ctype is not _TEXT:
            return ffi.new("wchar_t[]", text)
        text = text.encode(errors="surrogateescape")
    return ffi.new("char[]", text) if isinstance(text, bytes) else text


def _taking_text(function: Any) -> Any:
    """`function`, taking str for `char*` and a list of them for `char**`, if it has either."""
    parameters = enumerate(ffi.typeof(function).args)
    texts = [(at, ctype) for at, ctype in parameters if ctype in (_TEXT, _TEXTS, _PATH, _PATHS)]

    def converting(*args: object) -> object:
        converted = list(args)  # keeps the copies alive during the call
        for at, ctype in texts:
            given = args[at] if at < len(args) else None  # cffi reports a missing argument
            if ctype is _TEXT or ctype is _PATH:
                if isinstance(given, str):
                    converted[at] = _c_string(given, ctype)
            elif isinstance(given, list | tuple):
                converted[at] = [_c_string(text, ctype.item) for text in given]
        return function(*converted)

    return converting if texts else function


def _checked(name: str, parameters: str, prototype: str, c_function: Any) -> Any:
    """`c_function` as a Python function that raises its failed status."""
    function = _taking_text(c_function)

    def returning_status(*args: object) -> None:
        status = function(*args)
        deliver_logs()
        if status:
            check(status, name)

    def returning_value(*args: object) -> object:
        return function(*args)

    ctype = ffi.typeof(c_function)
    fails = ctype.result is _STATUS and name != "CreateStatus"
    wrapper: Any = returning_status if fails else returning_value
    wrapper.__name__, wrapper.__qualname__ = name, f"api.{name}"  # where pickle finds it
    wrapper.__doc__ = prototype
    wrapper.__text_signature__ = f"({parameters}, /)" if parameters else "()"  # for help()
    wrapper.ctype, wrapper.c_function = ctype, c_function
    return wrapper


def _pointee(ctype: Any) -> str:
    return str(ctype.item.cname).removeprefix("struct ")


@cache
def _slots(struct: str) -> dict[str, int]:
    """Each function's place in its table."""
    return {name: slot for slot, (name, _) in enumerate(ffi.typeof(struct).fields)}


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
        runtime, slot = library(), _slots(self._struct)[name]
        since = getattr(_lib, f"ortc_since_{self._struct}")[slot]
        if since > runtime.api_version:  # the slot holds garbage
            raise Unimplemented(
                f"{name} needs ONNX Runtime 1.{since} or newer; {runtime.version} is loaded"
            )
        table = runtime.api
        if self._struct in _SUB_TABLES:
            table = getattr(table, _SUB_TABLES[self._struct])()
        if not table or not getattr(table, name):
            raise Unimplemented(f"{name} is not part of this build of ONNX Runtime")
        parameters, prototype = (
            ffi.string(getattr(_lib, f"ortc_{texts}_{self._struct}")[slot]).decode()
            for texts in ("parameters", "prototypes")
        )
        function = _checked(name, parameters, prototype, getattr(table, name))
        if name in _SUB_TABLES.values():
            sub_table = _table(_pointee(function.ctype.result))
            function = wraps(function)(lambda: sub_table)
        setattr(self, name, function)
        return function


_table = cache(_Table)

if not TYPE_CHECKING:  # _c_api.pyi types these, and a checker must refuse any other name
    api, lib = _table("OrtApi"), _lib

    def __getattr__(name: str) -> type:
        """The handle classes, each made when it is first asked for."""
        try:
            is_handle = name.startswith("Ort") and ffi.typeof(name).kind == "struct"
        except ffi.error:
            is_handle = False
        if not is_handle:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        members = {"__doc__": f"A `{name}*` of the C API.", "__module__": __name__}
        return globals().setdefault(name, _HandleClass(name, (), members))


def out(function: Callable[[*_Arguments, Pointer[_Item]], None], *args: *_Arguments) -> _Item:
    """Call `function` with room for its last argument, and return what it wrote there.

    Raises TypeError if that argument is no pointer, and the function's own OrtError.
    """
    last = function.ctype.args[-1]  # type: ignore[attr-defined]
    if last.kind != "pointer":
        raise TypeError(f"the last argument of {function.__name__} is {last.cname}, not a result")
    result: Pointer[_Item] = ffi.new(last)
    function(*args, result)
    return result[0]


@cache
def _releaser(ctype: Any) -> Any:
    name = "Release" + _pointee(ctype).removeprefix("Ort").removesuffix("V2")
    for struct in ["OrtApi", *_SUB_TABLES]:
        if name in _slots(struct):
            return getattr(_table(struct), name).c_function
    raise TypeError(f"the C API has no function that releases {ctype.cname}")


def own(pointer: _Handle, *parents: object) -> _Handle:
    """Release `pointer` when the result is collected, and keep `parents` alive until then.

    Raises TypeError for a kind of handle that the C API has no function to release.
    """
    # Neither destructor is written in Python, where it could swallow a KeyboardInterrupt.
    release = _releaser(ffi.typeof(pointer))
    if parents:  # held by an inner layer, which `disown` leaves in place
        pointer = ffi.gc(pointer, partial(is_, parents))
    owned: _Handle = ffi.gc(pointer, release)
    return owned


def disown(pointer: _Handle) -> _Handle:
    """Undo `own`, once a C function has taken `pointer` over, and return `pointer`.

    It still keeps its parents alive. Raises TypeError if it did not come from `own`.
    """
    try:
        ffi.gc(pointer, None)
    except TypeError:
        raise TypeError(f"disown takes what own returned, not {pointer!r}") from None
    return pointer
