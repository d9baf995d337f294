"""Output shapes for further operators, on the assumption that their inputs fit."""

from . import kinds
from .rules import Rule, matrix_product
from .step import Step
from .tensor import Dims, broadcast

MATRIX_PRODUCTS = kinds.names("""
    QLinearMatMul com.microsoft.DynamicQuantizeMatMul com.microsoft.FusedGemm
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
_SAME_SHAPE = kinds.names("""
    Acosh Asinh Atanh Bernoulli BitwiseNot EyeLike Hardmax ReverseSequence RotaryEmbedding Scatter
    ScatterElements ScatterND SimplifiedLayerNormalization Trilu com.microsoft.GroupNorm
    com.microsoft.QLinearSoftmax com.microsoft.RotaryEmbedding
""")
_BITWISE = kinds.names("BitShift BitwiseAnd BitwiseOr BitwiseXor")
_GLOBAL_POOLS = kinds.names("GlobalLpPool com.microsoft.QLinearGlobalAveragePool")
_SKIP_NORMS = kinds.names(
    "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization"
)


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


def _global_pool(step: Step) -> Dims:
    ones = (1,) * (len(step.shape) - 2)
    if step.setting("channels_last"):
        return (step.shape[0], *ones, step.shape[-1])
    return (*step.shape[:2], *ones)


def _skip_normalization(step: Step) -> list[Dims]:
    """The result, its mean, its inverse deviation, and the sum before normalization."""
    statistic = (*step.shape[:-1], 1)
    return [step.shape, statistic, statistic, step.shape]


def _gather_nd(step: Step) -> Dims:
    *outer, depth = step.tensor(1).shape
    return (*outer, *step.shape[step.setting("batch_dims", 0) + depth :])


def _top_k(step: Step) -> list[Dims]:
    sides = list(step.shape)
    sides[step.axis(-1)] = step.tensor(1).values[0] if step.has(1) else step.setting("k")
    return [tuple(sides)] * 2


LOOSE_RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME_SHAPE, lambda step: step.shape),
    **dict.fromkeys(_BITWISE, lambda step: broadcast(*step.inputs)),
    **dict.fromkeys(_GLOBAL_POOLS, _global_pool),
    **dict.fromkeys(_SKIP_NORMS, _skip_normalization),
    **dict.fromkeys(MATRIX_PRODUCTS, matrix_product),
    **dict.fromkeys(PACKED_PRODUCTS, lambda step: (*step.shape[:-1], step.setting("N"))),
    **dict.fromkeys(RECURRENT, _recurrent),
    **dict.fromkeys(PAST_KEYS, _attention),
    **dict.fromkeys(["RandomNormal", "RandomUniform"], lambda step: tuple(step.setting("shape"))),
    "Einsum": _einsum,
    "GatherElements": lambda step: step.tensor(1).shape,
    "GatherND": _gather_nd,
    "GridSample": lambda step: (*step.shape[:2], *step.tensor(1).shape[1:-1]),
    "TopK": _top_k,
    "com.microsoft.Attention": lambda step: (*step.shape[:2], projection_widths(step)[2]),
}
