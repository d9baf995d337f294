"""Reading the operators that weigh channels or slide a window: products, convolutions, pooling."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from ...model.shapes import Step, typical
from ...model.shapes.free import is_fixed
from .forms import NCHW, Held
from .limits import MAX_BORDER, MAX_CHANNELS, MAX_DILATION, MAX_KERNEL, MAX_STRIDE, require
from .pictures import Convolved, Extent, Joined, Move, Moved, Pair, Picture, Pooled, Window
from .pointwise import affine, combined
from .reader import FLOATS, Reader, moved_extent, reads
from .statistics import mean_of

_WINDOW = "auto_pad dilations kernel_shape pads strides"
_MANY_CHANNELS = 8  # enough to fill a vector
_DEEP_CHANNELS, _DEEP_SIDE = 128, 32  # with so many channels, a free side tends to be this short
_WIDE_GAP, _LEAST_SHARE_INSIDE = 4, 0.6  # the runtime skips padding, and is then the faster
# Larger matrices gain nothing, and are slow to transpose. For one pixel, the runtime is the faster.
_MOST_PRODUCT_WEIGHTS, _MOST_PIXEL_WEIGHTS = 2**20, 2**16
_MOST_HEAD_WEIGHTS = 2**19  # of a convolution to one pixel; more than any squeeze-and-excitation


def _pair_within(values: Iterable[int], low: int, high: int) -> Pair:
    rows, columns = values
    require(low <= min(rows, columns) and max(rows, columns) <= high)
    return rows, columns


def _window(step: Step, kernel: Iterable[int]) -> Window:
    window = Window(
        _pair_within(kernel, 1, MAX_KERNEL),
        _pair_within(step.setting("strides", (1, 1)), 1, MAX_STRIDE),
        _pair_within(step.setting("dilations", (1, 1)), 1, MAX_DILATION),
    )
    require(tuple(step.setting("kernel_shape", window.kernel)) == window.kernel)
    mode, pads = step.setting("auto_pad", "NOTSET"), step.setting("pads", [0] * 4)
    require(mode == "NOTSET" or (mode in ("VALID", "SAME_UPPER", "SAME_LOWER") and not any(pads)))
    if mode.startswith("SAME"):
        # Releases differ in whether padding of less than -1 crops.
        spare = (stride - size for size, stride in zip(window.kernel, window.stride, strict=True))
        require(window.dilation == (1, 1) and max(spare) <= 1)
        return window._replace(padding=mode.lower())
    return window._replace(
        dilation=(1, 1) if window.kernel == (1, 1) else window.dilation,
        before=_pair_within(pads[:2], 0, MAX_BORDER),
        after=_pair_within(pads[2:], 0, MAX_BORDER),
    )


def _weights(reader: Reader, step: Step) -> str:
    name = reader.origin(step.node.input[1], "Identity")
    require(reader.graph.stored(name) and step.tensor(1).element in FLOATS)
    require(min(step.weights) > 0 and max(step.weights) <= MAX_CHANNELS)
    return name


def _with_bias(reader: Reader, step: Step, x: Picture) -> Picture:
    return affine(x, 1, reader.vector(step, 2, x.channels)) if step.has(2) else x


def _pairwise_sums(first: Pair, second: Pair) -> Pair:
    return first[0] + second[0], first[1] + second[1]


@reads("Conv", f"{_WINDOW} group")
def _convolution(reader: Reader, step: Step) -> Held:
    weights, (outputs, inputs, *kernel) = _weights(reader, step), step.weights
    window, groups = _window(step, kernel), step.setting("group", 1)
    require(groups > 0 and outputs % groups == 0)
    x = reader.picture(step, 0, NCHW, inputs * groups)
    extent = moved_extent(x, step)
    require(extent[1:] != (1, 1) or math.prod(step.weights) <= _MOST_HEAD_WEIGHTS)
    if isinstance(x, Moved) and x.move.adds_zeros and window.padding == "explicit":
        before, after = (
            _pairwise_sums(window.before, x.move.before),
            _pairwise_sums(window.after, x.move.after),
        )
        x, window = x.inputs[0], window._replace(before=before, after=after)
    if groups == 1 and max(window.dilation) >= _WIDE_GAP:
        require(_share_inside(window, x) > _LEAST_SHARE_INSIDE)
    parts = x.inputs if isinstance(x, Joined) else [x]
    enlarged = [part for part in parts if _is_enlarged(part) and outputs <= part.channels]
    if enlarged and window == Window() and groups == 1:
        y = _ahead_of_resizing(parts, enlarged, np.asarray(reader.graph.constant(weights)), extent)
    elif outputs == 1 and inputs >= _MANY_CHANNELS and window.kernel != (1, 1):
        # A vector of outputs would be nearly empty, so each input is weighed by itself.
        alone = np.asarray(reader.graph.constant(weights)).swapaxes(0, 1)
        y = Convolved(x, alone, inputs, extent, window, inputs)
        y = Convolved(y, np.ones((1, inputs, 1, 1)), 1)
    else:
        y = Convolved(x, weights, outputs, extent, window, groups)
    y.follows_convolution = True
    return Held.of(_with_bias(reader, step, y), NCHW)


def _share_inside(window: Window, x: Picture) -> float:
    """Of the taps that don't fall on padding, if that keeps the size."""
    share = 1.0
    for side, taps, gap in zip(x.extent[1:], window.kernel, window.dilation, strict=True):
        is_deep = x.channels >= _DEEP_CHANNELS and not is_fixed(side)
        length = min(typical(side), _DEEP_SIDE) if is_deep else typical(side)
        outside = (min(1, abs(tap - taps // 2) * gap / length) for tap in range(taps))
        share *= 1 - sum(outside) / taps
    return share


def _is_enlarged(x: Picture) -> bool:
    if not (isinstance(x, Moved) and x.move.resizes):
        return False
    before, after = (math.prod(map(typical, own.extent)) for own in (x.inputs[0], x))
    return 2 * before <= after


def _ahead_of_resizing(
    parts: Sequence[Picture], enlarged: list[Picture], weights: np.ndarray, extent: Extent
) -> Picture:
    """A product of single pixels gives the same result from the fewer that were resized."""
    owners = np.repeat(range(len(parts)), [part.channels for part in parts])
    terms: list[Picture] = []
    if others := [index for index, part in enumerate(parts) if part not in enlarged]:
        joined = Joined([parts[index] for index in others], extent)
        terms.append(Convolved(joined, weights[:, np.isin(owners, others)], len(weights)))
    for index, part in enumerate(parts):
        if isinstance(part, Moved) and part in enlarged:
            small = Convolved(part.inputs[0], weights[:, owners == index], len(weights))
            terms.append(Moved(small, part.move, part.extent))
    return reduce(lambda a, b: combined("add", a, b, extent), terms)


@reads("ConvTranspose", f"{_WINDOW} group output_padding output_shape")
def _transposed_convolution(reader: Reader, step: Step) -> Held:
    """Output `stride * i + phase` takes input `i - t` through tap `stride * t + phase`."""
    name, (inputs, outputs, *kernel) = _weights(reader, step), step.weights
    given = _window(step, kernel)
    stride = given.stride[0]
    require(
        given.stride[1] == stride and given.dilation == (1, 1) and step.setting("group", 1) == 1
    )
    require(outputs * stride**2 <= MAX_CHANNELS)
    _pair_within(step.setting("output_padding", (0, 0)), 0, stride - 1)
    if given.padding != "explicit" and not step.setting("output_shape"):
        require(min(kernel) >= stride and not any(step.setting("output_padding", ())))
    x = reader.picture(step, 0, NCHW, inputs)

    taps, pads, crops, sides = [], [], [], []
    for side, (size, _, before, after) in zip(x.extent[1:], step.transposed_windows(), strict=True):
        require(
            is_fixed(before, after) and 0 <= before <= MAX_BORDER and -stride < after <= MAX_BORDER
        )
        taps.append(count := -(-size // stride))
        cuts = before, after + count * stride - size  # the phases may be longer than the kernel
        spared = [min(cut // stride, count - 1) for cut in cuts]  # pixels that need no padding
        pads.append([count - 1 - pixels for pixels in spared])
        crops.append([pixels * stride - cut for cut, pixels in zip(cuts, spared, strict=True)])
        sides.append((side + count - 1 - sum(spared)) * stride)

    cells = math.prod(typical(side) // stride for side in sides)
    require(math.prod(map(typical, x.extent[1:])) > cells * _LEAST_SHARE_INSIDE / 2)

    rows, columns = taps
    padded = np.zeros((inputs, outputs, rows * stride, columns * stride), np.float32)
    padded[:, :, : kernel[0], : kernel[1]] = reader.graph.constant(name)
    phases = padded.reshape(inputs, outputs, rows, stride, columns, stride)[:, :, ::-1, :, ::-1]
    weights = phases.transpose(3, 5, 1, 0, 2, 4).reshape(-1, inputs, rows, columns)
    window = Window((rows, columns), (1, 1), (1, 1), "explicit", *_before_and_after(pads))
    y = Convolved(x, weights, outputs, (x.extent[0], sides[0], sides[1]), window, upscale=stride)
    y.follows_convolution = True
    cropped = Moved(y, Move("zeros", *_before_and_after(crops)), moved_extent(x, step))
    return Held.of(_with_bias(reader, step, cropped), NCHW)


def _before_and_after(axes: list[list[int]]) -> tuple[Pair, Pair]:
    (top, bottom), (left, right) = axes
    return (top, left), (bottom, right)


@reads("MatMul Gemm", "transB alpha beta")
def _product(reader: Reader, step: Step) -> Held:
    """Along the channels, it is a convolution of single pixels."""
    require(reader.follows_convolution(step.node.input[0]) and len(step.weights) == 2)
    require(step.setting("alpha", 1) == step.setting("beta", 1) == 1)
    x, roles = reader.held[step.node.input[0]].picture, reader.held[step.node.input[0]].roles
    require(
        math.prod(step.weights) <= (_MOST_PIXEL_WEIGHTS if x.is_pixel else _MOST_PRODUCT_WEIGHTS)
    )
    require(roles and roles[-1] in ("", "C") and "C" not in roles[:-1])
    weights = np.asarray(reader.graph.constant(_weights(reader, step)))
    weights = weights if step.setting("transB") else weights.T
    require(weights.shape[1] == x.channels)
    y = Convolved(x, weights[..., None, None], len(weights))
    return Held.of(_with_bias(reader, step, y), (*(roles or ())[:-1], "C"))


@reads("MaxPool AveragePool", f"{_WINDOW} ceil_mode count_include_pad storage_order")
def _pooling(reader: Reader, step: Step) -> Held:
    x, kernel = reader.picture(step, 0, NCHW), step.setting("kernel_shape")
    averages, windows = step.operator == "AveragePool", step.windows()
    require(step.setting("dilations", [1, 1]) == [1, 1])
    if averages and tuple(kernel) == x.extent[1:] and all(own[2:] == (0, 0) for own in windows):
        return Held.of(mean_of(x), NCHW)
    require(x.channels >= _MANY_CHANNELS or math.prod(kernel) <= 9)  # or vectors are nearly empty
    window = _window(step, kernel)._replace(
        rounds_up=bool(step.setting("ceil_mode")),
        counts_padding=bool(step.setting("count_include_pad")),
    )
    for side, size, stride, *pads in zip(
        x.extent[1:], kernel, window.stride, window.before, window.after, strict=True
    ):
        require(max(pads) < size and (window.padding == "explicit" or size >= stride))
        # For a window larger than the padded input, the runtime's divisor depends on its optimiser.
        if window.counts_padding and window.padding == "explicit" and step.opset >= 19:
            require((side if is_fixed(side) else 1) + sum(pads) >= size or stride == 1)
    if window.rounds_up:  # releases differ in how they count a window that passes the end
        require(step.setting("auto_pad", "NOTSET") == "NOTSET" and not window.counts_padding)
    method = "average" if averages else "maximum"
    return Held.of(Pooled(x, method, window, moved_extent(x, step)), NCHW)
