"""What a session tells about its model, in the official package's forms."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..raw import OrtSession, api, out, own
from ..runtime import describe
from ..runtime.pointers import allocated
from ..types import (
    ElementType,
    MapType,
    OptionalType,
    SequenceType,
    SparseTensorType,
    TensorType,
    ValueInfo,
    ValueType,
)

# Where ONNX's name is more than NumPy's without its underscore.
_ELEMENT_NAMES = {
    ElementType.FLOAT32: "float",
    ElementType.FLOAT64: "double",
    ElementType.FLOAT4_E2M1FN: "float4e2m1",
    ElementType.FLOAT8_E8M0FNU: "float8e8m0",
}


class NodeArg:
    """A model's input or output. `type` is spelled as in ONNX, such as "tensor(float)"."""

    def __init__(self, name: str, type: str, shape: Iterable[int | str | None]) -> None:
        self.name = name
        self.type = type
        self._shape = tuple(shape)

    @property
    def shape(self) -> list[int | str | None]:
        """A new list each time, since clients fill in the free dimensions."""
        return list(self._shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeArg) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass(frozen=True)
class ModelMetadata:
    """A model's own fields, and its key-value entries."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class OrtEpAssignedNode:
    """A node that a provider got."""

    name: str
    domain: str
    op_type: str


@dataclass(frozen=True)
class OrtEpAssignedSubgraph:
    """A part of the graph that the provider `ep_name` got."""

    ep_name: str
    nodes: tuple[OrtEpAssignedNode, ...]

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        """The nodes in this part."""
        return list(self.nodes)


def _element_name(element: ElementType) -> str:
    return _ELEMENT_NAMES.get(element, str(element).replace("_", ""))


def type_name(kind: ValueType) -> str:
    match kind:
        case TensorType(element):
            return f"tensor({_element_name(element)})"
        case SparseTensorType(element):
            return f"sparse_tensor({_element_name(element)})"
        case SequenceType(item):
            return f"seq({type_name(item)})"
        case MapType(key, value):
            return f"map({_element_name(key)},{type_name(value)})"
        case OptionalType(item):
            return f"optional({type_name(item)})"
    return "opaque"


def node_args(values: Iterable[ValueInfo]) -> list[NodeArg]:
    def shape(kind: ValueType) -> Iterable[int | str | None]:
        if isinstance(kind, OptionalType):
            return shape(kind.item)
        return kind.shape or () if isinstance(kind, TensorType | SparseTensorType) else ()

    return [NodeArg(value.name, type_name(value.type), shape(value.type)) for value in values]


def model_metadata(session: OrtSession) -> ModelMetadata:
    header, meta = describe.header(session), own(out(api.SessionGetModelMetadata, session))
    return ModelMetadata(
        producer_name=header["author"],
        graph_name=header["name"],
        graph_description=allocated(api.ModelMetadataGetGraphDescription, meta),
        domain=header["domain"],
        description=header["description"],
        version=out(api.ModelMetadataGetVersion, meta),
        custom_metadata_map=header["metadata"],
    )


def assigned_subgraphs(session: OrtSession) -> list[OrtEpAssignedSubgraph]:
    return [
        OrtEpAssignedSubgraph(provider, tuple(OrtEpAssignedNode(*node) for node in nodes))
        for provider, nodes in describe.assigned_parts(session)
    ]
