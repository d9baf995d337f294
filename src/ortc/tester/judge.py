"""Running both sides of a comparison on each sample, and summing up their outputs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from ..errors import InvalidArgument, OrtError, blaming, plain_message
from ..runtime.core import Core
from .difference import Difference, Standard
from .doubts import blank_outputs
from .mismatch import Mismatch
from .result import log
from .samples import Sample
from .sides import PairedFeeder, Side, pair_names
from .taps import maker_of
from .timing import Progress


def _badness(found: Difference) -> tuple[bool, float]:
    return found.differs, -(found.cosine or 0)


@dataclass
class _Tally:
    """One output over the samples so far, in constant memory."""

    worst: Difference
    doubt: str | None  # why it proves nothing, as long as that is so in each sample
    measured: int = 0
    cosines: float = 0
    errors: float = 0
    answers: int = 0
    agreeing: int = 0

    def add(self, found: Difference, agrees: np.ndarray, doubt: str | None) -> None:
        if doubt and not found.differs:
            return
        both = [found] if self.doubt else [self.worst, found]
        figures = {
            name: pick((v for d in both if (v := getattr(d, name)) is not None), default=None)
            for name, pick in [("max_error", max), ("relative_error", max), ("cosine", min)]
        }
        self.worst, self.doubt = replace(max(both, key=_badness), **figures), None  # type: ignore[arg-type]
        self.answers += agrees.size
        self.agreeing += int(np.count_nonzero(agrees))
        if found.relative_error is not None:
            self.measured += 1
            self.cosines += found.cosine or 0
            self.errors += found.relative_error

    def total(self, min_agreement: float | None) -> Difference:
        found = self.worst
        if count := self.measured:
            found = replace(
                found, mean_cosine=self.cosines / count, mean_relative_error=self.errors / count
            )
        if self.answers:
            found = replace(found, agreement=self.agreeing / self.answers)
        if self.answers and self.agreeing / self.answers < (min_agreement or 0):
            agreed = f"the same answer {self.agreeing:,} times in {self.answers:,}"
            low = Mismatch(
                output=found.name, actual=agreed, expected=f"a share of {min_agreement:g}"
            )
            found = replace(found, mismatches=(*found.mismatches, low))
        return found


class Judge:
    """It runs both sides on each sample, and keeps the tallies and the worst sample."""

    def __init__(self, a: Side, b: Side, standard: Standard) -> None:
        self._a, self._b, self._standard = a, b, standard
        own, other = ([value.name for value in side.subject.info.outputs] for side in (a, b))
        self.names = pair_names("output", own, other)
        if not self.names:
            raise InvalidArgument(f"the models share no output: A has {own}, and B has {other}")
        self.warnings = [
            f"only B has the output {n!r}" for n in other if n not in self.names.values()
        ]
        self._tallies: dict[str, _Tally] = {}
        self.count, self._worst, self.worst_sample = 0, (False, -math.inf), ""
        self.tried_larger_batch = False
        self.worst_feeds: tuple[Mapping[str, Any], ...] = ()

    def run(self, feeder: PairedFeeder, show: Progress) -> None:
        samples = feeder.samples()
        first = next(samples)  # before both sessions take their memory
        with self._a.load() as a, self._b.load() as b:
            for side, core in (self._a, a), (self._b, b):
                if side.provider_name != "cpu" and set(core.placement()) == {"cpu"}:
                    log.warning(
                        "%s leaves every node of %s to the CPU", side.provider_name, side.letter
                    )
            for sample, feeds in chain([first], samples):
                self._add(
                    sample,
                    feeds,
                    a,
                    _run(self._a, a, sample, sample.feeds),
                    _run(self._b, b, sample, feeds),
                )
                show("samples", self.count, None)
            if not self._worst[0] and (larger := feeder.with_larger_batch()):
                self._try_larger_batch(*larger, a, b)

    def _try_larger_batch(self, sample: Sample, feeds: Mapping[str, Any], a: Core, b: Core) -> None:
        """A converter that traces a model can leave a batch of 1 in its constants."""
        try:
            expected = a.run(sample.feeds)
        except OrtError as error:
            self.warnings.append(f"A does not run on {sample.name}: {plain_message(error)}")
            return
        self.tried_larger_batch = True
        try:
            actual = b.run(feeds)
        except OrtError as error:
            tally = next(iter(self._tallies.values()))
            got = f"an error on {sample.name} ({plain_message(error)})"
            failure = Mismatch(output=tally.worst.name, actual=got, expected="a result, as from A")
            tally.worst, tally.doubt = replace(tally.worst, mismatches=(failure,)), None
            return
        # Where it only confirms the first run, the figures stay those of that run.
        pairs = ((name, expected[name], actual[twin]) for name, twin in self.names.items())
        if any(self._standard.of_layer(*pair).differs for pair in pairs):
            self._add(sample, feeds, a, expected, actual)

    def _add(
        self,
        sample: Sample,
        feeds: Mapping[str, Any],
        a: Core,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
    ) -> None:
        random = self._a.subject.random_outputs(a, sample.feeds, first, self._standard.tolerance)
        paired = {name: second[twin] for name, twin in self.names.items()}
        for row, expected, actual in _rows(sample, first, paired):
            self.count += 1
            doubts = blank_outputs(expected) | random
            for name, value in expected.items():
                found, agrees = Difference(name=name), np.empty(0, bool)
                if name not in actual:
                    absent = Mismatch(output=name, actual="no such output", expected="one, as in A")
                    found = replace(found, mismatches=(absent,))
                elif name not in random:
                    found, agrees = self._standard.of_output(name, value, actual[name])
                found = replace(found, worst_sample=row)
                tally = self._tallies.setdefault(name, _Tally(found, doubts.get(name, "unseen")))
                tally.add(found, agrees, doubts.get(name))
                if not self.worst_feeds or (_badness(found) > self._worst and tally.doubt is None):
                    self._worst, self.worst_sample = _badness(found), row
                    self.worst_feeds = sample.feeds, feeds

    def outputs(self) -> list[Difference]:
        graph, limit = self._a.subject.graph, self._standard.min_agreement
        return [replace(t.total(limit), **maker_of(graph, n)) for n, t in self._tallies.items()]

    def doubts(self) -> dict[str, str]:
        """The outputs that proved nothing in any sample, each with the reason."""
        return {name: tally.doubt for name, tally in self._tallies.items() if tally.doubt}


def _run(side: Side, core: Core, sample: Sample, feeds: Mapping[str, Any]) -> dict[str, Any]:
    with side.blaming(), blaming(f"on {sample.name}") if sample.name else nullcontext():
        return core.run(feeds)


def _rows(
    sample: Sample, first: Mapping[str, Any], second: Mapping[str, Any]
) -> Iterator[tuple[str, Mapping[str, Any], Mapping[str, Any]]]:
    """The outputs of each sample in a batch, if all of them have a row for each."""
    values = [*first.values(), *second.values()]
    lengths = {v.shape[:1] if isinstance(v, np.ndarray) else (len(v or ()),) for v in values}
    if (
        not sample.rows
        or lengths != {(len(sample.rows),)}
        or any(isinstance(v, dict) for v in values)
    ):
        yield sample.name, first, second
        return
    for index, row in enumerate(sample.rows):
        expected, actual = (
            {n: v[index : index + 1] for n, v in s.items()} for s in (first, second)
        )
        yield row, expected, actual
