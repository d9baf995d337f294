"""Output shapes for the operators that sum products: matrices, attention and recurrent layers."""

from collections.abc import Callable

from . import kinds
from .free import differ
from .known import Dims, Misfit, broadcast
from .step import Step

MATRIX_PRODUCTS = kinds.PRODUCTS | kinds.names("""
    Gemm QLinearMatMul com.microsoft.DynamicQuantizeMatMul com.microsoft.FusedGemm
    com.microsoft.FusedMatMul com.microsoft.MatMulIntegerToFloat com.microsoft.QGemm
""")
PACKED_PRODUCTS = kinds.names("com.microsoft.MatMulBnb4 com.microsoft.MatMulNBits")
RECURRENT = kinds.names("GRU LSTM RNN com.microsoft.DynamicQuantizeLSTM")
# For each kind of attention, the input that holds the keys of earlier runs.
PAST_KEYS = {
    "Attention": 4,
    "com.microsoft.GroupQueryAttention": 3,
    "com.microsoft.MultiHeadAttention": 6,
}


def factors(step: Step) -> tuple[Dims, Dims]:
    """The shapes of a matrix product's factors, after it has transposed them."""
    if step.setting("transBatchA") or step.setting("transBatchB"):
        raise ValueError("the batch axes are transposed")
    left, right = (
        (*shape[:-2], *shape[:-3:-1]) if step.setting(flag) else shape
        for shape, flag in [(step.shape, "transA"), (step.weights, "transB")]
    )
    return left, right


def _matrix_product(step: Step) -> Dims:
    left, right = factors(step)
    if differ(left[-1], right[-min(2, len(right))]):
        raise Misfit(f"{left} cannot be multiplied by {right}")
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


def einsum_sizes(step: Step) -> dict[str, Dims]:
    """The length of each letter in an Einsum's equation, and the shape that "." stands for."""
    terms = step.setting("equation").replace(" ", "").replace("...", ".").partition("->")[0]
    sizes: dict[str, Dims] = {}
    for term, shape in zip(terms.split(","), step.inputs, strict=True):
        dotted = len(shape) - len(term) + 1
        for letter in term:
            count = dotted if letter == "." else 1
            sizes[letter], shape = broadcast(sizes.get(letter, ()), shape[:count]), shape[count:]
    return sizes


def _einsum(step: Step) -> Dims:
    terms, arrow, result = step.setting("equation").replace("...", ".").partition("->")
    sizes = einsum_sizes(step)
    if not arrow:
        result = sorted(letter for letter in sizes if letter == "." or terms.count(letter) == 1)
    return tuple(side for letter in result for side in sizes.get(letter, ()))


def _recurrent(step: Step) -> list[Dims]:
    (outer, inner, _), directions, hidden = step.shape, step.weights[0], step.setting("hidden_size")
    if step.setting("layout"):
        return [(outer, inner, directions, hidden), *[(outer, directions, hidden)] * 2]
    return [(outer, directions, inner, hidden), *[(directions, inner, hidden)] * 2]


def _attention(step: Step) -> Dims:
    query, key, value = (step.tensor(index).shape for index in range(3))
    return (*query[:-1], value[-1] * query[-1] // key[-1])


def projection_widths(step: Step) -> list[int]:
    """Of the queries, keys and values, for attention that makes them from one matrix."""
    return list(step.setting("qkv_hidden_sizes") or [step.weights[1] // 3] * 3)


RULES: dict[str, Callable[[Step], Dims | list[Dims]]] = {
    **dict.fromkeys(MATRIX_PRODUCTS, _matrix_product),
    **dict.fromkeys(PACKED_PRODUCTS, lambda step: (*step.shape[:-1], step.setting("N"))),
    **dict.fromkeys(RECURRENT, _recurrent),
    **dict.fromkeys(PAST_KEYS, _attention),
    "Einsum": _einsum,
    "com.microsoft.Attention": lambda step: (*step.shape[:2], projection_widths(step)[2]),
}
