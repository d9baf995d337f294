"""Taking a photo through a network by its recipe, to the pixels of the result."""

import threading
from functools import partial

import numpy as np

from ..errors import InvalidArgument
from ..image.planes import converted
from ..recipe.describe import Recipe
from ..recipe.overrides import CHANGES
from ..recipe.result import as_planes
from ..recipe.scales import Scale
from .finish import without_hidden_colors
from .network import Network
from .plan import Plan
from .tiles import Progress, run_tiles

_MOST_KEPT = 2**24  # floats that a thread keeps from one run to the next
_kept = threading.local()


def run_photo(
    pixels: np.ndarray, recipe: Recipe, network: Network, plan: Plan, progress: Progress
) -> np.ndarray:
    """From RGB or RGBA to H x W x C of the same type. Depths and Lab's colours are floats."""
    if recipe.result.kind == "ab":
        from .lab import lightness_for

        pixels = lightness_for(pixels, recipe.feeding.format.channels)
    stack = recipe.feeding.stacked(pixels, plan.size)
    run = partial(_run_tile, recipe, network)
    if plan.cuttings:
        result = run_tiles(run, stack, *plan.cuttings, progress)
    else:  # the result is no whole multiple of the picture, such as a half-size mask
        progress(0, 1)
        result = run(stack)
        progress(1, 1)
    was_shrunk = plan.size[0] < pixels.shape[0] or plan.size[1] < pixels.shape[1]
    if recipe.result.kind == "tones" and (was_shrunk or len(result) < plan.size[0]):
        from .carry import carried

        return carried(result, converted(pixels, result.shape[2]))
    return result


def visible(pixels: np.ndarray, recipe: Recipe, plan: Plan) -> np.ndarray:
    """The photo without the colours under its transparency, if they could spread."""
    reach = recipe.geometry.reach
    stay_put = reach and reach.is_pointwise and plan.size == pixels.shape[:2]
    return pixels if pixels.shape[2] == 3 or stay_put else without_hidden_colors(pixels)


def _run_tile(recipe: Recipe, network: Network, stack: np.ndarray) -> np.ndarray:
    feeding, result, form = recipe.feeding, recipe.result, recipe.feeding.format
    tensors = feeding.tensors(stack, _room((form.channels, *stack.shape[:2])))
    planes = as_planes(network.run(tensors, result.name), result.channels, form.channels_last)
    if sign := CHANGES.get(result.kind):
        assert isinstance(result.values, Scale)
        (_, given), (_, wanted) = (
            each.in_levels(form.bgr) for each in (result.values, feeding.scale)
        )
        gain = sign * np.divide(given, wanted, dtype=np.float32).reshape(-1, 1, 1)
        photo = as_planes(tensors[feeding.name], form.channels, form.channels_last)
        planes = photo + gain * planes[result.taken or slice(None)]
        result = result._replace(taken=None, values=feeding.scale)
    try:
        return result.pixels(planes, form.bgr, stack.dtype)
    except FloatingPointError:
        raise InvalidArgument(
            f"the model's result has NaN or infinity in it. It ran on {feeding.scale}, "
            "and may want another `value_range` or `normalize`"
        ) from None


def _room(shape: tuple[int, ...]) -> np.ndarray | None:
    """This thread's memory for a run's planes. Fresh pages would each cost a fault."""
    count = shape[0] * shape[1] * shape[2]
    if count > _MOST_KEPT:
        return None
    if len(getattr(_kept, "floats", ())) < count:
        _kept.floats = np.empty(count, np.float32)
    return np.reshape(_kept.floats[:count], shape)
