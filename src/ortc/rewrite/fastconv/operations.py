"""What a node does, in the few terms that the kernels know.

The classes have no `==` or `repr`: generating those would slow each start by milliseconds.
"""

from dataclasses import dataclass

from ...types import ElementType
from .layers import Map, Step
from .shapes import Pair, Shape


@dataclass(eq=False, repr=False)
class Operation:
    """One node."""

    inputs: list[str]  # the pictures that it reads: no weights or other constants
    shape: Shape  # of its output


@dataclass(eq=False, repr=False)
class Pointwise(Operation):
    """An activation, batch normalisation, or arithmetic with a constant."""

    map: Map


@dataclass(eq=False, repr=False)
class Normalize(Operation):
    """Instance normalisation, and then the map."""

    map: Map
    epsilon: float


@dataclass(eq=False, repr=False)
class Move(Operation):
    """Padding, a crop or nearest upsampling."""

    step: Step


class Concatenate(Operation):
    """Pictures side by side, as channels."""


@dataclass(eq=False, repr=False)
class Add(Operation):
    """The sum or the difference of two pictures."""

    subtracts: bool = False


class AnyLayout(Operation):
    """An operator of the runtime's, such as Tanh, that can work on NHWC as it is."""


@dataclass(eq=False, repr=False)
class DepthToSpace(Operation):
    """Channels become squares of `factor` pixels a side."""

    factor: int
    channels_first: bool  # ONNX's CRD order


@dataclass(eq=False, repr=False)
class Pool(Operation):
    """The maximum or the average of each window."""

    operator: str
    kernel: Pair
    stride: int
    padding: Step


@dataclass(eq=False, repr=False)
class Convolve(Operation):
    """A transposed convolution is an ordinary one to `upscale`² phases, interleaved and cropped."""

    element: ElementType
    weights: str
    bias: str  # or empty
    channels: int  # of the input
    kernel: Pair
    stride: int
    padding: Step
    taps: int  # of the model's kernel
    transposed: bool = False
    upscale: int = 1
    crop: tuple[int, ...] = (0, 0, 0, 0)

    @property
    def outputs(self) -> int:
        return (self.shape.channels or 0) * self.upscale**2
