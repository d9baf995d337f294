"""How far around itself each pixel of a network's result looks, as its graph shows.

Imagine that the picture is a tile of a larger one. Near the tile's edge, a convolution sees padding
where the larger picture has pixels, so its result is spoiled there. This module follows the
picture's two axes through the graph, and counts how many elements are spoiled at their ends.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from ...model.nodes import names_read
from ...model.shapes import Inference, Step, kinds
from ...rewrite.free_size import pools_the_whole_picture
from .spans import Span, Spans, follow


class Reach(NamedTuple):
    """`margin` and `grid` hold only if the network is local."""

    local: bool  # whether each pixel of the result depends only on its surroundings
    margin: int  # the pixels at a tile's edge that are spoiled, or trimmed
    grid: int  # tiles must start at multiples of this, to meet the network's strides alike
    factor: Fraction
    skew: tuple[Fraction, Fraction]

    @property
    def is_pointwise(self) -> bool:
        return self.local and self.margin == 0 and self.grid == self.factor == 1


def find_reach(found: Inference, inputs: dict[str, tuple[int, int]], output: str) -> Reach | None:
    """`inputs` gives the axes of height and width. None if they cannot be followed to the end."""
    spans: dict[str, Spans] = {}
    for name, axes in inputs.items():
        rows, columns = (Span(axis, Fraction(1), 0, found.shapes[name][axis]) for axis in axes)
        spans[name] = rows, columns
    size = [span.stop for span in next(iter(spans.values()))]
    local, grid = True, 1
    sized: set[str] = set()  # made of the picture's size: they would differ for a tile
    uniform: set[str] = set()  # the same at every pixel
    for step in found.steps:
        names = names_read(step.node) if step.branch else step.node.input
        if step.operator in ("Shape", "Size") or not any(name in spans for name in names):
            if _is_uniform(step, sized, uniform):
                uniform.update(step.node.output)
            elif any(name in spans or name in sized for name in names):
                sized.update(step.node.output)
            continue
        followed = follow(step, [spans.get(name) for name in names])
        if followed is None:
            local = False
            continue
        others = [i for i, name in enumerate(names) if name not in spans and name not in uniform]
        local = local and _is_local(step, followed, others, sized)
        grid = math.lcm(grid, *(span.pitch.numerator for span in followed))
        spans.update(dict.fromkeys(step.node.output, followed))
    if output not in spans or spans[output][0].pitch != spans[output][1].pitch:
        return None
    rows, columns = spans[output]
    margins = []
    for span, side in zip(spans[output], size, strict=True):
        trimmed = side - found.shapes[output][span.axis] * span.pitch
        lost_before = sorted([Fraction(0), (trimmed + span.skew) / 2, trimmed])[1]
        before = lost_before + span.start * span.pitch
        margins += [before, side - before - (span.stop - span.start) * span.pitch]
    margin = max(0, math.ceil(max(margins)))
    return Reach(local, margin, grid, 1 / rows.pitch, (rows.skew, columns.skew))


def _is_uniform(step: Step, sized: set[str], uniform: set[str]) -> bool:
    if step.operator in ("Expand", "Tile"):
        return step.node.input[0] not in sized and math.prod(step.shape[-2:]) == 1
    if step.operator in kinds.POINTWISE | kinds.BROADCASTING:
        operands = zip(step.node.input, step.inputs, strict=True)
        return all(n in uniform or (n not in sized and math.prod(s) == 1) for n, s in operands)
    return step.operator == "ConstantOfShape"


def _is_local(step: Step, result: Spans, others: list[int], sized: set[str]) -> bool:
    """For a node that the axes pass through: whether it treats all places in the picture alike.

    `others` are the indices of the inputs that are neither pictures nor uniform.
    """
    operator = step.operator
    if operator in kinds.WHOLE_PICTURE or step.setting("mode") == "wrap":
        return False
    if operator == "BatchNormalization" and (step.setting("training_mode") or step.node.output[1:]):
        return False  # in training, it takes the mean and the variance of this picture
    if operator in kinds.CONVOLUTIONS | kinds.POOLS and pools_the_whole_picture(step):
        return False
    if operator in kinds.RESIZES:
        return bool(step.setting("coordinate_transformation_mode") != "align_corners")
    if operator in kinds.CUTS | kinds.RESHAPES | {"Expand", "Split", "Tile"}:
        return True  # their other inputs are sizes, and rightly so
    rank = len(step.outputs[0])
    for index in others:
        name, shape = step.node.input[index], step.inputs[index]
        sides = (1,) * (rank - len(shape)) + shape
        meets_pixels = operator in kinds.BROADCASTING | {"Concat"}
        if name in sized or (meets_pixels and any(sides[span.axis] > 1 for span in result)):
            return False
    return True
