"""All that tells of a model's values, and what a guess from it consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import InvalidArgument
from ...model.graph import Graph
from ...model.nodes import operator_of
from ...types import ElementType, ValueInfo
from .. import clues
from ..feeds import Feeding
from ..ports import LABELS, has_elements
from ..result import ResultForm, Values
from ..scales import BYTES, UNIT, Scale
from .trials import HUGE, STATIC, Trial

SEE_CANDIDATES = "`candidates` shows what could be meant"


class Guess(NamedTuple):
    """An input's scale."""

    scale: Scale
    reason: str
    is_sure: bool = True


@dataclass(eq=False, repr=False)
class Evidence:
    graph: Graph | None
    feeding: Feeding
    output: ValueInfo
    channels: int  # of the whole output
    upscales: bool
    run: Callable[..., Trial]  # from a scale, and perhaps an amount of grain
    # These are said or certain, or else None.
    known: Guess | None
    output_scale: Scale | None
    kind: str | None
    taken: slice | None

    def __post_init__(self) -> None:
        stop = (self.taken and self.taken.stop) or 0
        if (not self.count or stop > self.channels) and not self.gives_labels:
            raise InvalidArgument(
                f"`take` asks for channels that {self.output.name!r} lacks: it has {self.channels}"
            )

    @property
    def count(self) -> int:
        """Of the channels that are taken."""
        return len(range(self.channels)[self.taken or slice(None)])

    def trial(self, scale: Scale, *grain: float) -> Trial:
        """With only the channels that are taken."""
        return self.run(scale, *grain).taking(self.taken)

    def result(self, kind: str, values: Values) -> ResultForm:
        return ResultForm(self.output.name, self.channels, self.taken, kind, values)

    @property
    def shown_scale(self) -> Scale | None:
        """The output's, as its type or the graph shows it."""
        if has_elements(self.output, [ElementType.UINT8]):
            return BYTES
        return clues.scale_of_output(self.graph, self.output.name) if self.graph else None

    def ends_in(self, *operators: str) -> bool:
        last = self.graph and clues.last_layer(self.graph, self.output.name)
        return bool(last and operator_of(last) in operators)

    @property
    def gives_labels(self) -> bool:
        decides = self.ends_in("ArgMax", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
        return self.channels == 1 and (decides or has_elements(self.output, LABELS))

    def is_linear(self) -> bool:
        """As for a plain filter: 255 times the picture gives 255 times the result."""
        return bool(abs(self.trial(BYTES).result - 255 * self.trial(UNIT).result).max() < 0.5)

    def gives_logits(self, scale: Scale) -> bool:
        """For planes whose graph shows no bounds."""
        values = self.trial(scale).result
        is_far_below = (values < -1.5).mean() > 0.5 or (values.min() < -2 and values.max() < 64)
        return bool(is_far_below) and not self.is_linear()

    def refuse_a_constant(self, scale: Scale, shown_on: Scale | None = None) -> None:
        """A flat result could be meant, but not the same one for two pictures.

        With `shown_on`, it is enough that they look the same on that scale.
        """
        first = self.trial(scale).seen(shown_on)
        slack = 0.02 if shown_on else 1e-9 * abs(first).max()
        if first.std(axis=(1, 2)).max() > slack / 2 or self.trial(scale).result.max() == HUGE:
            return
        if abs(first - self.trial(scale, STATIC).seen(shown_on)).mean() <= slack:
            raise InvalidArgument(
                "the model gives the same blank for any picture: it may want another "
                f"`value_range`, `normalize`, `result` or `take`; {SEE_CANDIDATES}"
            )
