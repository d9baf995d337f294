"""A model without its weights: walk protobuf's wire format and step over tensor payloads."""

import io
from typing import IO, Any

from google.protobuf.message import DecodeError

from ..errors import Unimplemented
from . import wire
from .proto import pb
from .source import Source, is_ort_format, label, not_a_model, open_source

MAX_DEPTH = 100  # protobuf's own limit, which allows about 30 levels of subgraphs
_WORTH_ENTERING = 256  # shorter messages are left whole to protobuf, which is far faster

_PAYLOADS = {
    "onnx.AttributeProto.s",
    *(
        f"onnx.TensorProto.{kind}_data"
        for kind in "raw float double int32 int64 uint64 string".split()
    ),
}
# Short ones of these stay: they may hold the sizes and scales that shapes are computed from.
_SHAPE_PAYLOADS = {f"onnx.TensorProto.{kind}_data" for kind in ["raw", "float", "int32", "int64"]}
# Tree models keep millions of separate fields in these, and no tensor follows them.
_LISTS = {f"onnx.AttributeProto.{kind}" for kind in ["floats", "ints", "strings"]}


def _strip(file: IO[bytes], end: int, message: Any, depth: int = 0) -> bytearray:
    """The message from here to `end`, without payloads."""
    if depth > MAX_DEPTH:
        raise wire.Damaged(f"nests more than {MAX_DEPTH} messages deep")
    kept = bytearray()
    for number, wire_type, start, stop, size in wire.fields(file, end, outermost=depth == 0):
        field = message.fields_by_number.get(number) if number < 2**29 else None
        name = field.full_name if field else None
        is_small = wire_type == wire.DELIMITED and size <= _WORTH_ENTERING
        if name in _PAYLOADS and not (is_small and name in _SHAPE_PAYLOADS):
            continue
        if field and field.message_type and size > _WORTH_ENTERING:
            kept += wire.delimited(number, _strip(file, stop, field.message_type, depth + 1))
            continue
        file.seek(start)
        if name in _LISTS:
            return kept + file.read(end - start)
        kept += file.read(stop - start)
    return kept


def read_skeleton(source: Source) -> pb.ModelProto:
    """The model, with the values of small tensors only. Raises InvalidProtobuf for a bad file."""
    if is_ort_format(source):
        raise Unimplemented(f"{label(source)} is in the .ort format, which only a Session reads")
    with open_source(source) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        try:
            return parsed(source, bytes(_strip(file, size, pb.ModelProto.DESCRIPTOR)))
        except wire.Damaged as damage:
            raise not_a_model(source, str(damage)) from None


def parsed(source: Source, data: bytes) -> pb.ModelProto:
    """The model in `data`, which is from `source`. Raises InvalidProtobuf for a bad one."""
    try:
        model = pb.ModelProto.FromString(data)
    except DecodeError:
        problem = f"is damaged or cut off, or nests more than {MAX_DEPTH} messages deep"
        raise not_a_model(source, problem) from None
    if not model.HasField("graph"):
        raise not_a_model(source, "has no graph: it is cut off, or not an ONNX model")
    return model
