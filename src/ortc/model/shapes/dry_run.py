"""A dry run: the shape of every tensor in a graph, or the news that a real run would fail.

It takes the same few milliseconds at any size of picture, so ortc can ask what a network would do
at a size without loading it or running it.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...errors import OrtError
from ..graph import Graph
from .rules import RULES
from .step import Step
from .tensor import Dims, Tensor, Values
from .walk import LEFT_OUT, NO_ANSWER, take


class Trace(NamedTuple):
    """The steps of a graph in order, and the shape of each tensor, for one size of its inputs."""

    steps: list[Step]
    shapes: dict[str, Dims]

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
    """None if the graph does not take these shapes, or has an operator outside `rules.RULES`."""
    try:
        return _trace(graph, inputs)
    except OrtError:
        raise  # a damaged tensor
    except NO_ANSWER:
        return None  # a malformed node too: the runtime says best what is wrong with it


def _trace(graph: Graph, inputs: Mapping[str, Dims]) -> Trace:
    tensors = {name: Tensor(shape) for name, shape in inputs.items()}

    def find(name: str) -> Tensor:
        return (tensors.get(name) or _constant(graph, name)) if name else LEFT_OUT

    steps, opset = [], graph.opset
    for node in graph.nodes():
        step = Step(node, opset, list(map(find, node.input)))
        if step.operator in RULES:
            tensors.update(zip(node.output, take(step), strict=False))
            steps.append(step)
        elif step.operator != "Constant":
            raise ValueError(f"ortc cannot tell whether {step.operator} would run")
    tensors |= {output.name: find(output.name) for output in graph.proto.output}
    tensors.pop("", None)
    return Trace(steps, {name: tensor.shape for name, tensor in tensors.items()})


def _constant(graph: Graph, name: str) -> Tensor:
    if (proto := graph.stored(name)) is None:
        raise ValueError(f"the shape of {name!r} is unknown")

    def read() -> Values:
        array = graph.constant(name)
        return [] if array is None else list(array.ravel().tolist())

    return Tensor(proto.dims, read)
