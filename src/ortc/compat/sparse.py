"""Sparse tensors in the official package's form. `ortc.Session` takes SciPy's arrays instead."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .. import raw
from ..errors import InvalidArgument
from ..model import storage
from ..raw import api, ffi, lib, out, own
from ..runtime.pointers import default_allocator
from ..runtime.values import elements, sparse
from ..types import ElementType, SparseTensorType
from .enums import OrtSparseFormat
from .lacking import Partial
from .memory import OrtDevice, memory_of
from .metadata import type_name


def _checked(indices: np.ndarray, limits: int | Sequence[int]) -> list[int]:
    """The runtime follows indices without looking at them."""
    if indices.dtype.kind not in "iu" or (indices < 0).any() or (indices >= limits).any():
        raise InvalidArgument(f"sparse indices must be integers from 0 to below {limits}")
    flat: list[int] = indices.ravel().tolist()
    return flat


@dataclass(frozen=True)
class _Indices:
    handle: raw.OrtValue

    def indices(self) -> np.ndarray:
        return sparse.read_indices(self.handle, lib.ORT_SPARSE_COO_INDICES)

    def inner(self) -> np.ndarray:
        return sparse.read_indices(self.handle, lib.ORT_SPARSE_CSR_INNER_INDICES)

    def outer(self) -> np.ndarray:
        return sparse.read_indices(self.handle, lib.ORT_SPARSE_CSR_OUTER_INDICES)


class SparseTensor(Partial):
    """A sparse tensor on the CPU. The arrays that it gives are copies."""

    def __init__(self, handle: raw.OrtValue) -> None:
        self.handle = handle

    @classmethod
    def _filled(
        cls,
        fill: Callable[..., None],
        shape: Sequence[int],
        values: np.ndarray,
        device: OrtDevice,
        *indices: object,
    ) -> Self:
        if device.name != "cpu":
            raise InvalidArgument(f"a sparse tensor can be on the cpu only, not on {device.name}")
        if values.dtype.kind in "OSU":
            texts = [ffi.new("char[]", text) for text in np.char.encode(values.astype(str)).flat]
            element, data = ElementType.STRING, ffi.new("char*[]", texts)
        else:
            element = storage.numeric_element(values.dtype)
            plain = np.ascontiguousarray(values, element.dtype)
            data = ffi.from_buffer(storage.to_stored(plain, element).view(np.uint8))
        allocator, number = default_allocator(), elements.to_runtime(element)
        handle = own(out(api.CreateSparseTensorAsOrtValue, allocator, [*shape], len(shape), number))
        fill(handle, memory_of("cpu", 0), [values.size], 1, data, *indices)
        return cls(handle)

    @classmethod
    def sparse_coo_from_numpy(
        cls,
        dense_shape: Sequence[int],
        values: np.ndarray,
        coo_indices: np.ndarray,
        ort_device: OrtDevice,
    ) -> Self:
        """Each value has a flat index, or a row and a column. Raises InvalidArgument if outside."""
        if coo_indices.size == values.size:
            flat = _checked(coo_indices, math.prod(dense_shape))
        elif len(dense_shape) == 2 and coo_indices.size == 2 * values.size:
            flat = _checked(coo_indices.reshape(-1, 2), list(dense_shape))
        else:
            raise InvalidArgument(f"{coo_indices.size} indices do not fit {values.size} values")
        fill = api.FillSparseTensorCoo
        return cls._filled(fill, dense_shape, values, ort_device, flat, len(flat))

    @classmethod
    def sparse_csr_from_numpy(
        cls,
        dense_shape: Sequence[int],
        values: np.ndarray,
        inner_indices: np.ndarray,
        outer_indices: np.ndarray,
        ort_device: OrtDevice,
    ) -> Self:
        """Each value has a column, and each row a start. Raises InvalidArgument if outside."""
        inner = _checked(inner_indices, dense_shape[-1])
        outer = _checked(outer_indices, values.size + 1)
        if outer != sorted(outer):
            raise InvalidArgument("the outer indices must not decrease")
        indices = inner, len(inner), outer, len(outer)
        return cls._filled(api.FillSparseTensorCsr, dense_shape, values, ort_device, *indices)

    def values(self) -> np.ndarray:
        """The values that are stored."""
        return sparse.read_values(self.handle)

    def as_coo_view(self) -> _Indices:
        """An object with `indices()`, for a tensor in the COO format."""
        return _Indices(self.handle)

    def as_csrc_view(self) -> _Indices:
        """An object with `inner()` and `outer()`, for a tensor in the CSR format."""
        return _Indices(self.handle)

    def format(self) -> OrtSparseFormat:
        """How it stores its indices."""
        return OrtSparseFormat(out(api.GetSparseTensorFormat, self.handle))

    def dense_shape(self) -> list[int]:
        """The shape that it would have with its zeros."""
        return list(sparse.dense_layout(self.handle)[1])

    def data_type(self) -> str:
        """Such as "sparse_tensor(float)"."""
        return type_name(SparseTensorType(*sparse.dense_layout(self.handle)))

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"
