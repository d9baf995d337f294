"""One side of a comparison on one sample, and where to read its inner tensors."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import OrtError
from ..model.graph import Graph
from ..model.nodes import make_node, operator_of
from ..model.proto import text
from ..model.shapes import infer
from .sides import Side
from .values import shapes_of

BATCH_BYTES = 64 * 2**20  # a run keeps every tensor that it exposes
_VALUE_BYTES = 4
_UNMEASURED_PER_BATCH = 16


def maker_of(graph: Graph, name: str) -> dict[str, Any]:
    """The `node` and `operator` that make this tensor, or empty text if none does."""
    node = graph.producer(name)
    return {"node": text(node.name) if node else "", "operator": operator_of(node) if node else ""}


def inner_tensors(graph: Graph) -> list[str]:
    """In the graph's order, without constants and what nothing reads."""
    made = (name for node in graph.nodes() if node.op_type != "Constant" for name in node.output)
    return [n for n in made if isinstance(n, str) and (graph.users(n) or graph.is_output(n))]


class Tapped:
    """`taps` gives, for each inner tensor, the one in which the next layer gets it.

    A quantiser leaves the name of an activated tensor on what goes into a Quantize node, which
    then does the activation's work. What means the same comes out of the Dequantize node.
    """

    def __init__(self, side: Side, feeds: Mapping[str, Any]) -> None:
        self.side, self.feeds, self.graph = side, feeds, Graph.load(side.subject.source)
        self.integers = self._dequantize_integers()
        self.taps = {name: self._past_quantization(name) for name in inner_tensors(self.graph)}
        self.taps |= {name: name for name in self.integers}

    def _dequantize_integers(self) -> list[str]:
        """In the runtime's QOperator format, a tensor T is only there as T_quantized."""
        graph, added = self.graph, []
        for quantized in inner_tensors(graph):
            name = quantized.removesuffix("_quantized")
            parameters = [f"{name}_scale", f"{name}_zero_point"]
            is_missing = name != quantized and not (graph.producer(name) or graph.users(name))
            if is_missing and all(map(graph.stored, parameters)):
                graph.add_node(make_node("DequantizeLinear", [quantized, *parameters], name))
                added.append(name)
        return added

    def _past_quantization(self, name: str) -> str:
        tap = name
        for operator in "QuantizeLinear", "DequantizeLinear":
            users = [user for user in self.graph.users(tap) if user.op_type != "Shape"]
            if not users or any(u.op_type != operator or u.input[0] != tap for u in users):
                return name
            tap = users[0].output[0]
        return tap

    def skip_activations_lacking_in(self, other: "Tapped") -> None:
        """In the QOperator format, the activated tensor has the name from before the activation."""
        for name in other.integers:
            node = self.graph.sole_user(name)
            if node and node.op_type in ("Relu", "Clip"):
                twin = other.graph.producer(node.output[0])
                if not (twin and twin.op_type == node.op_type):
                    self.taps[name] = self.taps.get(node.output[0], name)

    def quantized_maker(self, name: str) -> dict[str, Any]:
        """As `maker_of`, for the node that computes a quantised tensor. Else it is empty."""
        tap = source = self.taps.get(name, name)
        for operator in "DequantizeLinear", "QuantizeLinear":
            if (node := self.graph.producer(source)) and node.op_type == operator:
                source = node.input[0]
        return maker_of(self.graph, source) if source != tap and self.graph.producer(source) else {}

    def run_exposing(self, names: Sequence[str]) -> dict[str, Any]:
        with self.side.load(self.graph, expose=names) as core, self.side.blaming():
            return core.run(self.feeds)

    def batches(self, names: Sequence[str]) -> Iterator[list[str]]:
        """The names in their order, in groups whose tensors fit in memory."""
        counts = self._value_counts(names)
        batch: list[str] = []
        total, usual = 0, BATCH_BYTES // _UNMEASURED_PER_BATCH
        for name in names:
            size = counts[name] * _VALUE_BYTES if name in counts else usual
            if batch and total + size > BATCH_BYTES:
                yield batch
                batch, total = [], 0
            batch.append(name)
            total += size
        if batch:
            yield batch

    def _value_counts(self, names: Sequence[str]) -> dict[str, int]:
        """Sizes that depend on the data come from a run that exposes only the sizes."""
        shapes = infer(self.graph, shapes_of(self.feeds), trusting=True).shapes
        counts = {name: math.prod(shapes[name]) for name in names if name in shapes}
        if len(unknown := [name for name in names if name not in counts]) > _UNMEASURED_PER_BATCH:
            graph = self.graph.copy()
            plain = replace(self.side, provider="cpu", optimization="none")
            # The runtime works towards the last node first. In this order each size is taken as
            # soon as its tensor exists, and the tensor can be freed.
            sizes = {graph.op("Size", name): name for name in reversed(unknown)}
            with (
                suppress(OrtError),  # Size takes no sequence, and the CPU may lack an operator
                plain.load(graph, expose=[*sizes], log_level=logging.CRITICAL) as core,
            ):
                results = core.run(self.feeds)
                counts |= {name: int(results[size]) for size, name in sizes.items()}
        return counts
