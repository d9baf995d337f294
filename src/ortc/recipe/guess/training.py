"""What the weights of a network's first layer show of the values that it was trained on."""

import math

import numpy as np

from ...model.graph import Graph
from ...model.nodes import Node, attribute, operator_of
from ..clues import first_layer
from ..feeds import Feeding
from ..scales import BYTES, IMAGENET, SIGNED, UNIT, Scale
from .evidence import Guess

# Of photos, on the scale of 0 to 1. The last two are correlations.
_MEAN, _DEVIATION, _OF_NEIGHBOURS, _OF_COLORS = 0.45, 0.26, 0.96, 0.88
_WIDTHS = {UNIT: 1, SIGNED: 2, IMAGENET: 4.4, BYTES: 255}  # from black to white


def scale_of_training(graph: Graph | None, feeding: Feeding) -> Guess | None:
    """None if the first layer is no convolution, or if it tells nothing."""
    guess = _from_first_layer(graph, feeding.name) if graph else None
    if guess and guess.scale == IMAGENET and feeding.format.channels != 3:
        return guess._replace(scale=Scale(0, 1, (_MEAN,), (0.226,)))
    return guess


def _from_first_layer(graph: Graph, name: str) -> Guess | None:
    layer, gain, offset = first_layer(graph, name)
    if not layer or operator_of(layer) != "Conv" or offset:
        return None
    filters, *biases = _constants(graph, layer) or [np.zeros(0)]
    if filters.ndim != 4 or filters.shape[1] > 4 or not 0 < filters[0].size < 1024:
        return None
    filters, bias = filters * gain, biases[0] if biases else np.zeros(len(filters))
    after = graph.sole_user(layer.output[0])
    with np.errstate(all="ignore"):
        match after and operator_of(after), [part.ravel() for part in _constants(graph, after)]:
            case "BatchNormalization", [_, _, mean, variance] if np.ptp(variance):
                if len(mean) == len(variance) == len(filters) == len(bias):
                    return _from_statistics(filters, mean - bias, variance)
            case "Add", [added] if len(added) == len(bias):
                bias = bias + added
        found = _from_folded(filters, bias) if bias.shape == filters.shape[:1] else None
    cuts_patches = min(attribute(layer, "strides") or [1]) >= 4
    # Transformers and ConvNeXt begin so, and nearly all of them learnt on ImageNet.
    return found or (_guess(IMAGENET, False) if cuts_patches else None)


def _constants(graph: Graph, node: Node | None) -> list[np.ndarray]:
    arrays = (graph.constant(name) for name in node.input[1:]) if node else ()
    return [array.astype(float) for array in arrays if array is not None and array.ndim]


def _responses(filters: np.ndarray) -> np.ndarray:
    """The deviation of each filter's results on photos from 0 to 1."""
    count, channels, height, width = filters.shape
    y, x = np.divmod(np.arange(height * width), width)
    places = _OF_NEIGHBOURS ** np.hypot(y - y[:, None], x - x[:, None])
    covariance = np.kron(_OF_COLORS + (1 - _OF_COLORS) * np.eye(channels), places)
    rows = filters.reshape(count, -1)
    return np.asarray(_DEVIATION * np.sqrt(((rows @ covariance) * rows).sum(axis=1)))


def _from_statistics(filters: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Guess | None:
    """A batch normalisation has measured the layer's results, and so the input."""
    sums = filters.sum(axis=(1, 2, 3))
    width = float(np.sqrt(variance.sum() / np.square(_responses(filters)).sum()))
    is_centred = abs(sums @ mean / (sums @ sums)) < _MEAN / 2 * width
    known = (SIGNED, IMAGENET) if is_centred else (UNIT, BYTES)
    if not 0 < width < math.inf:
        return None
    misfit, scale = min((abs(math.log(width / _WIDTHS[scale])), scale) for scale in known)
    if misfit < math.log(2):
        return _guess(scale, misfit < math.log(1.4))
    return _guess(_centred(width), False) if is_centred else None


def _from_folded(filters: np.ndarray, bias: np.ndarray) -> Guess | None:
    """Training keeps a layer's results near 1, so the smaller its weights, the wider its input.

    A batch normalisation that was folded into it has also taken the input's mean into the biases.
    """
    responses = _responses(filters)
    alive = responses > responses.max() / 30
    if alive.sum() < 8:
        return _guess(BYTES, False) if 0 < responses.max() < 0.012 else None
    filters, bias, responses = filters[alive], bias[alive], responses[alive]
    typical = float(np.median(responses))
    lengths = np.linalg.norm(filters.reshape(len(filters), -1), axis=1)
    # Normalisation leaves each filter at a scale of its own. Without it, biases tell nothing.
    is_normalized = np.log(lengths).std() > 0.4
    if typical < 0.012:
        return _guess(BYTES, is_normalized)
    if not is_normalized:
        return None
    if typical > 20:
        return _guess(_centred(1 / typical), False)
    # Each bias is a number of its own, less the filter's sum times the input's mean.
    sums, shifts = filters.sum(axis=(1, 2, 3)) / responses, bias / responses
    sums, shifts = sums - sums.mean(), shifts - shifts.mean()
    mean = -(sums @ shifts) / (sums @ sums)
    error = np.std(shifts + mean * sums) / np.linalg.norm(sums)
    if mean > _MEAN / 2 and error < _MEAN:
        return _guess(UNIT, bool(mean > 2.5 * error))
    # All that is left is the custom that results stay under 2: take the widest input that allows.
    return _guess(next((s for s in (IMAGENET, SIGNED) if _WIDTHS[s] * typical <= 2), UNIT), False)


def _guess(scale: Scale, is_sure: bool) -> Guess:
    return Guess(scale, "from the first layer's weights", bool(is_sure))


def _centred(width: float) -> Scale:
    end = float(f"{width / 2:.1g}")
    return Scale(-end, end)
