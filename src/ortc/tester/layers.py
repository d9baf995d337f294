"""Following two runs through their inner tensors, to the node where they part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.graph import Graph
from ..model.nodes import names_read, operator_of
from ..model.proto import text
from .batches import batches
from .difference import Difference, measure_difference
from .floats import count_not_finite
from .sides import Side
from .timing import Progress
from .tolerances import Tolerance

Values = Mapping[str, Any]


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
    """Runs both sides with tensors exposed. `outputs_differ` judges the outputs of such runs."""

    def __init__(
        self,
        a: Side,
        b: Side,
        tolerance: Tolerance,
        outputs_differ: Callable[[Values, Values], bool],
        progress: Progress,
    ) -> None:
        self._a, self._b, self._tolerance = a, b, tolerance
        self._outputs_differ, self._progress = outputs_differ, progress
        in_b = set(inner_tensors(b.subject.graph))
        self.shared = [name for name in inner_tensors(a.subject.graph) if name in in_b]

    def trace(self) -> tuple[list[Difference], list[tuple[list[str], bool]]]:
        """Each shared tensor's difference, and each batch with whether the outputs then differ."""
        layers: list[Difference] = []
        verdicts = []
        for batch in batches(self._a, self.shared):
            self._progress("comparing tensors", len(layers), len(self.shared))
            first, second = self._a.run(batch), self._b.run(batch)
            verdicts.append((batch, self._outputs_differ(first, second)))
            for name in batch:
                found = measure_difference(name, first[name], second[name], self._tolerance)
                layers.append(replace(found, **maker_of(self._a.subject.graph, name)))
            del first, second  # before the next batch's runs
        return layers, verdicts

    def narrow(self, batch: list[str]) -> list[str]:
        """Of tensors whose exposure makes the outputs agree, as few as halving can find."""
        while len(batch) > 1:
            self._progress("looking for the fusion", 0, None)
            for half in batch[: len(batch) // 2], batch[len(batch) // 2 :]:
                if not self._outputs_differ(self._a.run(half), self._b.run(half)):
                    batch = half
                    break
            else:
                break
        return batch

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
        for batch in batches(side, suspects):
            values = side.run(batch)
            if cause := next((name for name in batch if count_not_finite(values[name])), None):
                return cause
            del values
        return None
