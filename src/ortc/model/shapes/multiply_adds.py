"""The multiply-adds of the operators that sum products, which is where a network's work is."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

from ..nodes import operator_of, subgraphs
from . import kinds
from .free import is_fixed
from .known import NO_ANSWER
from .products import (
    MATRIX_PRODUCTS,
    PACKED_PRODUCTS,
    PAST_KEYS,
    RECURRENT,
    einsum_sizes,
    factors,
    projection_widths,
)
from .rules import RULES
from .step import Step


def _results(step: Step) -> int:
    return math.prod(step.outputs[0])


def _einsum(step: Step) -> int:
    if len(step.inputs) > 2:
        raise ValueError("the work depends on the order in which the runtime pairs the inputs")
    return math.prod(map(math.prod, einsum_sizes(step).values())) * (len(step.inputs) - 1)


def _recurrent(step: Step) -> int:
    """Each weight is used once for each item of each sequence."""
    return math.prod(step.shape[:2]) * (math.prod(step.weights) + math.prod(step.tensor(2).shape))


def _past_length(step: Step, index: int) -> int:
    return step.tensor(index).shape[-2] if step.has(index) else 0


def _attention(step: Step) -> int:
    """Every query meets every key and value, also where a mask hides them."""
    keys = step.tensor(1).shape[-2] + _past_length(step, PAST_KEYS[step.operator])
    return keys * (math.prod(step.shape) + _results(step))


def _projected_attention(step: Step) -> int:
    (batch, length, _), (queries, _, values) = step.shape, projection_widths(step)
    keys = length + _past_length(step, 4)
    return batch * length * (math.prod(step.weights) + keys * (queries + values))


_WORK: dict[str, Callable[[Step], int]] = {
    **dict.fromkeys(kinds.CONVOLUTIONS, lambda step: _results(step) * math.prod(step.weights[1:])),
    **dict.fromkeys(MATRIX_PRODUCTS, lambda step: _results(step) * factors(step)[0][-1]),
    **dict.fromkeys(PACKED_PRODUCTS, lambda step: _results(step) * step.shape[-1]),
    **dict.fromkeys(RECURRENT, _recurrent),
    **dict.fromkeys(PAST_KEYS, _attention),
    "ConvTranspose": lambda step: math.prod(step.shape) * math.prod(step.weights[1:]),
    "Einsum": _einsum,
    "com.microsoft.Attention": _projected_attention,
}


def multiply_adds(step: Step) -> int | None:
    """None if the node may have some, and they cannot be counted."""
    if step.branch is not None:
        counts = list(map(multiply_adds, step.branch))
        return None if None in counts else sum(filter(None, counts))
    with suppress(*NO_ANSWER):  # which a node without a rule raises too
        if step.outputs and is_fixed(count := _WORK[step.operator](step)):
            return count
    inside = (operator_of(inner) for body in subgraphs(step.node) for inner in body.node)
    return None if any(map(may_sum_products, [step.operator, *inside])) else 0


def may_sum_products(operator: str) -> bool:
    """Whether the operator has multiply-adds, as far as is known. One from elsewhere may."""
    is_foreign = "." in operator.removeprefix("ai.onnx.ml.") and operator not in RULES
    is_of_the_family = re.search(r"Conv|MatMul|Attention|DFT|STFT|ml\.Linear|ml\.SVM", operator)
    return operator in _WORK or is_foreign or bool(is_of_the_family)
