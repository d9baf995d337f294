"""Following two runs through their inner tensors, to the node where they part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.graph import Graph
from ..model.nodes import make_node, names_read, operator_of
from ..model.proto import text
from .difference import Difference, Standard
from .doubts import count_not_finite
from .sides import Side
from .stages import Stages, batches
from .timing import Progress


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The node that makes the tensor `name`. `side` is "A", "B" or "both"."""

    side: str
    name: str
    node: str
    operator: str


def maker_of(graph: Graph, name: str) -> dict[str, Any]:
    """The `node` and `operator` that make this tensor, or empty text if none does."""
    node = graph.producer(name)
    return {"node": text(node.name) if node else "", "operator": operator_of(node) if node else ""}


def inner_tensors(graph: Graph) -> list[str]:
    """In the graph's order, without constants and what nothing reads."""
    made = (name for node in graph.nodes() if node.op_type != "Constant" for name in node.output)
    return [n for n in made if isinstance(n, str) and (graph.users(n) or graph.is_output(n))]


class Tapped:
    """One side on one sample, with each inner tensor as the next layer gets it.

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

    def batches(self, names: Sequence[str]) -> Iterator[list[str]]:
        return batches(self.side, self.graph, self.feeds, names)

    def stages(self, names: Sequence[str]) -> Stages:
        return Stages(self.side, self.graph, self.feeds, names)

    def run_exposing(self, names: Sequence[str]) -> dict[str, Any]:
        return self.side.run(self.graph, self.feeds, expose=names)


class Tracer:
    """Runs both sides with tensors exposed. `outputs` gives B's name for each of A's."""

    def __init__(
        self,
        a: Tapped,
        b: Tapped,
        outputs: Mapping[str, str],
        standard: Standard,
        progress: Progress,
    ) -> None:
        self._a, self._b, self.outputs = a, b, outputs
        self._standard, self._progress = standard, progress
        a.skip_activations_lacking_in(b)
        b.skip_activations_lacking_in(a)
        self.shared = [name for name in a.taps if name in b.taps]

    def trace(self) -> tuple[list[Difference], bool]:
        """Each shared tensor's difference, and whether the outputs differ with all exposed."""
        taps_a, taps_b = self._a.taps, self._b.taps
        a, b = (side.stages([side.taps[n] for n in self.shared]) for side in (self._a, self._b))
        layers: list[Difference] = []
        for batch in self._a.batches(self.shared):
            self._progress("tensors", len(layers), len(self.shared))
            first, second = a.run([taps_a[n] for n in batch]), b.run([taps_b[n] for n in batch])
            for name in batch:
                found = self._standard.of_layer(name, first[taps_a[name]], second[taps_b[name]])
                maker = self._b.quantized_maker(name) or maker_of(self._a.graph, name)
                layers.append(replace(found, **maker))
            del first, second  # before the next batch's runs
        return layers, self._differ(a.run([*self.outputs]), b.run([*self.outputs.values()]))

    def find_fusion(self) -> list[str]:
        """Tensors whose exposure makes the outputs agree: as few as halving can find."""
        suspects = [name for name in self.shared if name not in self.outputs]
        parts = list(self._a.batches(suspects))
        while healing := next(filter(self._agree_exposing, parts), None):
            suspects, middle = healing, len(healing) // 2
            parts = [healing[:middle], healing[middle:]] if middle else []
        return suspects

    def _agree_exposing(self, names: Sequence[str]) -> bool:
        self._progress("looking for the fusion", 0, None)
        return not self._differ(self._a.run_exposing(names), self._b.run_exposing(names))

    def _differ(self, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
        return any(
            self._standard.of_layer(name, a[name], b[twin]).differs
            for name, twin in self.outputs.items()
        )

    def first_not_finite(self, differences: Sequence[Difference]) -> Origin | None:
        """Infinities that both sides share, as in a mask, count only if there are no others."""
        found = [difference for difference in differences if any(difference.not_finite)]
        one_sided = [d for d in found if d.not_finite[0] != d.not_finite[1]]
        if not found:
            return None
        first = (one_sided or found)[0]
        side = self._b if first.not_finite[1] > first.not_finite[0] else self._a
        name = self._first_unshared_cause(side, first.name) or first.name
        letter = side.side.letter if one_sided else "both"
        return Origin(side=letter, name=name, **maker_of(side.graph, name))

    def _first_unshared_cause(self, side: Tapped, name: str) -> str | None:
        """The cause may be a node that only this side has, such as a cast to float16."""
        graph, shared = side.graph, set(self.shared)
        before: set[str] = set()
        pending = [name]
        while pending:
            if node := graph.producer(pending.pop()):
                new = set(names_read(node)) - shared - before
                before |= new
                pending += new
        if not (suspects := [name for name in inner_tensors(graph) if name in before]):
            return None
        stages = side.stages(suspects)
        for batch in side.batches(suspects):
            values = stages.run(batch)
            if cause := next((name for name in batch if count_not_finite(values[name])), None):
                return cause
            del values
        return None
