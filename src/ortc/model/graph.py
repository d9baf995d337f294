"""Graph: the one editor and builder of models in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from copy import copy, deepcopy
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from google.protobuf.message import EncodeError

from ..errors import InvalidArgument, blaming
from ..types import ElementType, Shape
from . import contents
from .external import ExternalData, is_external
from .info import ModelInfo, info_of
from .nodes import AttributeValue, Node, attribute, make_node, names_read, operator_of, subgraphs
from .proto import pb, text
from .skeleton import parsed
from .source import Source

if TYPE_CHECKING:  # the methods import NumPy, since `ortc info` needs a graph without it
    import numpy as np

_CONSTANT_LITERALS = {
    "value_int": (ElementType.INT64, "int64_data"),
    "value_ints": (ElementType.INT64, "int64_data"),
    "value_float": (ElementType.FLOAT32, "float_data"),
    "value_floats": (ElementType.FLOAT32, "float_data"),
}


def read_model(source: Source) -> tuple[ModelInfo, Graph]:
    """A model's description and its graph, from one reading of the file."""
    model = _parse(source)
    return info_of(model), Graph(model, ExternalData.of(source))


def _parse(source: Source) -> pb.ModelProto:
    return parsed(source, source.read_bytes() if isinstance(source, Path) else source)


class Graph:
    """A model's main graph, indexed so that each question and each edit takes constant time.

    It takes the nodes and initializers out of `model`, and `to_model` puts them back. The rest,
    such as the types of `proto.input`, may be edited in place, and so may a node's
    attributes. To change what a node reads or writes, replace the node.
    """

    def __init__(self, model: pb.ModelProto, external: ExternalData | None = None) -> None:
        self.model, self.proto, self.external = model, model.graph, external
        self._names = set(_all_names(self.proto))
        self._serial = count()
        self._initializers = {tensor.name: tensor for tensor in self.proto.initializer}
        self._overridable = {value.name for value in self.proto.input} & self._initializers.keys()
        self._outputs = {value.name for value in self.proto.output}
        self._index(list(self.proto.node))
        del self.proto.node[:], self.proto.initializer[:]
        if 0 < model.ir_version < 4:  # these must list weights as inputs, and cannot override them
            self.freeze_initializers()
            model.ir_version = 4

    @classmethod
    def load(cls, source: Source, folder: Path | None = None) -> Self:
        """`folder` holds the external data of a model that is given as bytes."""
        return cls(_parse(source), ExternalData.of(source, folder))

    @classmethod
    def new(cls, name: str, opset: int = 17) -> Self:
        model = pb.ModelProto(ir_version=8, producer_name="ortc", graph=pb.GraphProto(name=name))
        model.opset_import.add(version=opset)
        return cls(model)

    def copy(self) -> Self:
        """A graph to edit apart from this one. They share nodes and weights, so it is cheap."""
        return copy(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.model = deepcopy(self.model)  # which has no nodes and no weights
        self.proto, self._initializers = self.model.graph, dict(self._initializers)
        self._names, self._outputs = set(self._names), set(self._outputs)
        self._overridable = set(self._overridable)
        self._index(self._nodes.values())

    def _index(self, nodes: Iterable[Node]) -> None:
        # Protobuf's messages cannot be hashed, so nodes are kept by identity.
        self._nodes: dict[int, Node] = {}
        self._order: list[Node] | None = None
        self._producers: dict[str, Node] = {}
        self._users: dict[str, dict[int, Node]] = defaultdict(dict)
        for node in nodes:
            self.add_node(node)

    # Questions

    @property
    def opset(self) -> int:
        """The version of ONNX's own operators, or 0 if the model has none."""
        imports = self.model.opset_import
        return max(
            (entry.version for entry in imports if entry.domain in ("", "ai.onnx")), default=0
        )

    def nodes(self, *operators: str) -> list[Node]:
        """All nodes, or those of these operators, each after the nodes that it reads from."""
        if self._order is None:
            self._order = self._with_ancestors(self._nodes.values())
        return [node for node in self._order if not operators or operator_of(node) in operators]

    def producer(self, name: str) -> Node | None:
        return self._producers.get(name)

    def users(self, name: str) -> list[Node]:
        """The nodes that read this tensor, themselves or in a subgraph."""
        return list(self._users[name].values())

    def ancestors(self, names: Iterable[str], known: Container[str] = ()) -> list[Node]:
        """The nodes that compute these tensors from those that are `known`, in order."""
        return self._with_ancestors(filter(None, map(self.producer, names)), known)

    def dependents(self, names: Iterable[str], but_through: Collection[str] = ()) -> set[str]:
        """These tensors, and all that is computed from them by other operators than those named."""
        found = set(names)
        for node in self.nodes():
            if node.op_type not in but_through and not found.isdisjoint(names_read(node)):
                found.update(node.output)
        return found

    def is_output(self, name: str) -> bool:
        return name in self._outputs

    def sole_user(self, name: str) -> Node | None:
        """The one node that reads this tensor, if there is no other and it is no output."""
        if len(self._users[name]) != 1 or self.is_output(name):
            return None
        return self.users(name)[0]

    @property
    def overridable(self) -> frozenset[str]:
        """The weights that are also listed as inputs, so that a run may replace them."""
        return frozenset(self._overridable)

    def initializer(self, name: str) -> pb.TensorProto | None:
        return self._initializers.get(name)

    def stored(self, name: str) -> pb.TensorProto | None:
        """The tensor behind a constant, without reading its values. None if it is no constant."""
        seen = set()
        # Exporters share a weight between layers through Identity.
        while (node := self.producer(name)) and operator_of(node) == "Identity" and node.input:
            if name in seen:
                return None
            seen.add(name)
            name = node.input[0]
        if node is None:
            return None if name in self._overridable else self._initializers.get(name)
        if operator_of(node) != "Constant":
            return None
        if isinstance(tensor := attribute(node, "value"), pb.TensorProto):
            return tensor
        for key, (element, field) in _CONSTANT_LITERALS.items():
            if (literal := attribute(node, key)) is not None:
                is_list = isinstance(literal, list)
                tensor = pb.TensorProto(data_type=element, dims=[len(literal)] if is_list else [])
                getattr(tensor, field).extend(literal if is_list else [literal])
                return tensor
        return None

    def constant(self, name: str) -> np.ndarray | None:
        """A constant's values, read-only. An initializer that a run may override is no constant."""
        from .tensors import from_proto

        if (tensor := self.stored(name)) is None:
            return None
        with blaming(f"the tensor {text(name)!r}"):
            if not is_external(tensor):
                return from_proto(tensor)
            if not self.external:
                raise InvalidArgument("it is in another file: load the model from its path")
            return from_proto(self.external.inlined(tensor))

    # Edits

    def fresh_name(self, hint: str = "ortc") -> str:
        """A name that no tensor or node has, in the graph or any of its subgraphs."""
        while (name := f"{text(hint)}/{next(self._serial)}") in self._names:
            pass
        self._names.add(name)
        return name

    def freeze_initializers(self, keep: Collection[str] = ()) -> None:
        """Make constants of the weights that the model also lists as inputs, but for `keep`."""
        frozen = self._overridable.difference(keep)
        inputs = [value for value in self.proto.input if value.name not in frozen]
        del self.proto.input[:]
        self.proto.input.extend(inputs)
        self._overridable -= frozen

    def make_overridable(self, name: str) -> None:
        """List a weight as an input too, so that nothing takes its values for granted."""
        if name not in self._overridable:
            tensor = self._initializers[name]
            self.add_input(name, ElementType(tensor.data_type), tuple(tensor.dims))
            self._overridable.add(name)

    def set_initializer(self, name: str, array: np.ndarray) -> None:
        from .tensors import to_proto

        self._initializers[name] = to_proto(array, name)

    def add_constant(self, array: np.ndarray) -> str:
        self.set_initializer(name := self.fresh_name(), array)
        return name

    def add_input(self, name: str, element: ElementType, shape: Shape) -> str:
        _declare(self.proto.input.add(name=name), element, shape)
        self._names.add(name)
        return name

    def add_output(
        self, name: str, element: ElementType | None = None, shape: Shape = None
    ) -> None:
        """Without an element type, the runtime infers the output's type."""
        value = self.proto.output.add(name=name)
        if element is not None:
            _declare(value, element, shape)
        self._outputs.add(name)

    def keep_outputs(self, names: Sequence[str]) -> None:
        """Make these tensors the only outputs, and drop the nodes that they don't need."""
        declared = {value.name: value for value in self.proto.output}
        outputs = [deepcopy(declared.get(name, pb.ValueInfoProto(name=name))) for name in names]
        del self.proto.output[:]
        self.proto.output.extend(outputs)
        self._outputs = set(names)
        self._index(self._needed_nodes())

    def add_node(self, node: Node) -> None:
        self._nodes[id(node)], self._order = node, None
        for name in filter(None, node.output):
            self._producers[name] = node
            self._names.add(name)
        for name in names_read(node):
            self._users[name][id(node)] = node

    def op(self, operator: str, *inputs: object, **attributes: AttributeValue) -> str:
        """Add a node, and return its output's name.

        An input that is no name becomes a constant: of int64 for integers, else of float32.
        """
        import numpy as np

        def named(value: object) -> str:
            if isinstance(value, str):
                return value
            array = np.asarray(value)
            return self.add_constant(array.astype("i8" if array.dtype.kind == "i" else "f4"))

        output = self.fresh_name()
        self.add_node(make_node(operator, list(map(named, inputs)), output, **attributes))
        return output

    def replace(self, old: Sequence[Node], new: Sequence[Node]) -> None:
        self._order = None
        for node in old:
            del self._nodes[id(node)]
            for name in node.output:
                self._producers.pop(name, None)
            for name in names_read(node):
                del self._users[name][id(node)]
        for node in new:
            self.add_node(node)

    # The result

    def to_model(self) -> pb.ModelProto:
        """A model of what the outputs need. Its external data is still in `external.folder`."""
        nodes = self._needed_nodes()
        used = {name for node in nodes for name in names_read(node)}
        used |= self._outputs | self._overridable
        model = deepcopy(self.model)
        model.graph.node.extend(nodes)
        for name, weight in self._initializers.items():
            if name in used:
                model.graph.initializer.add().CopyFrom(weight)  # a third of the time of `extend`
        if self.external:
            # For a model that is given as bytes, the runtime refuses to follow a link.
            for tensor in (t for body in contents.bodies(model) for t in contents.tensors(body)):
                if is_external(tensor) and self.external.path(tensor).is_symlink():
                    tensor.CopyFrom(self.external.inlined(tensor))
        return model

    def serialize(self) -> bytes:
        try:
            return self.to_model().SerializeToString()
        except EncodeError:
            raise InvalidArgument("the edited model is over protobuf's limit of 2 GB") from None

    def _needed_nodes(self) -> list[Node]:
        needed = set(map(id, self.ancestors(self._outputs)))
        return [node for node in self.nodes() if id(node) in needed]

    def _with_ancestors(self, roots: Iterable[Node], known: Container[str] = ()) -> list[Node]:
        """Depth first, with a stack of its own: networks are deeper than Python's recursion."""
        ordered, seen = [], set()
        stack = [(node, False) for node in roots][::-1]
        while stack:
            node, parents_done = stack.pop()
            if parents_done:
                ordered.append(node)
            elif id(node) not in seen:
                seen.add(id(node))
                stack.append((node, True))
                read = (name for name in reversed(names_read(node)) if name not in known)
                stack += [(parent, False) for parent in map(self.producer, read) if parent]
        return ordered


def _all_names(graph: pb.GraphProto) -> Iterator[str]:
    for body in [graph, *(inner for node in graph.node for inner in subgraphs(node))]:
        yield from (value.name for value in [*body.input, *body.output, *body.value_info])
        yield from (tensor.name for tensor in contents.initializers(body))
        for node in body.node:
            yield from (node.name, *node.input, *node.output)


def _declare(value: pb.ValueInfoProto, element: ElementType, shape: Shape) -> None:
    tensor = value.type.tensor_type
    tensor.elem_type = element
    if shape is not None:
        tensor.shape.SetInParent()  # a scalar has a shape too
        for size in shape:
            if isinstance(size, int):
                tensor.shape.dim.add(dim_value=size)
            else:
                tensor.shape.dim.add(dim_param=size)
