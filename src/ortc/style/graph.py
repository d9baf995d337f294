"""A model in memory, with the few edits that the rules in this package need."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from ..model.contents import bodies
from ..model.proto import pb
from ..model.tensors import from_proto, to_proto
from ..types import ElementType

Node = pb.NodeProto

_REWRITABLE = ElementType.FLOAT32, ElementType.INT64


def attribute(node: Node, name: str, default: Any = None) -> Any:
    for entry in node.attribute:
        if entry.name == name:
            match entry.type:
                case entry.INTS:
                    return list(entry.ints)
                case entry.FLOATS:
                    return list(entry.floats)
                case entry.STRING:
                    return entry.s.decode()
                case entry.INT:
                    return entry.i
                case entry.TENSOR:
                    return entry.t
    return default


def crop_border(node: Node) -> list[int] | None:
    """Top, left, bottom and right, if the node is a Crop that takes off a border."""
    if node.op_type != "Crop" or attribute(node, "scale"):
        return None
    match attribute(node, "border"):
        case [left, top, right, bottom]:
            return [top, left, bottom, right]
    return None


def make_node(
    operator: str, inputs: Sequence[str], output: str, **attributes: int | str | Sequence[int]
) -> Node:
    node = Node(op_type=operator, input=inputs, output=[output])
    for name, value in attributes.items():
        if isinstance(value, int):
            node.attribute.add(name=name, type=pb.AttributeProto.INT, i=value)
        elif isinstance(value, str):
            node.attribute.add(name=name, type=pb.AttributeProto.STRING, s=value.encode())
        else:
            node.attribute.add(name=name, type=pb.AttributeProto.INTS, ints=value)
    return node


class Graph:
    def __init__(self, data: bytes) -> None:
        self.model = pb.ModelProto.FromString(data)
        self.proto = graph = self.model.graph
        # Old models list weights as inputs, which keeps the runtime from treating them as constant.
        weights = {tensor.name for tensor in graph.initializer}
        for index in reversed(range(len(graph.input))):
            if graph.input[index].name in weights:
                del graph.input[index]
        self.model.ir_version = max(self.model.ir_version, 4)
        self._serial = count()

    def nodes(self, operator: str) -> list[Node]:
        return [n for n in self.proto.node if n.op_type == operator and n.domain in ("", "ai.onnx")]

    def producer(self, name: str) -> Node | None:
        return next((node for node in self.proto.node if name in node.output), None)

    def sole_user(self, node: Node) -> Node | None:
        """The one node that reads this node's result, if nothing else does."""
        name = node.output[0]
        users = [user for body in bodies(self.model) for user in body.node if name in user.input]
        if len(users) != 1 or any(output.name == name for output in self.proto.output):
            return None
        return users[0] if users[0] in self.nodes(users[0].op_type) else None

    def constant(self, name: str) -> np.ndarray | None:
        """A float32 or int64 constant that is stored in the model itself."""
        stored = [tensor for tensor in self.proto.initializer if tensor.name == name]
        stored += [attribute(n, "value") for n in self.nodes("Constant") if n.output[0] == name]
        tensor = stored[0] if stored else None
        if tensor is None or tensor.data_type not in _REWRITABLE or tensor.external_data:
            return None
        return from_proto(tensor)

    def new_name(self) -> str:
        return f"ortc/{next(self._serial)}"

    def add_constant(self, array: np.ndarray) -> str:
        self.proto.initializer.append(to_proto(array, self.new_name()))
        return self.proto.initializer[-1].name

    def replace(self, old: Sequence[Node], new: Sequence[Node]) -> None:
        """The new nodes take the place of the last old one."""
        results = {node.output[0] for node in old}
        indices = [i for i, node in enumerate(self.proto.node) if results & set(node.output)]
        for node in reversed(new):
            self.proto.node.insert(indices[-1] + 1, node)
        for index in reversed(indices):
            del self.proto.node[index]

    def serialize(self) -> bytes:
        """Without the weights that edits left unused, which the runtime would warn of."""
        used = {name for body in bodies(self.model) for node in body.node for name in node.input}
        used |= {value.name for value in self.proto.output}
        for index in reversed(range(len(self.proto.initializer))):
            if self.proto.initializer[index].name not in used:
                del self.proto.initializer[index]
        return self.model.SerializeToString()
