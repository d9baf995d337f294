"""compare_models: run two things on the same inputs, and say where they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import InvalidArgument, Unimplemented
from ..model.source import Model
from ..runtime.probe import resolve
from ..runtime.providers.choose import Choice
from .difference import Difference, measure_difference
from .feeds import Inputs
from .floats import describe_not_finite
from .layers import Origin, Tracer, maker_of
from .mismatch import Mismatch
from .result import log
from .sides import Side, choose_sides, pair_names, with_feeds
from .timing import Progress
from .tolerances import Tolerance, choose_tolerance, given_tolerances

_ROUNDING = 1e-6  # a relative error that float32 makes anywhere
_STEEP = 10.0


@dataclass(kw_only=True)
class Comparison:
    """B against A. `layers` and the fields after it stay empty unless layers were asked for."""

    a: str  # the model, the provider and the level of optimization
    b: str
    shapes: dict[str, list[int]]  # of the inputs
    outputs: list[Difference]
    warnings: list[str] = field(default_factory=list)
    layers: list[Difference] = field(default_factory=list)
    first_not_finite: Origin | None = None
    vanishes_with: list[str] = field(default_factory=list)  # exposing these ends the mismatch

    @property
    def mismatches(self) -> list[Mismatch]:
        """Those of the outputs, in runs that expose nothing."""
        return [mismatch for output in self.outputs for mismatch in output.mismatches]

    @property
    def passed(self) -> bool:
        """Whether the outputs match, and no layer has NaN or infinity on one side alone.

        The CPU can hide an overflow of float16, since it keeps float32 between such nodes.
        """
        origin = self.first_not_finite
        return not self.mismatches and (origin is None or origin.side == "both")

    @property
    def first_difference(self) -> Difference | None:
        """The first of `layers` that is outside the tolerance."""
        return next((layer for layer in self.layers if layer.differs), None)

    @property
    def steepest_rise(self) -> Difference | None:
        """The layer whose relative error is furthest above that of all before it.

        None if no layer is ten times above them. It may still be within the tolerance.
        """
        steepest, factor, highest = None, _STEEP, _ROUNDING
        for layer in self.layers:
            error = layer.relative_error or 0
            if error / highest > factor:
                steepest, factor = layer, error / highest
            highest = max(highest, error)
        return steepest


def compare_models(
    a: Model,
    b: Model | None = None,
    inputs: Inputs | None = None,
    *,
    providers: str | Sequence[Choice] = (),
    optimizations: str | Sequence[str] = (),
    layers: bool = False,
    threads: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run two models, or one on two `providers` or at two `optimizations`, and check B against A.

    Of two providers or levels, A gets the first and B the second. With one model and no pair, A is
    the CPU if another provider is given, and else the model without optimization. `layers` also
    compares the inner tensors that have the same name. Raises an OrtError if a side cannot load or
    run, or if the two do not take the same inputs.
    """
    given = given_tolerances(atol, rtol)
    sides = choose_sides(
        [a] if b is None else [a, b],
        [providers] if isinstance(providers, str) else providers,
        [optimizations] if isinstance(optimizations, str) else optimizations,
        threads,
    )
    tolerance = choose_tolerance((resolve([s.provider])[0].provider for s in sides), given)
    if layers and any(side.subject.is_ort for side in sides):
        raise Unimplemented("an .ort file cannot expose its inner tensors: leave out `layers`")
    show = progress or (lambda label, done, total: None)
    show("running", 0, None)
    first, second = with_feeds(*sides, inputs or Inputs())
    names = _pair_outputs(first, second)
    comparison = _compare_outputs(first, second, names, tolerance)
    if layers:
        _add_layers(comparison, Tracer(first, second, names, tolerance, show))
    for warning in comparison.warnings:
        log.warning("%s", warning)
    return comparison


def _pair_outputs(a: Side, b: Side) -> dict[str, str]:
    own, other = ([value.name for value in side.subject.info.outputs] for side in (a, b))
    if not (names := pair_names("output", own, other)):
        raise InvalidArgument(f"the models share no output: A has {own}, and B has {other}")
    return names


def _compare_outputs(
    a: Side, b: Side, names: Mapping[str, str], tolerance: Tolerance
) -> Comparison:
    first, second = a.run(), b.run()
    outputs = []
    for name, value in first.items():
        if name in names:
            found = measure_difference(name, value, second[names[name]], tolerance)
        else:
            absent = Mismatch(output=name, actual="no such output", expected="one, as in A")
            found = Difference(name=name, mismatches=(absent,))
        outputs.append(replace(found, **maker_of(a.subject.graph, name)))
    shapes = {name: list(v.shape) for name, v in a.feeds.items() if isinstance(v, np.ndarray)}
    comparison = Comparison(a=str(a), b=str(b), shapes=shapes, outputs=outputs)

    warnings = comparison.warnings
    warnings += [f"only B has the output {n!r}" for n in second if n not in names.values()]
    for side, results in (a, first), (b, second):
        doubts = filter(None, map(describe_not_finite, results, results.values()))
        warnings += [f"in {side.letter}, {doubt}" for doubt in doubts]
    operators = {*a.subject.info.operators, *b.subject.info.operators}
    random = sorted(n for n in operators if n.startswith(("Random", "Bernoulli", "Multinomial")))
    if random and comparison.mismatches:
        warnings.append(f"{random[0]} draws random numbers, so even two runs of A can differ")
    return comparison


def _add_layers(comparison: Comparison, tracer: Tracer) -> None:
    comparison.layers, still_differ = tracer.trace()
    comparison.first_not_finite = tracer.first_not_finite(comparison.layers + comparison.outputs)
    outputs = {output.name for output in comparison.outputs}
    if set(tracer.shared) <= outputs:
        comparison.warnings.append("there is no inner tensor that has the same name on both sides")
    if still_differ and not comparison.mismatches:
        comparison.warnings.append(
            "the outputs differ only while inner tensors are exposed, which changes what the "
            "runtime fuses and where it rounds"
        )
    is_paired = all(output.name in tracer.outputs for output in comparison.outputs)
    if comparison.mismatches and is_paired and not still_differ:
        comparison.vanishes_with = tracer.find_fusion()
