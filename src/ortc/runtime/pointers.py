"""Reading what the C API points to."""

from collections.abc import Callable
from functools import partial
from operator import is_
from typing import TypeVar, TypeVarTuple

from ..raw import OrtAllocator, Pointer, api, ffi, out

Item = TypeVar("Item")
Owner = TypeVar("Owner")
Arguments = TypeVarTuple("Arguments")


def address(pointer: object) -> int:
    """A pointer as `ortc._run` takes it."""
    return int(ffi.cast("intptr_t", pointer))


def keeping_alive(pointer: Item, owner: object) -> Item:
    """The same pointer, which keeps `owner` alive as long as it lives."""
    tied: Item = ffi.gc(pointer, partial(is_, owner))  # a destructor that only holds it
    return tied


def default_allocator() -> OrtAllocator:
    return out(api.GetAllocatorWithDefaultOptions)


def from_c(pointer: Pointer[bytes]) -> str:
    data: bytes = ffi.string(pointer)
    return data.decode(errors="surrogateescape")


def take(pointer: Pointer[bytes]) -> str:
    """Read and free a string that came from the default allocator."""
    text = from_c(pointer)
    api.AllocatorFree(default_allocator(), pointer)
    return text


def allocated(
    function: Callable[[*Arguments, OrtAllocator, Pointer[Pointer[bytes]]], None], *args: *Arguments
) -> str:
    """The result of a function that ends in `(OrtAllocator*, char**)`."""
    text = ffi.new("char**")
    function(*args, default_allocator(), text)
    return take(text[0])


def listed(
    function: Callable[[Owner, Pointer[Pointer[Item]], Pointer[int]], None], owner: Owner
) -> list[Item]:
    """The result of a function that takes `(owner, T** items, size_t* count)`."""
    items = ffi.new(function.ctype.args[1])  # type: ignore[attr-defined]
    count = out(function, owner, items)
    return [items[0][index] for index in range(count)]
