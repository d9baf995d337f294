"""What users feed, as an array of exactly the declared type. Nothing is lost on the way."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeGuard

import numpy as np

from ...errors import InvalidArgument
from ...model.storage import dtype_of, is_plain
from ...types import ElementType, TensorType, ValueType, format_shape
from . import dlpack


def is_plain_tensor(kind: ValueType) -> TypeGuard[TensorType]:
    """Whether it is a tensor of numbers that NumPy stores as the runtime does."""
    return isinstance(kind, TensorType) and is_plain(kind.element)


def check_shape(shape: tuple[int, ...], expected: TensorType) -> None:
    wanted = expected.shape
    if wanted is not None and (
        len(wanted) != len(shape)
        or any(isinstance(w, int) and w != size for w, size in zip(wanted, shape, strict=True))
    ):
        scalar = "" if wanted else " (a scalar)"
        raise InvalidArgument(
            f"expected the shape {format_shape(wanted)}{scalar}, got {format_shape(shape)}"
        )


def to_array(value: Any, expected: TensorType) -> np.ndarray:
    """A contiguous array in native byte order. Strings are objects, still unchecked."""
    if value is None:
        raise InvalidArgument(f"expected {expected}, got None")
    if type(value).__name__ == "MaskedArray" and value.mask.any():
        raise InvalidArgument("a tensor has no mask: fill the gaps with .filled(...)")
    dtype = dtype_of(expected.element)
    if expected.element is ElementType.STRING:
        array = np.asarray(value, dtype=object)
    elif isinstance(value, list | tuple | range | int | float | complex) and not isinstance(
        value, np.generic
    ):
        array = _literal(value, dtype)
    else:
        array = as_array(value)
        if array.dtype != dtype and array.dtype.name != dtype.name:  # the byte order may differ
            module = "np" if expected.element < ElementType.BFLOAT16 else "ml_dtypes"
            raise InvalidArgument(
                f"expected {dtype}, got {array.dtype}: convert it with .astype({module}.{dtype})"
            )
    check_shape(array.shape, expected)
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def as_array(value: Any) -> np.ndarray:
    """A view of anything that has an element type of its own."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    with reading(value):
        if hasattr(value, "__dlpack__") and not dlpack.is_on_cuda(value):
            with suppress(BufferError, RuntimeError):  # NumPy is quicker, but lacks bfloat16
                return np.from_dlpack(value)
            try:
                return dlpack.borrow(value).array()
            except BufferError:  # it is on a device, or of a type that only `__array__` can give
                if not hasattr(value, "__array__"):
                    raise
        return np.asarray(value if hasattr(value, "__array__") else memoryview(value))


@contextmanager
def reading(value: object) -> Iterator[None]:
    """Around calls into the library that made `value`."""
    try:
        yield
    except (TypeError, BufferError, RuntimeError) as error:
        kind = type(value).__name__
        raise InvalidArgument(f"cannot read this {kind} as a tensor: {error}") from error


def _literal(value: Any, dtype: np.dtype) -> np.ndarray:
    """Python's numbers have no element type, so they take any that holds them."""
    is_float = "float" in dtype.name or dtype.kind == "c"
    try:
        # As objects, integers past 2**53 stay exact beside floats.
        source = np.asarray(value)
        if source.dtype.kind in "SU" or (source.dtype.kind == "c" and dtype.kind != "c"):
            raise TypeError(f"it holds {source.dtype.type.__name__}")
        if source.dtype.kind in "fO" and not is_float:
            source = np.asarray(value, dtype=object)
        elif source.dtype.kind == "O":
            source = (source + 0.0).astype(np.float64)  # refuses None, which would become NaN
        with np.errstate(all="ignore"):
            array = source.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(
            f"cannot make {dtype} of this {type(value).__name__}: {error}"
        ) from error
    if is_float:
        lost = np.isfinite(source) != np.isfinite(array)
    else:
        lost = np.asarray(array.astype(source.dtype) != source) | ((array < 0) != (source < 0))
    if lost.any():
        raise InvalidArgument(f"{source[lost].flat[0]} does not fit {dtype}")
    return array
