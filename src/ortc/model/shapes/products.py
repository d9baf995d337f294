"""Rules for the operators that sum products, which is where a network's work is, and pooling."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from .step import Rule, Step, Tensor, broadcast, for_each

# It gives the node's outputs, and its multiply-adds.
CountingRule: TypeAlias = Callable[[Step], tuple[list[Tensor], int]]


def _second(step: Step) -> Sequence[int]:
    """The second factor's shape. In quantized operators, the first one's scale comes before."""
    return step[3 if step.node.op_type.startswith(("QLinear", "QGemm")) else 1].shape


def _windows(step: Step, kernel: Sequence[int]) -> Iterator[tuple[int, int, int, int]]:
    """For each spatial axis: its size, the window's reach, the stride, and the pads' sum."""
    rank = len(kernel)
    strides, dilations = step.get("strides") or [1] * rank, step.get("dilations") or [1] * rank
    pads = step.get("pads") or [0] * 2 * rank
    for axis, (size, taps) in enumerate(zip(step[0].shape[2:], kernel, strict=True)):
        yield size, (taps - 1) * dilations[axis] + 1, strides[axis], pads[axis] + pads[axis + rank]


def _window_counts(step: Step, kernel: Sequence[int]) -> Iterator[int]:
    for axis, (size, reach, stride, pads) in enumerate(_windows(step, kernel)):
        if step.get("auto_pad", "").startswith("SAME"):
            yield -(-size // stride)
        elif step.get("ceil_mode"):  # but no window starts in the last pad
            first_pad = step.get("pads")[axis] if pads else 0
            yield min(-(-(size + pads - reach) // stride) + 1, -(-(size + first_pad) // stride))
        else:
            yield (size + pads - reach) // stride + 1


def _pool(step: Step) -> list[Tensor]:
    return [Tensor([*step[0].shape[:2], *_window_counts(step, step.get("kernel_shape"))])] * 2


def _global_pool(step: Step) -> Tensor:
    if step.get("channels_last"):
        raise LookupError
    return Tensor([size if axis < 2 else 1 for axis, size in enumerate(step[0].shape)])


def _convolution(step: Step) -> tuple[list[Tensor], int]:
    filters, channels, *kernel = _second(step)
    shape = [step[0].shape[0], filters, *_window_counts(step, kernel)]
    return [Tensor(shape)], math.prod(shape) * channels * math.prod(kernel)


def _transposed_convolution(step: Step) -> tuple[list[Tensor], int]:
    _, filters, *kernel = step[1].shape
    extra = step.get("output_padding") or [0] * len(kernel)
    is_same = step.get("auto_pad", "").startswith("SAME")
    sizes = step.get("output_shape", [])[-len(kernel) :] or [
        size * stride if is_same else (size - 1) * stride + reach - pads + more
        for (size, reach, stride, pads), more in zip(_windows(step, kernel), extra, strict=True)
    ]
    shape = [step[0].shape[0], filters * step.get("group", 1), *sizes]
    return [Tensor(shape)], math.prod(step[0].shape) * filters * math.prod(kernel)


def _matrix_product(step: Step) -> tuple[list[Tensor], int]:
    if step.get("transBatchA") or step.get("transBatchB"):
        raise LookupError
    a, b = list(step[0].shape), list(_second(step))
    for shape, flag in (a, "transA"), (b, "transB"):
        if step.get(flag):
            shape[-2:] = shape[-2:][::-1]
    columns = b[-1:] if len(b) > 1 else []
    shape = [*broadcast([a[:-2], b[:-2]]), *a[-2:-1], *columns]
    return [Tensor(shape)], math.prod(shape) * a[-1]


def _packed_product(step: Step) -> tuple[list[Tensor], int]:
    columns = step.get("N")
    return [Tensor([*step[0].shape[:-1], columns])], math.prod(step[0].shape) * columns


def _einsum(step: Step) -> tuple[list[Tensor], int]:
    terms, arrow, result = step.get("equation").replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    batch: Sequence[int] = []
    for term, (shape, _) in zip(terms.split(","), step.inputs(), strict=True):
        before, _dots, after = term.partition("...")
        start, stop = len(before), len(shape) - len(after)
        batch = broadcast([batch, shape[start:stop]])
        for letter, size in zip(before + after, [*shape[:start], *shape[stop:]], strict=True):
            sizes[letter] = max(size, sizes.get(letter, 0))
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in sizes if terms.count(letter) == 1))
    before, dots, after = result.partition("...")
    shape = [*(sizes[c] for c in before), *(batch if dots else []), *(sizes[c] for c in after)]
    if terms.count(",") > 1:  # the work depends on the order in which the runtime pairs them
        raise LookupError
    return [Tensor(shape)], math.prod([*batch, *sizes.values()]) * terms.count(",")


def _recurrent(step: Step) -> tuple[list[Tensor], int]:
    """Each weight is used once for each item of each sequence."""
    (outer, inner, _), weights, hidden = step[0].shape, step[1].shape, step.get("hidden_size")
    directions = weights[0]
    if step.get("layout"):
        states, last = [outer, inner, directions, hidden], [outer, directions, hidden]
    else:
        states, last = [outer, directions, inner, hidden], [directions, inner, hidden]
    work = outer * inner * (math.prod(weights) + math.prod(step[2].shape))
    return [Tensor(states), Tensor(last), Tensor(last)], work


def _attention(step: Step) -> tuple[list[Tensor], int]:
    """Every query meets every key and value, also where a mask hides them."""
    query, key, value = (step[position].shape for position in range(3))
    past_key = {"Attention": 4, "GroupQueryAttention": 3, "MultiHeadAttention": 6}[
        step.node.op_type
    ]
    length = key[-2] + (step[past_key].shape[-2] if step.has(past_key) else 0)
    shape = [*query[:-1], value[-1] * query[-1] // key[-1]]
    return [Tensor(shape)], length * (math.prod(query) + math.prod(shape))


def _projected_attention(step: Step) -> tuple[list[Tensor], int]:
    """Attention that makes its queries, keys and values from one matrix."""
    (batch, length, _), weights = step[0].shape, step[1].shape
    queries, _, values = step.get("qkv_hidden_sizes", [weights[1] // 3] * 3)
    seen = length + (step[4].shape[-2] if step.has(4) else 0)
    work = batch * length * (math.prod(weights) + seen * (queries + values))
    return [Tensor([batch, length, values])], work


RULES: dict[str, Rule] = {
    **for_each("AveragePool LpPool MaxPool", _pool),
    **for_each(
        "GlobalAveragePool GlobalLpPool GlobalMaxPool ms.QLinearGlobalAveragePool", _global_pool
    ),
}
_MATRIX_PRODUCTS = """
    Gemm MatMul MatMulInteger QLinearMatMul ms.DynamicQuantizeMatMul ms.FusedGemm ms.FusedMatMul
    ms.MatMulIntegerToFloat ms.QGemm
"""
COUNTING_RULES: dict[str, CountingRule] = {
    **for_each("Conv ConvInteger QLinearConv ms.FusedConv", _convolution),
    **for_each("ConvTranspose", _transposed_convolution),
    **for_each(_MATRIX_PRODUCTS, _matrix_product),
    **for_each("ms.MatMulNBits ms.MatMulBnb4", _packed_product),
    **for_each("Einsum", _einsum),
    **for_each("GRU LSTM RNN ms.DynamicQuantizeLSTM", _recurrent),
    **for_each("Attention ms.GroupQueryAttention ms.MultiHeadAttention", _attention),
    **for_each("ms.Attention", _projected_attention),
}
