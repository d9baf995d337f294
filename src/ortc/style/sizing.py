"""Choosing how a picture goes through a network: whole, resized, or in tiles."""

import logging
import math
from typing import NamedTuple

from .geometry.sizes import Sizes
from .geometry.survey import Geometry
from .options import StyleOptions
from .planes import LONGEST_SIDE, shrunk
from .ports import Size
from .tiles import Cutting, Overlap, cut

log = logging.getLogger("ortc.style")

# The memory for a run's tensors.
_USUAL_BYTES = 300e6
_MOST_BYTES = 2e9
_USUAL_TILE = 512


class Plan(NamedTuple):
    """`sizes` is None, or `cuttings` is, where the network's result has no whole factor."""

    size: Size  # the picture is resized to this
    sizes: Sizes | None
    cuttings: tuple[Cutting, Cutting] | None
    note: str | None = None


def make_plan(photo: Size, geometry: Geometry, options: StyleOptions, is_mask: bool) -> Plan:
    plan = _Planner(geometry, options, is_mask).plan(photo)
    rows, columns = (len(cutting.pieces) for cutting in plan.cuttings) if plan.cuttings else (1, 1)
    log.info("working at %dx%d, in %d by %d tiles", *plan.size[::-1], columns, rows)
    return plan


class _Planner(NamedTuple):
    geometry: Geometry
    options: StyleOptions
    is_mask: bool

    def plan(self, photo: Size) -> Plan:
        geometry, limit, tile = self.geometry, self.options.size, self.options.tile
        size = photo if limit is None or isinstance(limit, str) else shrunk(photo, limit)
        exported = geometry.at_export_size if size == geometry.export_size else None
        if exported and not any(exported.trim) and tile in (None, "off"):
            plan = self._whole(size, exported)
        elif (sizes := geometry.sizes) and not sizes.step:
            plan = self._for_one_size(size, sizes)
        else:
            plan = self._for_any_size(size, sizes)
        if plan.note or plan.size == photo:
            return plan
        return plan._replace(
            note=f"working at {max(plan.size)} px on the long side and scaling back; "
            "`size=N` or `size=None` changes that"
        )

    def _for_one_size(self, size: Size, sizes: Sizes) -> Plan:
        height, width = sizes.smallest
        tile, side = self.options.tile, min(height, width)
        if sizes.whole_factor and tile != "off":
            if exact := self._exact_overlap(side):
                return self._tiled(size, sizes, side, exact)
            if sizes.upscales or tile:
                plan = self._tiled(size, sizes, side, self._blended_overlap(side))
                return plan._replace(
                    note=f"this model is fixed at {width}x{height}: working in tiles of that size, "
                    'with blended seams; `tile="off"` resizes the picture instead'
                )
        note = f"this model is fixed at {width}x{height}: resizing in and back out"
        return self._whole(sizes.covered, sizes)._replace(note=note)

    def _for_any_size(self, size: Size, sizes: Sizes | None) -> Plan:
        tile, is_auto = self.options.tile, self.options.size == "auto"
        tileable = sizes if sizes and sizes.whole_factor else None
        if tileable and tile and tile != "off":
            return self._in_given_tiles(size, tileable, int(tile))
        largest = self._side_within(_MOST_BYTES)
        exact = self._exact_overlap(largest) if tileable else None
        upscales = bool(sizes and sizes.upscales)
        if is_auto and not upscales:
            if plan := self._as_mask_was_learnt():
                return plan
            if not exact:
                size = shrunk(size, LONGEST_SIDE)
        if tileable and tile != "off":
            if exact:
                return self._in_exact_tiles(size, tileable, exact)
            if is_auto and upscales and math.prod(size) > largest**2:
                side = max(128, largest // 2)
                return self._tiled(size, tileable, side, self._blended_overlap(side))._replace(
                    note='working in blended tiles, to save memory; `tile="off"` changes that'
                )
        return self._whole(size, sizes)

    def _as_mask_was_learnt(self) -> Plan | None:
        """A mask that looks across its picture finds things only at the size that it knows."""
        exported = self.geometry.at_export_size if self.is_mask else None
        if not exported or self._exact_overlap(min(exported.smallest)):
            return None
        height, width = exported.smallest
        return self._whole(exported.covered, exported)._replace(
            note=f"this model learnt to see a whole picture at {width}x{height}: "
            "resizing in and back out; `size=N` or `size=None` changes that"
        )

    def _in_exact_tiles(self, size: Size, sizes: Sizes, overlap: Overlap) -> Plan:
        """Margins are work thrown away, so tiles grow with them as far as memory allows."""
        usual = min(max(_USUAL_TILE, 48 * overlap.margin), self._side_within(_USUAL_BYTES))
        least = min(8 * (overlap.margin + overlap.grid), self._side_within(_MOST_BYTES))
        side = max(usual, least)
        if math.prod(size) > side**2 and (tile_sizes := self.geometry.tile_sizes):
            return self._tiled(size, tile_sizes, side, overlap)
        return self._whole(size, sizes)

    def _in_given_tiles(self, size: Size, sizes: Sizes, tile: int) -> Plan:
        """The margin comes on top of the side that the user chose, within reason."""
        exact = self._exact_overlap(max(2 * tile, 256))
        if exact and (tile_sizes := self.geometry.tile_sizes):
            return self._tiled(size, tile_sizes, tile + 2 * exact.margin, exact)
        return self._tiled(size, sizes, tile, self._blended_overlap(tile))

    def _side_within(self, memory: float) -> int:
        return int(math.sqrt(memory / self.geometry.bytes_a_pixel))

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

    def _whole(self, size: Size, sizes: Sizes | None) -> Plan:
        if not (sizes and sizes.whole_factor):
            return Plan(size, sizes, None)
        return self._tiled(size, sizes, math.inf, Overlap())

    def _tiled(self, size: Size, sizes: Sizes, side: float, overlap: Overlap) -> Plan:
        reach = self.geometry.reach if any(sizes.trim) else None
        rows, columns = (
            cut(size[axis], axis, sizes, side, overlap, float(reach.skew[axis]) if reach else 0)
            for axis in range(2)
        )
        return Plan(size, sizes, (rows, columns))
