"""The model under test: loading it, and what its graph says about its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

from ..errors import InvalidArgument, OrtError
from ..model.contents import bodies
from ..model.graph import Graph
from ..model.info import ModelInfo
from ..model.nodes import Node, attribute, operator_of, subgraphs
from ..model.proto import pb, text
from ..model.shapes import Inference, infer, kinds
from ..model.shapes.multiply_adds import may_sum_products
from ..model.skeleton import read_skeleton
from ..model.source import Model, as_source, is_ort_format, open_source
from ..runtime.options import EXTENSION_DOMAINS, needs_extensions
from ..runtime.providers.choose import Choice
from ..runtime.session import Session
from ..types import ElementType, TensorType, ValueInfo
from .result import log

_LOOKUPS = {("Gather", 1), ("GatherBlockQuantized", 1)}
_RANDOM = kinds.names(
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
)
# The runtime may die, with no error, if one of these gets a picture without pixels.
_FRAGILE = kinds.CONVOLUTIONS | kinds.POOLS | kinds.GLOBAL_POOLS
_FRAGILE |= {"ConvTranspose", "GroupNormalization", "InstanceNormalization"}


class _Use(NamedTuple):
    node: Node
    position: int


class Subject:
    """A model in a file or in bytes, in the .onnx or the .ort format."""

    def __init__(self, model: Model) -> None:
        self.source = as_source(model)
        self.is_ort = is_ort_format(self.source)
        self.note = cache(partial(log.warning, "%s"))  # once, however many samples give cause
        self._infer = lru_cache(8)(lambda shapes: infer(self.graph, dict(shapes)))
        self.extensions = not self.is_ort and needs_extensions(self.info.operators)

    def load(self, provider: Choice = "cpu", threads: int | None = None, **options: Any) -> Session:
        """A new session, with onnxruntime-extensions if the model needs them."""
        try:
            return Session(
                self.source, [provider], threads=threads, extensions=self.extensions, **options
            )
        except OrtError as error:  # an .ort file shows its operators only by failing
            if self.extensions or not any(domain in str(error) for domain in EXTENSION_DOMAINS):
                raise
        self.extensions = True
        return self.load(provider, threads, **options)

    @cached_property
    def info(self) -> ModelInfo:
        """For an .ort file, as much as a session can tell."""
        if not self.is_ort:
            return ModelInfo.load(self.source)
        with self.load() as session:
            return session.core.model_info()

    @cached_property
    def graph(self) -> Graph:
        """The nodes, without the weights' values. It is empty for an .ort file."""
        graph = Graph(pb.ModelProto() if self.is_ort else read_skeleton(self.source))
        graph.freeze_initializers()
        return graph

    @cached_property
    def is_network(self) -> bool:
        """Unlike a test of a few simple operators, as many of ONNX's own cases are."""
        return any(map(may_sum_products, self.info.operators))

    @cached_property
    def constant_outputs(self) -> set[str]:
        """Those of a network that no input's values reach, such as a detector's anchors."""
        inputs = [value.name for value in self.info.inputs]
        if not (inputs and self.is_network):
            return set()
        reached = self.graph.dependents(inputs, but_through=["Shape", "Size"])
        return {value.name for value in self.info.outputs} - reached

    @cached_property
    def random_nodes(self) -> list[Node]:
        """Those that draw random numbers, in bodies and functions too."""
        outer = [*self.graph.nodes(), *(n for body in bodies(self.graph.model) for n in body.node)]
        inner = [node for parent in outer for body in subgraphs(parent) for node in body.node]
        return [node for node in outer + inner if self._draws(node)]

    def _draws(self, node: Node) -> bool:
        if node.op_type == "Dropout" and (mode := self.graph.stored("".join(node.input[2:]))):
            return any(mode.raw_data) or any(mode.int32_data)  # exported in training mode
        return operator_of(node) in _RANDOM

    @cached_property
    def randomness(self) -> str | None:
        """A sentence on the first node that draws random numbers without a seed."""
        for node in self.random_nodes:
            if attribute(node, "seed") is None:
                made = "".join(map(text, node.output[:1]))
                which = describe_node(operator_of(node), text(node.name), made)
                return f"the model is random: no seed is set for {which}"
        return None

    def _inference(self, shapes: Mapping[str, Sequence[int]]) -> Inference:
        """Most samples have the shapes of an earlier one."""
        return self._infer(tuple((name, tuple(shape)) for name, shape in shapes.items()))

    def may_run(self, shapes: Mapping[str, Sequence[int]]) -> bool:
        """False if the graph shows that some node does not fit these shapes."""
        return self._inference(shapes).runs is not False

    def is_safe_at(self, shapes: Mapping[str, Sequence[int]]) -> bool:
        """Whether the graph shows that these shapes leave no picture inside it empty.

        Raises InvalidArgument if it shows that they do.
        """
        found = self._inference(shapes)
        fragile = [step for step in found.steps if step.operator in _FRAGILE and step.tensors]
        for step in fragile:
            if step.tensors[0] and 0 in step.shape[1:]:
                raise InvalidArgument(
                    f"the inputs are too small: they leave {text(step.node.input[0])!r} empty, on "
                    "which the runtime can crash; `dimensions` and `shapes` set larger ones"
                )
        is_followed = all(step.node.input[0] in found.shapes for step in fragile)
        return is_followed and not (self.is_ort or found.empty)

    def _uses(self, name: str) -> Iterator[_Use]:
        """The nodes that read these values, past those that only move them, in bodies too."""
        pending: list[tuple[str, list[Node]]] = [(name, [])]
        seen = {name}
        while pending:
            name, scope = pending.pop()
            for user in self.graph.users(name) or scope:
                inner = [node for body in subgraphs(user) for node in body.node]
                for node in user, *inner:
                    for position in (i for i, read in enumerate(node.input) if read == name):
                        if node.op_type not in kinds.MOVES or position:
                            yield _Use(node, position)
                        elif new := set(node.output) - seen:
                            pending += [(output, inner or scope) for output in new]
                            seen |= new

    def table_rows(self, name: str) -> int | None:
        """The rows of the smallest table of weights that this input looks up."""
        rows = []
        for node, position in self._uses(name):
            if (node.op_type, position) in _LOOKUPS and (table := self._table(node.input[0])):
                axis = attribute(node, "axis", attribute(node, "gather_axis", 0))
                rows += table.dims[axis:][:1]
        return min(rows, default=None)

    def _table(self, name: str) -> pb.TensorProto | None:
        node = self.graph.producer(name)
        if node and node.op_type in ("DequantizeLinear", "Cast") and node.input:
            name = node.input[0]
        return self.graph.stored(name)

    def decodes(self, value: ValueInfo) -> bool:
        """Whether this input is a picture file's bytes, for the extensions' DecodeImage."""
        if not (self.extensions and is_byte_string(value)):
            return False
        if self.is_ort:
            with open_source(self.source) as file:
                return b"DecodeImage" in file.read()
        return any(use.node.op_type == "DecodeImage" for use in self._uses(value.name))


def describe_node(operator: str, name: str, output: str) -> str:
    if name:
        return f"{operator} {name!r}, which makes {output!r}"
    return f"the {operator or 'node'} that makes {output!r}"


def is_byte_string(value: ValueInfo) -> bool:
    """Whether this input or output could hold a file's bytes."""
    match value.type:
        case TensorType(ElementType.UINT8, None | [_]):
            return True
    return False
