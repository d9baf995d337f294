"""Reading and making single nodes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .proto import pb, text

if TYPE_CHECKING:
    import numpy as np

Node: TypeAlias = pb.NodeProto
AttributeValue: TypeAlias = "int | float | str | Sequence[int] | Sequence[float] | np.ndarray"


def operator_of(node: Node) -> str:
    """The operator's name, with its domain in front unless that is ONNX's own."""
    prefix = "" if node.domain in ("", "ai.onnx") else f"{text(node.domain)}."
    return prefix + text(node.op_type)


def attribute(node: Node, name: str, default: Any = None) -> Any:
    """A number, text, list of numbers or TensorProto; `default` if the node has no such one."""
    for entry in node.attribute:
        if entry.name == name:
            match entry.type:
                case entry.INT:
                    return entry.i
                case entry.FLOAT:
                    return entry.f
                case entry.STRING:
                    return text(entry.s)
                case entry.INTS:
                    return list(entry.ints)
                case entry.FLOATS:
                    return list(entry.floats)
                case entry.TENSOR:
                    return entry.t
    return default


def subgraphs(node: Node) -> Iterator[pb.GraphProto]:
    """The bodies of a node such as If or Loop, and every body inside those."""
    for entry in node.attribute:
        if entry.type in (entry.GRAPH, entry.GRAPHS):
            for body in entry.graphs or [entry.g]:
                yield body
                for inner in body.node:
                    yield from subgraphs(inner)


def names_read(node: Node) -> list[str]:
    """The node's inputs, and all that its bodies read, since they can see the outer graph."""
    names = list(node.input)
    for body in subgraphs(node):
        names += [name for inner in body.node for name in inner.input]
        names += [value.name for value in body.output]
    return [name for name in dict.fromkeys(names) if name]


def make_node(
    operator: str, inputs: Sequence[str], outputs: str | Sequence[str], **attributes: AttributeValue
) -> Node:
    """`operator` is spelt as by `operator_of`."""
    import numpy as np  # not above: `ortc info` reads nodes without it

    from .tensors import to_proto

    domain, _, op_type = operator.rpartition(".")
    outputs = [outputs] if isinstance(outputs, str) else outputs
    node = Node(op_type=op_type, domain=domain or None, input=inputs, output=outputs)
    kinds = pb.AttributeProto
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            node.attribute.add(name=name, type=kinds.TENSOR, t=to_proto(value))
        elif isinstance(value, str):
            node.attribute.add(name=name, type=kinds.STRING, s=value.encode())
        elif isinstance(value, float):
            node.attribute.add(name=name, type=kinds.FLOAT, f=value)
        elif not isinstance(value, Sequence):
            node.attribute.add(name=name, type=kinds.INT, i=int(value))
        elif any(isinstance(item, float) for item in value):
            node.attribute.add(name=name, type=kinds.FLOATS, floats=value)
        else:
            node.attribute.add(name=name, type=kinds.INTS, ints=map(int, value))
    return node
