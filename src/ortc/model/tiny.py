"""Models of one node, for what the runtime does only by running one."""

import numpy as np

from ..types import ElementType
from .graph import Graph
from .nodes import make_node


def relu() -> bytes:
    """From `x` to `y`, both float32 [1, 1, 2, 2]."""
    graph = Graph.new("Relu")
    x = graph.add_input("x", ElementType.FLOAT32, (1, 1, 2, 2))
    graph.add_node(make_node("Relu", [x], "y"))
    graph.add_output("y", ElementType.FLOAT32, (1, 1, 2, 2))
    return graph.serialize()


def convolution(weights: np.ndarray, shape: tuple[int, ...]) -> bytes:
    """From `x`, of this shape, to `y`, both float32. It has no padding and no bias."""
    graph = Graph.new("Conv")
    inputs = graph.add_input("x", ElementType.FLOAT32, shape), graph.add_constant(weights)
    graph.add_node(make_node("Conv", inputs, "y", kernel_shape=weights.shape[2:]))
    graph.add_output("y", ElementType.FLOAT32)
    return graph.serialize()


def empty_sequence(element: ElementType) -> bytes:
    """From nothing to `y`."""
    graph = Graph.new("SequenceEmpty")
    graph.add_node(make_node("SequenceEmpty", [], "y", dtype=element))
    graph.add_output("y")
    return graph.serialize()
