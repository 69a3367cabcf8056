"""Cuts a window op into tiles, and lays out the staged copy of a tile's input.

Staging splits each axis into *runs*, one for each stride phase that a tap uses. Inside a run
the stride is 1, so every tap of every output is a plain load at a fixed offset.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....geometry.axes import Axis
from ..jit.launch import CACHE_LINE, ceil_div, round_up
from .block import BLOCK

_MAX_TILE_BYTES = 6 * 2**20
_HALVED_BYTES = 2**16
_MAX_HALVED_BYTES = 2**21
_LEAST_ROW_BYTES = 512  # a halved tile's rows are not cut shorter while its other axes can be


class TiledAxis(NamedTuple):
    size: int
    out: int
    stride: int
    rate: int
    before: int
    taps: int
    tile: int  # outputs in a tile
    tiles: int
    runs: int
    length: int  # of a run
    gap: int  # between the taps that share a run


def _tile_axis(axis: Axis, tile: int, unsplit: bool) -> TiledAxis:
    shared = math.gcd(axis.rate, axis.stride)
    gap = axis.rate // shared
    # Taps further apart than the tile is long have no input in common: give each its own run.
    runs = axis.taps if gap > tile and not unsplit else min(axis.taps, axis.stride // shared)
    length = tile + (ceil_div(axis.taps, runs) - 1) * gap
    return TiledAxis(
        axis.size,
        axis.out,
        axis.stride,
        axis.rate,
        axis.before,
        axis.taps,
        tile,
        ceil_div(axis.out, tile),
        runs,
        length,
        gap,
    )


class Blocks(NamedTuple):
    """How blocks cover a tile. A block's vectors lie in successive rows, or in the quarters of one.

    Either way they are whole pixels apart, so one vector of heights serves them all.
    """

    rows: int
    span: int  # the items of a row that a block's first vector passes over
    staged_step: int  # from one vector of a block to the next
    output_step: int
    phase_step: int  # how far the channel under the first lane moves from block to block
    last_phase: int


def fitting_lanes(span: int, lanes: int) -> int:
    return next(width for width in (lanes, 16, 4, 1) if width <= min(span, lanes))


class _Covering(NamedTuple):
    """One way for blocks to cover a tile."""

    vectors: int  # that are searched
    lanes: int
    blocks: Blocks


class Tiling:
    """One choice of tile size. Pitches and sizes count items of the work type."""

    def __init__(
        self,
        axes: tuple[Axis, ...],
        tile: tuple[int, ...],
        channels: int,
        itemsize: int,
        lanes: int,
        unsplit: tuple[bool, ...],
    ):
        self.axes = depth, height, width = tuple(map(_tile_axis, axes, tile, unsplit))
        self.itemsize = itemsize
        self.lanes = lanes
        self.count = depth.tiles * height.tiles * width.tiles
        self.run_pitch = round_up(width.length * channels, lanes)
        line = CACHE_LINE // itemsize
        self.row_pitch = width.runs * self.run_pitch
        if self.row_pitch >= 4 * line:  # an odd number of lines, so that rows use different cache sets
            self.row_pitch = (ceil_div(self.row_pitch, line) | 1) * line
        self.plane_pitch = self.row_pitch * height.runs * height.length
        self.rows = depth.runs * depth.length * height.runs * height.length
        self.staged_size = self.rows * self.row_pitch
        self.run_steps = (self.plane_pitch, self.row_pitch, self.run_pitch)
        self.output_steps = (self.plane_pitch * depth.runs, self.row_pitch * height.runs, channels)

        def cover(rows: int, span: int, staged_step: int, output_step: int) -> _Covering:
            fitting = fitting_lanes(span, lanes)
            blocks = Blocks(
                rows, span, staged_step, output_step, fitting % channels, (span - fitting) % channels
            )
            vectors = BLOCK * depth.tile * ceil_div(height.tile, rows) * ceil_div(span, fitting)
            return _Covering(vectors, fitting, blocks)

        row = width.tile * channels
        quarter = width.tile // BLOCK * channels
        ways = [cover(1, row - (BLOCK - 1) * quarter, quarter, quarter)]
        if height.tile >= BLOCK:
            ways.insert(0, cover(BLOCK, row, self.row_pitch * height.runs, width.out * channels))
        self.searched_vectors, self.block_lanes, self.blocks = min(ways, key=lambda way: way.vectors)

    def tap_offsets(self, index: int, taps: np.ndarray) -> np.ndarray:
        """Where some taps of one axis lie in the staged tile, from their output."""
        axis = self.axes[index]
        return taps % axis.runs * self.run_steps[index] + taps // axis.runs * self.tap_step(index)

    def tap_step(self, index: int) -> int:
        axis = self.axes[index]
        return axis.gap * self.output_steps[index] if axis.taps > axis.runs else 0


class Effort(NamedTuple):
    """What an algorithm spends on a tile, in cycles for each vector."""

    per_output: float
    per_staged: float = 0
    tables: int = 1  # arrays of the staged tile's size
    unsplit: tuple[bool, ...] = (False,) * 3  # the axes that must be one run, for passes to go along them


def _tile_bytes(tiling: Tiling, effort: Effort) -> int:
    return effort.tables * tiling.staged_size * tiling.itemsize


def cycles(tiling: Tiling, effort: Effort) -> float:
    """A rough cost for one volume. It only has to rank tilings."""
    depth, height, width = tiling.axes
    staged = tiling.staged_size / tiling.lanes * (2 + effort.per_staged)
    searched = tiling.searched_vectors * (2 + effort.per_output)
    # Each row starts a new stream from memory, and each run has its own loops.
    starts = tiling.rows * (40 + 30 * width.runs) + 40 * depth.tile * height.tile + 300
    size = _tile_bytes(tiling, effort)
    cache = 1 + 0.02 * math.log2(max(size / 2**14, 1)) + 0.3 * math.log2(max(size / (3 * 2**17), 1))
    return tiling.count * ((staged + searched) * cache + starts)


def choose_tiling(
    axes: tuple[Axis, ...], volumes: int, channels: int, itemsize: int, lanes: int, effort: Effort
) -> tuple[Tiling, float]:
    """Halve the tile along the cheapest axis, again and again, and keep the best size on the way."""

    def halves(tiling: Tiling) -> list[Tiling]:
        tile = [axis.tile for axis in tiling.axes]
        smaller = []
        for index, axis in enumerate(tiling.axes):
            half = ceil_div(axis.tile, 2)
            multiple = (1, BLOCK, lanes // math.gcd(lanes, channels))[index]
            half = round_up(half, multiple) if axis.tile > multiple else half
            if half < axis.tile:
                smaller.append(
                    Tiling(
                        axes,
                        (*tile[:index], half, *tile[index + 1 :]),
                        channels,
                        itemsize,
                        lanes,
                        effort.unsplit,
                    )
                )
        return smaller

    def cost(tiling: Tiling) -> float:
        return volumes * cycles(tiling, effort)

    def cost_on_threads(tiling: Tiling) -> float:
        """The cost, plus the time that threads wait for the last of a few large tiles."""
        one_tile = cycles(tiling, effort) / tiling.count
        return cost(tiling) + (min(4 * one_tile, cost(tiling)) if one_tile > 1e5 else 0)

    path = [Tiling(axes, tuple(axis.out for axis in axes), channels, itemsize, lanes, effort.unsplit)]
    while _tile_bytes(path[-1], effort) > 2**13 and (smaller := halves(path[-1])):
        path.append(min(smaller, key=cost))
    # If the window alone passes the memory limit, allow a few times the smallest tile.
    limit = max(_MAX_TILE_BYTES, 4 * _tile_bytes(path[-1], effort))
    best = min((tiling for tiling in path if _tile_bytes(tiling, effort) <= limit), key=cost_on_threads)
    return best, cost(best)


def staged_pixels(axes: tuple[Axis, ...], tile: Sequence[int]) -> int:
    return math.prod(side + axis.span - 1 for side, axis in zip(tile, axes, strict=True))


def halved(axes: tuple[Axis, ...], least: list[int], pixels: int) -> tuple[int, ...]:
    """Start from all the outputs, and halve the roomiest axis until the tile stages at most `pixels`.

    A side that is down to its `least` is not halved again.
    """
    tile = [axis.out for axis in axes]
    while True:
        index = max(range(3), key=lambda index: tile[index] / least[index])
        if staged_pixels(axes, tile) <= pixels or tile[index] <= least[index]:
            return tuple(tile)
        tile[index] = ceil_div(tile[index], 2)


def halved_tile(axes: tuple[Axis, ...], pixel_bytes: int) -> tuple[int, ...] | None:
    """A tile that fits the cache, or None if the window leaves none."""
    least = [max(2 * (axis.span - 1), 1) for axis in axes]
    least[-1] = max(least[-1], _LEAST_ROW_BYTES // pixel_bytes)
    tile = halved(axes, least, _HALVED_BYTES // pixel_bytes)
    return tile if pixel_bytes * staged_pixels(axes, tile) <= _MAX_HALVED_BYTES else None
