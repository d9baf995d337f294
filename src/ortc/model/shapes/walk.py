"""Applying the rules to a model node by node, and passing over what they cannot tell."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...types import TensorType
from ..contents import inputs, value_info
from ..nodes import Node, names_read, operator_of, subgraphs
from ..proto import pb
from ..sizes import fixed_shape
from .loose_rules import LOOSE_RULES
from .products import MULTIPLY_ADDS
from .rules import RULES
from .step import Step
from .tensor import Tensor, stored
from .values import output_values

_ALL_RULES = RULES | LOOSE_RULES
# A rule meets unknown inputs, and whatever a damaged model holds in place of its attributes.
NO_ANSWER = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError
LEFT_OUT = Tensor(())  # an optional input that a node is not given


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


def take(step: Step) -> list[Tensor]:
    """Fill in `step.outputs`, and return those tensors. Raises one of NO_ANSWER."""
    shapes = _ALL_RULES[step.operator](step)
    step.outputs = shapes if isinstance(shapes, list) else [shapes]
    for shape in step.outputs:
        if len(shape) > 64 or not all(type(side) is int and 0 <= side < 2**63 for side in shape):
            raise ValueError(f"no tensor has the shape {shape}")
    return [Tensor(shape, partial(output_values, step, i)) for i, shape in enumerate(step.outputs)]


def _walk(
    graph: pb.GraphProto, tensors: MutableMapping[str, Tensor], opset: int
) -> list[tuple[Node, int | None]]:
    tensors.update((tensor.name, stored(tensor)) for tensor in graph.initializer)
    tensors.update((s.values.name, Tensor(s.dims)) for s in graph.sparse_initializer)
    declared = {value.name: value for value in [*graph.value_info, *graph.output]}
    nodes = []
    for node in _in_order(graph.node):
        step = Step(node, opset, [tensors.get(name) if name else LEFT_OUT for name in node.input])
        outputs, work = _outputs_and_work(step, tensors)
        nodes.append((node, work))
        tensors.update(zip(node.output, outputs, strict=False))
        for name in declared.keys() & node.output[len(outputs) :]:
            if (shape := fixed_shape(value_info(declared[name]))) is not None:
                tensors[name] = Tensor(shape)
    return nodes


def _outputs_and_work(
    step: Step, tensors: MutableMapping[str, Tensor]
) -> tuple[list[Tensor], int | None]:
    outputs = []
    with suppress(*NO_ANSWER):
        if step.operator == "If":
            return _take_branch(step, tensors)
        outputs = [_constant(step)] if step.operator == "Constant" else take(step)
        count = MULTIPLY_ADDS.get(step.operator)
        return outputs, count(step) if count else 0
    inside = (operator_of(inner) for body in subgraphs(step.node) for inner in body.node)
    return outputs, None if any(map(may_sum_products, [step.operator, *inside])) else 0


def may_sum_products(operator: str) -> bool:
    """Whether the operator has multiply-adds, as far as is known. One from elsewhere may."""
    is_foreign = "." in operator.removeprefix("ai.onnx.ml.") and operator not in _ALL_RULES
    is_of_the_family = re.search(r"Conv|MatMul|Attention|DFT|STFT|ml\.Linear|ml\.SVM", operator)
    return operator in MULTIPLY_ADDS or is_foreign or bool(is_of_the_family)


def _constant(step: Step) -> Tensor:
    value = step.setting(step.node.attribute[0].name)
    if isinstance(value, list):
        return Tensor([len(value)], lambda: value)
    return Tensor((), lambda: [value]) if isinstance(value, int | float) else stored(value)


def _take_branch(step: Step, outer: MutableMapping[str, Tensor]) -> tuple[list[Tensor], int | None]:
    branches = {entry.name: entry.g for entry in step.node.attribute}
    branch = branches["then_branch" if step.tensor(0).values[0] else "else_branch"]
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
