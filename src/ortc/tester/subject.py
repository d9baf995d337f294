"""The model under test: loading it, and what its graph says about its inputs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..errors import OrtError
from ..model.contents import bodies, initializers
from ..model.info import ModelInfo
from ..model.proto import pb
from ..model.skeleton import read_skeleton
from ..model.source import Model, as_source, is_ort_format, open_source
from ..runtime.options import EXTENSION_DOMAINS, needs_extensions
from ..runtime.providers import Choice
from ..runtime.session import Session
from ..types import ElementType, TensorType, ValueInfo

_KEEP_VALUES = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}


class Use(NamedTuple):
    node: pb.NodeProto
    position: int


class Subject:
    def __init__(self, model: Model) -> None:
        self.source = as_source(model)
        self.is_ort = is_ort_format(self.source)
        self._extensions = not self.is_ort and needs_extensions(self.info.operators)

    def load(self, provider: Choice = "cpu", threads: int | None = None) -> Session:
        try:
            return Session(self.source, [provider], threads=threads, extensions=self._extensions)
        except OrtError as error:  # an .ort file shows its operators only by failing
            if self._extensions or not any(domain in str(error) for domain in EXTENSION_DOMAINS):
                raise
        self._extensions = True
        return self.load(provider, threads)

    @cached_property
    def info(self) -> ModelInfo:
        if not self.is_ort:
            return ModelInfo.load(self.source)
        with self.load() as session:
            return session._model_info()

    @cached_property
    def _skeleton(self) -> pb.ModelProto:
        return pb.ModelProto() if self.is_ort else read_skeleton(self.source)

    @cached_property
    def _users(self) -> dict[str, list[Use]]:
        users = defaultdict(list)
        for node in (node for body in bodies(self._skeleton) for node in body.node):
            for position, name in enumerate(node.input):
                users[name].append(Use(node, position))
        return users

    def _uses(self, name: str) -> Iterator[Use]:
        """The nodes that read these values, past those that only move them."""
        names, seen = [name], {name}
        while names:
            for use in self._users[names.pop()]:
                if use.node.op_type not in _KEEP_VALUES or use.position:
                    yield use
                elif new := set(use.node.output) - seen:
                    names += new
                    seen |= new

    def table_rows(self, name: str) -> int | None:
        """The rows of the smallest table of weights that this input looks up."""
        shapes = {tensor.name: tensor.dims for tensor in initializers(self._skeleton.graph)}
        rows = [
            shape[axis]
            for node, position in self._uses(name)
            if (node.op_type, position) == ("Gather", 1) and (shape := shapes.get(node.input[0]))
            for axis in [next((a.i for a in node.attribute if a.name == "axis"), 0)]
        ]
        return min(rows, default=None)

    def decodes(self, value: ValueInfo) -> bool:
        """Whether this input is a picture file's bytes, for the extensions' DecodeImage."""
        if not (self._extensions and is_byte_string(value)):
            return False
        if self.is_ort:
            with open_source(self.source) as file:
                return b"DecodeImage" in file.read()
        return any(use.node.op_type == "DecodeImage" for use in self._uses(value.name))


def is_byte_string(value: ValueInfo) -> bool:
    match value.type:
        case TensorType(ElementType.UINT8, None | [_]):
            return True
    return False
