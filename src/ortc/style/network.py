"""A picture-to-picture model, loaded, with its conventions and its geometry."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InvalidArgument, OrtError
from ..image.pixels import Range, to_pixels
from ..image.range_clues import UNIT
from ..model.graph import Graph
from ..model.info import ModelInfo
from ..model.source import Source, is_ort_format
from ..runtime.providers.choose import Choice
from .geometry.survey import Geometry
from .inputs import Inputs
from .options import StyleOptions
from .ports import Size, as_planes, choose_ports, picture_sides
from .ranges.conventions import Evidence, find_conventions
from .ranges.trials import Trials, trial_picture
from .sessions import Sessions

log = logging.getLogger("ortc.style")

_TRIAL_SIDE = 64


@dataclass(frozen=True)
class NetworkSpec:
    """What old pickles of a Styler hold in place of its options."""

    source: Source
    providers: Sequence[Choice] | str
    channels: str | None
    value_range: Range | None
    rewrite: bool


class Network:
    """Turns pixels, at a size that it takes, into pixels."""

    def __init__(self, options: StyleOptions) -> None:
        # Only the runtime can read an .ort file. Any other is edited before it is loaded.
        sessions = Sessions(options, None) if is_ort_format(options.source) else None
        info = sessions.model_info() if sessions else ModelInfo.load(options.source)
        photo, self._result = choose_ports(info, options)
        graph = _editable(options.source, self._result.name) if info.ir_version else None
        self.inputs = Inputs(info, photo, options, graph)
        self._channels_last = self.inputs.format.channels_last
        export_size = self.inputs.size or self._size_of_result()
        self.geometry = Geometry(graph, self.inputs, self._result.name, export_size, self._try_size)
        self._sessions = sessions or Sessions(options, graph)
        trials = Trials(self._trial, lambda: self._trial_size)
        self.result_channels = channels = self._count_channels()
        self.is_mask = channels == 2 or channels == 1 < self.inputs.format.channels
        self.conventions = find_conventions(
            options, Evidence(info, photo, self._result, graph, trials, self.is_mask)
        )

    def _size_of_result(self) -> Size | None:
        """Some models declare a free input, and give their export size away in the output."""
        match self._result.shape and picture_sides(self._result.shape, self._channels_last):
            case (_, int(height), int(width)):
                return height, width
        return None

    def _count_channels(self) -> int:
        for shape in self.geometry.result_shape, self._result.shape:
            match shape and picture_sides(shape, self._channels_last):
                case (int(channels), _, _):
                    return channels
        return len(self._trial(self._trial_size, UNIT))

    @cached_property
    def _trial_size(self) -> Size:
        sizes = self.geometry.sizes
        if not sizes:
            return 256, 256
        trim = max(0, *sizes.trim)
        return sizes.fit(_TRIAL_SIDE + trim, 0), sizes.fit(_TRIAL_SIDE + trim, 1)

    def _trial(self, size: Size, span: Range) -> np.ndarray:
        tensors = self.inputs.trial_tensors(trial_picture, size, span)
        result = self._sessions.run(tensors, self._result.name, trial=True)
        return as_planes(result, self._channels_last)

    def _try_size(self, size: Size) -> tuple[int, ...] | None:
        tensors = self.inputs.trial_tensors(trial_picture, size, UNIT)
        try:
            return self._sessions.run(tensors, self._result.name, trial=True).shape
        except OrtError:
            return None

    def run(self, stack: np.ndarray) -> np.ndarray:
        """From `inputs.stacked` pixels to the result's, of the same type."""
        span_in, span_out = self.conventions
        result = self._sessions.run(self.inputs.tensors(stack, span_in), self._result.name)
        planes = as_planes(result, self._channels_last)
        if planes.dtype != np.uint8:
            planes = planes.astype(np.float32, copy=False)
            if not np.isfinite([planes.min(), planes.max()]).all():
                raise InvalidArgument(
                    f"the model's result has NaN or infinity in it. It was given values from "
                    f"{span_in[0]:g} to {span_in[1]:g}; if it wants others, set `value_range`"
                )
        if span_out == "logits":
            logits = planes[1:] - planes[:1] if len(planes) == 2 else planes
            planes = 0.5 + 0.5 * np.tanh(logits / 2)  # the sigmoid, which this way cannot overflow
        elif len(planes) == 2:
            planes = planes[1:]
        if span_out == "depths":
            planes = (planes - planes.min()) / (np.ptp(planes) or 1)
        span = UNIT if isinstance(span_out, str) else span_out
        return to_pixels(planes, self.inputs.format.bgr, span, stack.dtype)

    def close(self) -> None:
        self._sessions.close()


def _editable(source: Source, output: str) -> Graph:
    """The graph of one output."""
    graph = Graph.load(source)
    graph.freeze_initializers()  # the runtime optimises nothing around a weight that is an input
    if len(graph.proto.output) > 1:
        model = graph.to_model()
        kept = next(value for value in model.graph.output if value.name == output)
        del model.graph.output[:]
        model.graph.output.append(kept)
        graph = Graph(Graph(model, graph.external).to_model(), graph.external)
    return graph
