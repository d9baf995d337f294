"""A model without its weights: walk protobuf's wire format and step over tensor payloads."""

import io
from typing import IO, Any

from google.protobuf.message import DecodeError

from ..errors import Unimplemented
from .proto import pb
from .source import Source, is_ort_format, label, not_a_model, open_source

MAX_DEPTH = 100  # protobuf's own limit, which allows about 30 levels of subgraphs
_WORTH_ENTERING = 256  # shorter messages are left whole to protobuf, which is far faster

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_PAYLOADS = {
    "onnx.AttributeProto.s",
    *(
        f"onnx.TensorProto.{kind}_data"
        for kind in "raw float double int32 int64 uint64 string".split()
    ),
}
# Tree models keep millions of separate fields in these, and no tensor follows them.
_LISTS = {f"onnx.AttributeProto.{kind}" for kind in ["floats", "ints", "strings"]}


class _Damaged(Exception):
    pass


def _read_varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise _Damaged("is cut off: download it again")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _Damaged(f"is damaged near byte {file.tell()}")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _strip(file: IO[bytes], end: int, message: Any, depth: int = 0) -> bytearray:
    """The message from here to `end`, without payloads."""
    if depth > MAX_DEPTH:
        raise _Damaged(f"nests more than {MAX_DEPTH} messages deep")
    kept = bytearray()
    while (start := file.tell()) < end:
        tag = _read_varint(file)
        number, wire_type = divmod(tag, 8)
        if number == 0 or wire_type not in (_VARINT, _FIXED64, _DELIMITED, _FIXED32):
            raise _Damaged(f"is damaged near byte {start}")
        value = _read_varint(file) if wire_type in (_VARINT, _DELIMITED) else 0
        size = {_VARINT: 0, _FIXED64: 8, _DELIMITED: value, _FIXED32: 4}[wire_type]
        stop = file.tell() + size
        if stop > end and depth == 0:
            raise _Damaged(f"is cut off, at {end:,} of at least {stop:,} bytes: download it again")
        if stop > end:
            raise _Damaged(f"is damaged near byte {start}")

        field = message.fields_by_number.get(number) if number < 2**29 else None
        name = field.full_name if field else None
        if name in _PAYLOADS:
            file.seek(stop)
        elif field and field.message_type and size > _WORTH_ENTERING:
            inner = _strip(file, stop, field.message_type, depth + 1)
            kept += _varint(tag) + _varint(len(inner)) + inner
        else:
            file.seek(start)
            kept += file.read((end if name in _LISTS else stop) - start)
    return kept


def read_skeleton(source: Source) -> pb.ModelProto:
    if is_ort_format(source):
        raise Unimplemented(f"{label(source)} is in the .ort format, which only a Session reads")
    with open_source(source) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        try:
            model = pb.ModelProto.FromString(bytes(_strip(file, size, pb.ModelProto.DESCRIPTOR)))
        except _Damaged as damage:
            raise not_a_model(source, str(damage)) from None
        except DecodeError:
            problem = f"is damaged, or nests more than {MAX_DEPTH} messages deep"
            raise not_a_model(source, problem) from None
    if not model.HasField("graph"):
        raise not_a_model(source, "has no graph: it is cut off, or not an ONNX model")
    return model
