"""TensorProto to and from arrays."""

import math

import numpy as np

from ..errors import InvalidArgument, InvalidProtobuf, Unimplemented
from ..types import ElementType, format_shape
from .proto import pb

_BY_NAME = {str(element): element for element in ElementType if element.bits}
# Where values lie without raw_data. The rest are in int32_data: as bits, and packed as in a file.
_TYPED_FIELDS = {
    ElementType.FLOAT32: ("float_data", "f4"),
    ElementType.COMPLEX64: ("float_data", "f4"),
    ElementType.FLOAT64: ("double_data", "f8"),
    ElementType.COMPLEX128: ("double_data", "f8"),
    ElementType.INT64: ("int64_data", "i8"),
    ElementType.UINT32: ("uint64_data", "u4"),
    ElementType.UINT64: ("uint64_data", "u8"),
}


def numeric_element(dtype: np.dtype) -> ElementType:
    if dtype.name not in _BY_NAME:
        raise InvalidArgument(f"{dtype} is not one of ONNX's numeric types")
    return _BY_NAME[dtype.name]


def dtype_of(element: ElementType) -> np.dtype:
    dtype = element.dtype
    if dtype is None or element.bits == 6:
        raise Unimplemented(f"ortc cannot pass tensors of {element}")
    return dtype


def is_plain(element: ElementType) -> bool:
    """Whether NumPy stores it as ONNX does."""
    return element.bits >= 8


def stored_size(element: ElementType, shape: tuple[int, ...]) -> int:
    return (math.prod(shape) * element.bits + 7) // 8


def _shifts(bits: int) -> np.ndarray:
    return np.arange(0, 8, bits, dtype=np.uint8)


def to_stored(array: np.ndarray, element: ElementType) -> np.ndarray:
    """ml_dtypes spends a byte on each 4- or 2-bit element; ONNX packs them, low bits first."""
    if is_plain(element):
        return array
    bits, per_byte = element.bits, 8 // element.bits
    codes = np.pad(array.reshape(-1).view(np.uint8), (0, -array.size % per_byte)) & (2**bits - 1)
    packed: np.ndarray = np.bitwise_or.reduce(codes.reshape(-1, per_byte) << _shifts(bits), axis=1)
    return packed


def from_stored(data: np.ndarray, element: ElementType, shape: tuple[int, ...]) -> np.ndarray:
    if not is_plain(element):
        codes = (data[:, None] >> _shifts(element.bits)) & (2**element.bits - 1)
        data = codes.reshape(-1)[: math.prod(shape)]
    return data.view(dtype_of(element)).reshape(shape)


def from_proto(tensor: pb.TensorProto) -> np.ndarray:
    element, shape = ElementType(tensor.data_type), tuple(tensor.dims)
    if element is ElementType.UNDEFINED or len(shape) > 64 or min(shape, default=0) < 0:
        raise InvalidProtobuf("it is not a tensor")
    if tensor.data_location == pb.TensorProto.EXTERNAL:
        raise Unimplemented("its values are in another file")
    dtype = dtype_of(element)
    if element is ElementType.STRING:
        strings = [item.decode(errors="surrogateescape") for item in tensor.string_data]
        data, wanted = np.array(strings, object), math.prod(shape)
    else:
        field, width = _TYPED_FIELDS.get(element, ("int32_data", f"u{dtype.itemsize}"))
        typed = np.array(getattr(tensor, field)).astype(width)
        data = np.frombuffer(tensor.raw_data or typed, np.uint8)
        wanted = stored_size(element, shape)
    if len(data) != wanted:
        raise InvalidProtobuf(
            f"it is cut off or damaged: its values don't make a {element}{format_shape(shape)}"
        )
    return data.reshape(shape) if data.dtype == object else from_stored(data, element, shape)


def to_proto(array: np.ndarray, name: str = "") -> pb.TensorProto:
    tensor = pb.TensorProto(name=name, dims=array.shape)
    if array.dtype.kind in "OSU":
        tensor.data_type = ElementType.STRING
        tensor.string_data.extend(
            item.encode(errors="surrogateescape") if isinstance(item, str) else item
            for item in array.ravel().tolist()
        )
    else:
        tensor.data_type = element = numeric_element(array.dtype)
        tensor.raw_data = to_stored(np.asarray(array, element.dtype), element).tobytes()
    return tensor
