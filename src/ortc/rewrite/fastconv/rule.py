"""Reading a graph's nodes as pictures, and replacing those that the kernels can compute."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...errors import InvalidGraph
from ...model.contents import bodies
from ...model.graph import Graph
from ...model.nodes import make_node, names_read, operator_of, subgraphs
from ...model.proto import pb, text
from ...model.shapes import NO_ANSWER, Dims, Step, infer
from ...model.shapes.free import is_fixed
from ...types import ElementType
from . import moves, pointwise, statistics, windows  # noqa: F401 (they fill READS)
from .forms import NCHW, NHWC, Held, completed, layout_of, lengths_of, reshape_target
from .layers import DOMAIN
from .limits import require
from .lowering import Lowering
from .pictures import Delegated, Imported, Moved, Picture
from .reader import CONVOLUTIONS, FLOATS, READS, Reader

_OLDEST_OPSET = 6


def rewrite(graph: Graph) -> bool:
    """Replace the parts of `graph` that the kernels run, and say whether there were any.

    Raises InvalidGraph for a model that has the kernels' operators already.
    """
    nodes = graph.nodes()
    inner = [*bodies(graph.model), *(body for node in nodes for body in subgraphs(node))]
    if any(node.domain == DOMAIN for node in [*nodes, *(n for body in inner for n in body.node)]):
        raise InvalidGraph(
            f"the operators of {DOMAIN} are private to ortc: load the original model"
        )
    if graph.opset < _OLDEST_OPSET or not graph.nodes(*CONVOLUTIONS):
        return False
    reader = Reader(graph, infer(graph))
    if reader.inference.failure:
        return False  # the runtime says best what is wrong
    for step in reader.inference.steps:
        with suppress(*NO_ANSWER):
            _read(reader, step)
    border = _Border(reader)
    if not border.exports:
        return False
    border.replace_nodes()
    if all(entry.domain != DOMAIN for entry in graph.model.opset_import):
        graph.model.opset_import.add(domain=DOMAIN, version=1)
    graph.keep_outputs([value.name for value in graph.proto.output])
    _make_names_unique(graph)
    return True


def _make_names_unique(graph: Graph) -> None:
    """One node may have become several, and may also be left for a reader that needs it."""
    taken = {node.name for node in graph.nodes() if node.domain != DOMAIN}
    for node in graph.nodes():
        if node.domain == DOMAIN:
            if node.name in taken:
                node.name = graph.fresh_name(node.name)
            taken.add(node.name)


def _read(reader: Reader, step: Step) -> None:
    read, attributes = READS[step.operator]
    node = step.node
    require(step.outputs and attributes.issuperset(entry.name for entry in node.attribute))
    found = read(reader, step)
    results = found if isinstance(found, list) else [found]
    require(not any(node.output[len(results) :]))
    for name, held in zip(node.output, results, strict=False):
        # Ahead of the convolutions, what another node reads too would be computed twice.
        is_free = isinstance(held.picture, Imported)
        if held.picture.follows_convolution or is_free or reader.graph.sole_user(name):
            reader.held[name] = held
            _label(held.picture, text(node.name) or text(name))


def _label(picture: Picture, label: str) -> None:
    if not picture.label:
        picture.label = label
        for source in picture.inputs:
            _label(source, label)


class _Export(NamedTuple):
    """A tensor that is written as NCHW or NHWC, and then reshaped unless `reshape` is None."""

    picture: Picture
    element: int
    planar: bool
    reshape: list[int] | None


class _Border:
    """What the runtime's nodes, and the graph's outputs, need of the pictures."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._graph = reader, reader.graph
        self.exports: dict[str, _Export] = {}
        self._constants: dict[str, np.ndarray] = {}  # the shapes of pictures, where they are fixed
        self._measured: dict[str, tuple[Picture, list[int]]] = {}  # and where not: axes of NHWC
        self._users: dict[Picture, list[Picture | None]] = defaultdict(list)
        proto = self._graph.proto
        self._declared = {value.name: value for value in [*proto.value_info, *proto.output]}
        self._batches = {  # the names of the inputs' first axes, which the runtime would pass on
            reader.inference.tensors[value.name].shape[0]: dim.dim_param
            for value in proto.input
            for dim in value.type.tensor_type.shape.dim[:1]
            if dim.dim_param
        }
        names, seen = [value.name for value in proto.output], set()
        while names:
            if (name := names.pop()) not in seen:
                seen.add(name)
                names += self._provide(name)

    def _provide(self, name: str) -> Iterable[str]:
        """Decides where a tensor comes from, and gives those that it then needs."""
        if not (node := self._graph.producer(name)):
            return ()
        with suppress(*NO_ANSWER):
            if self._reader.follows_convolution(name):
                self.exports[name] = export = self._as_export(name, self._reader.held[name])
                return self._use(export.picture)
            if operator_of(node) == "Shape" and self._reader.follows_convolution(node.input[0]):
                if (sides := self._reader.inference.constant(name)) is not None:
                    self._constants[name] = np.array(sides, np.int64)
                    return ()
                held = self._reader.held[node.input[0]]
                require(held.roles and not node.attribute)
                axes = [NHWC.index(role) if role else len(NHWC) for role in held.roles or ()]
                self._measured[name] = held.picture, axes
                return self._use(held.picture)
        return names_read(node)

    def _as_export(self, name: str, held: Held) -> _Export:
        element = self._reader.inference.tensors[name].element
        require(element in FLOATS and held.roles is not None)
        roles, lengths = completed(held.roles or ()), lengths_of(held.picture)
        shape = tuple(lengths.get(role, 1) for role in roles)
        layout = layout_of(roles, shape)
        reshape = None if roles == layout else reshape_target(shape)
        return _Export(held.picture, element, layout == NCHW, reshape)

    def _use(self, wanted: Picture) -> list[str]:
        """Notes the pictures that it takes to make one, and gives the tensors that they read."""
        names: list[str] = []
        pending: list[tuple[Picture, Picture | None]] = [(wanted, None)]
        while pending:
            picture, user = pending.pop()
            if picture not in self._users:
                pending += [(source, picture) for source in picture.inputs]
                match picture:
                    case Imported():
                        names.append(picture.name)
                    case Delegated():
                        names += picture.node.input
                    case Moved() if isinstance(picture.move.sizes, str):
                        names.append(picture.move.sizes)
            self._users[picture].append(user)
        return names

    def replace_nodes(self) -> None:
        graph = self._graph
        lowering = Lowering(graph, self._users)
        for name in [*self.exports, *self._constants, *self._measured]:
            self._release(name)
        for name, sides in self._constants.items():
            graph.add_node(make_node("Constant", [], name, value=sides))
        for name, (picture, axes) in self._measured.items():
            stored, (batch, *size) = lowering.shared(picture), picture.extent
            self._declare(stored, ElementType.FLOAT32, (batch, *size, picture.channels))
            nhwc = graph.op("Concat", graph.op("Shape", stored), [1], axis=0)
            graph.add_node(
                make_node("Gather", [nhwc, graph.add_constant(np.array(axes, "i8"))], name)
            )
        for name, export in self.exports.items():
            lowering.export(export.picture, self._converted(name, export), export.planar)
            self._declare(name, export.element, self._reader.inference.tensors[name].shape)
        lowering.finish()

    def _release(self, name: str) -> None:
        """Its node gives up the name. It may still be needed for another of its outputs."""
        if old := self._graph.producer(name):
            node = type(old)()
            node.CopyFrom(old)
            node.output[list(old.output).index(name)] = self._graph.fresh_name(name)
            self._graph.replace([old], [node])

    def _converted(self, name: str, export: _Export) -> str:
        """Adds the nodes that make this tensor from a layer's output, whose name it returns."""
        graph = self._graph
        if export.element != ElementType.FLOAT32:
            floats = graph.fresh_name(name)
            graph.add_node(make_node("Cast", [floats], name, to=export.element))
            name = floats
        if export.reshape is not None:
            stored, target = graph.fresh_name(name), np.array(export.reshape, np.int64)
            graph.add_node(make_node("Reshape", [stored, graph.add_constant(target)], name))
            name = stored
        return name

    def _declare(self, name: str, element: int, shape: Dims) -> None:
        """The runtime can't infer it, and takes what is declared for true, even if out of date."""
        value = self._declared.get(name) or self._graph.proto.value_info.add(name=name)
        value.type.tensor_type.elem_type, dims = element, value.type.tensor_type.shape.dim
        if len(dims) != len(shape):
            del dims[:]
            dims.extend(pb.TensorShapeProto.Dimension() for _ in shape)
        for dim, side in zip(dims, shape, strict=True):
            if is_fixed(side):
                dim.dim_value = side
            elif side in self._batches and not dim.WhichOneof("value"):
                dim.dim_param = self._batches[side]
