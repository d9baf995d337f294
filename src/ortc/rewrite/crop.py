"""Spelling Crop, which ONNX has withdrawn and few providers know, as Slice."""

from ..model.graph import Graph
from ..model.nodes import attribute, make_node

_TO_THE_END = 2**31 - 1


def slices_for_crops(graph: Graph) -> None:
    """Crop ended with opset 9, in which Slice still has its bounds as attributes."""
    for node in graph.nodes("Crop") if graph.opset < 10 else ():
        border, size = attribute(node, "border", ()), attribute(node, "scale", ())
        if len(border) != 4 or len(size) not in (0, 2):
            continue  # the runtime will name the fault
        left, top, right, bottom = border
        ends = [-bottom or _TO_THE_END, -right or _TO_THE_END]
        if size:
            ends = [top + size[0], left + size[1]]
        cut = make_node(
            "Slice", node.input, node.output, starts=[top, left], ends=ends, axes=[2, 3]
        )
        graph.replace([node], [cut])
