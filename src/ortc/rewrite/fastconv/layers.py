"""The layers of csrc/kernels/layer.h, and the nodes from which csrc/ops/node.c reads them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...model.nodes import AttributeValue, Node, make_node
from .shapes import Pair

DOMAIN = "ortc.fastconv"
OPERATORS = frozenset({"FastConv", "FastMaxPool", "FastAveragePool", "FastSum"})
MAX_SOURCES, MAX_STEPS = 32, 8

_ZERO, _ONE = np.zeros(1), np.ones(1)


class Map(NamedTuple):
    """`x * scale + shift`, times `slope` where negative, and kept between `low` and `high`.

    Each array has one value, or one for each channel.
    """

    scale: np.ndarray = _ONE
    shift: np.ndarray = _ZERO
    slope: np.ndarray = _ONE
    low: float = -math.inf
    high: float = math.inf

    def then(self, other: "Map") -> "Map | None":
        """One map that does both, if there is one."""
        if self is UNCHANGED:
            return other
        if self.slope is _ONE and (self.low, self.high) == (-math.inf, math.inf):
            shift = self.shift * other.scale + other.shift
            return other._replace(scale=self.scale * other.scale, shift=shift)
        if other.scale is _ONE and other.shift is _ZERO and other.slope is _ONE:
            low, high = (min(max(x, other.low), other.high) for x in (self.low, self.high))
            return self._replace(low=low, high=high)
        return None

    def rearranged(self, arrange: Callable[[np.ndarray], np.ndarray]) -> "Map":
        """For other channels: `arrange` gets each array that has a value for every channel."""
        if self is UNCHANGED:
            return self
        scale, shift, slope = (x if len(x) == 1 else arrange(x) for x in self[:3])
        return Map(scale, shift, slope, self.low, self.high)

    def encoded(self, channels: int) -> list[float]:
        if self is UNCHANGED:
            return [self.low, self.high]
        rows = np.empty((3, channels))
        rows[0], rows[1], rows[2] = self[:3]
        return [self.low, self.high, *rows.ravel().tolist()]


UNCHANGED = Map()


class StepKind(IntEnum):
    ZEROS, REFLECT, EDGE, REPEAT = range(4)


class Step(NamedTuple):
    """Padding, of which negative zeros crop. REPEAT enlarges `top` times down, `left` across."""

    kind: StepKind
    top: int
    left: int
    bottom: int
    right: int

    @property
    def adds_zeros(self) -> bool:
        return self.kind == StepKind.ZEROS and max(self[1:]) > 0

    @property
    def crops(self) -> bool:
        return self.kind == StepKind.ZEROS and not self.adds_zeros

    def size_after(self, size: Pair) -> Pair:
        if self.kind == StepKind.REPEAT:
            return size[0] * self.top, size[1] * self.left
        return max(size[0] + self.top + self.bottom, 0), max(size[1] + self.left + self.right, 0)


class Source(NamedTuple):
    """A tensor as a layer reads it: normalised, mapped, and then taken through the steps."""

    tensor: "Layer | str"  # a name is that of one of the runtime's tensors
    channels: int
    planar: bool = False
    normalized: bool = False
    map: Map = UNCHANGED
    steps: tuple[Step, ...] = ()

    def names(self) -> list[str]:
        if isinstance(self.tensor, str):
            return [self.tensor]
        return [self.tensor.output, self.tensor.statistics][: 1 + self.normalized]


@dataclass(eq=False, repr=False)
class Layer:
    """A node in the making: later operators fold into it for as long as nothing else reads it."""

    operator: str
    name: str
    output: str
    sources: list[Source]
    inputs: int
    outputs: int
    kernel: Pair = (1, 1)
    stride: int = 1
    winograd: int = 0
    nested: bool = False
    # The weights and bias, as the names of constants while they are as the model has them.
    parameters: list[np.ndarray | str] = field(default_factory=list)
    map: Map = UNCHANGED
    upscale: int = 1
    crop: tuple[int, ...] = (0, 0, 0, 0)  # top, left, bottom, right
    planar: bool = False
    statistics: str = ""  # the name of a second output
    epsilon: float = 0.0

    @property
    def channels(self) -> int:
        return self.outputs // self.upscale**2

    def to_node(self, parameters: list[str]) -> Node:
        attributes: dict[str, AttributeValue] = {}
        for index, source in enumerate(self.sources):
            steps = [number for step in source.steps for number in step]
            attributes[f"source{index}"] = [
                source.channels,
                source.planar,
                source.normalized,
                *steps,
            ]
            attributes[f"map{index}"] = source.map.encoded(source.channels)
        node = make_node(
            f"{DOMAIN}.{self.operator}",
            [*parameters, *(name for source in self.sources for name in source.names())],
            [self.output, self.statistics] if self.statistics else self.output,
            sources=len(self.sources),
            in_channels=self.inputs,
            out_channels=self.outputs,
            kernel=self.kernel,
            stride=self.stride,
            winograd=self.winograd,
            nested=self.nested,
            map=self.map.encoded(self.outputs),
            upscale=self.upscale,
            crop_before=self.crop[:2],
            crop_after=self.crop[2:],
            planar=self.planar,
            epsilon=self.epsilon,
            **attributes,
        )
        node.name = self.name
        return node
