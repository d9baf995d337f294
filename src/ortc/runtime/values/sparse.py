"""SciPy's sparse arrays to and from the runtime's sparse tensors."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from ...errors import InvalidArgument, Unimplemented
from ...model import storage
from ...raw import OrtTensorTypeAndShapeInfo, OrtValue, Pointer, api, ffi, lib, out, own
from ...types import ElementType, SparseTensorType, TensorType
from ..pointers import default_allocator
from ..process.environment import cpu_memory
from . import elements
from .arrays import check_shape, to_array


def _indices(array: np.ndarray) -> tuple[Pointer[int], int]:
    return ffi.from_buffer("int64_t[]", np.ascontiguousarray(array, np.int64)), array.size


def encode(value: Any, expected: SparseTensorType) -> OrtValue:
    """CSR stays CSR, and any other format becomes COO."""
    if not hasattr(value, "tocoo"):
        raise InvalidArgument(f"expected a sparse array of SciPy's, got {type(value).__name__}")
    shape = tuple(map(int, value.shape))
    check_shape(shape, TensorType(expected.element, expected.shape))
    try:
        # Rebuilding it checks each index against the shape, which the runtime does not.
        matrix = value.tocoo(copy=True)
        matrix = type(matrix)((matrix.data, matrix.coords), shape=shape)
    except ValueError as error:
        raise InvalidArgument(f"this sparse array is damaged: {error}") from error
    matrix.sum_duplicates()
    # The runtime has no empty CSR tensor.
    is_csr = value.format == "csr" and len(shape) == 2 and matrix.nnz
    matrix = matrix.tocsr() if is_csr else matrix
    data = to_array(matrix.data, TensorType(expected.element, None))

    arguments = default_allocator(), shape, len(shape), elements.to_runtime(expected.element)
    tensor = own(out(api.CreateSparseTensorAsOrtValue, *arguments))
    values = tensor, cpu_memory(), data.shape, 1, ffi.from_buffer(data)
    if is_csr:
        api.FillSparseTensorCsr(*values, *_indices(matrix.indices), *_indices(matrix.indptr))
    elif len(shape) == 2:
        api.FillSparseTensorCoo(*values, *_indices(np.stack(matrix.coords, axis=1)))
    else:
        api.FillSparseTensorCoo(*values, *_indices(np.ravel_multi_index(matrix.coords, shape)))
    return tensor


def _layout(info: OrtTensorTypeAndShapeInfo) -> tuple[ElementType, tuple[int, ...]]:
    owned = own(info)
    sizes = ffi.new("int64_t[]", out(api.GetDimensionsCount, owned))
    api.GetDimensions(owned, sizes, len(sizes))
    return elements.from_runtime(out(api.GetTensorElementType, owned)), tuple(sizes)


def dense_layout(tensor: OrtValue) -> tuple[ElementType, tuple[int, ...]]:
    return _layout(out(api.GetTensorTypeAndShape, tensor))


def _read(data: Pointer[Any], element: ElementType, shape: tuple[int, ...]) -> np.ndarray:
    copy = bytearray(ffi.buffer(data, storage.stored_size(element, shape))[:])
    return storage.from_stored(np.frombuffer(copy, np.uint8), element, shape)


def read_values(tensor: OrtValue) -> np.ndarray:
    element, shape = _layout(out(api.GetSparseTensorValuesTypeAndShape, tensor))
    if element is not ElementType.STRING:
        return _read(out(api.GetSparseTensorValues, tensor), element, shape)
    texts = np.empty(math.prod(shape), object)
    for index in range(texts.size):
        text = bytearray(out(api.GetStringTensorElementLength, tensor, index))
        api.GetStringTensorElement(tensor, len(text), index, ffi.from_buffer(text))
        texts[index] = text.decode(errors="surrogateescape")
    return texts


def read_indices(tensor: OrtValue, kind: int) -> np.ndarray:
    data = out(api.GetSparseTensorIndices, tensor, kind, ffi.new("size_t*"))
    return _read(data, *_layout(out(api.GetSparseTensorIndicesTypeShape, tensor, kind)))


def decode(tensor: OrtValue) -> Any:
    try:
        scipy = import_module("scipy.sparse")
    except ImportError:
        raise Unimplemented("a sparse output needs SciPy: pip install scipy") from None
    element, shape = dense_layout(tensor)
    if element.bits < 8 or not math.prod(shape):
        raise Unimplemented(f"SciPy has no sparse array of {element} and the shape {list(shape)}")
    data = read_values(tensor).ravel()
    count = data.size
    match out(api.GetSparseTensorFormat, tensor):
        case lib.ORT_SPARSE_CSRC if not count:
            return scipy.csr_array(shape, dtype=data.dtype)
        case lib.ORT_SPARSE_CSRC:
            columns = read_indices(tensor, lib.ORT_SPARSE_CSR_INNER_INDICES)
            row_starts = read_indices(tensor, lib.ORT_SPARSE_CSR_OUTER_INDICES)
            return scipy.csr_array((data, columns, row_starts), shape)
        case lib.ORT_SPARSE_COO:
            indices = read_indices(tensor, lib.ORT_SPARSE_COO_INDICES).ravel()
            is_flat = indices.size == count
            coords = np.unravel_index(indices, shape) if is_flat else indices.reshape(count, -1).T
            return scipy.coo_array((data, tuple(coords)), shape)
    raise Unimplemented("ortc cannot return a block-sparse tensor; use ortc.raw")
