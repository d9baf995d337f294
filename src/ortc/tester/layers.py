"""Following two runs through their inner tensors, to the node where they part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .difference import Difference, Standard
from .stages import Stages
from .taps import Tapped, inner_tensors, maker_of
from .timing import Progress
from .values import count_not_finite


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The node that makes the tensor `name`. `side` is "A", "B" or "both"."""

    side: str
    name: str
    node: str
    operator: str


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
        a, b = (Stages(side, [side.taps[n] for n in self.shared]) for side in (self._a, self._b))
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
            self._standard.of_output(name, a[name], b[twin]).differs
            for name, twin in self.outputs.items()
        )

    def first_not_finite(self, differences: Sequence[Difference]) -> Origin | None:
        """Infinities that both sides share, as in a mask, count only if there are no others."""
        found = [difference for difference in differences if any(difference.not_finite)]
        one_sided = [d for d in found if not d.is_equally_finite]
        if not found:
            return None
        first = (one_sided or found)[0]
        side = self._b if first.not_finite[1] > first.not_finite[0] else self._a
        name = self._first_unshared_cause(side, first.name) or first.name
        letter = side.side.letter if one_sided else "both"
        return Origin(side=letter, name=name, **maker_of(side.graph, name))

    def _first_unshared_cause(self, side: Tapped, name: str) -> str | None:
        """The cause may be a node that only this side has, such as a cast to float16."""
        nodes = side.graph.ancestors([name], known=set(self.shared))[:-1]
        before = {made for node in nodes for made in node.output}
        if not (suspects := [name for name in inner_tensors(side.graph) if name in before]):
            return None
        stages = Stages(side, suspects)
        for batch in side.batches(suspects):
            values = stages.run(batch)
            if cause := next((name for name in batch if count_not_finite(values[name])), None):
                return cause
            del values
        return None
