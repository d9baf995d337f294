"""compare_models: run two things on the same inputs, and say where they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import Unimplemented
from ..model.source import Model
from ..runtime.probe import resolve
from ..runtime.providers.choose import Choice
from .difference import Difference, Standard
from .feeds import Inputs
from .judge import Judge
from .layers import Origin, Tracer
from .mismatch import Mismatch
from .result import Status, log
from .sides import PairedFeeder, choose_sides
from .taps import Tapped
from .timing import Progress
from .tolerances import choose_tolerance, given_tolerances
from .values import shapes_of

_ROUNDING = 1e-6  # a relative error that float32 makes anywhere
_STEEP = 10.0


@dataclass(kw_only=True)
class Comparison:
    """B against A. `layers` and the fields after it are of the worst sample, if asked for."""

    a: str  # the model, the provider and the level of optimization
    b: str
    shapes: dict[str, list[int]]  # of the worst sample's inputs
    outputs: list[Difference]
    samples: int = 1
    worst_sample: str = ""
    tried_larger_batch: bool = False  # a batch of 2, where the batch was left free
    unchecked: list[str] = field(default_factory=list)  # outputs that prove nothing
    warnings: list[str] = field(default_factory=list)
    layers: list[Difference] = field(default_factory=list)
    first_not_finite: Origin | None = None
    vanishes_with: list[str] = field(default_factory=list)  # exposing these ends the mismatch

    @property
    def mismatches(self) -> list[Mismatch]:
        """Those of the outputs, in runs that expose nothing."""
        return [mismatch for output in self.outputs for mismatch in output.mismatches]

    @property
    def status(self) -> Status:
        """It also fails if a layer has NaN or infinity on one side alone.

        The CPU can hide an overflow of float16, since it keeps float32 between such nodes.
        """
        origin = self.first_not_finite
        if self.mismatches or (origin and origin.side != "both"):
            return "failed"
        return "passed" if len(self.unchecked) < len(self.outputs) else "not checked"

    @property
    def passed(self) -> bool:
        """Whether the outputs match, and at least one of them proves something."""
        return self.status == "passed"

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
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run two models, or one on two `providers` or at two `optimizations`, and check B against A.

    Of two providers or levels, A gets the first and B the second. With one model and no pair, A is
    the CPU if another provider is given, and else the model without optimization. `layers` also
    compares the inner tensors that have the same name. `min_cosine` holds for each sample, and
    `min_agreement` for all together; they replace the tolerances. Raises an OrtError if a side
    cannot load or run, or if the two do not take the same inputs.
    """
    given = given_tolerances(atol, rtol)
    sides = choose_sides(
        [a] if b is None else [a, b],
        [providers] if isinstance(providers, str) else providers,
        [optimizations] if isinstance(optimizations, str) else optimizations,
        threads,
    )
    tolerance = choose_tolerance((resolve([s.provider])[0].provider for s in sides), given)
    standard = Standard(tolerance, min_cosine, min_agreement)
    if layers and any(side.subject.is_ort for side in sides):
        raise Unimplemented("an .ort file cannot expose its inner tensors: leave out `layers`")
    show = progress or (lambda label, done, total: None)
    show("running", 0, None)
    feeder, judge = PairedFeeder(*sides, inputs or Inputs()), Judge(*sides, standard)
    judge.run(feeder, show)
    reasons = [("A", why) for why in judge.doubts().values()]
    reasons += [(side.letter, side.subject.randomness) for side in sides if side.subject.randomness]
    comparison = Comparison(
        a=str(sides[0]),
        b=str(sides[1]),
        shapes={name: list(shape) for name, shape in shapes_of(judge.worst.a).items()},
        outputs=judge.outputs(),
        samples=judge.count,
        worst_sample=judge.worst.name,
        tried_larger_batch=judge.tried_larger_batch,
        unchecked=list(judge.doubts()),
        warnings=judge.warnings + [f"in {side}, {why}" for side, why in dict.fromkeys(reasons)],
    )
    if layers:
        first, second = map(Tapped, sides, [judge.worst.a, judge.worst.b])
        _add_layers(comparison, Tracer(first, second, judge.names, standard, show), standard)
    for warning in comparison.warnings:
        log.warning("%s", warning)
    return comparison


def _add_layers(comparison: Comparison, tracer: Tracer, standard: Standard) -> None:
    comparison.layers, still_differ = tracer.trace()
    comparison.first_not_finite = tracer.first_not_finite(comparison.layers + comparison.outputs)
    outputs = {output.name for output in comparison.outputs}
    if set(tracer.shared) <= outputs:
        comparison.warnings.append("there is no inner tensor that has the same name on both sides")
    if standard.has_limits:  # one sample cannot always show whether they are met
        return
    if still_differ and not comparison.mismatches:
        comparison.warnings.append(
            "the outputs differ only while inner tensors are exposed, which changes what the "
            "runtime fuses and where it rounds"
        )
    is_paired = all(output.name in tracer.outputs for output in comparison.outputs)
    if comparison.mismatches and is_paired and not still_differ:
        comparison.vanishes_with = tracer.find_fusion()
