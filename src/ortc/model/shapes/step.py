"""One node with its inputs, and its settings read in the same way for every opset."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..nodes import Node, attribute, operator_of
from . import kinds
from .free import apply, is_fixed, typical, unknown
from .known import Dims, Known, float32, is_small

TO_THE_END = 2**63 - 1


class AxisWindow(NamedTuple):
    """A kernel along one axis. `size` includes the gaps of a dilated one."""

    size: int
    stride: int
    pad_before: int
    pad_after: int


class Step:
    """A node and the shapes around it. Its methods raise one of NO_ANSWER if they cannot tell.

    `outputs` is empty if the node was not understood. For an If, `branch` has the steps it takes.
    """

    def __init__(self, node: Node, opset: int, tensors: Sequence[Known | None]) -> None:
        self.node, self.operator, self.opset = node, operator_of(node), opset
        self.tensors = list(tensors)
        self.outputs: list[Dims] = []
        self.branch: list[Step] | None = None

    def has(self, index: int) -> bool:
        """Whether the node is given this optional input."""
        return index < len(self.tensors) and bool(self.node.input[index])

    def tensor(self, index: int) -> Known:
        if (tensor := self.tensors[index]) is None:
            raise ValueError(f"the shape of {self.node.input[index]!r} is unknown")
        return tensor

    def values(self, index: int) -> list[Any]:
        """Those of a small input. Any that depend on the model's inputs are free."""
        shape, _, values = self.tensor(index)
        if values is None and not is_small(shape):
            raise ValueError(f"the values of {self.node.input[index]!r} are unknown")
        return [unknown() for _ in range(math.prod(shape))] if values is None else list(values)

    @property
    def inputs(self) -> list[Dims]:
        """The shapes of all inputs. One that is left out has the shape ()."""
        return [self.tensor(index).shape for index in range(len(self.tensors))]

    @property
    def shape(self) -> Dims:
        """The shape of the first input."""
        return self.tensor(0).shape

    def setting(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def numbers(self, name: str, index: int) -> list[Any]:
        """A list that old opsets keep in the attribute `name`, and new ones in input `index`."""
        return self.values(index) if self.has(index) else list(self.setting(name, []))

    def axis(self, default: int) -> int:
        return normal_axes([self.setting("axis", default)], len(self.shape))[0]

    def axes(self, index: int, default: Sequence[int] = ()) -> list[int]:
        """The first input's axes that the attribute "axes" or this input lists."""
        return normal_axes(self.numbers("axes", index) or default, len(self.shape))

    def mixed_axes(self) -> list[int]:
        """The axes of the first input that a reduction, a product or a normalisation runs along."""
        rank, name = len(self.shape), self.operator
        if name in ("ArgMax", "ArgMin"):
            return [self.axis(0)]
        if name in kinds.REDUCTIONS:
            return self.axes(1, [] if self.setting("noop_with_empty_axes") else range(rank))
        if name in kinds.GLOBAL_POOLS:
            return list(range(2, rank))
        if name == "CumSum":
            return self.axes(1)
        if name in kinds.AXIS_NORMS:
            return list(range(self.axis(-1), rank))
        if name in ("Softmax", "LogSoftmax") and self.opset < 13:
            return list(range(self.axis(1), rank))
        return [self.axis(-1)]

    @property
    def weights(self) -> Dims:
        """The shape of a product's second factor. In quantized ones, scales come before it."""
        return self.tensor(3 if self.node.op_type.startswith(("QLinear", "QGemm")) else 1).shape

    def permutation(self) -> list[int]:
        """For each axis of a Transpose's output, the axis of its input."""
        rank = len(self.shape)
        if sorted(order := self.setting("perm") or [*reversed(range(rank))]) != [*range(rank)]:
            raise ValueError(f"{order} is no order of {rank} axes")
        return list(order)

    def sides_read(self) -> Dims:
        """What a Shape node gives."""
        return self.shape[self.setting("start", 0) : self.setting("end")]

    def _kernel(self) -> list[tuple[int, int, int]]:
        """For each axis after the channels: its length, the kernel's size and the stride."""
        sides, kernel = self.shape[2:], self.setting("kernel_shape") or self.weights[2:]
        ones = [1] * len(sides)
        gaps, strides = self.setting("dilations") or ones, self.setting("strides") or ones
        sizes = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, gaps, strict=True)]
        return list(zip(sides, sizes, strides, strict=True))

    def _padding(self, index: int, total: int | None) -> tuple[int, int]:
        """Before and after: the node's own, or else a `total` that is shared out."""
        if total is None:
            pads = None if self.setting("auto_pad") == "VALID" else self.setting("pads")
            return (pads[index], pads[index + len(pads) // 2]) if pads else (0, 0)
        less, more = total // 2, total - total // 2
        return (less, more) if self.setting("auto_pad") == "SAME_UPPER" else (more, less)

    def windows(self) -> list[AxisWindow]:
        """The windows of a convolution or a pool, for each axis after the channels."""
        same = self.setting("auto_pad", "").startswith("SAME")
        windows = []
        for index, (side, size, stride) in enumerate(self._kernel()):
            total = size - 1 - (side - 1) % stride if same else None
            if same and size < stride:
                total = apply(max, 0, total)
            windows.append(AxisWindow(size, stride, *self._padding(index, total)))
        return windows

    def transposed_windows(self) -> list[AxisWindow]:
        """Those of a ConvTranspose. Its padding is cut off, and may be negative at the end."""
        same = self.setting("auto_pad", "").startswith("SAME")
        kernel, wanted = self._kernel(), self.setting("output_shape")
        extras = self.setting("output_padding") or [0] * len(kernel)
        windows = []
        for index, (side, size, stride) in enumerate(kernel):
            natural, extra, total = (side - 1) * stride + size, extras[index], None
            if wanted:
                extra = apply(max, extra, wanted[index - len(kernel)] - natural)
                total = natural + extra - wanted[index - len(kernel)]
            elif same:
                total = max(0, natural + extra - side * stride)
            before, after = self._padding(index, total)
            windows.append(AxisWindow(size, stride, before, after - extra))
        return windows

    def pads(self) -> list[tuple[int, int]]:
        """For each axis, what a Pad or a Crop adds before and after. It is negative for a cut."""
        pads = [(0, 0)] * len(self.shape)
        if self.operator == "Pad":
            given, axes = self.numbers("pads", 1), self.axes(3, range(len(pads)))
            for axis, *pair in zip(axes, given[: len(axes)], given[len(axes) :], strict=True):
                pads[axis] = pair[0], pair[1]
        else:
            (_, _, height, width), (left, top, right, bottom) = self.shape, self.setting("border")
            if size := self.setting("scale"):
                bottom, right = height - top - size[0], width - left - size[1]
            pads[2:] = (-top, -bottom), (-left, -right)
        return pads

    def pad_value(self) -> Any:
        """What a Pad in constant mode fills in."""
        (value,) = self.values(2) if self.has(2) else [self.setting("value", 0.0)]
        return value

    def slices(self) -> list[tuple[int, int, int]]:
        """For each axis of a Slice, the start, end and stride. An open end is TO_THE_END."""
        starts, ends = self.numbers("starts", 1), self.numbers("ends", 2)
        strides = self.numbers("steps", 4) or [1] * len(starts)
        slices = [(0, TO_THE_END, 1)] * len(self.shape)
        axes = self.axes(3, range(len(starts)))
        for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
            slices[axis] = start, TO_THE_END if end == 2**31 - 1 else end, stride
        return slices

    def cuts(self) -> list[range]:
        """For each fixed axis, the indices that a Slice, Crop or Pad takes. Padding is outside."""
        if self.operator == "Slice":
            return [sliced(side, *cut) for side, cut in zip(self.shape, self.slices(), strict=True)]
        pairs = zip(self.shape, self.pads(), strict=True)
        return [range(-before, side + after) for side, (before, after) in pairs]

    def resize_modes(self) -> tuple[str, str, str]:
        """How a Resize or an Upsample interpolates, maps coordinates, and finds the nearest."""
        is_old = self.opset < 11 or self.operator == "Upsample"
        return (
            self.setting("mode", "nearest").replace("bilinear", "linear"),
            self.setting(
                "coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"
            ),
            self.setting("nearest_mode", "floor" if is_old else "round_prefer_floor"),
        )

    def resizing(self) -> tuple[list[float], list[int]]:
        """For each axis of a Resize or an Upsample, the scale and the new length."""
        if (
            self.setting("keep_aspect_ratio_policy", "stretch") != "stretch"
            or self.setting("coordinate_transformation_mode") == "tf_crop_and_resize"
        ):
            raise ValueError("the Resize does more than scale each axis")
        shape = self.shape
        scales, sides = [1.0] * len(shape), list(shape)
        axes = normal_axes(self.setting("axes") or range(len(shape)), len(shape))
        if sizes := self.numbers("sizes", 3):
            for axis, size in zip(axes, sizes, strict=True):
                scales[axis], sides[axis] = _ratio(size, shape[axis]), size
        else:
            given = self.numbers("scales", 1 if self.opset < 11 else 2)
            for axis, scale in zip(axes, given, strict=True):
                scales[axis], sides[axis] = scale, _scaled(shape[axis], scale)
        return scales, sides


def normal_axes(axes: Sequence[int], rank: int) -> list[int]:
    """Counted from the front."""
    normal = [range(rank)[axis] for axis in axes]
    if len(set(normal)) < len(normal):
        raise ValueError(f"an axis is repeated in {axes}")
    return normal


def sliced(side: int, start: int, end: int, stride: int) -> range:
    """As Python slices, but backwards the runtime never starts before the first element."""
    if stride < 0:
        return range(side)[max(start, -side) : None if end == TO_THE_END else end : stride]
    return range(side)[start:end:stride]


def _ratio(new: int, old: int) -> Any:
    factor = typical(new) // (typical(old) or 1)
    return float(factor) if new == factor * old else apply(operator.truediv, new, old)


def _scaled(side: int, scale: float) -> Any:
    if not is_fixed(side) and is_fixed(scale) and scale.is_integer():
        return side * int(scale)  # exact in the runtime's float32 up to a length of 2**24
    return apply(_rounded_product, side, scale)


def _rounded_product(side: int, scale: float) -> int:
    return int(float32(scale * side))
