"""Python values to OrtValues and back: tensors, strings, sequences, maps and optionals."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from ..errors import InvalidArgument, Unimplemented
from ..model import storage, tiny
from ..raw import api, ffi, lib, out, own
from ..types import ElementType, MapType, SequenceType, TensorType, ValueType
from . import elements
from .arrays import to_array
from .environment import cpu_memory, environment
from .strings import c_array


def wrap(array: np.ndarray, element: ElementType) -> Any:
    """A tensor over a contiguous array's own memory, or over a packed copy of it."""
    data = storage.to_stored(array, element)
    pointer, number = ffi.cast("void*", data.ctypes.data), elements.to_runtime(element)
    arguments = cpu_memory(), pointer, data.nbytes, array.shape, array.ndim, number
    return own(out(api.CreateTensorWithDataAsOrtValue, *arguments), data)


def _string_tensor(array: np.ndarray) -> Any:
    allocator = out(api.GetAllocatorWithDefaultOptions)
    tensor = own(
        out(api.CreateTensorAsOrtValue, allocator, array.shape, array.ndim, ElementType.STRING)
    )
    buffer = ffi.new("char**")
    for index, item in enumerate(array.flat):  # FillStringTensor would cut at a NUL
        api.GetResizedStringTensorElementBuffer(tensor, index, len(item), buffer)
        ffi.memmove(buffer[0], item, len(item))
    return tensor


@cache
def _empty_sequence(element: ElementType) -> Any:
    """CreateValue refuses to make one, so a model does."""
    model, options = tiny.empty_sequence(element), own(out(api.CreateSessionOptions))
    api.SetIntraOpNumThreads(options, 1)
    session = own(out(api.CreateSessionFromArray, environment(), model, len(model), options))
    return own(out(api.Run, session, ffi.NULL, ffi.NULL, ffi.NULL, 0, c_array(["y"]), 1))


def _container(parts: list[Any], kind: int) -> Any:
    return own(out(api.CreateValue, parts, len(parts), kind), parts)


def encode(value: Any, expected: ValueType) -> Any:
    match expected:
        case TensorType(ElementType.STRING):
            return _string_tensor(to_array(value, expected))
        case TensorType(element):
            return wrap(to_array(value, expected), element)
        case SequenceType(TensorType(element)) if isinstance(value, list | tuple) and not value:
            return _empty_sequence(element)
        case SequenceType(item) if isinstance(value, list | tuple):
            # Exporters declare one item's shape for all, and the runtime does not hold them to it.
            item = TensorType(item.element, None) if isinstance(item, TensorType) else item
            return _container([encode(part, item) for part in value], lib.ONNX_TYPE_SEQUENCE)
        case MapType(key, TensorType(element)) if isinstance(value, Mapping):
            shape = (len(value),)
            keys = encode(list(value), TensorType(key, shape))
            values = encode(list(value.values()), TensorType(element, shape))
            return _container([keys, values], lib.ONNX_TYPE_MAP)
        case SequenceType() | MapType():
            wanted = "a list" if isinstance(expected, SequenceType) else "a dict"
            raise InvalidArgument(f"expected {wanted} for {expected}, got {type(value).__name__}")
    raise Unimplemented(f"ortc cannot feed {expected or 'an opaque value'}; use ortc.raw")


def layout(tensor: Any) -> tuple[ElementType, tuple[int, ...]]:
    number, sizes = ffi.new("ONNXTensorElementDataType*"), ffi.new("int64_t**")
    rank = out(api.GetTensorElementTypeAndShapeDataReference, tensor, number, sizes)
    return elements.from_runtime(number[0]), tuple(sizes[0][axis] for axis in range(rank))


def _read_strings(tensor: Any, count: int) -> np.ndarray:
    strings = np.empty(count, object)
    if count:
        size = out(api.GetStringTensorDataLength, tensor)
        buffer, starts = ffi.new("char[]", size + 1), ffi.new("size_t[]", count)
        api.GetStringTensorContent(tensor, buffer, size, starts, count)
        data, bounds = ffi.buffer(buffer), [*starts, size]
        strings[:] = [
            data[bounds[i] : bounds[i + 1]].decode(errors="surrogateescape") for i in range(count)
        ]
    return strings


def _read_tensor(tensor: Any) -> np.ndarray:
    element, shape = layout(tensor)
    if element is ElementType.STRING:
        return _read_strings(tensor, math.prod(shape)).reshape(shape)
    data = np.empty(storage.stored_size(element, shape), np.uint8)
    if data.size:  # an empty tensor's data is NULL
        ffi.memmove(data, out(api.GetTensorMutableData, tensor), data.size)
    return storage.from_stored(data, element, shape)


def decode(value: Any) -> Any:
    """A copy of a value in host memory; the original may alias an input."""
    if not out(api.HasValue, value):  # first: GetValueType crashes on None
        return None

    def part(index: int) -> Any:
        return decode(own(out(api.GetValue, value, index, out(api.GetAllocatorWithDefaultOptions))))

    match out(api.GetValueType, value):
        case lib.ONNX_TYPE_TENSOR:
            return _read_tensor(value)
        case lib.ONNX_TYPE_SEQUENCE:
            return [part(index) for index in range(out(api.GetValueCount, value))]
        case lib.ONNX_TYPE_MAP:
            return dict(zip(part(0).tolist(), part(1).tolist(), strict=True))
    raise Unimplemented("ortc cannot return a sparse or opaque value; use ortc.raw")
