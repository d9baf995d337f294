"""Rules that take the export size out of a convolutional network."""

import logging
from collections.abc import Mapping

import numpy as np

from ..model.proto import pb
from ..runtime.session import Session, core_of
from .graph import Graph, Node, attribute, crop_border, make_node

Shapes = Mapping[str, tuple[int, ...]]


def infer_shapes(
    graph: Graph, input_shape: tuple[int, ...], config: Mapping[str, object]
) -> Shapes:
    """The shapes around each operator that has a rule, where the runtime can tell without a run."""
    model = pb.ModelProto()
    model.CopyFrom(graph.model)
    for dim, size in zip(model.graph.input[0].type.tensor_type.shape.dim, input_shape, strict=True):
        dim.dim_value = size
    for node in model.graph.node:  # the runtime infers nothing past this old operator
        if border := crop_border(node):
            top, left, bottom, right = (-side for side in border)
            pads = [0, 0, top, left, 0, 0, bottom, right]
            node.CopyFrom(make_node("Pad", node.input, node.output[0], pads=pads))
    nodes = [*graph.nodes("ConvTranspose"), *graph.nodes("Resize"), *graph.nodes("Conv")]
    names = {name for node in nodes for name in (node.input[0], node.output[0])}
    for name in sorted(names - {value.name for value in model.graph.output}):
        model.graph.output.add(name=name)
    data, quiet = model.SerializeToString(), logging.CRITICAL
    with Session(data, threads=1, optimization="none", config=config, log_level=quiet) as session:
        shapes = {value.name: value.shape or () for value in core_of(session).signature.outputs}
    sizes = {name: tuple(s for s in shape if isinstance(s, int)) for name, shape in shapes.items()}
    return {name: shape for name, shape in sizes.items() if len(shape) == 4}


def free_size(graph: Graph, axes: tuple[int, int], shapes: Shapes) -> None:
    """`axes` are those of the input's height and width."""
    del graph.proto.value_info[:]
    graph.proto.output[0].type.tensor_type.ClearField("shape")
    for axis, name in zip(axes, ["height", "width"], strict=True):
        graph.proto.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    for operator, rule in (
        ("ConvTranspose", _pad_instead_of_shape),
        ("Resize", _scale_instead_of_size),
    ):
        for node in graph.nodes(operator):
            if node.input[0] in shapes:
                rule(graph, node, shapes[node.input[0]])


def _pad_instead_of_shape(graph: Graph, node: Node, input_shape: tuple[int, ...]) -> None:
    wanted, weights = attribute(node, "output_shape"), graph.constant(node.input[1])
    kernel = attribute(node, "kernel_shape", weights is not None and weights.shape[2:])
    if not (wanted and kernel):
        return
    strides = np.array(attribute(node, "strides", [1, 1]))
    dilations = np.array(attribute(node, "dilations", [1, 1]))
    natural = (np.array(input_shape[2:]) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    extra = np.maximum(attribute(node, "output_padding", [0, 0]), wanted[-2:] - natural)
    excess = natural + extra - wanted[-2:]
    head = excess // 2 if attribute(node, "auto_pad") == "SAME_UPPER" else excess - excess // 2
    freed = make_node(
        "ConvTranspose",
        node.input,
        node.output[0],
        group=attribute(node, "group", 1),
        strides=strides.tolist(),
        dilations=dilations.tolist(),
        pads=[*head.tolist(), *(excess - head).tolist()],
        output_padding=extra.tolist(),
    )
    graph.replace([node], [freed])


def _scale_instead_of_size(graph: Graph, node: Node, input_shape: tuple[int, ...]) -> None:
    sizes = graph.constant(node.input[3]) if len(node.input) == 4 else None
    if sizes is not None and sizes.shape == (4,) and not (sizes % input_shape).any():
        node.input[2] = graph.add_constant((sizes // input_shape).astype(np.float32))
        del node.input[3]
