"""The model under test: loading it, and what its graph says about its inputs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import OrtError
from ..image.pixels import Range, channel_axis, declared_range
from ..image.range_clues import input_range
from ..model.graph import Graph
from ..model.info import ModelInfo
from ..model.nodes import Node, attribute, subgraphs
from ..model.proto import pb
from ..model.skeleton import read_skeleton
from ..model.source import Model, as_source, is_ort_format, open_source
from ..runtime.core import core_of
from ..runtime.options import EXTENSION_DOMAINS, needs_extensions
from ..runtime.providers.choose import Choice
from ..runtime.session import Session
from ..types import ElementType, TensorType, ValueInfo

_LOOKUPS = {("Gather", 1), ("GatherBlockQuantized", 1)}
_KEEP_VALUES = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}


class _Use(NamedTuple):
    node: Node
    position: int


class Subject:
    """A model in a file or in bytes, in the .onnx or the .ort format."""

    def __init__(self, model: Model) -> None:
        self.source = as_source(model)
        self.is_ort = is_ort_format(self.source)
        self._extensions = not self.is_ort and needs_extensions(self.info.operators)

    def load(self, provider: Choice = "cpu", threads: int | None = None, **options: Any) -> Session:
        """A new session, with onnxruntime-extensions if the model needs them."""
        try:
            return Session(
                self.source, [provider], threads=threads, extensions=self._extensions, **options
            )
        except OrtError as error:  # an .ort file shows its operators only by failing
            if self._extensions or not any(domain in str(error) for domain in EXTENSION_DOMAINS):
                raise
        self._extensions = True
        return self.load(provider, threads, **options)

    @cached_property
    def info(self) -> ModelInfo:
        """For an .ort file, as much as a session can tell."""
        if not self.is_ort:
            return ModelInfo.load(self.source)
        with self.load() as session:
            return core_of(session).model_info()

    @cached_property
    def graph(self) -> Graph:
        """The nodes, without the weights' values. It is empty for an .ort file."""
        graph = Graph(pb.ModelProto() if self.is_ort else read_skeleton(self.source))
        graph.freeze_initializers()
        return graph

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
                        if node.op_type not in _KEEP_VALUES or position:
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

    def picture_range(self, value: ValueInfo) -> Range | None:
        """The range of an input that looks like a picture, if the model declares or shows one."""
        if len(value.shape or ()) == 4 and channel_axis(value.shape):
            with suppress(OrtError):  # an unknown name of a range, or a constant that is not read
                return declared_range(self.info, value) or input_range(self.graph, value.name)
        return None

    def decodes(self, value: ValueInfo) -> bool:
        """Whether this input is a picture file's bytes, for the extensions' DecodeImage."""
        if not (self._extensions and is_byte_string(value)):
            return False
        if self.is_ort:
            with open_source(self.source) as file:
                return b"DecodeImage" in file.read()
        return any(use.node.op_type == "DecodeImage" for use in self._uses(value.name))


def is_byte_string(value: ValueInfo) -> bool:
    """Whether this input or output could hold a file's bytes."""
    match value.type:
        case TensorType(ElementType.UINT8, None | [_]):
            return True
    return False
