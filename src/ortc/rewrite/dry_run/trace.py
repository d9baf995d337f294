"""Walking a graph from its inputs' shapes."""

import math
from collections.abc import Mapping

import numpy as np

from ...errors import OrtError
from ...model.graph import Graph
from ...model.nodes import operator_of
from .shapes import output_shapes
from .step import Dims, Step
from .values import output_value

_MOST_VALUES = 64  # shapes, pads and scales are smaller; weights and pictures are never read


class Trace:
    """The steps of a graph in order, and the shape of each tensor, for one size of its inputs."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Dims]) -> None:
        self.steps: list[Step] = []
        self.shapes: dict[str, Dims] = {"": (), **inputs}
        self._graph = graph
        self._makers: dict[str, tuple[Step, int]] = {}
        self._values: dict[str, np.ndarray] = {}
        opset = graph.opset
        for node in graph.nodes():
            if (operator := operator_of(node)) == "Constant":
                continue
            step = Step(node, operator, opset, list(map(self.shape, node.input)), [], self._value)
            step.outputs = output_shapes(step)
            for index, (name, shape) in enumerate(zip(node.output, step.outputs, strict=False)):
                if min(shape, default=0) < 0:
                    raise ValueError(f"{operator} has no room for its result")
                self.shapes[name], self._makers[name] = shape, (step, index)
            self.steps.append(step)

    def shape(self, name: str) -> Dims:
        if name in self.shapes:
            return self.shapes[name]
        if (tensor := self._graph.stored(name)) is None:
            raise ValueError(f"the shape of {name!r} is unknown")
        return tuple(tensor.dims)

    def _value(self, name: str) -> np.ndarray:
        if name not in self._values:
            value = None
            if math.prod(self.shape(name)) <= _MOST_VALUES:
                maker = self._makers.get(name)
                value = output_value(*maker) if maker else self._graph.constant(name)
            if value is None:
                raise ValueError(f"the values of {name!r} are unknown")
            self._values[name] = value
        return self._values[name]

    def peak_elements(self) -> int:
        """The most elements that are needed at one time, if each is freed after its last use."""
        alive: dict[str, int] = {}
        total = peak = 0
        for step in reversed(self.steps):
            for name in [*step.node.input, *step.node.output]:
                if name in self.shapes and name not in alive:
                    alive[name] = math.prod(self.shapes[name])
                    total += alive[name]
            peak = max(peak, total)
            total -= sum(alive.pop(name, 0) for name in step.node.output)
        return peak


def dry_run(graph: Graph, inputs: Mapping[str, Dims]) -> Trace | None:
    """None if the graph does not take these shapes, or has an operator that ortc cannot follow."""
    try:
        trace = Trace(graph, inputs)
        for output in graph.proto.output:
            trace.shapes[output.name] = trace.shape(output.name)
    except OrtError:
        raise  # a damaged tensor
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        return None  # a malformed node too: the runtime says best what is wrong with it
    return trace
