"""Each tensor's shape, and how much of that holds for every input that the model accepts."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...model.graph import Graph
from ...model.nodes import Node, names_read
from ...model.shapes.step import Step
from ...model.shapes.tensor import Tensor, stored
from ...model.shapes.walk import LEFT_OUT, NO_ANSWER, take
from ...types import ElementType

Pair = tuple[int, int]

# A free batch and any other free dimension, in two runs on paper. Costs are weighed for the first.
_PROBES = (1, 256), (2, 320)


class Shape(NamedTuple):
    """A tensor seen as NCHW. Only where `channels` is known is it sure to have four axes."""

    channels: int | None = None
    size: Pair = (256, 256)
    exact: bool = False  # whether `size` follows from the inputs' types, which the runtime checks

    @property
    def elements(self) -> int:
        return (self.channels or 1) * self.size[0] * self.size[1]


class Shapes(dict[str, Shape]):
    """The shape of each tensor that has been asked for or set."""

    def __init__(self, graph: Graph, nodes: list[Node]) -> None:
        self._graph = graph
        self._declared = {value.name for value in [*graph.proto.value_info, *graph.proto.output]}
        first, second = (_input_shapes(graph, *probe) for probe in _PROBES)
        self._first = _walk(graph, nodes, first)
        self._second = self._first if first == second else _walk(graph, nodes, second)
        # Agreement shows that a size doesn't follow the batch. With pictures it may be chance.
        self._variable = {name for name in first if first[name][1:] != second[name][1:]}
        for node in nodes:
            if not self._variable.isdisjoint(names_read(node)):
                self._variable.update(node.output)

    def __missing__(self, name: str) -> Shape:
        first, second = self._probed(name)
        if not len(first.shape) == len(second.shape) == 4:
            return Shape()
        _, channels, height, width = first.shape
        exact = name not in self._variable and [height, width] == [*second.shape[2:]]
        return Shape(channels if channels == second.shape[1] else None, (height, width), exact)

    def batch(self, name: str) -> int | None:
        """The first dimension, if it is fixed."""
        first, second = (tensor.shape[:1] for tensor in self._probed(name))
        return first[0] if first and first == second else None

    def computed(self, name: str) -> np.ndarray | None:
        """A small tensor that the model computes alike in every run, as exporters do pads."""
        if name and name in self._first and name not in self._variable:
            first, second = self._probed(name)
            with suppress(*NO_ANSWER):
                if (first.shape, first.values) == (second.shape, second.values):
                    return np.reshape(first.values, first.shape)
        return None

    def declare(self, name: str, element: ElementType) -> None:
        """Tell the runtime a tensor's shape, which it needs to optimise the nodes that read it."""
        if name not in self._declared:
            tensor = self._graph.proto.value_info.add(name=name).type.tensor_type
            tensor.elem_type = element
            channels, size, exact = self[name]
            dims = (self.batch(name), channels, *size) if exact else (None, channels, None, None)
            for dim in dims:
                tensor.shape.dim.add(dim_value=dim)

    def _probed(self, name: str) -> tuple[Tensor, Tensor]:
        return self._first.get(name, LEFT_OUT), self._second.get(name, LEFT_OUT)


def _walk(graph: Graph, nodes: list[Node], inputs: dict[str, list[int]]) -> dict[str, Tensor]:
    """The model's own notes on shapes are not asked: they may be out of date."""
    tensors = {name: Tensor(shape) for name, shape in inputs.items()} | {"": LEFT_OUT}
    opset = graph.opset
    for node in nodes:
        with suppress(*NO_ANSWER):
            for name in node.input:
                if name not in tensors and (constant := graph.stored(name)):
                    tensors[name] = stored(constant)
            outputs = take(Step(node, opset, list(map(tensors.get, node.input))))
            tensors.update(pair for pair in zip(node.output, outputs, strict=False) if pair[0])
    return tensors


def _input_shapes(graph: Graph, batch: int, side: int) -> dict[str, list[int]]:
    return {
        value.name: [
            dim.dim_value if dim.dim_value > 0 else side if axis else batch
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        ]
        for value in graph.proto.input
        if value.type.tensor_type.HasField("shape")
    }
