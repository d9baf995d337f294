"""Applying the rules to a graph, node by node."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import NamedTuple

from ...types import TensorType
from ..contents import inputs, value_info
from ..nodes import Node, names_read, operator_of, subgraphs
from ..proto import pb
from . import arithmetic, movement, products
from .products import COUNTING_RULES
from .step import Step, Tensor, stored

_RULES = {**arithmetic.RULES, **movement.RULES, **products.RULES}
# A rule meets unknown inputs, and whatever a damaged model holds in place of its attributes.
_NO_ANSWER = LookupError, ValueError, TypeError, AttributeError, ArithmeticError


class Inference(NamedTuple):
    """The tensors whose shapes are known, and each node with its multiply-adds if those are."""

    tensors: Mapping[str, Tensor]
    nodes: list[tuple[Node, int | None]]


def infer(model: pb.ModelProto, input_shapes: Mapping[str, Sequence[int]]) -> Inference:
    """Where no rule applies, a fixed shape that the model declares is taken at its word."""
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)
    fed = (value.name for value in inputs(model.graph) if isinstance(value.type, TensorType))
    tensors = {name: Tensor(input_shapes[name]) for name in fed if name in input_shapes}
    return Inference(tensors, _walk(model.graph, tensors, opset))


def may_sum_products(operator: str) -> bool:
    """Whether the operator has multiply-adds, as far as is known. One from elsewhere may."""
    is_foreign = "." in operator and operator not in _RULES
    is_of_the_family = re.search("Conv|MatMul|Attention|DFT|STFT", operator)
    return operator in COUNTING_RULES or is_foreign or bool(is_of_the_family)


def _walk(
    graph: pb.GraphProto, tensors: MutableMapping[str, Tensor], opset: int
) -> list[tuple[Node, int | None]]:
    tensors.update((tensor.name, stored(tensor)) for tensor in graph.initializer)
    tensors.update((s.values.name, Tensor(tuple(s.dims))) for s in graph.sparse_initializer)
    declared = {value.name: value for value in [*graph.value_info, *graph.output]}
    nodes = []
    for node in _in_order(graph.node):
        outputs, work = _apply(node, tensors, opset)
        nodes.append((node, work))
        for position, name in enumerate(node.output):
            if position < len(outputs):
                tensors[name] = outputs[position]
            elif name in declared:
                shape = value_info(declared[name]).shape
                sizes = [size for size in shape or () if isinstance(size, int)]
                if shape is not None and len(sizes) == len(shape):
                    tensors[name] = Tensor(sizes)
    return nodes


def _apply(
    node: Node, tensors: MutableMapping[str, Tensor], opset: int
) -> tuple[list[Tensor], int | None]:
    operator = operator_of(node)
    step = Step(node, [tensors.get(name) if name else None for name in node.input], opset)
    work: int | None = 0
    try:
        if operator == "If":
            outputs, work = _take_branch(step, tensors)
        elif operator in COUNTING_RULES:
            outputs, work = COUNTING_RULES[operator](step)
        else:
            made = _RULES[operator](step)
            outputs = [made] if isinstance(made, Tensor) else made
        if all(map(_is_possible, outputs)):
            return outputs, work
    except _NO_ANSWER:
        pass
    inside = (operator_of(inner) for body in subgraphs(node) for inner in body.node)
    return [], None if any(map(may_sum_products, [operator, *inside])) else 0


def _is_possible(tensor: Tensor) -> bool:
    sizes = tensor.shape
    return len(sizes) <= 64 and all(isinstance(size, int) and 0 <= size < 2**63 for size in sizes)


def _take_branch(step: Step, outer: MutableMapping[str, Tensor]) -> tuple[list[Tensor], int | None]:
    branches = {entry.name: entry.g for entry in step.node.attribute}
    branch = branches["then_branch" if step.values(0)[0] else "else_branch"]
    tensors = ChainMap({}, outer)
    counts = [work for _, work in _walk(branch, tensors, step.opset)]
    total = None if None in counts else sum(filter(None, counts))
    return [tensors[value.name] for value in branch.output], total


def _in_order(nodes: Iterable[Node]) -> Iterator[Node]:
    """As in the file, but a node waits for its inputs: converters append nodes out of order."""
    nodes = list(nodes)
    unmade = {name for node in nodes for name in node.output if name}
    waiting: dict[str, list[tuple[Node, list[str]]]] = defaultdict(list)
    for first in nodes:
        ready = [(first, names_read(first))]
        while ready:
            node, needs = ready.pop()
            while needs and needs[-1] not in unmade:
                needs.pop()
            if needs:
                waiting[needs[-1]].append((node, needs))
                continue
            yield node
            for name in node.output:
                unmade.discard(name)
                ready += reversed(waiting.pop(name, []))
    yield from (node for circle in waiting.values() for node, _ in circle)
