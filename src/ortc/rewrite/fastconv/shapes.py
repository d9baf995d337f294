"""What is known of each tensor's shape, from the inputs, the weights and the model's own notes."""

from typing import NamedTuple

from ...model.graph import Graph
from ...model.nodes import Node, attribute, operator_of
from ...model.proto import pb
from ...types import ElementType

Pair = tuple[int, int]

# Each element of the result depends on the same element of the inputs, so any layout will do.
UNARY = frozenset(
    "Abs Celu Elu Erf Exp Gelu HardSigmoid HardSwish Log Mish Neg Reciprocal Selu Sigmoid Softplus"
    " Softsign Sqrt Tanh".split()
)
BINARY = frozenset("Add Div Max Min Mul Pow Sub".split())
_SAME_SHAPE = UNARY | frozenset(
    "Affine BatchNormalization Cast Clip Dropout GroupNormalization Identity ImageScaler"
    " InstanceNormalization LeakyRelu LRN PRelu Relu Softmax".split()
)
_WINDOWS = frozenset("AveragePool Conv ConvTranspose MaxPool".split())


class Shape(NamedTuple):
    """A tensor seen as NCHW. Only where `channels` is known is it sure to have four axes."""

    channels: int | None = None
    size: Pair = (256, 256)  # for weighing costs, a free size is taken to be this
    exact: bool = False  # whether `size` follows from the inputs' types, which the runtime checks

    @property
    def elements(self) -> int:
        return (self.channels or 1) * self.size[0] * self.size[1]


class Shapes(dict[str, Shape]):
    """The shape of each tensor seen so far."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._notes = {value.name: value for value in graph.proto.value_info}
        for value in graph.proto.input:
            self[value.name] = _declared(value, Shape(), checked=True)

    def __missing__(self, name: str) -> Shape:
        return Shape()

    def follow(self, node: Node) -> None:
        """Note the outputs of a node that the kernels don't run."""
        first = next((self[name] for name in node.input if name in self), None)
        for index, name in enumerate(node.output):
            shape = Shape(size=first.size) if first else Shape()
            if first and index == 0:
                shape = self._infer(node) or shape
            if shape.channels is None and name in self._notes:
                shape = _declared(self._notes[name], shape, checked=False)
            if first or shape.channels:
                self[name] = shape

    def declare(self, name: str, element: ElementType) -> None:
        """Tell the runtime a tensor's channels, which it needs to optimise the nodes that read it."""
        if name not in self._notes and not self._graph.is_output(name):
            tensor = self._graph.proto.value_info.add(name=name).type.tensor_type
            tensor.elem_type = element
            for size in None, self[name].channels, None, None:
                tensor.shape.dim.add(dim_value=size)

    def _infer(self, node: Node) -> Shape | None:
        operator, first = operator_of(node), self[node.input[0]]
        if operator in _SAME_SHAPE:
            return first
        if operator in BINARY:
            return self._broadcast(node)
        if operator in ("GlobalAveragePool", "GlobalMaxPool"):
            return Shape(first.channels, (1, 1))
        if operator in _WINDOWS:
            return self._window(node, first)
        if operator in ("Resize", "Upsample"):
            return self._resized(node, first)
        if operator == "Transpose" and first.channels:
            if attribute(node, "perm") == [0, 3, 1, 2] and first.exact:
                return Shape(first.size[1], (first.channels, first.size[0]), exact=True)
            if attribute(node, "perm") == [0, 2, 3, 1] and first.exact:
                return Shape(first.size[0], (first.size[1], first.channels), exact=True)
            return Shape()
        return None

    def _broadcast(self, node: Node) -> Shape:
        shapes = [self[name] for name in node.input if name in self]
        largest = max(shapes, key=lambda shape: shape.elements)
        channels = [shape.channels or 0 for shape in shapes]
        exact = all(shape.exact and shape.size in (largest.size, (1, 1)) for shape in shapes)
        for name in (name for name in node.input if name not in self):
            stored = self._graph.stored(name)
            dims = [1, 1, 1, *stored.dims] if stored and len(stored.dims) <= 4 else [0, 0, 0]
            channels.append(dims[-3])
            exact &= dims[-2:] == [1, 1]
        known = all(channels)
        return Shape(max(channels) if known else None, largest.size, exact and known)

    def _window(self, node: Node, first: Shape) -> Shape:
        strides = attribute(node, "strides")
        stride = max(int(strides[0]), 1) if isinstance(strides, list) and strides else 1
        height, width = first.size
        if node.op_type == "ConvTranspose":
            return Shape(size=(height * stride, width * stride))
        channels = first.channels
        if node.op_type == "Conv":
            weights = self._graph.stored(node.input[1]) if len(node.input) > 1 else None
            channels = weights.dims[0] if weights and len(weights.dims) == 4 else None
        return Shape(channels, (-(-height // stride), -(-width // stride)))

    def _resized(self, node: Node, first: Shape) -> Shape | None:
        values = self._graph.constant(node.input[-1]) if len(node.input) > 1 else None
        if values is None or values.shape != (4,) or not all(0 < x < 2**31 for x in values):
            return None
        if values.dtype.kind == "i":
            return Shape(int(values[1]), (int(values[2]), int(values[3])))
        size = int(first.size[0] * float(values[2])), int(first.size[1] * float(values[3]))
        return Shape(first.channels if values[1] == 1 else None, size)


def _declared(value: pb.ValueInfoProto, guess: Shape, checked: bool) -> Shape:
    dims = [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]
    if len(dims) != 4:
        return guess
    size = dims[2] or guess.size[0], dims[3] or guess.size[1]
    return Shape(dims[1] or None, size, checked and all(dims[2:]))
