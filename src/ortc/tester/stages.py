"""Running a model a part at a time, so that each batch of its tensors costs only its own nodes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ..model.graph import Graph
from ..model.nodes import Node, names_read
from ..model.storage import numeric_element
from ..rewrite.expose import expose
from ..runtime import fastconv
from ..runtime.rewriting import with_fastconv
from ..types import Shape
from .taps import BATCH_BYTES, Tapped
from .values import is_numeric

_HELD_TENSORS = 8  # there is room for this many of the largest, however large that is


class Stages:
    """It holds the tensors that later nodes read. One that it has no room for is computed again."""

    def __init__(self, tapped: Tapped, names: Sequence[str]) -> None:
        """`names` are the inner tensors that will be asked for."""
        self._side, self._graph, self._feeds = tapped.side, tapped.graph, tapped.feeds
        self._outputs = {output.name for output in self._graph.proto.output}
        self._options: dict[str, Any] = {}
        if self._side.provider_name == "fastconv":
            self._use_fastconv(names)
        self._held: dict[str, np.ndarray] = {}
        self._inferred: dict[str, Shape] = {}
        self._has_run: set[int] = set()  # nodes, by identity
        # Weights must stay constants, or providers would choose other kernels.
        self._variables = self._graph.dependents(self._feeds)

    def _use_fastconv(self, names: Sequence[str]) -> None:
        """Given a part without a convolution, fastconv would leave it to the CPU."""
        self._side, graph = replace(self._side, provider="cpu"), self._graph.copy()
        expose(graph, names)
        if rewritten := with_fastconv(graph, {}, freeze=True):
            self._graph = Graph(rewritten.to_model(), graph.external)
            self._options = {"configure": fastconv.register}

    def run(self, names: Sequence[str]) -> dict[str, Any]:
        """The values of these tensors."""
        values: dict[str, Any] = dict(self._held)
        if missing := [name for name in names if name not in values]:
            nodes = self._graph.ancestors(missing, known=self._held)
            self._has_run.update(map(id, nodes))
            onward = [name for node in nodes for name in node.output if self._is_needed(name)]
            part = self._part(nodes, [*missing, *onward])
            known = {**self._feeds, **self._held}
            feeds = {v.name: known[v.name] for v in part.proto.input if v.name in known}
            with self._side.load(part, **self._options) as core, self._side.blaming():
                values |= core.run(feeds)
                self._inferred |= {output.name: output.shape for output in core.signature.outputs}
            self._hold(values)
        return {name: values[name] for name in names}

    def _is_needed(self, name: str) -> bool:
        """A quantised tensor is held in place of its floats, so that the next node is fused."""
        if (maker := self._graph.producer(name)) and maker.op_type == "DequantizeLinear":
            return name in self._outputs
        users = self._graph.users(name)
        for node in [node for node in users if node.op_type == "DequantizeLinear"]:
            users += [user for output in node.output for user in self._graph.users(output)]
        is_read_later = any(id(user) not in self._has_run for user in users)
        return name in self._variables and (is_read_later or name in self._outputs)

    def _part(self, nodes: Sequence[Node], outputs: Sequence[str]) -> Graph:
        whole = self._graph
        made = {name for node in nodes for name in node.output}
        read = {*outputs, *(name for node in nodes for name in names_read(node))} - made
        model = deepcopy(whole.model)  # which has no nodes and no weights
        del model.graph.input[:], model.graph.output[:], model.graph.value_info[:]
        model.graph.node.extend(nodes)
        model.graph.initializer.extend(filter(None, map(whole.initializer, read)))
        model.graph.input.extend(value for value in whole.proto.input if value.name in read)
        declared = [*whole.proto.value_info, *(v for v in whole.proto.output if v.HasField("type"))]
        model.graph.value_info.extend(value for value in declared if value.name in made)
        part = Graph(model, whole.external)
        for name in read & self._held.keys():
            part.add_input(name, numeric_element(self._held[name].dtype), self._shape(name))
        for name in dict.fromkeys(outputs):
            part.add_output(name)
        return part

    def _shape(self, name: str) -> Shape:
        """The runtime should know no more of a held tensor's shape than it does in the whole."""
        real, inferred = self._held[name].shape, self._inferred[name]
        if inferred is None or len(inferred) != len(real):
            return None
        return tuple(a if a == b else None for a, b in zip(real, inferred, strict=True))

    def _hold(self, values: dict[str, Any]) -> None:
        """The newest come first. They are copied, since an output keeps its session's memory."""
        needed = {
            name: value
            for name, value in reversed(values.items())
            if is_numeric(value) and self._is_needed(name) and name not in self._feeds
        }
        largest = max((value.nbytes for value in needed.values()), default=0)
        room, held = max(BATCH_BYTES, _HELD_TENSORS * largest), {}
        for name, value in needed.items():
            if (room := room - value.nbytes) >= 0:
                held[name] = self._held[name] if name in self._held else value.copy()
        self._held = dict(reversed(held.items()))
