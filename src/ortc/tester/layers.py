"""Following two runs through their inner tensors, to the node where they part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.graph import Graph
from ..model.nodes import names_read, operator_of
from ..model.proto import text
from .batches import batches
from .difference import Difference, measure_difference
from .floats import count_not_finite
from .sides import Side
from .stages import Stages
from .timing import Progress
from .tolerances import Tolerance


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


class Tracer:
    """Runs both sides with tensors exposed. `outputs` gives B's name for each of A's."""

    def __init__(
        self, a: Side, b: Side, outputs: Mapping[str, str], tolerance: Tolerance, progress: Progress
    ) -> None:
        self._a, self._b, self.outputs = a, b, outputs
        self._tolerance, self._progress = tolerance, progress
        in_b = set(inner_tensors(b.subject.graph))
        self.shared = [name for name in inner_tensors(a.subject.graph) if name in in_b]

    def trace(self) -> tuple[list[Difference], bool]:
        """Each shared tensor's difference, and whether the outputs differ with all exposed."""
        a, b = Stages(self._a, self.shared), Stages(self._b, self.shared)
        layers: list[Difference] = []
        for batch in batches(self._a, self.shared):
            self._progress("comparing tensors", len(layers), len(self.shared))
            first, second = a.run(batch), b.run(batch)
            for name in batch:
                found = measure_difference(name, first[name], second[name], self._tolerance)
                layers.append(replace(found, **maker_of(self._a.subject.graph, name)))
            del first, second  # before the next batch's runs
        return layers, self._differ(a.run([*self.outputs]), b.run([*self.outputs.values()]))

    def find_fusion(self) -> list[str]:
        """Tensors whose exposure makes the outputs agree: as few as halving can find."""
        suspects = [name for name in self.shared if name not in self.outputs]
        parts = list(batches(self._a, suspects))
        while healing := next(filter(self._agree_exposing, parts), None):
            suspects, middle = healing, len(healing) // 2
            parts = [healing[:middle], healing[middle:]] if middle else []
        return suspects

    def _agree_exposing(self, names: Sequence[str]) -> bool:
        self._progress("looking for the fusion", 0, None)
        return not self._differ(self._a.run(names), self._b.run(names))

    def _differ(self, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
        return any(
            measure_difference(name, a[name], b[twin], self._tolerance).differs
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
        letter = side.letter if one_sided else "both"
        return Origin(side=letter, name=name, **maker_of(side.subject.graph, name))

    def _first_unshared_cause(self, side: Side, name: str) -> str | None:
        """The cause may be a node that only this side has, such as a cast to float16."""
        graph, shared = side.subject.graph, set(self.shared)
        before: set[str] = set()
        pending = [name]
        while pending:
            if node := graph.producer(pending.pop()):
                new = set(names_read(node)) - shared - before
                before |= new
                pending += new
        if not (suspects := [name for name in inner_tensors(graph) if name in before]):
            return None
        stages = Stages(side, suspects)
        for batch in batches(side, suspects):
            values = stages.run(batch)
            if cause := next((name for name in batch if count_not_finite(values[name])), None):
                return cause
            del values
        return None
