"""infer: the one walk over a graph's shapes. It goes on past what it cannot tell."""

import math
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...errors import OrtError
from ..external import is_external
from ..graph import Graph
from ..nodes import names_read
from ..proto import pb
from . import kinds
from .free import TYPICAL_LENGTH, Free, is_fixed, unknown
from .known import NO_ANSWER, STORAGE, Dims, Known, Misfit, Values, is_small, stored
from .rules import RULES
from .step import Step
from .values import output

_LEFT_OUT = Known(())  # an optional input that a node is not given
_MOST_AXES = 64
_SHRINKING = kinds.POOLS | kinds.CUTS | kinds.RESIZES | {"Split"}
_WITH_WEIGHTS = kinds.CONVOLUTIONS | {"ConvTranspose"}  # which tell the rank of an unknown input


@dataclass
class Inference:
    """What holds in every run that succeeds, as long as no tensor in it is empty by chance."""

    steps: list[Step] = field(default_factory=list)  # in order, without the Constant nodes
    tensors: MutableMapping[str, Known] = field(default_factory=dict)  # those of known rank
    unknown: list[Step] = field(default_factory=list)  # whose outputs' shapes are not all fixed
    failure: Step | None = None  # the first that the runtime would refuse
    constants: set[str] = field(default_factory=set)  # the tensors that the model stores

    @property
    def runs(self) -> bool | None:
        """Whether each node's inputs fit it, as far as the rules check. None if they can't tell."""
        return False if self.failure else None if self.unknown else True

    @cached_property
    def shapes(self) -> dict[str, Dims]:
        """The shapes that have no free side."""
        return {name: known.shape for name, known in self.tensors.items() if is_fixed(*known.shape)}

    def constant(self, name: str) -> Values | None:
        """The flat values of a small tensor, if they are the same in every run."""
        values = self.tensors[name].values if name in self.tensors else None
        return values if values is not None and is_fixed(*values) else None

    @cached_property
    def empty(self) -> str | None:
        """The first tensor that a window or a cut leaves empty, on which the runtime may crash."""
        for step in self.steps:
            if step.branch is not None:
                if name := Inference(step.branch).empty:
                    return name
            elif step.operator in _SHRINKING and step.outputs and 0 in step.outputs[0]:
                source = step.tensors[0]
                if source and source.values is None and 0 not in source.shape:
                    return step.node.output[0]
        return None

    def peak_elements(self) -> int:
        """The most elements, weights aside, that a run holds at one time."""
        alive: dict[str, int] = {}
        total = peak = 0
        for step in reversed(self.steps):
            for name in [*step.node.input, *step.node.output]:
                if name in self.shapes and name not in alive and name not in self.constants:
                    alive[name] = math.prod(self.shapes[name])
                    total += alive[name]
            peak = max(peak, total)
            total -= sum(alive.pop(name, 0) for name in step.node.output)
        return peak


def infer(
    graph: Graph, shapes: Mapping[str, Sequence[int]] | None = None, *, trusting: bool = False
) -> Inference:
    """Follow the inputs' shapes through the graph, in a time that does not depend on them.

    An input that is not in `shapes` has its declared shape, which the runtime enforces, with a Free
    for each free axis. The shapes that a model declares for other tensors are often out of date,
    and are used only if `trusting`, where no rule applies.
    """
    found, results = Inference(), dict[Any, Any]()
    for value in graph.proto.input:
        if value.type.HasField("tensor_type"):
            kind = value.type.tensor_type
            if shapes and value.name in shapes:
                found.tensors[value.name] = Known(tuple(shapes[value.name]), kind.elem_type)
            elif 0 < len(kind.shape.dim) <= _MOST_AXES:  # for a scalar, the runtime takes any rank
                sides = (
                    max(0, dim.dim_value) or unknown(TYPICAL_LENGTH if axis else 1, results)
                    for axis, dim in enumerate(kind.shape.dim)
                )
                found.tensors[value.name] = Known(_checked(tuple(sides)), kind.elem_type)
    _walk(graph, graph.opset, found, trusting)
    return found


def _walk(graph: Graph, opset: int, found: Inference, trusting: bool) -> None:
    tensors = found.tensors
    tensors.update((s.values.name, Known(tuple(s.dims))) for s in graph.proto.sparse_initializer)
    declared = _declared(graph) if trusting else {}

    def find(name: str) -> Known | None:
        if name not in tensors and ((node := graph.producer(name)) is None or not node.input):
            with suppress(*NO_ANSWER):
                tensors[name] = _constant(graph, name)
                found.constants.add(name)
        return tensors.get(name)

    for node in graph.nodes():
        step = Step(node, opset, [find(name) if name else _LEFT_OUT for name in node.input])
        if step.operator == "Constant" and all(map(find, node.output)):
            continue
        found.steps.append(step)
        outputs: list[Known] = []
        try:
            if step.operator == "If":
                for name in names_read(node):
                    find(name)
                outputs = _take_branch(step, graph, found, trusting)
            else:
                outputs = _take(step)
        except Misfit:
            found.failure = found.failure or step
        except NO_ANSWER:
            pass
        step.outputs = [known.shape for known in outputs]
        tensors.update(pair for pair in zip(node.output, outputs, strict=False) if pair[0])
        if not (outputs and all(is_fixed(*shape) for shape in step.outputs)):
            found.unknown.append(step)
        for name in declared.keys() & node.output:
            if name not in tensors or not is_fixed(*tensors[name].shape):
                tensors[name] = declared[name]
    for value in graph.proto.output:
        find(value.name)


def _take(step: Step) -> list[Known]:
    if step.operator in _WITH_WEIGHTS and step.tensors[0] is None:
        step.tensors[0] = Known((unknown(1), *(unknown() for _ in step.weights[1:])))
    shapes = RULES[step.operator](step)
    shapes = shapes if isinstance(shapes, list) else [shapes]
    step.outputs = list(map(_checked, shapes[: len(step.node.output)]))
    return [output(step, index) for index in range(len(step.outputs))]


def _checked(shape: Dims) -> Dims:
    """The shape of a tensor that exists, which shows its free sides to be lengths."""
    if len(shape) > _MOST_AXES:
        raise ValueError("no tensor has so many axes")
    for side in shape:
        if isinstance(side, Free):
            side.is_length = True
        elif type(side) is not int or side >= 2**63:
            raise ValueError(f"no tensor has the shape {shape}")
        elif side < 0:
            raise Misfit(f"no tensor has the shape {shape}")
    return shape


def _take_branch(step: Step, graph: Graph, outer: Inference, trusting: bool) -> list[Known]:
    (condition,), bodies = step.values(0), {entry.name: entry.g for entry in step.node.attribute}
    body = bodies["then_branch" if condition else "else_branch"]
    inner = Inference(tensors=ChainMap({}, outer.tensors))
    _walk(Graph(pb.ModelProto(graph=body), graph.external), step.opset, inner, trusting)
    step.branch = inner.steps
    if inner.failure:
        raise Misfit("a node of the branch fails")
    return [inner.tensors[value.name] for value in body.output]


def _constant(graph: Graph, name: str) -> Known:
    if (proto := graph.stored(name)) is None:
        raise ValueError(f"{name!r} is no constant")
    is_worth_reading = proto.data_type in STORAGE and is_small(proto.dims)
    if graph.external and is_external(proto) and is_worth_reading:
        with suppress(OrtError):  # the runtime says best what is wrong with the file
            proto = graph.external.inlined(proto)
    return stored(proto)


def _declared(graph: Graph) -> dict[str, Known]:
    """The fixed shapes that the model notes for its tensors."""
    declared = {}
    for value in [*graph.proto.value_info, *graph.proto.output]:
        kind = value.type.tensor_type
        shape = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim)
        if kind.HasField("shape") and min(shape, default=0) >= 0:
            declared[value.name] = Known(shape, kind.elem_type)
    return declared
