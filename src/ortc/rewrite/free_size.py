"""Taking the export size out of a network, where its operators show that to be safe.

An exporter that traces a network at one size leaves that size in its constants. Some of them have
a form that holds at any size, and are rewritten. Any other binds the network to its size.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy

import numpy as np

from ..model.graph import Graph
from ..model.nodes import Node, make_node
from ..model.shapes import kinds
from ..model.shapes.dry_run import Trace
from ..model.shapes.step import Step
from ..model.shapes.tensor import Dims

# Add this to a side that a network takes, and it takes the sum, whatever its strides and blocks.
MUCH_LONGER = 256 * 3 * 5 * 7
_TO_THE_END = 2**63 - 1


def free_constants(graph: Graph, export: Trace) -> None:
    """Rewrite the sizes that can be. At the export size, the graph computes what it did."""
    rules = {"ConvTranspose": _padding_for_shape, "Resize": _scales_for_sizes, "Slice": _open_ends}
    for step in export.steps:
        if step.operator in rules and (freed := rules[step.operator](graph, step)):
            graph.replace([step.node], [freed])
    for steps in zip(export.steps, export.steps[1:], export.steps[2:], strict=False):
        if shuffle := _pixel_shuffle(graph, *steps):
            graph.replace([step.node for step in steps], [shuffle])


def free_inputs(graph: Graph, size_axes: Mapping[str, tuple[int, int]]) -> None:
    """Let these axes of these inputs have any length, and drop the shapes noted at one size."""
    del graph.proto.value_info[:]
    for output in graph.proto.output:
        output.type.tensor_type.ClearField("shape")
    for value in graph.proto.input:
        if (dims := value.type.tensor_type.shape.dim) and value.name in size_axes:
            for axis, name in zip(size_axes[value.name], ["height", "width"], strict=True):
                dims[axis].dim_param = name


@contextmanager
def fix_inputs(graph: Graph, shapes: Mapping[str, Dims]) -> Iterator[None]:
    """Within the block, the graph's inputs declare just these shapes."""
    declared = deepcopy(list(graph.proto.input))
    for value in graph.proto.input:
        dims = value.type.tensor_type.shape.dim
        del dims[:]
        for side in shapes[value.name]:
            dims.add(dim_value=side)
    try:
        yield
    finally:
        del graph.proto.input[:]
        graph.proto.input.extend(declared)


def _with_inputs(node: Node, *inputs: str) -> Node:
    copy = Node()
    copy.CopyFrom(node)
    copy.input[:] = inputs
    return copy


def _padding_for_shape(graph: Graph, step: Step) -> Node | None:
    if not step.setting("output_shape"):
        return None
    windows = step.transposed_windows()
    return make_node(
        "ConvTranspose",
        step.node.input,
        step.node.output,
        group=step.setting("group", 1),
        strides=[window.stride for window in windows],
        dilations=step.setting("dilations") or [1] * len(windows),
        pads=[w.pad_before for w in windows] + [max(0, w.pad_after) for w in windows],
        output_padding=[max(0, -window.pad_after) for window in windows],
    )


def _scales_for_sizes(graph: Graph, step: Step) -> Node | None:
    if len(step.inputs) < 4 or not step.node.input[3] or _reads_a_shape(graph, step.node.input[3]):
        return None
    scales, _ = step.resizing()
    # Only whole numbers and powers of two are exact in float32.
    if not all(scale.is_integer() or math.log2(scale).is_integer() for scale in scales):
        return None
    listed = [scales[axis] for axis in step.setting("axes") or range(len(scales))]
    return _with_inputs(step.node, *step.node.input[:2], graph.add_constant(np.array(listed, "f4")))


def _reads_a_shape(graph: Graph, name: str) -> bool:
    """Whether the height and width in a list of sizes come from a tensor's shape."""
    node = graph.producer(name)
    if node and node.op_type == "Concat":  # exporters read the batch and channels, and fix the rest
        name = node.input[-1]
    return graph.stored(name) is None


def _open_ends(graph: Graph, step: Step) -> Node | None:
    """A Slice that keeps everything, or takes equal borders off, ends relative to the end."""
    if len(step.inputs) < 3 or any(graph.stored(name) is None for name in step.node.input[1:3]):
        return None
    ends, cuts = step.numbers("ends", 2), step.cuts()
    for index, axis in enumerate(step.numbers("axes", 3) or range(len(ends))):
        cut, side = cuts[axis], step.shape[axis]
        if ends[index] > 0 and cut.step == 1 and side - cut.stop == cut.start < side / 4:
            ends[index] = -cut.start or _TO_THE_END
    stored_ends = graph.constant(step.node.input[2])
    if stored_ends is None or stored_ends.dtype != np.int64 or ends == stored_ends.tolist():
        return None
    source, starts, _, *rest = step.node.input
    return _with_inputs(step.node, source, starts, graph.add_constant(np.array(ends, "i8")), *rest)


def _pixel_shuffle(graph: Graph, split: Step, turn: Step, join: Step) -> Node | None:
    """PyTorch's pixel shuffle came as two Reshapes, which hold the size, around a Transpose."""
    if [split.operator, turn.operator, join.operator] != ["Reshape", "Transpose", "Reshape"]:
        return None
    users = [graph.sole_user(step.node.output[0]) for step in (split, turn)]
    if users != [turn.node, join.node] or len(turn.shape) != 6:
        return None
    batch, channels, block, _, height, width = turn.shape
    shapes = split.shape, turn.shape[3], turn.permutation(), join.outputs[0]
    large = batch, channels, height * block, width * block
    if shapes != ((batch, channels * block**2, height, width), block, [0, 1, 4, 2, 5, 3], large):
        return None
    if channels > 1 and split.opset < 11:  # older opsets know only another order of the channels
        return None
    mode = {"mode": "CRD"} if channels > 1 else {}
    source = split.node.input[:1]
    return make_node("DepthToSpace", source, join.node.output, blocksize=block, **mode)


def binding_operator(export: Trace, larger: Trace) -> str | None:
    """The first operator that holds the export size, from dry runs at that and a larger size."""
    grown = {(step.operator, step.node.output[0]): step for step in larger.steps}
    for step in export.steps:
        twin = grown.get((step.operator, step.node.output[0]))  # none if it has been rewritten
        if twin and _binds(step, twin):
            return step.operator
    return None


def _binds(step: Step, grown: Step) -> bool:
    growing = set(_growing_axes(step.shape, grown.shape))
    operator = step.operator
    if not growing:
        return False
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
    return False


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
