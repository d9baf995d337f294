"""Running a network over a picture in overlapping tiles. A whole run is the case of one tile."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..errors import InvalidArgument
from ..recipe.geometry.size_rule import SizeRule

Progress = Callable[[int, int], None]


class Overlap(NamedTuple):
    """How tiles meet, in pixels of the picture."""

    margin: int = 0  # thrown away at each inner edge
    fade: int = 0  # where one tile gives way to the next
    grid: int = 1  # tiles start at multiples of this


class Piece(NamedTuple):
    """One tile along one axis."""

    source: slice  # in the padded picture
    kept: slice  # in the tile's result
    target: slice  # in the whole result
    fade: int  # the length at its start that is blended with the piece before


class Cutting(NamedTuple):
    """The tiles along one axis. All are of one length, so that a provider sees one shape."""

    padding: tuple[int, int]
    pieces: list[Piece]
    result_length: int  # of each tile


def cut(
    length: int, axis: int, rule: SizeRule, tile: float, overlap: Overlap, skew: float = 0
) -> Cutting:
    """Tiles of at most about `tile` pixels, or of the one size that the network is bound to."""
    factor, trim = int(rule.factor or 1), rule.trim[axis]
    # What the network trims off is first mirrored around the picture.
    head = int(sorted([0, (trim + skew * factor) // 2, trim])[1])
    before, after = (max(0, -(-part // factor)) for part in (head, trim - head))
    margin, fade, grid = overlap
    shared = 2 * max(margin, before, after) + fade
    total = before + length + after
    if rule.step:
        total = rule.fit(total, axis)
        side = _even_side(total, tile, shared, math.lcm(grid, rule.step), rule.smallest[axis])
    else:
        side = rule.smallest[axis]
        total = max(side, total + (side - total) % grid)

    cells, longest = (total - side) // grid, max(1, (side - shared) // grid)
    gaps = -(-cells // longest)
    starts = [0, *(cells * index // gaps * grid for index in range(1, gaps + 1))]
    seams = [((left + side + right) // 2 - before) * factor for left, right in pairwise(starts)]
    half, end = fade * factor // 2, length * factor
    pieces: list[Piece] = []
    for start, first, last in zip(starts, [None, *seams], [*seams, None], strict=True):
        low = 0 if first is None else max(0, first - half)
        high = end if last is None else min(end, last + half)
        origin = (start - before) * factor + head
        if low < high:
            source, kept = slice(start, start + side), slice(low - origin, high - origin)
            blended = pieces[-1].target.stop - low if pieces else 0
            pieces.append(Piece(source, kept, slice(low, high), blended))
    return Cutting((before, total - before - length), pieces, side * factor - trim)


def _even_side(total: int, tile: float, shared: int, unit: int, smallest: int) -> int:
    """The shortest side that needs no more tiles than `tile`: `total`, less some whole units."""
    if total <= tile:
        return total
    count = math.ceil((total - shared) / max(unit, tile - shared))
    stride = math.ceil((total - shared) / max(1, count) / unit - 1e-9) * unit
    side = max(smallest, shared + max(unit, stride))
    return min(total, side + (total - side) % unit)


def run_tiles(
    run: Callable[[np.ndarray], np.ndarray],
    pixels: np.ndarray,
    rows: Cutting,
    columns: Cutting,
    progress: Progress,
) -> np.ndarray:
    """The whole result. Besides that, only one tile's is in memory at a time."""
    if any(rows.padding + columns.padding):
        pixels = np.pad(pixels, (rows.padding, columns.padding, (0, 0)), "symmetric")
    done, total = 0, len(rows.pieces) * len(columns.pieces)

    def kept_result(row: Piece, column: Piece) -> np.ndarray:
        nonlocal done
        result = run(pixels[row.source, column.source])
        if result.shape[:2] != (rows.result_length, columns.result_length):
            raise InvalidArgument(
                f"the model's result is {result.shape[1]}x{result.shape[0]}, where other sizes "
                f"point to {columns.result_length}x{rows.result_length}: try a smaller `size`"
            )
        done += 1
        progress(done, total)
        return result[row.kept, column.kept]

    progress(0, total)
    first = kept_result(rows.pieces[0], columns.pieces[0])
    if total == 1:
        return first
    size = rows.pieces[-1].target.stop, columns.pieces[-1].target.stop
    canvas = np.empty((*size, first.shape[2]), first.dtype)
    for row in rows.pieces:
        strip = canvas[row.target]
        above = strip[: row.fade].copy()
        for column in columns.pieces:
            is_first = row is rows.pieces[0] and column is columns.pieces[0]
            place = strip[:, column.target]
            left = place[:, : column.fade].copy()
            place[...] = first if is_first else kept_result(row, column)
            _fade_in(place.swapaxes(0, 1), left.swapaxes(0, 1))
        _fade_in(strip, above)
    return canvas


def _fade_in(new: np.ndarray, old: np.ndarray) -> None:
    """Let the first rows of `new` go over evenly from those of `old`."""
    for index, line in enumerate(old):
        share = (index + 0.5) / len(old)
        blend = line * (1 - share) + new[index] * share
        new[index] = blend if new.dtype.kind == "f" else blend.round()
