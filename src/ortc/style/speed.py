"""Rewrites that make style networks faster on the CPU provider. They change only rounding.

Both keep the pixels of each 2x2 block side by side as channels, where the provider is at its best.
"""

from itertools import product

import numpy as np

from .free import Shapes
from .graph import Graph, Node, attribute, crop_border, make_node

_POINTWISE = {"Relu", "LeakyRelu", "Elu", "Tanh", "Sigmoid"}
_KEEP_PARITY = {*_POINTWISE, "InstanceNormalization", "BatchNormalization", "Pad", "Crop", "Conv"}


def speed_up(graph: Graph, shapes: Shapes) -> list[str]:
    """Returns what was rewritten."""
    applied = []
    for node in graph.nodes("Conv"):
        if _widen_narrow_conv(graph, node, shapes):
            applied.append("a convolution to few channels works on 2x2 blocks")
    for node in graph.nodes("ConvTranspose"):
        if _keep_upsampling_packed(graph, node):
            applied.append("a transposed convolution stays packed until the next convolution")
    return applied


def _parameters(graph: Graph, node: Node, stride: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights and bias of an ordinary 2-D float32 convolution with this stride."""
    weights = graph.constant(node.input[1])
    if (
        weights is None
        or weights.ndim != 4
        or attribute(node, "strides", [1, 1]) != [stride, stride]
        or attribute(node, "dilations", [1, 1]) != [1, 1]
        or attribute(node, "group", 1) != 1
        or attribute(node, "auto_pad", "NOTSET") not in ("NOTSET", "VALID")
        or attribute(node, "output_shape")
    ):
        return None
    if len(node.input) < 3 or not node.input[2]:
        return weights, np.zeros(weights.shape[node.op_type == "ConvTranspose"], np.float32)
    bias = graph.constant(node.input[2])
    return None if bias is None else (weights, bias)


def _pads(node: Node) -> np.ndarray:
    """Top, left, bottom, right."""
    return np.array(attribute(node, "pads", [0, 0, 0, 0]))


def _conv(
    graph: Graph,
    source: str,
    target: str,
    *parameters: np.ndarray,
    pads: np.ndarray,
    stride: int = 1,
) -> Node:
    inputs = [source, *map(graph.add_constant, parameters)]
    return make_node("Conv", inputs, target, pads=pads.tolist(), strides=[stride, stride])


def _follows_doubling(graph: Graph, node: Node | None) -> bool:
    """Then the node's size is 2n plus a constant: even for one picture, it is even for all."""
    while node and node.op_type in _KEEP_PARITY and attribute(node, "strides", [1, 1]) == [1, 1]:
        if node.op_type == "Pad" and node.input[1:] and graph.constant(node.input[1]) is None:
            return False
        node = graph.producer(node.input[0])
    if node and node.op_type in ("Resize", "Upsample"):
        scales = attribute(node, "scales", graph.constant(node.input[-1]))
        return scales is not None and list(scales) == [1, 1, 2, 2]
    return bool(node and node.op_type == "ConvTranspose" and attribute(node, "strides") == [2, 2])


def _widen_narrow_conv(graph: Graph, node: Node, shapes: Shapes) -> bool:
    """The provider pads 3 output channels to 8 or 16. Four pixels at once make 12."""
    parameters, shape = _parameters(graph, node, stride=1), shapes.get(node.output[0])
    if not (parameters and shape and shape[2] % 2 == shape[3] % 2 == 0):
        return False
    weights, bias = parameters
    outputs, inputs, height, width = weights.shape
    # With a small kernel, unpacking costs more than the convolution saves.
    if outputs > 4 or min(height, width) < 5 or not _follows_doubling(graph, node):
        return False

    shifted = np.zeros((2, 2, outputs, inputs, height + 1, width + 1), np.float32)
    for y, x in product(range(2), repeat=2):
        shifted[y, x, :, :, y : y + height, x : x + width] = weights
    packed, wide = graph.new_name(), shifted.reshape(4 * outputs, *shifted.shape[3:])
    conv = _conv(graph, node.input[0], packed, wide, np.tile(bias, 4), pads=_pads(node), stride=2)
    graph.replace([node], [conv, make_node("DepthToSpace", [packed], node.output[0], blocksize=2)])
    return True


def _keep_upsampling_packed(graph: Graph, node: Node) -> bool:
    """ConvTranspose, normalisation, a stride-2 Conv: all can work at half the resolution."""
    old, crop, user = [node], _pads(node), graph.sole_user(node)
    if user and (border := crop_border(user)):
        crop += border
        old, user = [node, user], graph.sole_user(user)
    between = []
    while user and user.op_type in {*_POINTWISE, "InstanceNormalization"}:
        between.append(user)
        user = graph.sole_user(user)
    if not (user and user.op_type == "Conv"):
        return False
    upward, downward = _parameters(graph, node, stride=2), _parameters(graph, user, stride=2)
    if not (upward and downward):
        return False
    kernel = np.array(upward[0].shape[2:])
    growth = kernel + attribute(node, "output_padding", [0, 0]) - crop[:2] - crop[2:]
    odd = any(size % 2 for size in [*downward[0].shape[2:], *_pads(user)])
    if odd or (growth != 2).any() or (crop[:2] >= kernel).any():
        return False

    packed, shape, restored = (graph.new_name() for _ in range(3))
    weights, pads = _as_packed_conv(upward[0], crop[:2])
    # Each channel's four phases are neighbours, so one reshape shows them as that channel again.
    by_channel = graph.add_constant(np.array([0, len(upward[1]), -1], np.int64))
    new = [
        _conv(graph, node.input[0], packed, weights, np.repeat(upward[1], 4), pads=pads),
        make_node("Shape", [packed], shape),
        make_node("Reshape", [packed, by_channel], old[-1].output[0]),
        *between,
        make_node("Reshape", [user.input[0], shape], restored),
        _conv(
            graph,
            restored,
            user.output[0],
            _on_packed_input(downward[0]),
            downward[1],
            pads=_pads(user) // 2,
        ),
    ]
    graph.replace([*old, *between, user], new)
    return True


def _as_packed_conv(weights: np.ndarray, crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and pads of a Conv whose channel 4c + 2y + x is a ConvTranspose's c at (y, x)."""
    inputs, outputs, *kernel = weights.shape
    # Output 2i + phase reads input i + offset through tap phase + crop - 2 * offset.
    before, after = (np.array(kernel) - 1 - crop) // 2, (crop + 1) // 2
    packed = np.zeros((outputs, 2, 2, inputs, *(before + after + 1)), np.float32)
    for tap in np.ndindex(*kernel):
        (y, x), (row, column) = (tap - crop) % 2, before - (tap - crop) // 2
        packed[:, y, x, :, row, column] = weights[:, :, tap[0], tap[1]].T
    return packed.reshape(4 * outputs, *packed.shape[3:]), np.concatenate([before, after])


def _on_packed_input(weights: np.ndarray) -> np.ndarray:
    outputs, inputs, height, width = weights.shape
    phases = weights.reshape(outputs, inputs, height // 2, 2, width // 2, 2)
    return phases.transpose(0, 1, 3, 5, 2, 4).reshape(outputs, 4 * inputs, height // 2, width // 2)
