"""Running both sides of a comparison on each sample, and summing up their outputs."""

import math
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from ..errors import InvalidArgument, OrtError, blaming, plain_message
from ..runtime.core import Core
from .difference import Difference, Standard
from .doubts import blank_outputs, random_outputs
from .sides import Pair, PairedFeeder, Side, pair_names
from .taps import maker_of
from .timing import Progress
from .values import is_float

_FAR_WORSE = 10  # times the error of any sample
_WORST = {"max_error": max, "relative_error": max, "cosine": min}


def _badness(found: Difference) -> tuple[bool, float, float]:
    return found.differs, -round(found.cosine or 0, 9), found.relative_error or 0


@dataclass
class _Tally:
    """One output over the samples so far, in constant memory."""

    standard: Standard
    worst: Difference
    doubt: str | None  # why it proves nothing, as long as that is so in each sample
    sums: Any = field(default_factory=Counter)  # of floats too, which Counter's type rules out

    def add(self, found: Difference, a: Any, b: Any, doubt: str | None) -> None:
        agrees = self.standard.agreement(found.name, a, b)
        self.sums.update(answers=agrees.size, agreeing=int(np.count_nonzero(agrees)))
        if doubt and not found.differs:
            return
        both = [found] if self.doubt else [self.worst, found]
        figures: dict[str, Any] = {
            name: pick((v for d in both if (v := getattr(d, name)) is not None), default=None)
            for name, pick in _WORST.items()
        }
        self.worst, self.doubt = replace(max(both, key=_badness), **figures), None
        self.sums.update(samples=1)
        if found.relative_error is not None:
            self.sums.update(measured=1, cosine=found.cosine or 0, error=found.relative_error)
            if is_float(a) and a.size == 1 and a.dtype.kind != "c":
                x, y = float(a.item()), float(b.item())
                self.sums.update(scores=1, aa=x * x, ab=x * y, bb=y * y)

    def fail(self, found: Difference) -> None:
        """On a run that is no sample."""
        self.worst, self.doubt = found, None
        self.sums.clear()

    def total(self) -> Difference:
        found, sums, standard = self.worst, self.sums, self.standard
        if count := sums["measured"]:
            means = sums["cosine"] / count, sums["error"] / count
            found = replace(found, mean_cosine=means[0], mean_relative_error=means[1])
        if standard.min_cosine is not None and sums["scores"] == sums["samples"] > 1:
            # A single score has no direction, but those of all samples together do.
            cosine = sums["ab"] / (math.sqrt(sums["aa"] * sums["bb"]) or math.inf)
            found = standard.by_cosine(replace(found, cosine=cosine, mean_cosine=cosine))
        if answers := sums["answers"]:
            found = replace(found, agreement=(share := sums["agreeing"] / answers))
            if share < (standard.min_agreement or 0):
                got = f"the same answer {sums['agreeing']:,} times in {answers:,}"
                found = found.failing(got, f"a share of {standard.min_agreement:g}")
        return found


class Judge:
    """It runs both sides on each sample, and keeps the tallies and the worst sample."""

    def __init__(self, a: Side, b: Side, standard: Standard) -> None:
        self._a, self._b, self._standard = a, b, standard
        own, other = ([value.name for value in side.subject.info.outputs] for side in (a, b))
        self.names = pair_names("output", own, other)
        if not self.names:
            raise InvalidArgument(f"the models share no output: A has {own}, and B has {other}")
        extra = [name for name in other if name not in self.names.values()]
        self.warnings = [f"only B has the output {name!r}" for name in extra]
        self.count, self.tried_larger_batch = 0, False
        self.worst = Pair("", {}, {})
        self._tallies: dict[str, _Tally] = {}
        self._badness = False, -math.inf, 0.0

    def run(self, feeder: PairedFeeder, show: Progress) -> None:
        samples = feeder.samples()
        self.worst = first = next(samples)  # before both sessions take their memory
        with self._a.load() as a, self._b.load() as b:
            for side, core in (self._a, a), (self._b, b):
                if side.provider_name != "cpu" and set(core.placement()) == {"cpu"}:
                    idle = f"{side.provider_name} leaves every node of {side.letter} to the CPU"
                    self.warnings.append(idle)
            for sample in chain([first], samples):
                self._add(sample, a, b)
                show("samples", self.count, None)
            is_sound = not any(tally.total().differs for tally in self._tallies.values())
            if is_sound and (larger := feeder.with_larger_batch(first)):
                self._try_larger_batch(larger, a, b)

    def _add(self, sample: Pair, a: Core, b: Core) -> None:
        expected = _run(self._a, a, sample.name, sample.a)
        actual = _run(self._b, b, sample.name, sample.b)
        subject, standard = self._a.subject, self._standard
        random = random_outputs(subject, a, sample.a, expected, standard.tolerance)
        doubts = blank_outputs(subject, expected) | random
        self.count += 1
        for name, value in expected.items():
            found, twin = Difference(name=name), None
            if name not in self.names:
                found = found.failing("no such output", "one, as in A")
            elif name not in random:
                found = standard.of_output(name, value, twin := actual[self.names[name]])
            found = replace(found, worst_sample=sample.name)
            tally = self._tallies.setdefault(name, _Tally(standard, found, doubts.get(name)))
            tally.add(found, value, twin, doubts.get(name))
            if _badness(found) > self._badness and (found.differs or name not in doubts):
                self._badness, self.worst = _badness(found), sample

    def _try_larger_batch(self, sample: Pair, a: Core, b: Core) -> None:
        """A converter that traces a model can leave a batch of 1 in its constants.

        This run is no sample, and changes the figures only of an output that fails on it.
        """
        try:
            expected = a.run(sample.a)
        except OrtError as error:
            self.warnings.append(f"A does not run on {sample.name}: {plain_message(error)}")
            return
        self.tried_larger_batch = True
        try:
            actual = b.run(sample.b)
        except OrtError as error:
            got = f"an error on {sample.name} ({plain_message(error)})"
            tally = next(iter(self._tallies.values()))
            tally.fail(tally.worst.failing(got, "a result, as from A"))
            return
        random = random_outputs(self._a.subject, a, sample.a, expected, self._standard.tolerance)
        for name in self.names.keys() - random.keys():
            tally, pair = self._tallies[name], (name, expected[name], actual[self.names[name]])
            found = self._standard.of_output(*pair)
            if not (found.differs or self._standard.agreement(*pair).all()):
                found = self._standard.of_layer(*pair)
            # The limits are for one sample or for all, so here only a leap in the error counts.
            now, usual = found.relative_error, tally.worst.relative_error or 0
            leaps = now is None or now > _FAR_WORSE * usual or not found.is_equally_finite
            if found.differs and leaps:
                tally.fail(replace(found, worst_sample=sample.name))
                self.worst = sample

    def outputs(self) -> list[Difference]:
        graph = self._a.subject.graph
        return [replace(t.total(), **maker_of(graph, name)) for name, t in self._tallies.items()]

    def doubts(self) -> dict[str, str]:
        """The outputs that proved nothing in any sample, each with the reason."""
        return {name: tally.doubt for name, tally in self._tallies.items() if tally.doubt}


def _run(side: Side, core: Core, name: str, feeds: dict[str, Any]) -> dict[str, Any]:
    with side.blaming(), blaming(f"on {name}") if name else nullcontext():
        return core.run(feeds)
