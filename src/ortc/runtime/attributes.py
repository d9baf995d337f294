"""A node's attributes, as a custom operator sees them. The C API does not tell their types."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import OrtError, Unimplemented
from ..raw import OrtKernelInfo, api, ffi, out, own
from .pointers import default_allocator, take
from .values import convert


def _array(function: Callable[..., None], item: str, info: OrtKernelInfo, name: str) -> Any:
    size = ffi.new("size_t*")
    function(info, name, ffi.NULL, size)
    items = ffi.new(f"{item}[]", size[0])
    function(info, name, items, size)
    return items


def _text(info: OrtKernelInfo, name: str) -> str:
    data: bytes = ffi.buffer(_array(api.KernelInfoGetAttribute_string, "char", info, name))[:-1]
    return data.decode(errors="surrogateescape")


def _tensor(info: OrtKernelInfo, name: str) -> object:
    tensor = own(out(api.KernelInfoGetAttribute_tensor, info, name, default_allocator()))
    array = convert.decode(tensor)
    array.flags.writeable = False  # every run gets this same array
    return array


def _texts(info: OrtKernelInfo, name: str) -> list[str]:
    items = ffi.new("char***")
    count = out(api.KernelInfoGetAttributeArray_string, info, name, default_allocator(), items)
    texts = [take(items[0][index]) for index in range(count)]
    api.AllocatorFree(default_allocator(), items[0])
    return texts


def read_attribute(info: OrtKernelInfo, name: str) -> object:
    """A number, text, list of either, or array. None if the node has no such attribute."""
    try:
        return out(api.KernelInfoGetAttribute_int64, info, name)
    except OrtError as error:
        if "No attribute" in str(error):
            return None
    readers: list[Callable[[], object]] = [
        lambda: out(api.KernelInfoGetAttribute_float, info, name),
        lambda: _text(info, name),
        lambda: _tensor(info, name),
        lambda: list(_array(api.KernelInfoGetAttributeArray_int64, "int64_t", info, name)),
        lambda: list(_array(api.KernelInfoGetAttributeArray_float, "float", info, name)),
        lambda: _texts(info, name),
    ]
    is_empty_list = False
    for read in readers:
        with suppress(OrtError):
            value = read()
            if not isinstance(value, list) or value:
                return value
            is_empty_list = True  # or a list of another type, which a later reader finds
    if is_empty_list:
        return []
    raise Unimplemented(f"this runtime cannot read the type of the attribute {name!r}")
