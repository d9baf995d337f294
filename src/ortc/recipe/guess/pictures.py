"""For a result with a picture's channels: its scales, and what it does to the photo."""

import numpy as np

from ...errors import InvalidArgument
from ...image.planes import top_level
from .. import clues
from ..overrides import CHANGES
from ..result import ResultForm, Values
from ..scales import BYTES, IMAGENET, SIGNED, UNIT, Scale
from .evidence import SEE_CANDIDATES, Evidence, Guess
from .maps import as_classes
from .training import scale_of_training
from .trials import NOISY, Trial, block_means, correlation, hole

_HALF_A_LEVEL = 0.002  # on the scale of 0 to 1
_BY_TRIAL = "from trial runs"


def guess_picture(evidence: Evidence) -> tuple[Guess, ResultForm]:
    """Raises InvalidArgument if the result can be no picture."""
    kind, count, graph = evidence.kind, evidence.count, evidence.graph
    if count not in (1, 3, 4) or (kind in CHANGES and count != evidence.feeding.format.channels):
        raise InvalidArgument(
            f"`result={kind!r}` cannot be made of {count} channels: "
            f"choose some with `take`, as in NAME[FIRST:END]; {SEE_CANDIDATES}"
        )
    repaints = graph and clues.repaints(graph, evidence.feeding.name)
    if kind in (None, "picture"):
        kind = "painting" if repaints else None
    if kind in (None, *CHANGES) and evidence.kind != "picture" and (found := _as_change(evidence)):
        return found

    guess = evidence.known or _input_scale(evidence)
    if repaints:  # its first normalisation makes the same of any scale
        guess = guess._replace(is_sure=True)
    elif not (evidence.known or guess.scale == SIGNED) and evidence.trial(guess.scale).is_unlike:
        guess = scale_of_training(graph, evidence.feeding) or guess
    values = evidence.output_scale or _output_scale(evidence, guess.scale)
    if evidence.known and kind and (evidence.output_scale or evidence.shown_scale):
        return guess, evidence.result(kind, values)  # nothing was guessed by trial
    trial = evidence.trial(guess.scale)
    is_odd = trial.is_unlike or (trial.result.min() < -4 and not guess.scale.is_wide)
    if is_odd and kind in (None, "masks") and (classes := _as_classes(evidence, guess.scale)):
        return guess, evidence.result("masks" if evidence.kind else "mask", classes)
    kind = kind or _effect(evidence, trial, values)
    if kind == "masks" and count == 4:  # the last would become the others' transparency
        raise InvalidArgument(
            f"{evidence.output.name!r} holds four masks, and a picture shows one or three: "
            "choose with `take`, as in [1] or [0:3]"
        )
    if kind != "masks":
        is_said = evidence.known or evidence.output_scale or evidence.kind
        may_be_dark = is_said or not trial.is_unlike or evidence.is_linear()
        evidence.refuse_a_constant(guess.scale, None if may_be_dark else values)
    return guess, evidence.result(kind, values)


def _as_change(evidence: Evidence) -> tuple[Guess, ResultForm] | None:
    """The scales and the kind with which the result takes the picture's grain off best."""
    known, said = evidence.known, evidence.output_scale
    scales = [known.scale] if known else [UNIT, BYTES]
    if not evidence.kind:
        is_alike = evidence.count == evidence.feeding.format.channels and not evidence.upscales
        is_bounded = evidence.shown_scale in (UNIT, BYTES)
        if not is_alike or is_bounded or evidence.trial(scales[0]).likeness > 0.7:
            return None
        if abs(evidence.trial(scales[0]).result.mean() - 0.5) < 0.02:  # a relief, around mid-grey
            return None
    left = {
        (into, back, kind): round(_grain_left(evidence.trial(into, NOISY), back, sign), 2)
        for kind, sign in CHANGES.items()
        if evidence.kind in (None, kind)
        for into in scales
        for back in ([said] if said else [into, UNIT] if known and into.is_wide else [into])
    }
    into, back, kind = best = min(left, key=left.__getitem__)
    if left[best] < 1 or evidence.kind:
        return known or Guess(into, _BY_TRIAL, left[best] < 1), evidence.result(kind, back)
    return None


def _grain_left(trial: Trial, scale: Scale, sign: int) -> float:
    """The share of it that stays. 1 or more if the result has nothing to do with it."""
    if trial.result.shape != trial.picture.shape:
        return np.inf
    noise = -sign * (trial.shown(scale) - trial._replace(result=0 * trial.result).shown(scale))
    grain = trial.picture - trial.clean
    left = float(np.sqrt(np.mean(np.square(grain - noise)) / np.mean(np.square(grain))))
    return left if correlation(grain, noise) > 0.4 else 1 + left


def _as_classes(evidence: Evidence, scale: Scale) -> Values | None:
    """How to read the planes, if they are three or four classes, or one in a grey picture."""
    planes = evidence.run(scale).result
    if len(planes) > 1 and planes.min() >= 0 and np.allclose(planes.sum(axis=0), 1, 0.01):
        return UNIT
    if evidence.output_scale or evidence.shown_scale or not evidence.gives_logits(scale):
        return None
    are_logits = as_classes(planes, None) == "logits" and abs(planes).max() < 100
    return "logits" if are_logits or len(planes) == 1 else None


def _input_scale(evidence: Evidence) -> Guess:
    shown = evidence.output_scale or evidence.shown_scale
    out = shown or (BYTES if evidence.trial(UNIT).level > 8 else UNIT)
    if not shown and out == UNIT:  # the result may be on whichever scale it is asked in
        if evidence.is_linear() or _is_for_bytes(evidence):
            return Guess(
                BYTES, _BY_TRIAL, evidence.trial(BYTES).drift(BYTES) < 0.02 or evidence.is_linear()
            )
        for scale in SIGNED, IMAGENET:
            if _is_for_centred(evidence, scale):
                return Guess(scale, _BY_TRIAL, is_sure=False)
    first = out if out in (BYTES, SIGNED) else UNIT
    second = UNIT if first == BYTES else BYTES
    scale = second if _fails_unlike(evidence, (first, out), (second, out)) else first
    trial = evidence.trial(scale)
    if not out.is_wide and (other := _scale_that_keeps_tones(evidence, shown, trial.drift(out))):
        return Guess(other, _BY_TRIAL, is_sure=False)
    return Guess(scale, _BY_TRIAL, trial.likeness > 0.7 and _fault(trial, out) < 0.5)


def _scale_that_keeps_tones(evidence: Evidence, shown: Scale | None, drift: float) -> Scale | None:
    """The input's, in a pair of scales under which little is left of this drift of the tones."""
    pairs = [(UNIT, SIGNED)] if shown == SIGNED else [(SIGNED, SIGNED), (IMAGENET, UNIT)]
    for into, back in pairs if drift > 0.01 else ():
        fits = shown in (None, back) and len(into.mean) in (1, evidence.feeding.format.channels)
        if fits and evidence.trial(into).drift(back) < min(0.03, drift / 2.2):
            return into
    return None


def _fault(trial: Trial, scale: Scale) -> float:
    """From 0 for a likely picture, to 1 for one that is flat, or all black or saturated."""
    shown = trial.shown(scale)
    return 1 if shown.std(axis=(1, 2)).max() < 0.005 else float(np.mean(abs(shown - 0.5) > 0.49))


def _fails_unlike(
    evidence: Evidence, first: tuple[Scale, Scale], second: tuple[Scale, Scale]
) -> bool:
    """Whether the first pair of scales, in and out, gives no picture, where the second does."""
    fault = _fault(evidence.trial(first[0]), first[1])
    return fault > 0.6 and _fault(evidence.trial(second[0]), second[1]) < fault - 0.4


def _is_for_bytes(evidence: Evidence) -> bool:
    """A network that adds its input to its result answers on any scale that it is asked in.

    Its biases give it away: made for 0-255, they are too large for a picture that goes up to 1.
    """
    unit, wide = evidence.trial(UNIT), evidence.trial(BYTES)
    if wide.level <= 8:
        return False
    at_unit, at_bytes = unit.change(UNIT), wide.change(BYTES)
    curve, wide_curve = (_variation(block_means(change, 8)) for change in (at_unit, at_bytes))
    if curve > max(0.05, 2 * wide_curve) and unit.likeness > 0.9:
        return False  # a bias shifts all tones alike, and this changes each in its own way
    if _fails_unlike(evidence, (UNIT, UNIT), (BYTES, BYTES)):
        return True
    if wide.drift(BYTES) > unit.drift(UNIT) / 2:
        return False
    is_swamped = unit.drift(UNIT) > 0.25
    if _variation(at_bytes) < _HALF_A_LEVEL:
        # A bounded change for 0-1, such as a brightening, vanishes beside 255 too.
        brightens = at_unit.mean(axis=(1, 2)).min() > 0.05
        return is_swamped and not brightens
    # Upscalers and denoisers keep a picture's tones. A mere shift of them may be meant.
    restores = wide.drift(BYTES) < 2 * _HALF_A_LEVEL
    return is_swamped or (restores and _variation(at_unit - at_bytes) > _HALF_A_LEVEL)


def _variation(change: np.ndarray) -> float:
    """How much a change differs from place to place."""
    return float(change.std(axis=(1, 2)).mean())


def _is_for_centred(evidence: Evidence, scale: Scale) -> bool:
    """Whether the result goes below black at 0-1, and is a picture like ours on this scale."""
    is_rgb = evidence.count == evidence.feeding.format.channels == 3
    if np.mean(evidence.trial(UNIT).result < -0.1) < 0.05 or not (is_rgb or scale == SIGNED):
        return False
    return not (trial := evidence.trial(scale)).is_unlike and _fault(trial, scale) < 0.1


def _output_scale(evidence: Evidence, scale: Scale) -> Scale:
    """The input's scale, unless the graph or a trial speaks clearly against it."""
    shown = evidence.shown_scale
    if shown == SIGNED and scale == UNIT:  # a Tanh also ends networks that learnt to keep above 0
        return SIGNED if evidence.trial(scale).result.min() < -0.1 else UNIT
    if shown:
        return scale if shown.is_wide and scale.is_wide and not scale.is_normalized else shown
    trial = evidence.trial(scale)
    if not scale.is_wide and trial.level > 48:
        return BYTES
    if scale.is_wide and 0.1 < trial._replace(result=abs(trial.result)).level <= 1.5:
        return SIGNED if np.mean(trial.result < -0.25) > 0.1 else UNIT
    is_alike = evidence.count == evidence.feeding.format.channels
    if scale.is_normalized and not (is_alike and np.mean(trial.result < -0.1) > 0.1):
        return BYTES if scale.is_wide else UNIT
    return scale


def _effect(evidence: Evidence, trial: Trial, scale: Scale) -> str:
    """What the network does to a photo, which decides how a larger one keeps its detail."""
    if evidence.upscales:
        return "detail"
    shown = trial.seen(scale)
    if trial.is_unlike:
        is_two_tone = evidence.shown_scale == UNIT and np.mean(abs(shown - 0.5) > 0.4) > 0.8
        return "masks" if is_two_tone and len(shown) > 1 else "painting"
    picture, result = trial.beside_picture(shown)
    if trial.drift(scale) < max(4 * _HALF_A_LEVEL, 0.75 * _fine(result - picture, 2).std()):
        return "detail"
    # A correction keeps the edges, and unless it denoises as well, the grain. A style has its own.
    side = max(2, picture.shape[1] // 32)
    edges = correlation(
        *(_fine(block_means(part, side), 4).mean(axis=0) for part in (picture, result))
    )
    grain = correlation(_fine(picture, 2), _fine(result, 2))
    return "tones" if edges > 0.85 or grain > 0.4 else "painting"


def _fine(planes: np.ndarray, side: int) -> np.ndarray:
    """What is left of the planes without the means of their blocks."""
    side = min(side, *planes.shape[1:])
    means = block_means(planes, side).repeat(side, 1).repeat(side, 2)
    return np.asarray(planes[:, : means.shape[1], : means.shape[2]] - means)


def hole_level(evidence: Evidence, scale: Scale, result: ResultForm) -> int | None:
    """An inpainting model changes the picture only where its mask is white, or else black."""
    mask = evidence.feeding.mask
    if not mask or result.finds_things or not isinstance(result.values, Scale):
        return None
    if np.mean(abs(mask.pixels[::4, ::4] / top_level(mask.pixels) - 0.5) > 0.49) < 0.5:
        return None  # it is a map of strengths, such as a level of noise
    trial = evidence.trial(scale)
    if result.kind in CHANGES or trial.result[:3].shape != trial.picture[:3].shape:
        return None
    change = abs(trial.shown(result.values)[:3] - trial.picture[:3]).mean(axis=0)
    white = hole((change.shape[0], change.shape[1]))[:, :, 0]
    inside, outside = change[white].mean(), change[~white].mean()
    # A bare generator paints the rest anew too, and only comes close.
    if min(inside, outside) > 0.1 or max(inside, outside) < max(0.04, 2 * min(inside, outside)):
        return None
    return 255 if inside > outside else 0
