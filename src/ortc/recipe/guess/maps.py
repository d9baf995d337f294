"""For a result that tells what the picture shows: a mask, depths, or Lab's colours."""

import numpy as np

from ...errors import InvalidArgument
from .. import clues
from ..result import ResultForm, Values
from ..scales import BYTES, LIGHTNESS, SIGNED, UNIT, Scale
from .evidence import SEE_CANDIDATES, Evidence, Guess
from .training import scale_of_training
from .trials import correlation

_LAB = Scale(-128, 128)


def gives_a_map(evidence: Evidence) -> bool:
    if evidence.kind:
        return evidence.kind in ("mask", "depth", "ab")
    count, inputs = evidence.count, evidence.feeding.format.channels
    gives_classes = evidence.gives_labels or evidence.ends_in("Softmax", "LogSoftmax")
    scale = evidence.known.scale if evidence.known else UNIT
    if not gives_classes and count in (3, 4) and evidence.channels > 4 and not scale.is_wide:
        gives_classes = bool(as_classes(evidence.run(scale).result, evidence.shown_scale))
    return gives_classes or count not in (1, 3, 4) or count == 1 < inputs


def guess_map(evidence: Evidence) -> tuple[Guess, ResultForm]:
    """Raises InvalidArgument if the result can be none of these."""
    kind, count = evidence.kind, evidence.count
    if kind in ("depth", "ab") and count != (wanted := 1 + (kind == "ab")):
        raise InvalidArgument(
            f"`result={kind!r}` needs {wanted} of the {count} channels: use `take`"
        )
    guess = evidence.known or _input_scale(evidence)
    known = evidence.output_scale or evidence.shown_scale
    if kind != "depth" and evidence.gives_labels:
        return guess, evidence.result("mask", "labels")
    if known and evidence.channels == 1:
        return guess, evidence.result(kind or "mask", known)

    planes = evidence.trial(guess.scale).result
    narrow = UNIT if guess.scale.is_wide else guess.scale  # or a grid's offsets could swamp it
    if evidence.channels == 2 and _is_sampling_grid(evidence.run(narrow).result):
        raise InvalidArgument(
            f"{evidence.output.name!r} is a sampling grid, which no `result` can show: "
            "choose another output with `take`, or add a GridSample to the model"
        )
    if not known:
        evidence.refuse_a_constant(guess.scale)
    if kind == "ab":
        return guess, evidence.result(kind, known or (SIGNED if abs(planes).max() <= 1 else _LAB))
    if kind == "depth" or (not kind and _gives_depths(evidence, guess.scale)):
        return guess, evidence.result("depth", UNIT)
    return guess, evidence.result("mask", _mask_values(evidence, guess.scale, known))


def _input_scale(evidence: Evidence) -> Guess:
    """Our picture holds nothing to find, so a trial tells little."""
    if evidence.graph and clues.repaints(evidence.graph, evidence.feeding.name):
        return Guess(UNIT, "as any would do")
    if trained := scale_of_training(evidence.graph, evidence.feeding):
        return trained
    is_open = evidence.channels == 1 and not (evidence.shown_scale or evidence.gives_labels)
    if is_open and evidence.is_linear():
        return Guess(BYTES, "as any would do")
    return Guess(BYTES if evidence.shown_scale == BYTES else UNIT, "by default", is_sure=False)


def _gives_depths(evidence: Evidence, scale: Scale) -> bool:
    trial, graph = evidence.trial(scale), evidence.graph
    if evidence.channels != 1:
        return False
    if graph and clues.could_be_distances(graph, evidence.output.name):
        return trial.drift(scale) > 0.05  # or it is the photo in grey
    has_own_scale = trial.result.min() > 0 and trial.level > 2 and trial.likeness < 0.9
    return bool(has_own_scale) and not evidence.is_linear()


def _mask_values(evidence: Evidence, scale: Scale, known: Scale | None) -> Values:
    count = evidence.count
    if evidence.ends_in("LogSoftmax"):
        return "logits"
    may_be_classes = evidence.channels > 1 and scale != LIGHTNESS
    if may_be_classes and (values := as_classes(evidence.run(scale).result, known)):
        return values
    if count > 1 and not evidence.kind:
        advice = "give `result='ab'` for Lab's colours, `result='mask'` for classes, or "
        raise InvalidArgument(
            f"the {count} channels of {evidence.output.name!r} are no mask and no picture: "
            f"{advice * (count == 2)}choose some with `take`, as in NAME[FIRST:END]; "
            + SEE_CANDIDATES
        )
    if known:
        return known
    if evidence.gives_logits(scale) or (count > 1 and not evidence.taken):
        return "logits"
    return BYTES if abs(evidence.trial(scale).level) > (1.5 if scale.is_wide else 48) else UNIT


def as_classes(planes: np.ndarray, known: Scale | None) -> Values | None:
    """How to read the planes, if they are the shares or the logits of classes."""
    total = planes.sum(axis=0)
    for scale in UNIT, BYTES:
        if planes.min() > -0.01 and np.allclose(total, scale.high, 0.05):
            return scale
    if known:  # two sigmoids that were taught the background and the subject
        return known if len(planes) == 2 and abs(total / known.high - 1).mean() < 0.15 else None
    if len(planes) == 2:  # training moves only their difference, and so makes them opposites
        difference = planes[1] - planes[0]
        cancel = np.linalg.norm(total) < np.linalg.norm(difference) / 2  # so may Lab's, for green
        are_opposite = total.std() <= difference.std() / (1.5 if cancel else 4)
        return "logits" if are_opposite else None
    are_no_levels = planes.min() < -0.5 or (len(planes) > 4 and planes.max() < 64)
    return "logits" if are_no_levels and 4 < np.ptp(planes) < 500 else None


def _is_sampling_grid(planes: np.ndarray) -> bool:
    places = np.indices(planes.shape[1:]).astype(float)
    return any(min(map(correlation, planes, order)) > 0.9 for order in (places, places[::-1]))
