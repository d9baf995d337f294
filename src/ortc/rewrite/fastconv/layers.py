"""The layers of csrc/kernels/layer.h, and the attributes from which csrc/ops/node.c reads them."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...model.graph import Graph
from ...model.nodes import AttributeValue, Node, make_node
from ...types import ElementType
from .pictures import Move, Pair, Statistic, Window

DOMAIN = "ortc.fastconv"
_ZERO, _ONE = np.zeros(1), np.ones(1)
_LARGEST_SCALED_SHIFT = 256  # beyond it, (x - mean) * k would lose digits as x * k - mean * k
_OPERATORS = {"maximum": "FastMaxPool", "average": "FastAveragePool", "copy": "FastPointwise"}
OPERATORS = frozenset({"FastConv", *_OPERATORS.values()})

# A layer's output, or the name of any other float32 tensor with four axes.
Stored: TypeAlias = "Layer | str"


class Map(NamedTuple):
    """`x * scale + shift`, times `slope` where negative, and kept between `low` and `high`.

    Each array has one value, or one for each channel.
    """

    scale: np.ndarray = _ONE
    shift: np.ndarray = _ZERO
    slope: np.ndarray = _ONE
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_linear(self) -> bool:
        return self.slope is _ONE and (self.low, self.high) == (-math.inf, math.inf)

    @property
    def only_scales(self) -> bool:
        return self.is_linear and self.shift is _ZERO

    def then(self, opcode: str, values: np.ndarray) -> "Map | None":
        """One map that does this instruction as well, if there is one."""
        if opcode in ("at_least", "at_most") and len(values) == 1:
            limit = max if opcode == "at_least" else min
            return self._replace(
                low=limit(self.low, values.item()), high=limit(self.high, values.item())
            )
        if not self.is_linear:
            return None
        if opcode == "multiply":
            if self.shift is not _ZERO and abs(self.shift).max() > _LARGEST_SCALED_SHIFT:
                return None
            shift = _ZERO if self.shift is _ZERO else self.shift * values
            return self._replace(scale=self.scale * values, shift=shift)
        if opcode == "add":
            return self._replace(shift=self.shift + values)
        return self._replace(slope=values) if opcode == "leak" else None

    def picked(self, picks: list[int]) -> "Map":
        """For these of its channels."""
        if self is UNCHANGED:
            return self
        scale, shift, slope = (x if len(x) == 1 else x[picks] for x in self[:3])
        return Map(scale, shift, slope, self.low, self.high)


UNCHANGED = Map()


class View(NamedTuple):
    """Some channels of a tensor, through a map and then through moves."""

    tensor: Stored
    stored_channels: int
    picks: list[int] | None = None  # None for all
    planar: bool = False
    map: Map = UNCHANGED
    mean: "Stored | None" = None
    gain: "Stored | None" = None
    offset: "Stored | None" = None
    moves: tuple[Move, ...] = ()

    @property
    def channels(self) -> int:
        return len(self.picks) if self.picks else self.stored_channels

    @property
    def vectors(self) -> dict[str, Stored]:
        """The parts of its map that a run computes."""
        vectors = {"mean": self.mean, "gain": self.gain, "offset": self.offset}
        return {name: tensor for name, tensor in vectors.items() if tensor}

    @property
    def is_mapped(self) -> bool:
        return self.map is not UNCHANGED or bool(self.vectors)

    @property
    def is_scattered(self) -> bool:
        """Whether a pixel's channels lie apart."""
        return self.planar or bool(self.picks and not _are_neighbours(self.picks))

    @property
    def is_as_stored(self) -> bool:
        """Whether it is all of an NHWC tensor."""
        return not (self.picks or self.planar or self.is_mapped or self.moves)

    def can_pick(self, picks: list[int]) -> bool:
        interpolates = any(move.kind == "linear" for move in self.moves)
        is_whole = picks == list(range(self.channels))
        return is_whole or not (self.vectors or (interpolates and not _are_neighbours(picks)))

    def picked(self, picks: list[int]) -> "View":
        if picks == list(range(self.channels)):
            return self
        stored = [self.picks[pick] for pick in picks] if self.picks else picks
        return self._replace(picks=stored, map=self.map.picked(picks))


class Program(NamedTuple):
    """Instructions such as "add constant 0", and what they name."""

    instructions: list[str]
    operands: list[View]
    constants: list[np.ndarray]


class Layer:
    """A node in the making: later operators fold into it for as long as nothing else reads it."""

    def __init__(self, name: str, output: str, views: list[View]) -> None:
        self.name, self.output, self.views = name, output, views
        self.inner: Layer | None = None  # in place of the views
        self.inputs = self.outputs = sum(view.channels for view in views)
        self.method, self.square = "copy", 1
        self.window, self.groups = Window(), 1
        self.weights: np.ndarray | str | None = None
        self.cells: Pair = (1, 1)  # a convolution's typical size, for estimates
        self.share_of_taps = 1.0  # that are not empty, for estimates too
        self.keeps_zeros = False  # exactly, which Winograd's method doesn't
        self.map = UNCHANGED  # of a convolution's outputs
        self.residual: Stored | None = None  # added between its shift and its slope
        self.upscale = 1
        self.crop_before = self.crop_after = (0, 0)
        self.program: Program | None = None
        self.statistics: dict[str, Statistic] = {}  # by the names of their tensors
        self.planar = False

    @property
    def channels(self) -> int:
        return self.outputs // self.upscale**2

    @property
    def keeps_places(self) -> bool:
        return self.upscale == 1 and self.crop_before == self.crop_after == (0, 0)

    def tensors_read(self) -> Iterator[Stored]:
        if self.residual:
            yield self.residual
        for view in [*self.views, *(self.program.operands if self.program else ())]:
            yield view.tensor
            yield from view.vectors.values()

    def to_node(self, graph: Graph) -> Node:
        inputs: dict[str, int] = {}

        def index_of(tensor: "Stored | np.ndarray") -> int:
            if isinstance(tensor, np.ndarray):
                tensor = graph.add_constant(tensor.astype(np.float32, copy=False))
            return inputs.setdefault(name_of(tensor), len(inputs))

        attributes = _layer_fields(self, graph, index_of)
        operator = f"{DOMAIN}.{_OPERATORS.get(self.method, 'FastConv')}"
        node = make_node(operator, list(inputs), [self.output, *self.statistics], **attributes)
        node.name = self.name
        return node


def name_of(tensor: Stored) -> str:
    return tensor if isinstance(tensor, str) else tensor.output


# A field that has its default is left out.

_Fields: TypeAlias = dict[str, AttributeValue]
_IndexOf: TypeAlias = Callable[["Stored | np.ndarray"], int]  # among the node's inputs


def _changed(fields: Any) -> _Fields:
    """Of a named tuple."""
    defaults = type(fields)._field_defaults
    return {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in fields._asdict().items()
        if value is not defaults.get(name)
        and (isinstance(value, np.ndarray) or value != defaults.get(name))
    }


def _within(prefix: str, fields: _Fields) -> _Fields:
    return {f"{prefix}.{name}": value for name, value in fields.items()}


def _listed(name: str, items: list[_Fields]) -> _Fields:
    fields: _Fields = {f"{name}_count": len(items)} if items else {}
    for index, item in enumerate(items):
        fields |= _within(f"{name}{index}", item)
    return fields


def _move_fields(move: Move, index_of: _IndexOf) -> _Fields:
    fields = _changed(move)
    if sizes := move.sizes:
        given = sizes if isinstance(sizes, str) else np.array([[[[0, 0, *sizes]]]])
        fields["sizes"] = index_of(given)
    return fields


def _view_fields(view: View, index_of: _IndexOf) -> _Fields:
    fields: _Fields = {"tensor": index_of(view.tensor), "channels": view.channels}
    if view.planar:
        fields["planar"] = True
    if picks := view.picks:
        fields["stored_channels"] = view.stored_channels
        fields |= {"first": picks[0]} if _are_neighbours(picks) else {"picks": picks}
    if view.is_mapped:
        fields |= {"scale": [1.0], "shift": [0.0]} | _changed(view.map)
        fields |= {name: index_of(tensor) for name, tensor in view.vectors.items()}
    return fields | _listed("move", [_move_fields(move, index_of) for move in view.moves])


def _layer_fields(layer: Layer, graph: Graph, index_of: _IndexOf) -> _Fields:
    fields: _Fields = {"method": layer.method, "output_count": layer.outputs}
    fields |= _listed("view", [_view_fields(view, index_of) for view in layer.views])
    if layer.inner:
        fields |= _within("inner", _layer_fields(layer.inner, graph, index_of))
    fields |= _changed(layer.window) | _changed(layer.map)
    usual = {"square": 1, "groups": 1, "upscale": 1, "planar": False}
    for name, default in (usual | {"crop_before": (0, 0), "crop_after": (0, 0)}).items():
        if getattr(layer, name) != default:
            fields[name] = getattr(layer, name)
    if (weights := layer.weights) is not None:
        # Those of float32 stay where they are, which may be another file.
        stored = graph.stored(weights) if isinstance(weights, str) else None
        if stored and stored.data_type != ElementType.FLOAT32:
            weights = np.asarray(graph.constant(str(weights)))
        fields["weights"] = index_of(weights)
    if layer.residual:
        fields["residual"] = index_of(layer.residual)
    if program := layer.program:
        fields["instructions"] = "".join(f"{line};" for line in program.instructions)
        fields |= _listed("operand", [_view_fields(view, index_of) for view in program.operands])
        fields["constant_count"] = len(program.constants)
        fields |= {f"constant{i}": values.tolist() for i, values in enumerate(program.constants)}
    statistics: list[_Fields] = [
        {"kind": own.kind, "group": own.group, "epsilon": own.epsilon}
        for own in layer.statistics.values()
    ]
    return fields | _listed("statistic", statistics)


def _are_neighbours(picks: list[int]) -> bool:
    return picks == list(range(picks[0], picks[0] + len(picks)))
