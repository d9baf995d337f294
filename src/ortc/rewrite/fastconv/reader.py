"""The pictures that a graph's tensors hold, as far as its nodes have been read."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from ...model.graph import Graph
from ...model.nodes import operator_of
from ...model.shapes import Dims, Inference, Step
from ...model.shapes.free import is_fixed
from ...types import ElementType
from .forms import NCHW, Held, Roles, completed, layout_of, reshape_target
from .limits import MAX_CHANNELS, require
from .pictures import Extent, Imported, Picture

FLOATS = ElementType.FLOAT32, ElementType.FLOAT16
CONVOLUTIONS = "Conv", "ConvTranspose"
_LARGEST_CONSTANT = MAX_CHANNELS  # one value for each

# A function that reads one node gives its outputs, or raises one of NO_ANSWER.
Read: TypeAlias = Callable[["Reader", Step], Held | list[Held]]
_Read = TypeVar("_Read", bound=Read)

# For each operator: the function, and the attributes that it understands.
READS: dict[str, tuple[Read, frozenset[str]]] = {}


def reads(operators: str, attributes: str = "") -> Callable[[_Read], _Read]:
    def register(read: _Read) -> _Read:
        READS.update(dict.fromkeys(operators.split(), (read, frozenset(attributes.split()))))
        return read

    return register


class Reader:
    """`held` has the tensors that the kernels could compute. Any other can be imported."""

    def __init__(self, graph: Graph, inference: Inference) -> None:
        self.graph, self.inference = graph, inference
        self.held: dict[str, Held] = {}
        self._imported: dict[tuple[str, Roles, int], Picture] = {}

    @cached_property
    def is_half(self) -> bool:
        """Whether a convolution has weights of float16."""
        weights = (self.graph.stored(node.input[1]) for node in self.graph.nodes("Conv"))
        return any(tensor and tensor.data_type == ElementType.FLOAT16 for tensor in weights)

    def follows_convolution(self, name: str) -> bool:
        return name in self.held and self.held[name].picture.follows_convolution

    def roles(self, step: Step) -> Roles:
        """The roles of the axes that a node's inputs broadcast to."""
        rank = len(step.shape if step.operator.startswith("Reduce") else step.outputs[0])
        roles = ("",) * rank
        for name in sorted(step.node.input, key=self.follows_convolution, reverse=True):
            if name in self.held and (own := self.held[name].roles):
                pairs = list(zip(roles, ("",) * (rank - len(own)) + own, strict=True))
                both = tuple(old or new for old, new in pairs)
                named = [role for role in both if role]
                if len(set(named)) == len(named):
                    roles = both
        return completed(roles)

    def picture(self, step: Step, index: int, roles: Roles, channels: int = 0) -> Picture:
        """A node's input, whose axes have these roles."""
        require(len(step.tensor(index).shape) == len(roles))
        return self.picture_of(step.node.input[index], step.tensor(index).shape, roles, channels)

    def picture_of(self, name: str, shape: Dims, roles: Roles, channels: int = 0) -> Picture:
        """A tensor that may have only the last of these roles, as it broadcasts.

        `channels` is how many it must have, where weights tell.
        """
        require(len(shape) <= len(roles))
        roles = roles[len(roles) - len(shape) :]
        if name in self.held and self.held[name].fits(roles):
            picture = self.held[name].picture
        elif (key := (name, roles, channels)) in self._imported:
            picture = self._imported[key]
        else:
            picture = self._imported[key] = self._import(name, shape, roles, channels)
        require(channels in (0, picture.channels))
        return picture

    def _import(self, name: str, shape: Dims, roles: Roles, channels: int) -> Imported:
        layout = layout_of(roles, shape)
        lengths = dict.fromkeys(NCHW, 1) | dict(zip(roles, shape, strict=True))
        own = lengths["C"] if is_fixed(lengths["C"]) else channels
        known = self.inference.tensors.get(name)
        element = known.element if known else ElementType.UNDEFINED
        if not element:  # a convolution's input has the type of its weights
            users = (user for user in self.graph.users(name) if operator_of(user) in CONVOLUTIONS)
            weights = (self.graph.stored(user.input[1]) for user in users if user.input[0] == name)
            element = next((tensor.data_type for tensor in weights if tensor), element)
        require(0 < own <= MAX_CHANNELS and element in FLOATS and 0 not in shape)
        stored = tuple(lengths[role] for role in layout)
        reshape = [] if stored == shape else reshape_target(stored)
        return Imported(name, element, layout == NCHW, reshape, own, extent_of(shape, roles))

    def origin(self, name: str, *operators: str) -> str:
        """The tensor ahead of any nodes of these operators."""
        seen = set()
        while (node := self.graph.producer(name)) and operator_of(node) in operators:
            require(name not in seen)
            seen.add(name)
            name = node.input[0]
        return name

    def constant(self, step: Step, index: int) -> np.ndarray | None:
        """A node's input as float64, if it is the same in every run and no larger than a bias."""
        name, (shape, element, _) = step.node.input[index], step.tensor(index)
        if element not in FLOATS or not is_fixed(*shape) or math.prod(shape) > _LARGEST_CONSTANT:
            return None
        values = self.inference.constant(name)
        if values is not None:
            return np.array(values, float).reshape(shape)
        stored = self.graph.constant(self.origin(name, "Identity", "Reshape", "Unsqueeze"))
        return None if stored is None else stored.astype(float).reshape(shape)

    def vector(self, step: Step, index: int, length: int) -> np.ndarray:
        """An input that must be a constant with one axis."""
        values = np.asarray(self.constant(step, index))
        require(values.shape == (length,))
        return values


def extent_of(shape: Dims, roles: Roles) -> Extent:
    lengths = dict(zip(roles, shape, strict=True))
    return lengths.get("N", 1), lengths.get("H", 1), lengths.get("W", 1)


def moved_extent(source: Picture, step: Step, roles: Roles = NCHW) -> Extent:
    """That of a node's output, which has the batch of `source`."""
    _, height, width = extent_of(step.outputs[0], roles)
    return source.extent[0], height, width
