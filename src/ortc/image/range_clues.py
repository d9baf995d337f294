"""What the first and last nodes of a graph show of the ranges that it takes and gives."""

import math

import numpy as np

from ..model.graph import Graph
from ..model.nodes import Node, attribute, operator_of
from ..model.shapes import kinds
from ..types import ElementType
from .pixels import Range

BYTES: Range = 0, 255
UNIT: Range = 0, 1
SIGNED: Range = -1, 1
STANDARDISED: Range = -2, 2.4  # less the mean of photos, and divided by their deviation

_MOVE_VALUES = (
    kinds.RESHAPES
    | kinds.CUTS
    | kinds.RESIZES
    | kinds.SHUFFLES
    | {"Cast", "Gather", "Identity", "Round", "Split", "Transpose"}
)
_BOUNDS = {"Tanh": SIGNED, "Sigmoid": UNIT, "HardSigmoid": UNIT, "Softmax": UNIT}
_MOST_NODES = 32  # scaling takes a few nodes at either end


def _number(graph: Graph, name: str) -> float | None:
    """The mean of a constant with one value, or one for each channel."""
    tensor = graph.stored(name)
    floats = ElementType.FLOAT16, ElementType.FLOAT32, ElementType.FLOAT64
    if tensor is None or tensor.data_type not in floats or not 1 <= math.prod(tensor.dims) <= 4:
        return None
    return float(np.mean(np.asarray(graph.constant(name), float)))


def _operand(graph: Graph, node: Node) -> tuple[str, float | None]:
    """A node's changing input, and the other one's value if it has two and that is constant."""
    if len(node.input) != 2:
        return node.input[0], None
    left, right = node.input
    if (number := _number(graph, left)) is not None:
        return right, number
    return left, _number(graph, right)


def _scaling(graph: Graph, node: Node) -> tuple[str, float, float] | None:
    """The input x, and a and b, if the node computes a * x + b."""
    operator = operator_of(node)
    if operator in _MOVE_VALUES:
        return node.input[0], 1, 0
    if operator == "ImageScaler":
        bias = float(np.mean(attribute(node, "bias") or 0))
        return node.input[0], attribute(node, "scale", 1), bias
    if operator == "Affine":
        return node.input[0], attribute(node, "alpha", 1), attribute(node, "beta", 0)
    if operator not in ("Add", "Sub", "Mul", "Div"):
        return None
    source, number = _operand(graph, node)
    if number is None:
        return None
    match operator, source == node.input[0]:
        case "Add", _:
            return source, 1, number
        case "Sub", is_first:
            return (source, 1, -number) if is_first else (source, -1, number)
        case "Mul", _:
            return source, number, 0
        case "Div", True if number:
            return source, 1 / number, 0
    return None


def _first_layer(graph: Graph, name: str) -> tuple[Node | None, float, float]:
    """The first node that does more than scale the input, and the a and b that it gets it with."""
    gain, offset = 1.0, 0.0
    for _ in range(_MOST_NODES):
        users = [user for user in graph.users(name) if operator_of(user) != "Shape"]
        scaling = _scaling(graph, users[0]) if len(users) == 1 else None
        if not scaling:
            return (users[0] if users else None), gain, offset
        gain, offset, name = gain * scaling[1], offset * scaling[1] + scaling[2], users[0].output[0]
    return None, gain, offset


def input_range(graph: Graph, name: str) -> Range | None:
    """From the way that the graph scales its input, or takes a mean off it."""
    _, gain, offset = _first_layer(graph, name)
    if not gain:
        return None
    centre, gain = -offset / gain, abs(gain)
    if abs(centre) >= 4 or (gain <= 1 / 100 and centre >= 0):
        return BYTES
    if centre == -1 and gain in (0.5, 127.5):
        return SIGNED
    if 0.3 <= centre <= 0.6 or (centre == 0 and 100 <= gain <= 256):
        return UNIT
    return None


def range_of_training(graph: Graph, name: str) -> Range | None:
    """From the first layer's weights, where they speak against 0 to 1.

    Training keeps a layer's results near 1, and batch normalisation keeps them near its biases.
    So the smaller the weights are, the wider is the range that they learnt from.
    """
    layer, gain, _ = _first_layer(graph, name)
    if not (layer and (filters := _filters(graph, layer))):
        return None
    weights, biases = filters[0] * gain, filters[1]
    if 0 < np.abs(weights).sum(axis=1).mean() < 0.25:
        return BYTES
    lengths = np.sort(np.linalg.norm(weights, axis=1))
    # Normalisation leaves each filter at a scale of its own. Without it, biases tell nothing.
    if len(lengths) < 8 or not lengths[-2] > 2.5 * lengths[1]:
        return None
    spread = float(np.linalg.norm(biases) / np.linalg.norm(lengths))
    if 1.5 < spread < 20:
        return STANDARDISED
    if 0.001 < spread < 0.03 and np.median(lengths) > 5:
        end = float(f"{spread / 2:.1g}")
        return -end, end
    return None


def _filters(graph: Graph, layer: Node) -> tuple[np.ndarray, np.ndarray] | None:
    """A convolution's weights, in rows, and its biases, with a normalisation after it folded in."""

    def constants(node: Node) -> list[np.ndarray]:
        arrays = (graph.constant(name) for name in node.input[1:])
        return [array.astype(float) for array in arrays if array is not None and array.ndim]

    match operator_of(layer), constants(layer):
        case "Conv", [weights, *biases] if weights.ndim == 4 and weights.size:
            weights = weights.reshape(len(weights), -1)
            bias = biases[0] if biases else np.zeros(len(weights))
        case _:
            return None
    after = graph.sole_user(layer.output[0])
    if after and operator_of(after) == "BatchNormalization":
        parts = constants(after)
        if [part.shape for part in [bias, *parts]] == [weights.shape[:1]] * 5:
            scale, shift, mean, variance = parts
            factor = scale / np.sqrt(abs(variance) + attribute(after, "epsilon", 1e-5))
            return weights * factor[:, None], (bias - mean) * factor + shift
    return weights, bias


def _limits(graph: Graph, node: Node) -> tuple[str, float, float] | None:
    """The input, and the least and the most that the node lets through, if it clips."""
    operator = operator_of(node)
    if operator == "Relu":
        return node.input[0], 0, math.inf
    if operator == "Clip":
        low, high = (_number(graph, name) for name in [*node.input[1:], "", ""][:2])
        low = attribute(node, "min", -math.inf) if low is None else low
        return node.input[0], low, attribute(node, "max", math.inf) if high is None else high
    if operator in ("Min", "Max"):
        source, number = _operand(graph, node)
        if number is not None:
            return (source, -math.inf, number) if operator == "Min" else (source, number, math.inf)
    return None


def _bounds(graph: Graph, name: str, depth: int = 0) -> Range:
    node = graph.producer(name)
    if node and depth < _MOST_NODES:
        if (operator := operator_of(node)) in _BOUNDS:
            return _BOUNDS[operator]
        if limits := _limits(graph, node):
            low, high = _bounds(graph, limits[0], depth + 1)
            return max(low, limits[1]), min(high, limits[2])
        if (scaling := _scaling(graph, node)) and scaling[1]:
            source, gain, offset = scaling
            low, high = sorted(end * gain + offset for end in _bounds(graph, source, depth + 1))
            return low, high
    return -math.inf, math.inf


def is_open_above(graph: Graph, name: str) -> bool:
    """Whether the result has 0 for its floor and no ceiling, as after a last Relu."""
    return _bounds(graph, name) == (0, math.inf)


def output_range(graph: Graph, name: str) -> Range | None:
    """From a last Tanh, Sigmoid or Clip, and the scaling after it."""
    low, high = _bounds(graph, name)
    for span in BYTES, UNIT, SIGNED:
        slack = (span[1] - span[0]) / 5  # networks are given room to overshoot
        if abs(low - span[0]) <= slack and abs(high - span[1]) <= slack:
            return span
    return None
