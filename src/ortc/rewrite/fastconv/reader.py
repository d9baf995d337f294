"""Strict reading of a node. The runtime gets what is unusual or malformed, to run or refuse."""

import math
from collections.abc import Sequence

import numpy as np

from ...model.graph import Graph
from ...model.nodes import Node, attribute
from .shapes import Shapes

# As in csrc/ops/node.c.
MAX_CHANNELS, MAX_KERNEL, MAX_STRIDE = 2**16, 32, 8
# Less than there, since crops add up.
MAX_BORDER = 2**12


class Unsupported(Exception):
    """The kernels don't run this node."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


class Reader:
    """One node's attributes and constant inputs. Each question may raise Unsupported."""

    def __init__(self, graph: Graph, node: Node, shapes: Shapes) -> None:
        require(node.input and node.output and node.output[0] and not any(node.output[1:]))
        self.graph, self.node, self.shapes = graph, node, shapes
        self.source = node.input[0]
        self.shape = shapes[self.source]
        self._unread = {entry.name for entry in node.attribute}
        self._inputs_read = 1

    def finish(self) -> None:
        """An attribute or input that nothing asked for might change what the node means."""
        require(not self._unread and len(self.node.input) <= self._inputs_read)

    def ignore(self, *names: str) -> None:
        self._unread.difference_update(names)

    def _attribute(self, name: str, default: object) -> object:
        if name not in self._unread:
            return default
        self._unread.remove(name)
        return attribute(self.node, name)

    def integer(self, name: str, default: int | None = None) -> int:
        if isinstance(value := self._attribute(name, default), int):
            return value
        raise Unsupported

    def number(self, name: str, default: float) -> float:
        if isinstance(value := self._attribute(name, default), float) and not math.isnan(value):
            return value
        raise Unsupported

    def word(self, name: str, default: str) -> str:
        if isinstance(value := self._attribute(name, default), str):
            return value
        raise Unsupported

    def integers(self, name: str, default: Sequence[int] = (), count: int = 0) -> list[int]:
        values = self._attribute(name, list(default))
        if isinstance(values, list) and all(isinstance(value, int) for value in values):
            require(not count or len(values) == count)
            return values
        raise Unsupported

    def numbers(self, name: str) -> list[float]:
        values = self._attribute(name, [])
        if isinstance(values, list) and all(isinstance(value, float) for value in values):
            return values
        raise Unsupported

    def input(self, index: int) -> str:
        """Its name, which is empty if it is left out."""
        self._inputs_read = max(self._inputs_read, index + 1)
        return self.node.input[index] if index < len(self.node.input) else ""

    def is_constant(self, name: str) -> bool:
        return bool(self.graph.stored(name)) or self.shapes.computed(name) is not None

    def constant(self, index: int, default: object = None, kind: str = "f") -> np.ndarray:
        """A small input of floats (as float64) or, with kind "i", of integers."""
        if not (name := self.input(index)):
            require(default is not None)
            return np.asarray(default)
        if stored := self.graph.stored(name):
            require(math.prod(stored.dims) <= MAX_CHANNELS)
        values = np.asarray(self.graph.constant(name) if stored else self.shapes.computed(name))
        require(values.dtype.kind == kind or not values.size)
        return values.astype(kind + "8")

    def indices(self, index: int, default: Sequence[int] | None = None) -> list[int]:
        values = self.constant(index, default, kind="i")
        require(values.ndim == 1)
        return list(map(int, values))

    def channels(self) -> int:
        """Of the first input."""
        channels = self.shape.channels or 0
        require(0 < channels <= MAX_CHANNELS)
        return channels

    def vector(self, index: int) -> np.ndarray:
        """An input with one value for each channel."""
        values = self.constant(index)
        require(values.shape == (self.channels(),))
        return values

    def per_channel(self, index: int) -> np.ndarray:
        """An input that broadcasts along all axes but the channels."""
        values = self.constant(index)
        shape = (1,) * (4 - values.ndim) + values.shape
        require(shape in ((1, 1, 1, 1), (1, self.channels(), 1, 1)))
        return values.ravel()
