"""Text into and out of the C API."""

from collections.abc import Iterable
from typing import Any

from ..errors import InvalidArgument
from ..raw import api, ffi, out


def to_c(text: str) -> bytes:
    if "\0" in text:
        raise InvalidArgument(f"{text!r} has a NUL character")
    return text.encode(errors="surrogateescape")


def from_c(pointer: Any) -> str:
    data: bytes = ffi.string(pointer)
    return data.decode(errors="surrogateescape")


def c_array(texts: Iterable[str]) -> Any:
    """A `char*[]` that keeps its strings alive."""
    strings = [ffi.new("char[]", to_c(text)) for text in texts]
    return ffi.gc(ffi.new("char*[]", strings), lambda _: strings.clear())


def allocated(function: Any, *args: Any) -> str:
    """The result of a function that ends in `(OrtAllocator*, char**)`."""
    allocator = out(api.GetAllocatorWithDefaultOptions)
    return take(out(function, *args, allocator))


def take(pointer: Any) -> str:
    """Read and free a string that came from the default allocator."""
    text = from_c(pointer)
    api.AllocatorFree(out(api.GetAllocatorWithDefaultOptions), pointer)
    return text
