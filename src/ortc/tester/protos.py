"""Values in .pb files. A file does not say whether it is a tensor, so the model's type decides."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ..errors import InvalidProtobuf, Unimplemented
from ..model.proto import pb, text
from ..model.storage import dtype_of
from ..model.tensors import from_proto, to_proto
from ..types import ElementType, MapType, OptionalType, SequenceType, TensorType, ValueType

# What a sequence or an optional holds, by the number and the field that both use for it.
_KINDS = {TensorType: (1, "tensor"), SequenceType: (3, "sequence"), MapType: (4, "map")}


def _message_class(kind: ValueType) -> Any:
    if isinstance(kind, TensorType):
        return pb.TensorProto
    import onnx  # slow, and only containers need it

    match kind:
        case SequenceType():
            return onnx.SequenceProto
        case MapType():
            return onnx.MapProto
        case OptionalType():
            return onnx.OptionalProto
    raise Unimplemented(f"a data set cannot hold {kind or 'an opaque value'}")


def stored_name(data: bytes, kind: ValueType) -> str | None:
    try:
        return text(_message_class(kind).FromString(data).name)
    except (DecodeError, Unimplemented):
        return None


def decode(data: bytes, kind: ValueType) -> Any:
    try:
        return _from_message(_message_class(kind).FromString(data), kind)
    except (DecodeError, ValueError) as error:
        raise InvalidProtobuf(f"it is cut off, or does not hold a {kind}") from error


def _field_for(item: ValueType) -> tuple[int, str]:
    if item is None or type(item) not in _KINDS:
        raise Unimplemented(f"a data set cannot hold a container of {item}")
    return _KINDS[type(item)]


def _from_message(message: Any, kind: ValueType) -> Any:
    match kind:
        case SequenceType(item) | OptionalType(item):
            number, field = _field_for(item)
            # A tensor's bytes also parse as a container, with its fields left over.
            size = message.ByteSize()
            message.DiscardUnknownFields()
            if message.ByteSize() != size or message.elem_type not in (0, number):
                raise DecodeError
            if isinstance(kind, SequenceType):
                return [_from_message(part, item) for part in getattr(message, f"{field}_values")]
            if not message.HasField(f"{field}_value"):
                return None
            return _from_message(getattr(message, f"{field}_value"), item)
        case MapType(_, value):
            keys = [key.decode(errors="surrogateescape") for key in message.string_keys]
            values = _from_message(message.values, SequenceType(value))
            return dict(zip(keys or message.keys, (v.item() for v in values), strict=True))
    return from_proto(message)


def encode(value: Any, kind: ValueType, name: str) -> bytes:
    message = _to_message(value, kind)
    message.name = name
    return bytes(message.SerializeToString())


def _to_message(value: Any, kind: ValueType) -> Any:
    if isinstance(kind, TensorType):
        return to_proto(np.asarray(value, dtype_of(kind.element)))
    container = _message_class(kind)
    if isinstance(kind, MapType):
        assert isinstance(value, Mapping)
        values = _to_message(list(value.values()), SequenceType(kind.value))
        if kind.key is ElementType.STRING:
            keys = to_proto(np.array(list(value), object)).string_data
            return container(key_type=kind.key, string_keys=keys, values=values)
        return container(key_type=kind.key, keys=list(value), values=values)
    assert isinstance(kind, SequenceType | OptionalType)
    number, field = _field_for(kind.item)
    if isinstance(kind, SequenceType):
        contents = {f"{field}_values": [_to_message(part, kind.item) for part in value]}
    else:
        contents = {} if value is None else {f"{field}_value": _to_message(value, kind.item)}
    return container(elem_type=number, **contents)
