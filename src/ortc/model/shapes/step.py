"""One node with its inputs, and its settings read in the same way for every opset."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..nodes import Node, attribute, operator_of
from . import kinds
from .tensor import Dims, Tensor, float32


class Window(NamedTuple):
    """A kernel along one axis. `size` includes the gaps of a dilated one."""

    size: int
    stride: int
    pad_before: int
    pad_after: int


class Step:
    """A node and the shapes around it. Its methods raise ValueError for what cannot be known."""

    def __init__(self, node: Node, opset: int, tensors: Sequence[Tensor | None]) -> None:
        self.node, self.operator, self.opset = node, operator_of(node), opset
        self.outputs: list[Dims] = []
        self._tensors = tensors

    def has(self, index: int) -> bool:
        """Whether the node is given this optional input."""
        return index < len(self._tensors) and bool(self.node.input[index])

    def tensor(self, index: int) -> Tensor:
        if (tensor := self._tensors[index]) is None:
            raise ValueError(f"the shape of {self.node.input[index]!r} is unknown")
        return tensor

    @property
    def inputs(self) -> list[Dims]:
        """The shapes of all inputs. One that is left out has the shape ()."""
        return [self.tensor(index).shape for index in range(len(self._tensors))]

    @property
    def shape(self) -> Dims:
        """The shape of the first input."""
        return self.tensor(0).shape

    def setting(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def numbers(self, name: str, index: int) -> list[Any]:
        """A list that old opsets keep in the attribute `name`, and new ones in input `index`."""
        return list(self.tensor(index).values if self.has(index) else self.setting(name, []))

    def axis(self, default: int) -> int:
        return int(self.setting("axis", default)) % len(self.shape)

    def mixed_axes(self) -> list[int]:
        """The axes of the first input that a reduction, a product or a normalisation runs along."""
        rank, operator = len(self.shape), self.operator
        if operator in ("ArgMax", "ArgMin"):
            return [self.axis(0)]
        if operator in kinds.REDUCTIONS:
            unnamed = [] if self.setting("noop_with_empty_axes") else list(range(rank))
            return [axis % rank for axis in self.numbers("axes", 1)] or unnamed
        if operator in kinds.GLOBAL_POOLS:
            return list(range(2, rank))
        if operator == "CumSum":
            return [self.tensor(1).values[0] % rank]
        if operator in kinds.AXIS_NORMS:
            return list(range(self.axis(-1), rank))
        if operator in ("Softmax", "LogSoftmax") and self.opset < 13:
            return list(range(self.axis(1), rank))
        return [self.axis(-1)]

    @property
    def weights(self) -> Dims:
        """The shape of a product's second factor. In quantized ones, scales come before it."""
        return self.tensor(3 if self.node.op_type.startswith(("QLinear", "QGemm")) else 1).shape

    def permutation(self) -> list[int]:
        """For each axis of a Transpose's output, the axis of its input."""
        return list(self.setting("perm") or reversed(range(len(self.shape))))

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
            pads = self.setting("pads")
            return (pads[index], pads[index + len(pads) // 2]) if pads else (0, 0)
        less, more = total // 2, total - total // 2
        return (less, more) if self.setting("auto_pad") == "SAME_UPPER" else (more, less)

    def windows(self) -> list[Window]:
        """The windows of a convolution or a pool, for each axis after the channels."""
        same = self.setting("auto_pad", "").startswith("SAME")
        windows = []
        for index, (side, size, stride) in enumerate(self._kernel()):
            total = max(0, (side - 1) // stride * stride + size - side) if same else None
            windows.append(Window(size, stride, *self._padding(index, total)))
        return windows

    def transposed_windows(self) -> list[Window]:
        """Those of a ConvTranspose. Its padding is cut off, and may be negative at the end."""
        same = self.setting("auto_pad", "").startswith("SAME")
        kernel, wanted = self._kernel(), self.setting("output_shape")
        extras = self.setting("output_padding") or [0] * len(kernel)
        windows = []
        for index, (side, size, stride) in enumerate(kernel):
            natural, extra, total = (side - 1) * stride + size, extras[index], None
            if wanted:
                extra = max(extra, wanted[index - len(kernel)] - natural)
                total = natural + extra - wanted[index - len(kernel)]
            elif same:
                total = max(0, natural + extra - side * stride)
            before, after = self._padding(index, total)
            windows.append(Window(size, stride, before, after - extra))
        return windows

    def cuts(self) -> list[range]:
        """For each axis, the indices that a Slice, Crop or Pad takes. Padding lies outside."""
        shape = self.shape
        taken = [range(side) for side in shape]
        if self.operator == "Slice":
            starts, ends = self.numbers("starts", 1), self.numbers("ends", 2)
            axes = self.numbers("axes", 3) or range(len(starts))
            strides = self.numbers("steps", 4) or [1] * len(starts)
            for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
                taken[axis] = taken[axis][start:end:stride]
        elif self.operator == "Pad":
            pads, axes = self.numbers("pads", 1), self.numbers("axes", 3) or range(len(shape))
            for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
                taken[axis] = range(-before, shape[axis] + after)
        else:
            left, top, right, bottom = self.setting("border")
            rest = shape[2] - top - bottom, shape[3] - left - right
            height, width = self.setting("scale") or rest
            taken[2:] = range(top, top + height), range(left, left + width)
        return taken

    def resizing(self) -> tuple[list[float], list[int]]:
        """For each axis of a Resize or an Upsample, the scale and the new length."""
        if (
            self.setting("keep_aspect_ratio_policy", "stretch") != "stretch"
            or self.setting("coordinate_transformation_mode") == "tf_crop_and_resize"
        ):
            raise ValueError("the Resize does more than scale each axis")
        shape = self.shape
        scales, sides = [1.0] * len(shape), list(shape)
        axes = self.setting("axes") or range(len(shape))
        if sizes := self.numbers("sizes", 3):
            for axis, size in zip(axes, sizes, strict=True):
                scales[axis], sides[axis] = size / shape[axis], size
        else:
            given = self.numbers("scales", 1 if self.opset < 11 else 2)
            for axis, scale in zip(axes, given, strict=True):
                scales[axis], sides[axis] = scale, int(float32(scale * shape[axis]))
        return scales, sides
