"""Choosing how a picture goes through a network: whole, resized, or in tiles."""

import math
from typing import NamedTuple

from ..image.planes import LONGEST_SIDE, HeightWidth, shrunk
from ..recipe.describe import Recipe
from ..recipe.geometry.size_rule import SizeRule
from ..recipe.geometry.survey import Geometry
from ..recipe.result import ResultForm
from .options import StyleOptions
from .tiles import Cutting, Overlap, cut

# The memory for a run's tensors.
_USUAL_BYTES = 300e6
_MOST_BYTES = 2e9
_USUAL_TILE = 512


class Plan(NamedTuple):
    """`cuttings` is None where the network's result has no whole factor."""

    size: HeightWidth  # the picture is resized to this
    rule: SizeRule | None
    cuttings: tuple[Cutting, Cutting] | None
    note: str | None = None


def make_plan(photo: HeightWidth, recipe: Recipe, options: StyleOptions) -> Plan:
    return _Planner(recipe.geometry, recipe.result, options).plan(photo)


class _Planner(NamedTuple):
    geometry: Geometry
    result: ResultForm
    options: StyleOptions

    @property
    def _way_back(self) -> str:
        return "back out, with the photo's detail" if self.result.kind == "tones" else "back out"

    def plan(self, photo: HeightWidth) -> Plan:
        geometry, limit, tile = self.geometry, self.options.size, self.options.tile
        size = photo if limit is None or isinstance(limit, str) else shrunk(photo, limit)
        exported = geometry.export_rule
        if (
            exported
            and size == exported.smallest
            and not any(exported.trim)
            and tile in (None, "off")
        ):
            plan = self._whole(size, exported)
        elif (rule := geometry.rule) and not rule.step:
            plan = self._for_one_size(size, rule)
        else:
            plan = self._for_any_size(size, rule)
        if plan.note or max(plan.size) >= max(photo):
            return plan
        return plan._replace(
            note=f"working at {max(plan.size)} px on the long side: "
            f"resizing in and {self._way_back}; `size=N` or `size=None` changes that"
        )

    def _for_one_size(self, size: HeightWidth, rule: SizeRule) -> Plan:
        height, width = rule.smallest
        tile, side = self.options.tile, min(height, width)
        if rule.whole_factor and tile != "off":
            if exact := self._exact_overlap(side):
                return self._tiled(size, rule, side, exact)
            if rule.upscales or self.result.is_detail or tile:
                plan = self._tiled(size, rule, side, self._blended_overlap(side))
                return plan._replace(
                    note=f"this model is fixed at {width}x{height}: working in tiles of that size, "
                    'with blended seams; `tile="off"` resizes the picture instead'
                )
        note = f"this model is fixed at {width}x{height}: resizing in and {self._way_back}"
        return self._whole(rule.covered, rule)._replace(note=note)

    def _for_any_size(self, size: HeightWidth, rule: SizeRule | None) -> Plan:
        tile, is_auto = self.options.tile, self.options.size == "auto"
        tileable = rule if rule and rule.whole_factor else None
        if tileable and tile and tile != "off":
            return self._in_given_tiles(size, tileable, int(tile))
        largest = self._side_within(_MOST_BYTES)
        exact = self._exact_overlap(largest) if tileable else None
        keeps_size = bool(rule and rule.upscales) or bool(tileable and self.result.is_detail)
        if is_auto and not keeps_size:
            if plan := self._as_mask_was_learnt():
                return plan
            if not exact:
                share = self._side_of_attention(_MOST_BYTES) / math.sqrt(math.prod(size))
                size = shrunk(size, min(LONGEST_SIDE, share * max(size)))
        if tileable and tile != "off":
            if exact:
                return self._in_exact_tiles(size, tileable, exact)
            if is_auto and keeps_size and math.prod(size) > largest**2:
                side = max(128, largest // 2)
                return self._tiled(size, tileable, side, self._blended_overlap(side))._replace(
                    note='working in blended tiles, to save memory; `tile="off"` changes that'
                )
        return self._whole(size, rule)

    def _as_mask_was_learnt(self) -> Plan | None:
        """A mask that looks across its picture finds things only at the size that it knows."""
        exported = self.geometry.export_rule if self.result.finds_things else None
        if not exported or self._exact_overlap(min(exported.smallest)):
            return None
        height, width = exported.smallest
        return self._whole(exported.covered, exported)._replace(
            note=f"this model learnt to see a whole picture at {width}x{height}: "
            "resizing in and back out; `size=N` or `size=None` changes that"
        )

    def _in_exact_tiles(self, size: HeightWidth, rule: SizeRule, overlap: Overlap) -> Plan:
        """Margins are work thrown away, so tiles grow with them as far as memory allows."""
        usual = min(max(_USUAL_TILE, 48 * overlap.margin), self._side_within(_USUAL_BYTES))
        least = min(8 * (overlap.margin + overlap.grid), self._side_within(_MOST_BYTES))
        side = max(usual, least)
        if math.prod(size) > side**2 and (tile_rule := self.geometry.tile_rule):
            return self._tiled(size, tile_rule, side, overlap)
        return self._whole(size, rule)

    def _in_given_tiles(self, size: HeightWidth, rule: SizeRule, tile: int) -> Plan:
        """The margin comes on top of the side that the user chose, within reason."""
        exact = self._exact_overlap(max(2 * tile, 256))
        if exact and (tile_rule := self.geometry.tile_rule):
            return self._tiled(size, tile_rule, tile + 2 * exact.margin, exact)
        return self._tiled(size, rule, tile, self._blended_overlap(tile))

    def _side_within(self, memory: float) -> int:
        side = math.sqrt(memory / self.geometry.bytes_a_pixel)
        return int(min(side, self._side_of_attention(memory)))

    def _side_of_attention(self, memory: float) -> float:
        pair = self.geometry.bytes_a_pair
        return math.pow(memory / pair, 1 / 4) if pair else math.inf

    def _exact_overlap(self, side: int) -> Overlap | None:
        """With this overlap, tiles give what a whole run does. None if too little would be kept."""
        reach = self.geometry.reach
        if reach and reach.local and side - 2 * reach.margin >= max(side / 4, reach.grid):
            return Overlap(reach.margin, 0, reach.grid)
        return None

    def _blended_overlap(self, side: int) -> Overlap:
        reach = self.geometry.reach
        grid = reach.grid if reach and reach.grid <= side / 4 else 1
        return Overlap(side // 16, side // 8, grid)

    def _whole(self, size: HeightWidth, rule: SizeRule | None) -> Plan:
        if not (rule and rule.whole_factor):
            least = self.geometry.shortest_side
            height, width = (
                rule.fit(size[axis], axis) if rule else max(least, size[axis]) for axis in (0, 1)
            )
            return Plan((height, width), rule, None)
        return self._tiled(size, rule, math.inf, Overlap())

    def _tiled(self, size: HeightWidth, rule: SizeRule, side: float, overlap: Overlap) -> Plan:
        reach = self.geometry.reach if any(rule.trim) else None
        rows, columns = (
            cut(size[axis], axis, rule, side, overlap, float(reach.skew[axis]) if reach else 0)
            for axis in range(2)
        )
        return Plan(size, rule, (rows, columns))
