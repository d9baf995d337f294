"""Painting over the hole in a mask, and leaving the rest of the photo as it is."""

import logging

import numpy as np
from PIL import Image, ImageFilter

from ..errors import InvalidArgument
from ..image.planes import LONGEST_SIDE, HeightWidth, converted, resized, top_level
from ..recipe.describe import Recipe
from ..recipe.feeds import PictureFeed
from .network import Network
from .options import StyleOptions
from .plan import make_plan
from .run import run_photo
from .tiles import Progress

log = logging.getLogger("ortc.style")


def inpainted(
    photo: np.ndarray, recipe: Recipe, network: Network, options: StyleOptions, progress: Progress
) -> np.ndarray:
    """RGB. The network gets a crop around the hole."""
    mask, size = recipe.feeding.mask, (photo.shape[0], photo.shape[1])
    assert mask and recipe.hole is not None
    marks = mask.pixels if recipe.hole else top_level(mask.pixels) - mask.pixels
    hole = _hole_at(marks[:, :, 0] > top_level(marks) // 8, size)  # JPEG leaves some specks
    shade = "white" if recipe.hole else "black"
    if hole.mean() > 0.5:
        log.warning("this model paints where the mask is %s, and that is most of it", shade)
    if not hole.any():
        raise InvalidArgument(f"the mask for {mask.name!r} is empty: paint the hole in {shade}")
    crop = _crop_around(hole, recipe, options)
    part_size = hole[crop].shape[0], hole[crop].shape[1]
    plan = make_plan(part_size, recipe, options)

    def cropped(feed: PictureFeed) -> np.ndarray:
        if feed is mask and not (plan.size == part_size and mask.pixels.shape[:2] == size):
            # Resizing smears what is to go over the mask's edge, and would make that edge soft.
            wider = _hole_at(hole[crop], plan.size, grow=plan.size != part_size)
            return converted(
                np.uint8(255) * (wider == bool(recipe.hole))[:, :, None], feed.format.channels
            )
        return resized(feed.pixels, size)[crop] if feed.is_guide else feed.pixels

    recipe_of_part = recipe._replace(feeding=recipe.feeding.with_pictures(cropped))
    painted = resized(run_photo(photo[crop], recipe_of_part, network, plan, progress), part_size)
    result = photo[:, :, :3].copy()
    np.copyto(result[crop], converted(painted, 3), where=hole[crop][:, :, None])
    return result


def _hole_at(hole: np.ndarray, size: HeightWidth, grow: bool = False) -> np.ndarray:
    """Each pixel that the hole touches at this size."""
    image = Image.fromarray(hole * np.uint8(255)).resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image.filter(ImageFilter.MaxFilter(3)) if grow else image) > 0


def _crop_around(hole: np.ndarray, recipe: Recipe, options: StyleOptions) -> tuple[slice, slice]:
    """As much as the network takes without shrinking it, and at least twice the hole's box."""
    rule = recipe.geometry.rule
    longest = LONGEST_SIDE if options.size == "auto" else options.size or max(hole.shape)
    room = np.array(rule.covered if rule and not rule.step else (longest, longest))
    lines = np.flatnonzero(hole.any(axis=1)), np.flatnonzero(hole.any(axis=0))
    start, stop = np.array([each[0] for each in lines]), np.array([each[-1] + 1 for each in lines])
    sides = np.minimum(hole.shape, room * max(1, *(2 * (stop - start) / room))).astype(int)
    top, left = first = ((start + stop - sides) // 2).clip(0, hole.shape - sides)
    bottom, right = first + sides
    return slice(top, bottom), slice(left, right)
