"""Finding the connected parts of a graph that the kernels can run."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from ...model.graph import Graph
from ...model.nodes import Node, operator_of
from ...types import ElementType
from . import costs, moves, pointwise, windows
from .operations import AnyLayout, Concatenate, Convolve, Move, Operation, Pointwise
from .reader import Reader, Unsupported
from .shapes import Shapes

_READERS: dict[str, Callable[[Reader], Operation]] = {
    "Conv": windows.convolution,
    "ConvTranspose": windows.transposed_convolution,
    "MaxPool": windows.pooling,
    "AveragePool": windows.pooling,
    "Pad": moves.pad,
    "Crop": moves.crop,
    "Slice": moves.slice_,
    "Resize": moves.resize,
    "Upsample": moves.resize,
    "DepthToSpace": moves.depth_to_space,
    "Concat": moves.concatenation,
    "Identity": pointwise.identity,
    "Relu": pointwise.relu,
    "LeakyRelu": pointwise.leaky_relu,
    "PRelu": pointwise.prelu,
    "Clip": pointwise.clip,
    "Affine": pointwise.affine,
    "ImageScaler": pointwise.image_scaler,
    "BatchNormalization": pointwise.batch_normalization,
    "InstanceNormalization": pointwise.instance_normalization,
    **dict.fromkeys(pointwise.UNARY, pointwise.unary),
    **dict.fromkeys(pointwise.BINARY, pointwise.binary),
}
# A region must be estimated at this share of the CPU provider's time, or less.
_WORTHWHILE = 0.9

# Each node by the name of its output, after those that it reads.
Operations = dict[str, tuple[Node, Operation]]


@dataclass
class Region:
    operations: Operations
    shapes: Shapes
    element: ElementType

    def is_read_outside(self, graph: Graph, name: str) -> bool:
        return graph.is_output(name) or not all(map(self.holds, graph.users(name)))

    def holds(self, node: Node) -> bool:
        return bool(node.output) and node.output[0] in self.operations

    def wins(self, graph: Graph) -> bool:
        """Whether the kernels are faster, with the changes of layout at the region's borders."""
        operations = [operation for _, operation in self.operations.values()]
        entering = {name for step in operations for name in step.inputs} - self.operations.keys()
        leaving = {name for name in self.operations if self.is_read_outside(graph, name)}
        ours = sum(map(costs.ours, operations))
        ours += sum(costs.border(self.shapes[name]) for name in sorted(entering | leaving))
        return ours <= _WORTHWHILE * sum(map(costs.theirs, operations))


def find_regions(graph: Graph, nodes: list[Node]) -> list[Region]:
    if not any(node.op_type in ("Conv", "ConvTranspose") for node in nodes):
        return []
    shapes = Shapes(graph, nodes)
    regions = []
    for part in _connected_parts(_near_convolutions(graph, _read_all(graph, nodes, shapes))):
        elements = {step.element for _, step in part.values() if isinstance(step, Convolve)}
        if len(elements) == 1:
            regions.append(Region(part, shapes, *elements))
    return regions


def _read_all(graph: Graph, nodes: list[Node], shapes: Shapes) -> Operations:
    operations: Operations = {}
    for node in nodes:
        if operation := _read(graph, node, shapes):
            operations[node.output[0]] = node, operation
            shapes[node.output[0]] = operation.shape
            if isinstance(operation, Convolve):  # its weights tell what its input must have
                source = operation.inputs[0]
                if shapes[source].channels is None:
                    shapes[source] = shapes[source]._replace(channels=operation.channels)
    return operations


def _read(graph: Graph, node: Node, shapes: Shapes) -> Operation | None:
    if not (read := _READERS.get(operator_of(node))):
        return None
    try:
        reader = Reader(graph, node, shapes)
        operation = read(reader)
        reader.finish()
    except Unsupported:
        return None
    return operation if all(operation.inputs) else None


def _near_convolutions(graph: Graph, operations: Operations) -> Operations:
    """What lies between convolutions, and what they can do as they read and write."""
    after: set[str] = set()
    for name, (_, operation) in operations.items():
        if isinstance(operation, Convolve) or not after.isdisjoint(operation.inputs):
            after.add(name)

    before: set[str] = set()
    taken: set[str] = set()
    for name, (_, operation) in reversed(operations.items()):
        if not (isinstance(operation, Convolve) or name in before):
            continue
        before.update(operation.inputs)
        is_free = isinstance(operation, Pointwise | Move | Concatenate)
        readers = (node.output[0] if node.output else "" for node in graph.users(name))
        if name in after or (is_free and not graph.is_output(name) and taken.issuperset(readers)):
            taken.add(name)

    for name, (_, operation) in operations.items():
        if name in after and not isinstance(operation, AnyLayout) and taken >= {*operation.inputs}:
            taken.add(name)
    return {name: entry for name, entry in operations.items() if name in taken}


def _connected_parts(operations: Operations) -> list[Operations]:
    leaders = {name: name for name in operations}

    def leader(name: str) -> str:
        while leaders[name] != name:
            leaders[name] = leaders[leaders[name]]
            name = leaders[name]
        return name

    for name, (_, operation) in operations.items():
        for source in operation.inputs:
            if source in operations:
                leaders[leader(name)] = leader(source)
    parts: dict[str, Operations] = defaultdict(dict)
    for name, entry in operations.items():
        parts[leader(name)][name] = entry
    return list(parts.values())
