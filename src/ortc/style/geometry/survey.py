"""What a network does with a picture's size: from dry runs of its graph, or else by trial."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import cached_property

from ...model.graph import Graph
from ...model.shapes.dry_run import Trace, dry_run
from ...model.shapes.tensor import Dims
from ...rewrite.free_size import MUCH_LONGER, binding_operator, free_constants, free_inputs
from ..inputs import Inputs
from ..ports import Size, picture_sides
from .reach import Reach, find_reach
from .sizes import STEPS, Measure, Sizes, find_sizes, lowered, one_size

log = logging.getLogger("ortc.style")

_STARTS = (64, 64), (192, 192), (256, 256)
_USUAL_SIZE = 768, 768
_USUAL_BYTES_A_PIXEL = 2048  # for a graph that cannot be followed


class Geometry:
    """Frees the graph's export size where that is safe. The rest is found when first asked for.

    `trial` runs the network at a size, and gives the result's shape, or None if it fails.
    """

    def __init__(
        self,
        graph: Graph | None,
        inputs: Inputs,
        output: str,
        export_size: Size | None,
        trial: Callable[[Size], Dims | None],
    ) -> None:
        self._graph, self._inputs, self._output, self._trial = graph, inputs, output, trial
        export_size = export_size or self._size_of_baked_crop() or self._size_of_baked_reshape()
        self.export_size = export_size
        self._export = self._dry_run(export_size) if export_size else None
        self._is_free = not export_size or self._free()
        if graph and self._is_free:
            free_inputs(graph, inputs.size_axes)

    def _dry_run(self, size: Size) -> Trace | None:
        return dry_run(self._graph, self._inputs.shapes(size)) if self._graph else None

    def _size_of_baked_crop(self) -> Size | None:
        """A model may declare every size free, and still crop its result to the export size."""
        has_crop = self._graph and self._graph.nodes("Slice")
        trace = self._dry_run(_much_larger(_USUAL_SIZE)) if has_crop else None
        size = self._result_size(self._shape_in(trace))
        if not (trace and size and size[0] < MUCH_LONGER / 8):
            return None
        reach = self._reach_in(trace)
        if not reach or reach.margin < MUCH_LONGER / 2:
            return None
        return math.ceil(size[0] / reach.factor), math.ceil(size[1] / reach.factor)

    def _size_of_baked_reshape(self) -> Size | None:
        """Or it may take its export size alone, which a Reshape holds at some layer's stride."""
        sides = self._graph and next(_reshaped_sides(self._graph), None)
        if not sides or self._dry_run(_USUAL_SIZE):
            return None
        sizes = ((sides[0] * stride, sides[1] * stride) for stride in (1, 2, 4, 8, 16, 32))
        return next(filter(self._dry_run, sizes), None)

    def _free(self) -> bool:
        if not (self._graph and self._export and self.export_size):
            log.info("the size stays fixed, as the graph cannot be followed")
            return False
        free_constants(self._graph, self._export)
        larger = self._dry_run(_much_larger(self.export_size))
        obstacle = binding_operator(self._export, larger) if larger else "a shape"
        if obstacle:
            log.info("the size stays fixed, as it is baked into %s", obstacle)
        return not obstacle

    def _result_size(self, shape: Dims | None) -> Size | None:
        match shape and picture_sides(shape, self._inputs.format.channels_last):
            case (_, int(height), int(width)) if height and width:
                return height, width
        return None

    def _shape_in(self, trace: Trace | None) -> Dims | None:
        return trace.shapes[self._output] if trace else None

    def _reach_in(self, trace: Trace | None) -> Reach | None:
        return find_reach(trace, self._inputs.size_axes, self._output) if trace else None

    @cached_property
    def _usual(self) -> tuple[Size, Trace | None]:
        """A size that suits the network, and the dry run at it."""
        if self.export_size:
            return self.export_size, self._export
        return _USUAL_SIZE, self._dry_run(_USUAL_SIZE)

    @property
    def result_shape(self) -> Dims | None:
        """The shape of the result at some size, if the graph shows it."""
        return self._shape_in(self._usual[1])

    @cached_property
    def reach(self) -> Reach | None:
        size, trace = self._usual
        reach = self._reach_in(trace)
        if not (self._is_free and trace and reach and reach.local):
            return reach
        # A network may be free, and still work at a constant size inside.
        if not self.export_size and self._reach_in(self._dry_run(_much_larger(size))) != reach:
            return reach._replace(local=False)
        return reach._replace(grid=math.lcm(reach.grid, self._padding_period(size, trace)))

    def _padding_period(self, size: Size, trace: Trace) -> int:
        """The multiple that the network pads its picture to. A tile must get the same padding."""
        graph = self._graph
        pads = graph.nodes("Pad") if graph else []
        if graph and any(len(pad.input) > 1 and not graph.stored(pad.input[1]) for pad in pads):
            for period in STEPS:
                longer = self._dry_run((size[0] + period, size[1] + period))
                if longer and _paddings(longer) == _paddings(trace):
                    return period
        return 1

    @property
    def is_local(self) -> bool:
        return bool(self.reach and self.reach.local)

    @cached_property
    def bytes_a_pixel(self) -> float:
        """About how much memory a run needs, for each pixel of the picture."""
        size, trace = self._usual
        return 4 * trace.peak_elements() / math.prod(size) if trace else _USUAL_BYTES_A_PIXEL

    @cached_property
    def at_export_size(self) -> Sizes | None:
        """The network as it was exported, if it has such a size."""
        if not (size := self.export_size):
            return None
        result = self._result_size(self._shape_in(self._export) or self._trial(size))
        if result is None:
            return Sizes(size, 0, None)
        return one_size(size, result, self.reach.factor if self.reach else None)

    @cached_property
    def sizes(self) -> Sizes | None:
        """The sizes that the network takes. None if no rule for them was found."""
        if not self._is_free:
            return self.at_export_size
        found = self._search(lambda size: self._result_size(self._shape_in(self._dry_run(size))))
        if found or self.export_size:
            return found or self.at_export_size
        if self._usual[1]:  # the graph is understood, and its result does not grow with the picture
            return None
        return find_sizes(lambda size: self._result_size(self._trial(size)), _STARTS, leap=256)

    @cached_property
    def tile_sizes(self) -> Sizes | None:
        """The sizes at which it is local. A U-Net may take an odd one by stretching its layers."""

        def measure(size: Size) -> Size | None:
            trace = self._dry_run(size)
            reach = self._reach_in(trace)
            return self._result_size(self._shape_in(trace)) if reach and reach.local else None

        return self._search(measure) if self._is_free and self.is_local else None

    def _search(self, measure: Measure) -> Sizes | None:
        # The layers may fit together only at sizes like the export size.
        sizes = find_sizes(measure, [*_STARTS, self._usual[0]], MUCH_LONGER)
        # Padding changes the border, so a local network gets as little of it as may be.
        return sizes and lowered(sizes, measure, (8, 16, 32, 64) if self.is_local else (64,))


def _reshaped_sides(graph: Graph) -> Iterator[Size]:
    """The ends of constant shapes, where they could be a height and a width."""
    for node in graph.nodes("Reshape"):
        shape = graph.constant(node.input[1]) if len(node.input) == 2 else None
        match shape is not None and shape.tolist():
            case [_, _, *_, int(height), int(width)] if min(height, width) > 4:
                yield height, width


def _paddings(trace: Trace) -> list[list[int]]:
    return [step.numbers("pads", 1) for step in trace.steps if step.operator == "Pad"]


def _much_larger(size: Size) -> Size:
    return size[0] + MUCH_LONGER, size[1] + 2 * MUCH_LONGER
