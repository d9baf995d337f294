"""Taking the export size out of a network, where its operators show that to be safe.

An exporter that traces a network at one size leaves that size in its constants. Some of them have
a form that holds at any size, and are rewritten. Any other binds the network to its size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..model.graph import Graph
from ..model.nodes import Node, make_node
from ..model.shapes import Dims, Inference, Step, kinds
from ..model.shapes.step import TO_THE_END

# Add this to a side that a network takes, and it takes the sum, whatever its strides and blocks.
MUCH_LONGER = 256 * 3 * 5 * 7
_AT_ANY_SIZE = (
    kinds.POINTWISE
    | kinds.BROADCASTING
    | kinds.WHOLE_PICTURE
    | kinds.AXIS_NORMS
    | kinds.GLOBAL_POOLS
    | kinds.REDUCTIONS
    | kinds.MOVES
    | {"Concat", "ConvTranspose", "Shape", "Size"}
)


def size_free_nodes(graph: Graph, export: Inference) -> list[Node]:
    """Nodes for `supersede` that hold no size, and at the export size compute what the old did."""
    steps = {id(step.node): step for step in export.steps}
    nodes = []
    for step in export.steps:
        match step.operator:
            case "ConvTranspose":
                nodes += _padding_for_shape(step)
            case "Resize":
                nodes += _scales_for_sizes(graph, step)
            case "Slice":
                nodes += _open_ends(graph, step)
            case "Transpose":
                split, join = (
                    graph.producer(step.node.input[0]),
                    graph.sole_user(step.node.output[0]),
                )
                if split and join and split.op_type == join.op_type == "Reshape":
                    nodes += _pixel_shuffle(steps[id(split)], step, steps[id(join)])
    return nodes


def supersede(graph: Graph, nodes: Sequence[Node]) -> None:
    """Each node takes the place of the one that gave its output."""
    if nodes:
        graph.replace([old for node in nodes if (old := graph.producer(node.output[0]))], nodes)
        graph.keep_outputs([value.name for value in graph.proto.output])


def declare_inputs(graph: Graph, shapes: Mapping[str, Sequence[int | str]]) -> None:
    """Give these inputs these shapes, and drop the shapes that were noted for the old ones."""
    del graph.proto.value_info[:]
    for output in graph.proto.output:
        if output.HasField("type"):
            output.type.tensor_type.ClearField("shape")
    for value in graph.proto.input:
        if value.name in shapes:
            dims = value.type.tensor_type.shape.dim
            del dims[:]
            for side in shapes[value.name]:
                dims.add(dim_param=side) if isinstance(side, str) else dims.add(dim_value=side)


def _with_constant(
    graph: Graph, node: Node, index: int, values: np.ndarray, count: int
) -> list[Node]:
    """The node with its first `count` inputs, of which the one at `index` is a new constant."""
    copy, name = Node(), graph.fresh_name()
    copy.CopyFrom(node)
    copy.input[index] = name
    del copy.input[count:]
    return [make_node("Constant", [], name, value=values), copy]


def _padding_for_shape(step: Step) -> list[Node]:
    if not step.setting("output_shape"):
        return []
    windows = step.transposed_windows()
    node = make_node(
        "ConvTranspose",
        step.node.input,
        step.node.output,
        group=step.setting("group", 1),
        strides=[window.stride for window in windows],
        dilations=step.setting("dilations") or [1] * len(windows),
        pads=[w.pad_before for w in windows] + [max(0, w.pad_after) for w in windows],
        output_padding=[max(0, -window.pad_after) for window in windows],
    )
    return [node]


def _scales_for_sizes(graph: Graph, step: Step) -> list[Node]:
    if len(step.inputs) < 4 or not step.node.input[3] or _reads_a_shape(graph, step.node.input[3]):
        return []
    scales, _ = step.resizing()
    # Only whole numbers and powers of two are exact in float32.
    if not all(scale.is_integer() or math.log2(scale).is_integer() for scale in scales):
        return []
    listed = [scales[axis] for axis in step.setting("axes") or range(len(scales))]
    return _with_constant(graph, step.node, 2, np.array(listed, "f4"), count=3)


def _reads_a_shape(graph: Graph, name: str) -> bool:
    """Whether the height and width in a list of sizes come from a tensor's shape."""
    node = graph.producer(name)
    if node and node.op_type == "Concat":  # exporters read the batch and channels, and fix the rest
        name = node.input[-1]
    return graph.stored(name) is None


def _open_ends(graph: Graph, step: Step) -> list[Node]:
    """A Slice that keeps everything, or takes equal borders off, ends relative to the end."""
    if len(step.inputs) < 3 or any(graph.stored(name) is None for name in step.node.input[1:3]):
        return []
    ends, cuts = step.numbers("ends", 2), step.cuts()
    for index, axis in enumerate(step.numbers("axes", 3) or range(len(ends))):
        cut, side = cuts[axis], step.shape[axis]
        if ends[index] > 0 and cut.step == 1 and side - cut.stop == cut.start < side / 4:
            ends[index] = -cut.start or TO_THE_END
    stored_ends = graph.constant(step.node.input[2])
    if stored_ends is None or stored_ends.dtype != np.int64 or ends == stored_ends.tolist():
        return []
    return _with_constant(graph, step.node, 2, np.array(ends, "i8"), count=5)


def _pixel_shuffle(split: Step, turn: Step, join: Step) -> list[Node]:
    """PyTorch's pixel shuffle came as two Reshapes, which hold the size, around a Transpose."""
    if len(turn.shape) != 6:
        return []
    batch, channels, block, _, height, width = turn.shape
    shapes = split.shape, turn.shape[3], turn.permutation(), join.outputs[0]
    large = batch, channels, height * block, width * block
    if shapes != ((batch, channels * block**2, height, width), block, [0, 1, 4, 2, 5, 3], large):
        return []
    if channels > 1 and split.opset < 11:  # older opsets know only another order of the channels
        return []
    mode = {"mode": "CRD"} if channels > 1 else {}
    source = split.node.input[:1]
    return [make_node("DepthToSpace", source, join.node.output, blocksize=block, **mode)]


def binding_operator(export: Inference, larger: Inference) -> str | None:
    """The first operator that holds the export size, from the shapes at that and a larger size."""
    grown = {(step.operator, step.node.output[0]): step for step in larger.steps}
    for step in export.steps:
        twin = grown.get((step.operator, step.node.output[0]))  # none if it has been rewritten
        if twin and _binds(step, twin):
            return step.operator
    return None


def _binds(step: Step, grown: Step) -> bool:
    operator = step.operator
    if step.branch is not None and grown.branch is not None:
        return bool(binding_operator(Inference(step.branch), Inference(grown.branch)))
    if not step.node.input:
        return False
    growing = set(_growing_axes(step.shape, grown.shape))
    if not growing:
        return step.inputs != grown.inputs and operator in ("Einsum", "GridSample")
    if operator in kinds.REDUCING_SUMS | kinds.AXIS_SUMS | kinds.PRODUCTS | {"Gemm"}:
        # The sum would have more terms, and what it is divided by is likely to be a constant.
        # Softmax divides by its own sum, but leaves smaller shares of it.
        return bool(growing.intersection(step.mixed_axes()))
    if operator in kinds.CONVOLUTIONS | kinds.POOLS:
        return pools_the_whole_picture(step)
    if operator in kinds.CUTS | kinds.RESIZES | {"Split"}:
        outputs = zip(step.outputs, grown.outputs, strict=True)
        return any(not growing <= set(_growing_axes(*shapes)) for shapes in outputs)
    if operator == "Reshape":
        return _keeps_a_side(step, grown, growing)
    if operator == "Gather":
        return step.axis(0) in growing and step.inputs[1] == grown.inputs[1]
    return operator not in _AT_ANY_SIZE


def _keeps_a_side(step: Step, grown: Step, growing: set[int]) -> bool:
    """Whether a Reshape names a side of the picture, and leaves its growth to another axis."""
    before, after = (
        math.prod(old for old, new in zip(*shapes, strict=True) if old == new)
        for shapes in [(step.shape, grown.shape), (step.outputs[0], grown.outputs[0])]
    )
    gained = after // math.gcd(before, after)
    return any(step.shape[axis] > 1 and gained % step.shape[axis] == 0 for axis in growing)


def _growing_axes(shape: Dims, grown: Dims) -> Iterator[int]:
    return (axis for axis, (old, new) in enumerate(zip(shape, grown, strict=False)) if new > old)


def pools_the_whole_picture(step: Step) -> bool:
    """Whether a window was cut to fit the picture, as exporters write adaptive pooling."""
    for window, side, cells in zip(
        step.windows(), step.shape[2:], step.outputs[0][2:], strict=True
    ):
        covers_all = window.size == side > 1 and cells == 1
        is_coarse_grid = step.operator in kinds.POOLS and window.stride > 3 and cells < 8
        if covers_all or is_coarse_grid:
            return True
    return False
