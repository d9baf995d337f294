"""Python values to OrtValues and back: tensors, strings, sequences, maps and sparse tensors."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ... import _run
from ...errors import InvalidArgument, Unimplemented
from ...model import storage
from ...raw import OrtMemoryInfo, OrtValue, api, ffi, lib, out, own
from ...types import ElementType, MapType, SequenceType, SparseTensorType, TensorType, ValueType
from ..pointers import address, default_allocator, keeping_alive
from ..process.environment import cpu_memory, environment
from . import elements
from .arrays import is_plain_tensor, to_array


def is_tensor(value: OrtValue) -> bool:
    return bool(out(api.HasValue, value) and out(api.IsTensor, value))  # IsTensor says yes to None


def layout(tensor: OrtValue) -> tuple[ElementType, tuple[int, ...]]:
    number, sizes = ffi.new("ONNXTensorElementDataType*"), ffi.new("int64_t**")
    rank = out(api.GetTensorElementTypeAndShapeDataReference, tensor, number, sizes)
    return elements.from_runtime(number[0]), tuple(sizes[0][axis] for axis in range(rank))


def view(tensor: OrtValue, element: ElementType, shape: tuple[int, ...]) -> np.ndarray:
    """An array over a host tensor's memory, which keeps `tensor` alive. Packed types are copied."""
    size = storage.stored_size(element, shape)
    if not size:  # an empty tensor's data is NULL
        return np.empty(shape, storage.dtype_of(element))
    memory = ffi.buffer(keeping_alive(out(api.GetTensorMutableData, tensor), tensor), size)
    return storage.from_stored(np.frombuffer(memory, np.uint8), element, shape)


def wrap(array: np.ndarray, element: ElementType) -> OrtValue:
    """A tensor over a contiguous array's own memory, or over a packed copy of it."""
    data = storage.to_stored(array, element)
    return wrap_memory(data.ctypes.data, cpu_memory(), element, array.shape, data)


def wrap_memory(
    data: int, memory: OrtMemoryInfo, element: ElementType, shape: tuple[int, ...], owner: object
) -> OrtValue:
    """A tensor over the address `data`, which `owner` keeps valid."""
    place = memory, ffi.cast("void*", data), storage.stored_size(element, shape)
    form = shape, len(shape), elements.to_runtime(element)
    return own(out(api.CreateTensorWithDataAsOrtValue, *place, *form), owner)


def fill_strings(tensor: OrtValue, array: np.ndarray) -> None:
    """From a contiguous object array of the tensor's size."""
    try:
        _run.fill_strings(address(tensor), array)
    except UnicodeEncodeError as error:
        raise InvalidArgument(f"{error.object!r} is not valid Unicode") from error
    except TypeError as error:
        wrong = next(item for item in array.flat if not isinstance(item, str | bytes))
        raise InvalidArgument(f"expected strings, got {type(wrong).__name__}") from error


def _string_tensor(array: np.ndarray) -> OrtValue:
    arguments = default_allocator(), array.shape, array.ndim, ElementType.STRING
    tensor = own(out(api.CreateTensorAsOrtValue, *arguments))
    fill_strings(tensor, array)
    return tensor


@cache
def _empty_sequence(element: ElementType) -> OrtValue:
    """CreateValue refuses to make one, so a model does."""
    from ...model import tiny

    model, options = tiny.empty_sequence(element), own(out(api.CreateSessionOptions))
    api.SetIntraOpNumThreads(options, 1)
    session = own(out(api.CreateSessionFromArray, environment(), model, len(model), options))
    results = ffi.new("OrtValue*[1]")
    api.Run(session, ffi.NULL, ffi.NULL, ffi.NULL, 0, ["y"], 1, results)
    sequence: OrtValue = own(results[0])
    return sequence


def _container(parts: list[OrtValue], kind: int) -> OrtValue:
    return own(out(api.CreateValue, parts, len(parts), kind), parts)


def _sequence(items: Sequence[object], kind: ValueType) -> OrtValue:
    if isinstance(kind, TensorType):
        if not items:
            return _empty_sequence(kind.element)
        # Exporters declare one item's shape for all, and the runtime does not hold them to it.
        kind = TensorType(kind.element, None)
    if not is_plain_tensor(kind):
        return _container([encode(item, kind) for item in items], lib.ONNX_TYPE_SEQUENCE)
    arrays, form = tuple(items), (storage.dtype_of(kind.element), elements.to_runtime(kind.element))
    if (sequence := _run.make_sequence(arrays, *form)) is None:  # not all are plain arrays yet
        arrays = tuple(to_array(item, kind) for item in items)
        sequence = _run.make_sequence(arrays, *form)
    handle: OrtValue = own(ffi.cast("OrtValue*", sequence), arrays)
    return handle


def encode(value: Any, expected: ValueType) -> OrtValue:
    connect()
    match expected:
        case TensorType(ElementType.STRING):
            return _string_tensor(to_array(value, expected))
        case TensorType(element):
            return wrap(to_array(value, expected), element)
        case SparseTensorType():
            from . import sparse

            return sparse.encode(value, expected)
        case SequenceType(item) if isinstance(value, list | tuple):
            return _sequence(value, item)
        case MapType(key, TensorType(element)) if isinstance(value, Mapping):
            shape = (len(value),)
            keys = encode(list(value), TensorType(key, shape))
            values = encode(list(value.values()), TensorType(element, shape))
            return _container([keys, values], lib.ONNX_TYPE_MAP)
        case SequenceType() | MapType():
            wanted = "a list" if isinstance(expected, SequenceType) else "a dict"
            raise InvalidArgument(f"expected {wanted} for {expected}, got {type(value).__name__}")
    raise Unimplemented(f"ortc cannot feed {expected or 'an opaque value'}; use ortc.raw")


def decode(value: OrtValue) -> Any:
    """A copy of a value in host memory; the original may alias an input."""
    connect()
    return _run.read_value(address(value))


def _decode_other(at: int) -> Any:
    """What csrc/run/values.c leaves to Python."""
    value = ffi.cast("OrtValue*", at)
    match out(api.GetValueType, value):
        case lib.ONNX_TYPE_TENSOR:
            return view(value, *layout(value)).copy()
        case lib.ONNX_TYPE_SPARSETENSOR:
            from . import sparse

            return sparse.decode(value)
    raise Unimplemented("ortc cannot return an opaque value; use ortc.raw")


@cache
def connect() -> None:
    """Before the first use of the C code that converts values."""
    environment()
    _run.connect_values(_decode_other)
