"""Walking a ModelProto: its graphs, nodes, tensors and types."""

from collections.abc import Callable, Iterable, Iterator

from ..errors import InvalidGraph
from ..types import (
    ElementType,
    MapType,
    OptionalType,
    SequenceType,
    Shape,
    SparseTensorType,
    TensorType,
    ValueInfo,
    ValueType,
)
from .nodes import subgraphs
from .proto import pb, text

Body = pb.GraphProto | pb.FunctionProto

# The inputs in which the runtime's own operators take weights of a few bits, packed into bytes.
_PACKED_INPUTS = {
    "GatherBlockQuantized": [0],
    "MatMulBnb4": [1],
    "MatMulNBits": [1],
    "QMoE": [2, 5, 8],
}


def bodies(model: pb.ModelProto) -> Iterator[Body]:
    """The graph, the functions, and every subgraph of either."""
    roots: list[Body] = [model.graph, *model.functions]
    for root in roots:
        yield root
        for node in root.node:
            yield from subgraphs(node)


def initializers(graph: pb.GraphProto) -> list[pb.TensorProto]:
    return [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]


def constants(attributes: Iterable[pb.AttributeProto]) -> Iterator[pb.TensorProto]:
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            yield attribute.sparse_tensor.values
        yield from attribute.tensors


def tensors(body: Body) -> Iterator[pb.TensorProto]:
    if isinstance(body, pb.GraphProto):
        yield from initializers(body)
    for node in body.node:
        yield from constants(node.attribute)


def element_count(tensor: pb.TensorProto) -> int:
    """Raises InvalidGraph for a shape that no tensor can have."""
    count = 1
    for size in tensor.dims:
        count *= size
        if not 0 <= count < 2**63:
            raise InvalidGraph(f"the tensor {text(tensor.name)!r} has an impossible shape")
    return count


def parameter_counter(model: pb.ModelProto) -> Callable[[pb.TensorProto], int]:
    """A function for the numbers in a tensor, which are several to a byte where it is packed."""
    readers = {
        node.input[index]: node
        for body in bodies(model)
        for node in body.node
        if node.domain == "com.microsoft"
        for index in _PACKED_INPUTS.get(node.op_type, ())
        if index < len(node.input)
    }

    def parameters(tensor: pb.TensorProto) -> int:
        count, node = element_count(tensor), readers.get(tensor.name)
        if node is None or tensor.data_type != ElementType.UINT8:
            return count if ElementType(tensor.data_type).bits else 0
        settings = {entry.name: entry.i for entry in node.attribute if entry.i > 0}
        held = count * 8 // settings.get("bits", settings.get("expert_weight_bits", 4))
        return min(held, settings.get("K", held) * settings.get("N", held))  # blocks are padded

    return parameters


def _shape(tensor: pb.TypeProto.Tensor | pb.TypeProto.SparseTensor) -> Shape:
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else text(dim.dim_param) or None
        for dim in tensor.shape.dim
    )


def value_type(proto: pb.TypeProto) -> ValueType:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return TensorType(ElementType(proto.tensor_type.elem_type), _shape(proto.tensor_type))
        case "sparse_tensor_type":
            sparse = proto.sparse_tensor_type
            return SparseTensorType(ElementType(sparse.elem_type), _shape(sparse))
        case "sequence_type":
            return SequenceType(value_type(proto.sequence_type.elem_type))
        case "map_type":
            key, value = proto.map_type.key_type, proto.map_type.value_type
            return MapType(ElementType(key), value_type(value))
        case "optional_type":
            return OptionalType(value_type(proto.optional_type.elem_type))
    return None


def value_info(proto: pb.ValueInfoProto) -> ValueInfo:
    axes = tuple(text(dim.denotation) for dim in proto.type.tensor_type.shape.dim)
    return ValueInfo(
        text(proto.name),
        value_type(proto.type),
        text(proto.doc_string),
        text(proto.type.denotation),
        axes if any(axes) else (),
    )


def inputs(graph: pb.GraphProto) -> tuple[ValueInfo, ...]:
    """Without the weights that older models list among them."""
    weights = {tensor.name for tensor in initializers(graph)}
    return tuple(value_info(value) for value in graph.input if value.name not in weights)


def _holds_float16(kind: ValueType) -> bool:
    match kind:
        case TensorType(element) | SparseTensorType(element):
            return element is ElementType.FLOAT16
        case SequenceType(inner) | OptionalType(inner) | MapType(_, inner):
            return _holds_float16(inner)
    return False


def float16_uses(model: pb.ModelProto) -> Iterator[str]:
    # The attributes that name a cast's target: Cast's own, and those that functions pass to it.
    targets = {("Cast", "to")} | {
        (function.name, attribute.ref_attr_name)
        for function in model.functions
        for node in function.node
        for attribute in node.attribute
        if (node.op_type, attribute.name) == ("Cast", "to")
    }

    def among(attributes: Iterable[pb.AttributeProto], operator: str, name: str) -> Iterator[str]:
        if any(tensor.data_type == ElementType.FLOAT16 for tensor in constants(attributes)):
            yield f"constant {text(name)!r}"
        if any((operator, a.name) in targets and a.i == ElementType.FLOAT16 for a in attributes):
            yield f"cast {text(name)!r}"

    for body in bodies(model):
        if isinstance(body, pb.GraphProto):
            weights = {tensor.name: tensor.data_type for tensor in initializers(body)}
            for role, values in [("input", body.input), ("output", body.output)]:
                for value in values:
                    if value.name not in weights and _holds_float16(value_type(value.type)):
                        yield f"{role} {text(value.name)!r}"
            for name, element in weights.items():
                if element == ElementType.FLOAT16:
                    yield f"initializer {text(name)!r}"
        else:
            yield from among(body.attribute_proto, body.name, body.name)
        for node in body.node:
            if node.attribute:
                yield from among(
                    node.attribute, node.op_type, node.name or "".join(map(text, node.output[:1]))
                )
