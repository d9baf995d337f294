"""Whether a network's result is fit for what is to be made of it."""

import numpy as np

from ..errors import InvalidArgument
from ..image.planes import top_level
from ..recipe.describe import Recipe

_ADVICE = "the model may want another `value_range`, `normalize` or `output_range`"


def check_cutout(recipe: Recipe) -> None:
    taken = range(recipe.result.channels)[recipe.result.taken or slice(None)]
    if recipe.result.kind not in ("mask", "depth") and len(taken) > 1:
        raise InvalidArgument(
            "`cutout` needs a model that gives a mask, and this gives colours; "
            "if each of them is a mask, choose one with `take`"
        )


def note_if_blank(result: np.ndarray, photo: np.ndarray, recipe: Recipe) -> str | None:
    """Raises InvalidArgument for a blank that cannot be meant. Depths are still floats."""
    kind, before, after = recipe.result.kind, _sample(photo) / top_level(photo), _sample(result)
    extremes = 0 if kind == "depth" else np.mean(abs(after / top_level(result) - 0.5) > 0.485)
    contrast = before.std(axis=(0, 1)).max()
    if contrast > 0.02 and (after == after[0, 0]).all() and (result == result[0, 0]).all():
        # Of a fade's dark frames, a model may well leave nothing.
        if not extremes and contrast > 0.1 and min(photo.shape[:2]) >= 32:
            raise InvalidArgument(f"the result is the same all over: {_ADVICE}")
        if recipe.result.finds_things:
            return f"the mask is the same all over: there is nothing to find, or {_ADVICE}"
        if not extremes:
            return f"the result is the same all over: {_ADVICE}"
    was_moderate = np.mean(abs(before - 0.5) > 0.485) < 0.5
    if extremes > 0.95 and was_moderate and not recipe.result.finds_things:
        return f"the result is nearly all black or saturated: {_ADVICE}"
    return None


def _sample(pixels: np.ndarray) -> np.ndarray:
    return pixels[:: 1 + len(pixels) // 32, :: 1 + pixels.shape[1] // 32, :3]
