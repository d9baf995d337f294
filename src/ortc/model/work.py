"""The multiply-adds of one run of a model, in all and node by node."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..types import ElementType, format_shape
from . import contents
from .dimensions import FreeSizes, apply_sizes, choose_shapes
from .graph import Graph
from .nodes import Node, attribute, names_read, operator_of, subgraphs
from .proto import pb, text
from .shapes import Inference, infer, kinds
from .shapes.multiply_adds import multiply_adds
from .skeleton import read_skeleton
from .source import Model, as_source

# A weight is still a weight after these, and counts for the node that then uses it.
_PASS_WEIGHTS = kinds.MOVES | {"Constant", "DequantizeLinear"}
_LONGEST = 16  # list that is shown; a tree model has millions of numbers in its attributes


@dataclass(frozen=True, kw_only=True)
class NodeWork:
    """One node of the main graph. A shape or a count that cannot be worked out is None."""

    name: str
    operator: str
    inputs: Mapping[str, tuple[int, ...] | None]
    outputs: Mapping[str, tuple[int, ...] | None]
    attributes: Mapping[str, Any]  # a tensor, a graph or a long list is described in a few words
    parameters: int  # the values in the weights that it uses
    multiply_adds: int | None
    share: float | None  # of the multiply-adds that could be counted


class Work:
    """The work of one run, as `count_work` gives it.

    `shapes` holds the inputs' shapes, and `guesses` the sizes among them that were assumed.
    """

    def __init__(
        self,
        proto: pb.ModelProto,
        dimensions: Mapping[str, int],
        shapes: Mapping[str, Sequence[int]],
    ) -> None:
        inputs, sizes = apply_sizes(contents.inputs(proto.graph), dimensions, shapes)
        self._count = contents.parameter_counter(proto)
        self._weights = {t.name: self._count(t) for t in contents.initializers(proto.graph)}
        self._proto = proto
        self.shapes, self.guesses = choose_shapes([*inputs.values()], sizes, FreeSizes())

    @cached_property
    def _graph(self) -> Graph:
        graph = Graph(self._proto)
        graph.freeze_initializers()
        return graph

    @cached_property
    def _inference(self) -> Inference:
        return infer(self._graph, self.shapes, trusting=True)

    @cached_property
    def _counts(self) -> list[tuple[Node, int | None]]:
        counts = {id(step.node): multiply_adds(step) for step in self._inference.steps}
        return [(node, counts.get(id(node), 0)) for node in self._graph.nodes()]

    @property
    def multiply_adds(self) -> int | None:
        """Of convolutions, matrix products, attention and recurrent layers, or None if unknown."""
        return None if self.uncounted else self.counted

    @cached_property
    def counted(self) -> int:
        """The multiply-adds of the nodes that could be counted."""
        return sum(work or 0 for _, work in self._counts)

    @cached_property
    def uncounted(self) -> tuple[str, ...]:
        """The operator of each node that could not."""
        return tuple(operator_of(node) for node, work in self._counts if work is None)

    @cached_property
    def nodes(self) -> tuple[NodeWork, ...]:
        """The main graph's nodes, each after those that it reads from."""
        return tuple(
            NodeWork(
                name=text(node.name),
                operator=operator_of(node),
                inputs=self._shapes_of(node.input),
                outputs=self._shapes_of(node.output),
                attributes={text(a.name): _summary(node, a) for a in node.attribute},
                parameters=_parameters(node, self._weights, self._count),
                multiply_adds=work,
                share=None if work is None else work / (self.counted or 1),
            )
            for node, work in self._counts
        )

    def _shapes_of(self, names: Iterable[str]) -> dict[str, tuple[int, ...] | None]:
        return {text(name): self._inference.shapes.get(name) for name in names if name}


def count_work(
    model: Model,
    *,
    dimensions: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Work:
    """Work out each node's shapes and multiply-adds, without running the model.

    `dimensions` sets named dimensions, and `shapes` the shapes of inputs. Other free dimensions
    become 1, or 256 for a picture's sides. Raises InvalidArgument for a name or a shape that the
    model does not have, and whatever `ModelInfo.load` raises.
    """
    return Work(read_skeleton(as_source(model)), dimensions or {}, shapes or {})


def _summary(node: Node, entry: pb.AttributeProto) -> Any:
    value = attribute(node, entry.name, [text(item) for item in entry.strings])
    if isinstance(value, pb.TensorProto):
        return f"{ElementType(value.data_type)}{format_shape(tuple(value.dims))}"
    if entry.HasField("g"):
        return f"a graph of {len(entry.g.node)} nodes"
    return f"{len(value):,} values" if isinstance(value, list) and len(value) > _LONGEST else value


def _parameters(node: Node, weights: dict[str, int], size: Callable[[pb.TensorProto], int]) -> int:
    """The node's own count. Weights that it only makes or hands on are added to `weights`."""
    held = [*contents.constants(node.attribute)]
    held += [tensor for body in subgraphs(node) for tensor in contents.tensors(body)]
    count = sum(map(size, held))
    count += sum(weights.get(name, 0) for name in names_read(node))
    if node.op_type in _PASS_WEIGHTS and all(name in weights for name in names_read(node)):
        weights.update(dict.fromkeys(node.output, count))
        return 0
    return count
