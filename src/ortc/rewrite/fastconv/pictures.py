"""What a graph computes, in the few terms that the kernels know, and without any layout.

These are plain classes, since generating dataclasses would slow each start by milliseconds.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from ...model.nodes import Node

Pair: TypeAlias = tuple[int, int]  # for the rows and the columns
Extent: TypeAlias = tuple[int, int, int]  # batch, height and width; each may be a Free

_serial = count()


class Window(NamedTuple):
    """This and the next are as in csrc/kernels/layer.h."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: str = "explicit"
    before: Pair = (0, 0)
    after: Pair = (0, 0)
    rounds_up: bool = False
    counts_padding: bool = False


class Move(NamedTuple):
    """Pads or resizes. `sizes` is the name of a tensor, or the new height and width."""

    kind: str
    before: Pair = (0, 0)
    after: Pair = (0, 0)
    scale: tuple[float, float] = (1.0, 1.0)
    sizes: str | Pair = ""
    coordinates: str = "asymmetric"
    may_be_empty: bool = False

    @property
    def adds_zeros(self) -> bool:
        return self.kind == "zeros" and max(*self.before, *self.after) > 0

    @property
    def crops(self) -> bool:
        return self.kind == "zeros" and not self.adds_zeros

    @property
    def resizes(self) -> bool:
        return self.kind in ("nearest", "linear")


class Picture:
    """A batch of pictures. By default it has the channels and the extent of its first input."""

    def __init__(
        self, inputs: Sequence["Picture"], channels: int = 0, extent: Extent | None = None
    ) -> None:
        self.inputs = inputs
        self.channels: int = channels or inputs[0].channels
        self.extent: Extent = extent or inputs[0].extent
        self.follows_convolution: bool = any(other.follows_convolution for other in inputs)
        self.serial = next(_serial)  # after that of each input
        self.label = ""  # the name of the node that it comes from

    @property
    def is_pixel(self) -> bool:
        return self.extent[1:] == (1, 1)


class Imported(Picture):
    """A tensor of the runtime's. `reshape` gives it four axes, unless that is empty."""

    def __init__(
        self,
        name: str,
        element: int,
        planar: bool,
        reshape: list[int],
        channels: int,
        extent: Extent,
    ) -> None:
        super().__init__([], channels, extent)
        self.name, self.element, self.planar, self.reshape = name, element, planar, reshape


class Convolved(Picture):
    """`weights` may be a constant's name. A transposed convolution is an ordinary one to
    `upscale`² phases, which are interleaved."""

    def __init__(
        self,
        source: Picture,
        weights: np.ndarray | str,
        channels: int,
        extent: Extent | None = None,
        window: Window = Window(),  # noqa: B008 (it is immutable)
        groups: int = 1,
        upscale: int = 1,
    ) -> None:
        super().__init__([source], channels, extent)
        self.weights, self.window, self.groups, self.upscale = weights, window, groups, upscale


class Pooled(Picture):
    """The "maximum" or the "average" of each window."""

    def __init__(self, source: Picture, method: str, window: Window, extent: Extent) -> None:
        super().__init__([source], extent=extent)
        self.method, self.window = method, window


class Applied(Picture):
    """One instruction of a program. Its argument is none, a constant, or a second input.

    A constant has one value, or one for each channel. One input has all the channels.
    """

    def __init__(
        self,
        opcode: str,
        inputs: Sequence[Picture],
        constant: np.ndarray | None = None,
        extent: Extent | None = None,
    ) -> None:
        super().__init__(inputs, max(picture.channels for picture in inputs), extent)
        self.opcode, self.constant = opcode, constant


class Moved(Picture):
    """Padded, cropped or resized."""

    def __init__(self, source: Picture, move: Move, extent: Extent) -> None:
        super().__init__([source], extent=extent)
        self.move = move


class Joined(Picture):
    """Pictures side by side, as channels."""

    def __init__(self, parts: Sequence[Picture], extent: Extent | None = None) -> None:
        super().__init__(parts, sum(part.channels for part in parts), extent)


class Selected(Picture):
    """These channels, in this order."""

    def __init__(self, source: Picture, picks: list[int]) -> None:
        super().__init__([source], len(picks))
        self.picks: list[int] = picks


class Upscaled(Picture):
    """Depth-to-space, of channels in the order [row][column][channel]."""

    def __init__(self, source: Picture, factor: int) -> None:
        batch, height, width = source.extent
        extent = batch, height * factor, width * factor
        super().__init__([source], source.channels // factor**2, extent)
        self.factor = factor


class Statistic(Picture):
    """One pixel: the "mean", "variance" or "inverse_spread" of each group of channels."""

    def __init__(self, source: Picture, kind: str, group: int = 1, epsilon: float = 0.0) -> None:
        super().__init__([source], extent=(source.extent[0], 1, 1))
        self.kind, self.group, self.epsilon = kind, group, epsilon


class Delegated(Picture):
    """What a node of the runtime's makes of NHWC. `node` lacks its first input and its output."""

    def __init__(self, source: Picture, node: Node) -> None:
        super().__init__([source])
        self.node = node


def selected(source: Picture, picks: list[int]) -> Picture:
    if isinstance(source, Selected):
        return selected(source.inputs[0], [source.picks[pick] for pick in picks])
    return source if picks == list(range(source.channels)) else Selected(source, picks)
