"""What a live OrtSession tells about its model."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..raw import OrtSession, OrtTensorTypeAndShapeInfo, OrtTypeInfo, api, ffi, lib, out, own
from ..types import (
    MapType,
    OptionalType,
    SequenceType,
    Shape,
    SparseTensorType,
    TensorType,
    ValueInfo,
    ValueType,
)
from .pointers import allocated, default_allocator, from_c, listed, take
from .values.elements import from_runtime

_UNSET_VERSION = 2**63 - 1


def _shape(tensor: OrtTensorTypeAndShapeInfo) -> Shape:
    if not api.TensorTypeAndShape_HasShape(tensor):  # unknown rank and a scalar both count 0
        return None
    rank = out(api.GetDimensionsCount, tensor)
    sizes, names = ffi.new("int64_t[]", rank), ffi.new("char*[]", rank)
    api.GetDimensions(tensor, sizes, rank)
    api.GetSymbolicDimensions(tensor, names, rank)
    return tuple(
        size if size >= 0 else from_c(name) or None for size, name in zip(sizes, names, strict=True)
    )


def _value_type(info: OrtTypeInfo) -> ValueType:
    match kind := out(api.GetOnnxTypeFromTypeInfo, info):
        case lib.ONNX_TYPE_TENSOR | lib.ONNX_TYPE_SPARSETENSOR:
            tensor = out(api.CastTypeInfoToTensorInfo, info)
            cls = TensorType if kind == lib.ONNX_TYPE_TENSOR else SparseTensorType
            return cls(from_runtime(out(api.GetTensorElementType, tensor)), _shape(tensor))
        case lib.ONNX_TYPE_SEQUENCE:
            sequence = out(api.CastTypeInfoToSequenceTypeInfo, info)
            return SequenceType(_value_type(own(out(api.GetSequenceElementType, sequence))))
        case lib.ONNX_TYPE_MAP:
            mapping = out(api.CastTypeInfoToMapTypeInfo, info)
            key = from_runtime(out(api.GetMapKeyType, mapping))
            return MapType(key, _value_type(own(out(api.GetMapValueType, mapping))))
        case lib.ONNX_TYPE_OPTIONAL:
            optional = out(api.CastTypeInfoToOptionalTypeInfo, info)
            return OptionalType(_value_type(own(out(api.GetOptionalContainedTypeInfo, optional))))
    return None


def values(
    session: OrtSession, role: str, descriptions: Mapping[str, str]
) -> tuple[ValueInfo, ...]:
    """`role` is Input, Output or OverridableInitializer."""

    def value(index: int) -> ValueInfo:
        name = allocated(getattr(api, f"SessionGet{role}Name"), session, index)
        info = own(out(getattr(api, f"SessionGet{role}TypeInfo"), session, index))
        denotation = ffi.new("char**")
        out(api.GetDenotationFromTypeInfo, info, denotation)
        return ValueInfo(name, _value_type(info), descriptions.get(name, ""), from_c(denotation[0]))

    return tuple(map(value, range(out(getattr(api, f"SessionGet{role}Count"), session))))


def header(session: OrtSession) -> dict[str, Any]:
    """The model's own fields, under ModelInfo's names."""
    meta = own(out(api.SessionGetModelMetadata, session))
    allocator, keys = default_allocator(), ffi.new("char***")
    count = out(api.ModelMetadataGetCustomMetadataMapKeys, meta, allocator, keys)
    metadata = {}
    for key in keys[0][0:count] if count else []:
        value = take(out(api.ModelMetadataLookupCustomMetadataMap, meta, allocator, key))
        metadata[take(key)] = value
    api.AllocatorFree(allocator, keys[0])
    version = out(api.ModelMetadataGetVersion, meta)
    return {
        "author": allocated(api.ModelMetadataGetProducerName, meta),
        "name": allocated(api.ModelMetadataGetGraphName, meta),
        "domain": allocated(api.ModelMetadataGetDomain, meta),
        "description": allocated(api.ModelMetadataGetDescription, meta),
        "version": 0 if version == _UNSET_VERSION else version,
        "metadata": dict(sorted(metadata.items())),
    }


def assigned_parts(session: OrtSession) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    """Each part of the graph: its provider, and the name, domain and operator of its nodes."""
    fields = [
        getattr(api, f"EpAssignedNode_Get{name}") for name in ("Name", "Domain", "OperatorType")
    ]
    for part in listed(api.Session_GetEpGraphAssignmentInfo, session):
        nodes = listed(api.EpAssignedSubgraph_GetNodes, part)
        provider = from_c(out(api.EpAssignedSubgraph_GetEpName, part))
        yield provider, [tuple(from_c(out(field, node)) for field in fields) for node in nodes]
