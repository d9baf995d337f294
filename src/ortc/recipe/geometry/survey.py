"""What a network does with a picture's size: from the shapes in its graph, or else by trial."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from ...image.planes import HeightWidth
from ...model.graph import Graph
from ...model.nodes import Node
from ...model.shapes import Dims, Inference, infer
from ...rewrite.free_size import MUCH_LONGER, binding_operator, size_free_nodes, supersede
from ...types import Shape
from ..feeds import Feeding
from ..result import picture_sides
from .reach import Reach, find_reach
from .size_rule import STEPS, Measure, SizeRule, find_rule, lowered, one_size

SAFE_SIDE = 256  # to try where nothing tells which sizes leave a tensor empty, and so may crash
_STARTS = (64, 64), (192, 192), (224, 224), (256, 256)
_FLOORS = 8, 16, 32, 64, 128, 256, 512
_USUAL_SIZE = 768, 768
_USUAL_BYTES_A_PIXEL = 2048  # for a graph that cannot be followed


class Geometry(NamedTuple):
    """The sizes that a network takes and gives, and how far each of its pixels looks."""

    rule: SizeRule | None  # None if its result does not grow with the picture
    tile_rule: SizeRule | None  # the sizes at which it is local
    export_rule: SizeRule | None  # the one size that it was exported at
    reach: Reach | None
    shortest_side: int  # that leaves no tensor in it empty, where there is no rule
    bytes_a_pixel: float  # about what a run needs
    bytes_a_pair: float  # of pixels, where each attends to all the others


class Freeing(NamedTuple):
    """The nodes that take a network's export size out of it, or what keeps it in."""

    nodes: tuple[Node, ...] = ()
    obstacle: str | None = None


class Survey:
    """Asks a graph of one output what it would do at several sizes, and at each only once."""

    def __init__(self, graph: Graph | None, feeding: Feeding, declared: Shape) -> None:
        """`declared` is the shape that the model states for its result. It edits only a copy."""
        self._graph, self._feeding = graph, feeding
        self._output = graph.proto.output[0].name if graph else ""
        self._infer = cache(self._infer_anew)
        self._export_size = feeding.size or self._size_of_result(declared) or self._baked_size()
        self._usual_size = self._export_size or _USUAL_SIZE
        self._usual = self._at(self._usual_size)
        self.result_channels = self._channels(self._shape_in(self._usual)) or self._channels(
            declared
        )
        self.freeing = self._free() if self._export_size else Freeing()

    def _infer_anew(self, size: HeightWidth) -> Inference | None:
        return infer(self._graph, self._feeding.shapes(size)) if self._graph else None

    def _at(self, size: HeightWidth) -> Inference | None:
        """None unless a run at this size is sure to go well."""
        found = self._infer(size)
        return found if found and found.runs and not found.empty else None

    def _is_hopeless(self, size: HeightWidth) -> bool:
        """Whether a run at this size would fail, or on an empty tensor even crash."""
        return bool((found := self._infer(size)) and (found.failure or found.empty))

    def _shape_in(self, found: Inference | None) -> Dims | None:
        return found.shapes.get(self._output) if found else None

    def _sides(self, shape: Shape) -> HeightWidth | None:
        match shape and picture_sides(shape, self._feeding.format.channels_last):
            case (_, int(height), int(width)) if height and width:
                return height, width
        return None

    def _channels(self, shape: Shape) -> int | None:
        match shape and picture_sides(shape, self._feeding.format.channels_last):
            case (int(channels), _, _):
                return channels
        return None

    def _measure(self, size: HeightWidth) -> HeightWidth | None:
        return self._sides(self._shape_in(self._at(size)))

    def _reach_in(self, found: Inference | None) -> Reach | None:
        return find_reach(found, self._feeding.size_axes, self._output) if found else None

    def _size_of_result(self, declared: Shape) -> HeightWidth | None:
        """Some models declare a free input, and give their export size away in the output."""
        size = self._sides(declared)
        if size and self._graph and (own := self._measure(size)) and own != size:
            size = round(size[0] ** 2 / own[0]), round(size[1] ** 2 / own[1])  # less its factor
        return size

    def _baked_size(self) -> HeightWidth | None:
        """Or they hold it in a crop of the result, or in a Reshape at some layer's stride."""
        if self._graph and self._graph.nodes("Slice"):
            size = self._measure(large := _much_larger(_USUAL_SIZE))
            reach = self._reach_in(self._at(large)) if size and size[0] < MUCH_LONGER / 8 else None
            if size and reach and reach.margin >= MUCH_LONGER / 2:
                return math.ceil(size[0] / reach.factor), math.ceil(size[1] / reach.factor)
        sides = self._graph and next(_reshaped_sides(self._graph), None)
        if not sides or self._at(_USUAL_SIZE):
            return None
        sizes = ((sides[0] * stride, sides[1] * stride) for stride in (1, 2, 4, 8, 16, 32))
        return next(filter(self._at, sizes), None)

    def _free(self) -> Freeing:
        graph, export, large = self._graph, self._usual, _much_larger(self._usual_size)
        if not (graph and export):
            return Freeing(obstacle="a graph that cannot be followed")
        grown = None if self._feeding.size else self._measure(large)
        if grown and min(grown) > 2 * max(self._measure(self._usual_size) or grown):
            return Freeing()  # it is free as it is, and only its declaration is out of date
        if nodes := size_free_nodes(graph, export):
            self._graph = graph.copy()
            supersede(self._graph, nodes)
            self._infer = cache(
                lambda size: export if size == self._usual_size else self._infer_anew(size)
            )
        larger = self._at(large)
        obstacle = binding_operator(export, larger) if larger else "a shape"
        return Freeing(obstacle=obstacle) if obstacle else Freeing(tuple(nodes))

    def geometry(self, try_size: Callable[[HeightWidth], Dims | None]) -> Geometry:
        """`try_size` runs the network, and gives the result's shape, or None if that fails."""

        @cache
        def tried(size: HeightWidth) -> HeightWidth | None:
            return None if self._is_hopeless(size) else self._sides(try_size(size))

        def measure_if_local(size: HeightWidth) -> HeightWidth | None:
            reach = self._reach_in(self._at(size))
            return self._measure(size) if reach and reach.local else None

        reach, rule, tile_rule, export_rule = self._reach(), None, None, None
        if size := self._export_size:
            result = self._measure(size) or tried(size)
            factor = reach.factor if reach else None
            export_rule = one_size(size, result, factor) if result else SizeRule(size, 0, None)
        if not self.freeing.obstacle:
            rule = self._search(self._measure, reach)
            # A U-Net may take an odd size by stretching its layers, and is then not local.
            tile_rule = self._search(measure_if_local, reach) if reach and reach.local else None
        rule = rule or export_rule or (None if self._usual else self._search_by_trial(tried))
        safe = (side for side in _FLOORS if not self._is_hopeless((side, side)))
        shortest = 1 if rule else max(next(safe, 1), 1 if self._usual else 64)
        memory = self._usual and 4 * self._usual.peak_elements() / math.prod(self._usual_size)
        memory = memory or _USUAL_BYTES_A_PIXEL
        return Geometry(rule, tile_rule, export_rule, reach, shortest, memory, self._bytes_a_pair())

    def _bytes_a_pair(self) -> float:
        """In a picture as large as this, nothing counts beside the tables of attention."""
        size = _much_larger(self._usual_size)
        found = self._graph and self._graph.nodes("MatMul", "Einsum") and self._at(size)
        return 4 * found.peak_elements() / math.prod(size) ** 2 if found else 0

    def _reach(self) -> Reach | None:
        reach = self._reach_in(self._usual)
        if self.freeing.obstacle or not (self._usual and reach and reach.local):
            return reach
        # A network may be free, and still work at a constant size inside.
        was_checked = self._feeding.size or self.freeing.nodes
        if not was_checked and self._reach_in(self._at(_much_larger(self._usual_size))) != reach:
            return reach._replace(local=False)
        return reach._replace(grid=math.lcm(reach.grid, self._padding_period(self._usual)))

    def _padding_period(self, usual: Inference) -> int:
        """The multiple that the network pads its picture to. A tile must get the same padding."""
        height, width = self._usual_size
        pads = (step.node.input[1:2] for step in usual.steps if step.operator == "Pad")
        if any(name not in usual.constants for names in pads for name in names):
            for period in STEPS:
                longer = self._at((height + period, width + period))
                if longer and _paddings(longer) == _paddings(usual):
                    return period
        return 1

    def _search(self, measure: Measure, reach: Reach | None) -> SizeRule | None:
        # The layers may fit together only at sizes like the export size.
        rule = find_rule(
            measure, [self._usual_size, *_STARTS], MUCH_LONGER, reach.grid if reach else 1
        )
        # Padding changes the border, so a local network gets as little of it as may be.
        return rule and lowered(rule, measure, _FLOORS if reach and reach.local else _FLOORS[3:])

    def _search_by_trial(self, tried: Measure) -> SizeRule | None:
        if self._graph:
            return find_rule(tried, _STARTS, 256)
        if not (rule := find_rule(tried, [(SAFE_SIDE, SAFE_SIDE)], 256)):
            return None
        floor = min(SAFE_SIDE, 64 + max(0, *rule.trim))
        side = floor + (SAFE_SIDE - floor) % rule.step
        return rule._replace(smallest=(side, side))


def _reshaped_sides(graph: Graph) -> Iterator[HeightWidth]:
    """The ends of constant shapes, where they could be a height and a width."""
    for node in graph.nodes("Reshape"):
        shape = graph.constant(node.input[1]) if len(node.input) == 2 else None
        match shape is not None and shape.tolist():
            case [_, _, *_, int(height), int(width)] if min(height, width) > 4:
                yield height, width


def _paddings(found: Inference) -> list[list[int]]:
    return [step.numbers("pads", 1) for step in found.steps if step.operator == "Pad"]


def _much_larger(size: HeightWidth) -> HeightWidth:
    return size[0] + MUCH_LONGER, size[1] + 2 * MUCH_LONGER
