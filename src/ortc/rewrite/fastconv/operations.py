"""What a node does, in the few terms that the kernels know."""

from dataclasses import dataclass

from ...types import ElementType
from .layers import Map, Step
from .shapes import Pair, Shape


@dataclass
class Operation:
    inputs: list[str]  # the pictures that it reads: no weights or other constants
    shape: Shape  # of its output


@dataclass
class Pointwise(Operation):
    map: Map


@dataclass
class Normalize(Operation):
    """Instance normalisation, and then the map."""

    map: Map
    epsilon: float


@dataclass
class Move(Operation):
    """Padding, a crop or nearest upsampling."""

    step: Step


class Concatenate(Operation):
    pass


@dataclass
class Add(Operation):
    subtracts: bool = False


class AnyLayout(Operation):
    """An operator of the runtime's, such as Tanh, that can work on NHWC as it is."""


@dataclass
class DepthToSpace(Operation):
    factor: int
    channels_first: bool  # ONNX's CRD order


@dataclass
class Pool(Operation):
    operator: str
    kernel: Pair
    stride: int
    padding: Step


@dataclass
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
