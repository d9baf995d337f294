"""What the first and last nodes of a graph show of the values that it takes and gives."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from ..model.graph import Graph
from ..model.nodes import Node, attribute, names_read, operator_of
from ..model.shapes import kinds
from ..types import ElementType
from .scales import BYTES, LIGHTNESS, SIGNED, UNIT, Range, Scale

_KEEP_VALUES = kinds.MOVES | kinds.RESIZES | {"Pad", "Round"}
_BOUNDS = {"Tanh": (-1, 1), "Sigmoid": (0, 1), "HardSigmoid": (0, 1), "Softmax": (0, 1)}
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
    if operator in _KEEP_VALUES:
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


def first_layer(graph: Graph, name: str) -> tuple[Node | None, float, float]:
    """The first node that does more than scale the input, and the a and b that it gets it with."""
    gain, offset = 1.0, 0.0
    for _ in range(_MOST_NODES):
        users = [user for user in graph.users(name) if operator_of(user) != "Shape"]
        scaling = _scaling(graph, users[0]) if len(users) == 1 else None
        if not scaling:
            users.sort(key=lambda user: operator_of(user) != "Conv")
            return (users[0] if users else None), gain, offset
        gain, offset, name = gain * scaling[1], offset * scaling[1] + scaling[2], users[0].output[0]
    return None, gain, offset


def scale_of_input(graph: Graph, name: str) -> Scale | None:
    """From the way that the graph scales its input, or takes a mean off it."""
    _, gain, offset = first_layer(graph, name)
    if not gain:
        return None
    centre, gain = -offset / gain, abs(gain)
    if math.isclose(centre, 50) and math.isclose(gain, 1 / 100, rel_tol=1e-6):
        return LIGHTNESS
    if abs(centre) >= 4 or (gain <= 1 / 100 and centre >= 0):
        return BYTES
    if centre == -1 and gain in (0.5, 127.5):
        return SIGNED
    if 0.3 <= centre <= 0.6 or (centre == 0 and 100 <= gain <= 256):
        return UNIT
    return None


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
        if operator_of(node) in ("Softplus", "Exp"):
            return 0, math.inf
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


def could_be_distances(graph: Graph, name: str) -> bool:
    """Whether the result has a floor of 0 or more, as after a last Relu, and no low ceiling."""
    low, high = _bounds(graph, name)
    return low >= 0 and high > 2


def scale_of_output(graph: Graph, name: str) -> Scale | None:
    """From a last Tanh, Sigmoid or Clip, and the scaling after it."""
    low, high = _bounds(graph, name)
    for scale in BYTES, UNIT, SIGNED:
        slack = (scale.high - scale.low) / 5  # networks are given room to overshoot
        if abs(low - scale.low) <= slack and abs(high - scale.high) <= slack:
            return scale
    return None


def last_layer(graph: Graph, name: str, through: Collection[str] = _KEEP_VALUES) -> Node | None:
    """The node that computes a tensor, back past the operators in `through`."""
    node = graph.producer(name)
    for _ in range(_MOST_NODES):
        if node and operator_of(node) in through and node.input:
            node = graph.producer(node.input[0])
    return node


def fused_output(graph: Graph, names: Sequence[str]) -> tuple[str, bool]:
    """The one output that comes after all the others, if any, and whether it surely fuses them.

    It may also just be derived from one other, or be the deepest of several heads on a trunk.
    """
    activations = _KEEP_VALUES | kinds.POINTWISE | {"Softmax", "LogSoftmax"}
    layers = {name: last_layer(graph, name, activations) for name in names}
    below = {name: _tensors_below(graph, name) for name in names}
    heads = {name: layer for name, layer in layers.items() if layer and layer.input}
    results = {name: head.output[0] for name, head in heads.items()}
    features = {name: head.input[0] for name, head in heads.items() if len(names) > 2}
    for sources in results, features:
        fusing = [name for name in names if below[name].issuperset(sources.values())]
        if len(sources) == len(names) and len(fusing) == 1:
            return fusing[0], sources is results and len(names) > 2
    return "", False


def _tensors_below(graph: Graph, name: str) -> set[str]:
    """All whose values go into this one."""
    found, open_names = set(), [name]
    while open_names:
        if (name := open_names.pop()) not in found:
            found.add(name)
            node = graph.producer(name)
            open_names += names_read(node) if node and operator_of(node) != "Shape" else []
    return found


def repaints(graph: Graph, name: str) -> bool:
    """Whether all of the input goes through an instance normalisation, as in a style network.

    That takes the photo's own tones and contrast away, which a correction would need.
    """
    for _ in range(_MOST_NODES):
        users = [user for user in graph.users(name) if operator_of(user) != "Shape"]
        operators = {operator_of(user) for user in users}
        # Some exporters spell it out, and begin with the mean that they take off.
        if operators == {"InstanceNormalization"} or operators == {"ReduceMean", "Sub"}:
            return len(graph.nodes("InstanceNormalization", "Sqrt")) >= 4 and _is_spatial(
                graph, users
            )
        if len(users) != 1:
            break
        name = users[0].output[0]
    return False


def _is_spatial(graph: Graph, users: list[Node]) -> bool:
    """Whether their means run over the height and the width, and not over the channels alone."""
    for node in users:
        if operator_of(node) == "ReduceMean":
            axes = graph.constant(node.input[1]) if node.input[1:] else attribute(node, "axes")
            if axes is None or len(axes) < 2:
                return False
    return True
