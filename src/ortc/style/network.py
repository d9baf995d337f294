"""A picture-to-picture model, loaded so that it takes as many sizes as it can."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import EPFail, OrtError
from ..image.pixels import Range, choose_format
from ..model.info import ModelInfo
from ..model.source import Source, is_ort_format, label
from ..raw import api
from ..runtime.options import EXTERNAL_FOLDER
from ..runtime.probe import resolve
from ..runtime.providers.choose import Choice
from ..runtime.session import Session, core_of
from .checks import refuse_unless_picture_to_picture
from .free import free_size, infer_shapes
from .graph import Graph
from .speed import speed_up

log = logging.getLogger("ortc.style")

_TRIAL_SIDES = 64, 192, 256
_TRIAL_STEPS = 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256


@dataclass(frozen=True)
class NetworkSpec:
    source: Source
    providers: Sequence[Choice] | str
    channels: str | None
    value_range: Range | None
    rewrite: bool


class Sizes(NamedTuple):
    """A free network takes sides from `smallest` up, in multiples of `step`."""

    smallest: int
    step: int
    factor: int

    def fit(self, side: int) -> int:
        return max(self.smallest, side + -side % self.step)


def _load(source: Source, spec: NetworkSpec, config: Mapping[str, object] | None = None) -> Session:
    return Session(
        source,
        spec.providers,
        config=config,
        configure=api.DisableMemPattern,  # it adds half to the peak memory, and no speed
        log_level=logging.CRITICAL,  # trial runs fail by design, and a real failure is raised
    )


class Network:
    def __init__(self, spec: NetworkSpec) -> None:
        source = spec.source
        session = _load(source, spec) if is_ort_format(source) else None
        info = core_of(session).model_info() if session else ModelInfo.load(source)
        refuse_unless_picture_to_picture(info, label(source))
        self.format = choose_format(info, info.inputs[0], spec.channels, spec.value_range)
        self.export_size = self._export_size(info)
        self._input, self._output = info.inputs[0].name, info.outputs[0].name
        self.session = session or self._adapted(spec, info) or _load(source, spec)
        provider = self.session.providers[0]
        log.info("provider %s", provider)
        if provider != "cpu" and set(self.session.placement()) == {"cpu"}:
            log.warning("%s takes none of this model's nodes, so it runs on the CPU", provider)

    def _export_size(self, info: ModelInfo) -> tuple[int, int] | None:
        """Height and width. Some models declare a free input, and fix the size of the output."""
        for shape in info.inputs[0].shape, info.outputs[0].shape:
            match shape and [shape[axis] for axis in self.format.size_axes]:
                case [int(height), int(width)]:
                    return height, width
        return None

    def _adapted(self, spec: NetworkSpec, info: ModelInfo) -> Session | None:
        """None if the model is better loaded as it is, which also gives the truest error."""
        if not info.inputs[0].shape or not info.ir_version:
            return None
        source = spec.source
        config = {EXTERNAL_FOLDER: source.parent} if isinstance(source, Path) else {}
        on_cpu = resolve(spec.providers)[0].provider.name == "cpu"
        try:
            graph = Graph(source.read_bytes() if isinstance(source, Path) else source)
            shapes = infer_shapes(graph, self.format.shape(*self.export_size or (256, 256)), config)
            # In a model that has no export size, a constant size is meant as one.
            free_size(graph, self.format.size_axes, shapes if self.export_size else {})
            for rewrite in speed_up(graph, shapes) if spec.rewrite and on_cpu else []:
                log.info("rewrite: %s", rewrite)
            return _load(graph.serialize(), spec, config)
        except EPFail:
            raise
        except OrtError as error:
            log.info("the graph is left as it is: %s", error)
            return None

    def run(self, pixels: np.ndarray) -> np.ndarray:
        feeds = {self._input: self.format.to_tensor(pixels)}
        return self.format.to_pixels(self.session.run(feeds)[self._output])

    def _factor_at(self, height: int, width: int) -> int:
        """How many times larger the result is; 0 if the network does not take this size."""
        try:
            result = self.run(np.zeros((height, width, self.format.channels), np.uint8))
        except OrtError:
            return 0
        return whole_factor((height, width), result)

    @cached_property
    def sizes(self) -> Sizes | None:
        """Found by small trial runs. None if the network is bound to one size."""
        for side in _TRIAL_SIDES:
            factor = self._factor_at(side, side)
            for step in _TRIAL_STEPS if factor else ():
                if side % step == 0 and self._factor_at(side + step, side + 3 * step) == factor:
                    log.info("sizes: multiples of %d from %d px; factor %d", step, side, factor)
                    return Sizes(side, step, factor)
        return None


def whole_factor(size: tuple[int, int], result: np.ndarray) -> int:
    factor: int = result.shape[0] // size[0]
    return factor if result.shape[:2] == (size[0] * factor, size[1] * factor) else 0
