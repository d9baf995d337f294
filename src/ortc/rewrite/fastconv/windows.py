"""Reading the operators that slide a window: convolutions and pooling."""

from ...types import ElementType
from .layers import Step, StepKind
from .operations import Convolve, Pool
from .reader import MAX_BORDER, MAX_CHANNELS, MAX_KERNEL, MAX_STRIDE, Reader, Unsupported, require
from .shapes import Pair, Shape


def convolution(node: Reader) -> Convolve:
    element, (outputs, inputs), kernel = _weights(node)
    stride = _stride(node)
    padding = Step(StepKind.ZEROS, *_pads(node, kernel, stride))
    shape = _result(node, outputs, kernel, stride, padding)
    parameters = element, node.input(1), _bias(node, element, inputs, outputs), inputs
    return Convolve(
        [node.source], shape, *parameters, kernel, stride, padding, kernel[0] * kernel[1]
    )


def transposed_convolution(node: Reader) -> Convolve:
    element, (inputs, outputs), kernel = _weights(node)
    stride = _stride(node)
    require(outputs * stride**2 <= MAX_CHANNELS)
    top, left, bottom, right = _transposed_crop(node, kernel, stride)
    # Each phase has a kernel of this size. Together they may be longer than the model's.
    rows, columns = -(-kernel[0] // stride), -(-kernel[1] // stride)
    crop = top, left, bottom + rows * stride - kernel[0], right + columns * stride - kernel[1]
    height = (node.shape.size[0] - 1) * stride + kernel[0] - top - bottom
    width = (node.shape.size[1] - 1) * stride + kernel[1] - left - right
    require(min(height, width) > 0 or not node.shape.exact)
    return Convolve(
        [node.source],
        Shape(outputs, (max(height, 1), max(width, 1)), node.shape.exact),
        element,
        weights=node.input(1),
        bias=_bias(node, element, inputs, outputs),
        channels=inputs,
        kernel=(rows, columns),
        stride=1,
        padding=Step(StepKind.ZEROS, rows - 1, columns - 1, rows - 1, columns - 1),
        taps=kernel[0] * kernel[1],
        transposed=True,
        upscale=stride,
        crop=crop,
    )


def pooling(node: Reader) -> Pool:
    rows, columns = node.integers("kernel_shape", count=2)
    kernel, stride = (rows, columns), _stride(node)
    require(0 < min(kernel) <= max(kernel) <= MAX_KERNEL)
    top, left, bottom, right = pads = _pads(node, kernel, stride)
    require(max(top, bottom) < rows and max(left, right) < columns)
    rounds_up = node.integer("ceil_mode", 0)
    if node.node.op_type == "AveragePool":
        counts_zeros = node.integer("count_include_pad", 0)
        require(not rounds_up and (counts_zeros or not any(pads)))
        padding = Step(StepKind.ZEROS, *pads)
    else:
        node.ignore("storage_order")
        if rounds_up:  # only where no window can begin past the picture
            require(bottom + stride <= rows and right + stride <= columns)
            require(all(entry.s in (b"", b"NOTSET") for entry in node.node.attribute))
            bottom, right = bottom + stride - 1, right + stride - 1
        # A window that reaches the padding holds the edge too, so its maximum stays the same.
        padding = Step(StepKind.EDGE, top, left, bottom, right)
    shape = _result(node, node.channels(), kernel, stride, padding)
    return Pool([node.source], shape, f"Fast{node.node.op_type}", kernel, stride, padding)


def _weights(node: Reader) -> tuple[ElementType, Pair, Pair]:
    """Their type, their first two dimensions and their last two."""
    weights = node.graph.stored(node.input(1))
    if not weights or weights.data_type not in (ElementType.FLOAT32, ElementType.FLOAT16):
        raise Unsupported
    require(len(weights.dims) == 4 and min(weights.dims) > 0 and node.integer("group", 1) == 1)
    first, second, rows, columns = weights.dims
    require(max(first, second) <= MAX_CHANNELS and max(rows, columns) <= MAX_KERNEL)
    require(node.integers("kernel_shape", [rows, columns]) == [rows, columns])
    return ElementType(weights.data_type), (first, second), (rows, columns)


def _bias(node: Reader, element: ElementType, inputs: int, outputs: int) -> str:
    require(node.shape.channels in (None, inputs))
    if name := node.input(2):
        bias = node.graph.stored(name)
        require(bias and bias.data_type == element and list(bias.dims) == [outputs])
    return name


def _stride(node: Reader) -> int:
    down, across = node.integers("strides", [1, 1], count=2)
    require(0 < down == across <= MAX_STRIDE and node.integers("dilations", [1, 1]) == [1, 1])
    return down


def _explicit_pads(node: Reader) -> tuple[str, list[int]]:
    mode, pads = node.word("auto_pad", "NOTSET"), node.integers("pads", [0] * 4, count=4)
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    require(0 <= min(pads) <= max(pads) <= MAX_BORDER and (mode == "NOTSET" or not any(pads)))
    return mode, pads


def _halves(total: int, mode: str) -> Pair:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return before, total - before


def _pads(node: Reader, kernel: Pair, stride: int) -> list[int]:
    """Top, left, bottom and right."""
    mode, pads = _explicit_pads(node)
    if not mode.startswith("SAME"):
        return pads
    for axis, side in enumerate(kernel):
        require(side >= stride)
        if node.shape.exact:
            total = side - 1 - (node.shape.size[axis] - 1) % stride
        else:  # then all sizes must agree on the padding in front; too much behind does no harm
            total = side - 1
            require(_halves(total, mode)[0] == _halves(side - stride, mode)[0])
        pads[axis], pads[axis + 2] = _halves(total, mode)
    return pads


def _transposed_crop(node: Reader, kernel: Pair, stride: int) -> list[int]:
    """What is cut from the top, left, bottom and right of the full result. Negative extends it."""
    mode, crop = _explicit_pads(node)
    extra, wanted = node.integers("output_padding", [0, 0], count=2), node.integers("output_shape")
    require(0 <= min(extra) <= max(extra) < stride)
    require(not wanted or (len(wanted) == 2 and node.shape.exact))
    for axis, side in enumerate(kernel):
        if wanted:
            total = (node.shape.size[axis] - 1) * stride + side + extra[axis] - wanted[axis]
            require(-stride < total <= MAX_BORDER)
            crop[axis], crop[axis + 2] = _halves(total, mode) if total > 0 else (0, total)
        elif mode.startswith("SAME"):
            require(side >= stride and not extra[axis])
            crop[axis], crop[axis + 2] = _halves(side - stride, mode)
        crop[axis + 2] -= extra[axis]
    return crop


def _result(node: Reader, channels: int, kernel: Pair, stride: int, padding: Step) -> Shape:
    height, width = padding.size_after(node.shape.size)
    require((height >= kernel[0] and width >= kernel[1]) or not node.shape.exact)
    size = max(height - kernel[0], 0) // stride + 1, max(width - kernel[1], 0) // stride + 1
    return Shape(channels, size, node.shape.exact)
