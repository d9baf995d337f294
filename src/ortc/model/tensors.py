"""TensorProto to and from arrays."""

import math

import numpy as np

from ..errors import InvalidProtobuf, Unimplemented
from ..types import ElementType, format_shape
from .proto import pb
from .storage import dtype_of, from_stored, numeric_element, stored_size, to_stored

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
