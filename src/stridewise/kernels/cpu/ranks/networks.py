"""Runs a selection network on vectors of outputs, a few rows at once. The window is compiled in."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ....common.dtypes import limits
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import Launch, round_up
from ..jit.target import lanes_of, target
from ..search.ordinals import Staging, Tile, staged_tiles
from ..search.tiling import halved
from .counting import bisect, count_candidates, ranks_among
from .merging import Network, Tap
from .requests import Offer, Request, Taps, Values

_MAX_TAPS = 128  # bounds the code, and so the time to compile it
_ROWS = 4  # of outputs that share a network
_TILE_BYTES = 2**17
_LEAST_ROW_BYTES = 2**12  # memory is read fastest in long runs
_LEAST_HALOS = 8  # in a side of a tile
_STEPS_PER_COMPILE = 500  # so many minima and maxima take as long to compile as a usual kernel


class _Variant(NamedTuple):
    values: Values
    taps: tuple[Tap, ...]
    rank: int
    rows: int
    channels: int


class _Plan(NamedTuple):
    staging: Staging
    taps: Taps


def _load(sources: dict[tuple[int, int], Array], index: Value, channels: int, tap: Tap) -> Value:
    row, plane, column = tap
    source = sources[row, plane]
    return source.at(index).load(column * channels, lanes_of(source.dtype.itemsize))


def _select(variant: _Variant, staging: Staging, tile: Tile, result: Array) -> None:
    lanes = lanes_of(result.dtype.itemsize)
    last = tile.extent[2] * variant.channels - lanes
    # Rows past a tile's end are written over its last one, so go upwards: the true last row comes after them.
    rows = list(range(variant.rows))[::-1]
    lines = sorted({(y + row, z) for y, z, _ in variant.taps for row in rows})
    for z in kl.loop(0, tile.extent[0]):
        for y in kl.loop(0, tile.extent[1], variant.rows):
            sources = {(dy, dz): tile.staged_row(z + dz, y + dy) for dy, dz in lines}
            targets = [tile.output_row(result, z, kl.smaller(y + row, tile.extent[1] - 1)) for row in rows]
            for start in kl.loop(0, last + lanes, lanes):
                index = kl.smaller(start, last)
                load = partial(_load, sources, index, variant.channels)
                found = Network(load, kl.smaller, kl.larger).select(list(variant.taps), rows, variant.rank)
                for row, ordinal in zip(targets, found, strict=True):
                    row[index] = tile.ordinals.value(ordinal)


def _may_hold_voids(staging: Staging, tile: Tile) -> Value:
    """In a partial tile this also sees stale items of an earlier tile, which only costs time."""
    staged = staging.staged
    lanes = lanes_of(staged.dtype.itemsize)
    void = limits(staged.dtype)[1]
    seen = Variable(kl.constant(0, staged.dtype, lanes))
    length = (tile.counts[0] - 1) * staging.axes[0].pitch + tile.counts[1] * staging.axes[1].pitch
    for index in kl.unrolled(0, length // lanes, 4):
        seen.set(seen | staged.load(index * lanes, lanes).equals(void).mask(staged.dtype))
    return (seen < 0).any()


def _mend_voids(plan: _Plan, tile: Tile, result: Array) -> None:
    """Find again, by counting, the outputs whose windows hold a void: their rank differs."""
    lanes = lanes_of(result.dtype.itemsize)
    last = tile.extent[2] * plan.staging.channels - lanes
    for z in kl.loop(0, tile.extent[0]):
        for y in kl.loop(0, tile.extent[1]):
            row = tile.output_row(result, z, y)
            for start in kl.loop(0, last + lanes, lanes):
                index = kl.smaller(start, last)
                block = tile.staged_row(z, y).at(index)
                (candidates,) = count_candidates(block, plan.taps, 1)
                has_void = candidates < kl.as_value(plan.taps.number).astype(candidates.dtype)
                with kl.when(has_void.any()):
                    rank = ranks_among(candidates, plan.taps)
                    found = Variable(kl.constant(limits(block.dtype)[1], block.dtype, lanes))
                    with kl.when((has_void & (rank < candidates)).any()):
                        found.set(bisect(block, plan.taps, [rank])[0])
                    value = tile.ordinals.value(found).view(result.dtype)
                    row[index] = kl.select(has_void, value, row.load(index, lanes))


def _run_network(task: Value, variant: _Variant, plan: _Plan, x: Argument, result: Argument) -> None:
    for tile in staged_tiles(task, plan.staging, variant.values.ordinals(), x):
        kl.stop_if_interrupted()
        _select(variant, plan.staging, tile, result)
        if variant.values.has_voids:
            with kl.when(_may_hold_voids(plan.staging, tile)):
                _mend_voids(plan, tile, result)


def _tile(request: Request, rows: int, lanes: int) -> tuple[int, ...]:
    """Its height is a multiple of `rows`, and the last tile of a row is no narrower than a vector."""
    pixel_bytes = request.channels * request.values.dtype.itemsize
    least = [max(_LEAST_HALOS * (axis.taps - 1), 1) for axis in request.axes]
    least[2] = max(least[2], _LEAST_ROW_BYTES // pixel_bytes)
    depth, height, width = halved(request.axes, least, _TILE_BYTES // pixel_bytes)
    while (request.axes[2].size % width or width) * request.channels < lanes:
        width += 1
    return depth, round_up(height, rows), width


def network(request: Request) -> Offer | None:
    taps = request.ranking.taps
    itemsize = request.values.dtype.itemsize
    lanes = lanes_of(itemsize)
    _, height, width = request.axes
    is_compact = request.footprint.size <= 64 * _MAX_TAPS  # or the tile would not fit the cache
    if taps > _MAX_TAPS or not is_compact or width.size * request.channels < lanes:
        return None
    rows = _ROWS if height.taps > 1 and height.size > 1 else 1
    steps = taps * math.log2(taps + 1) ** 2 * (0.15 if rows > 1 else 0.4)  # for each output, roughly
    lacks_minimum = itemsize == 8 and target().vector_bytes < 64
    cycles = request.outputs * (6 + steps * (1.6 if lacks_minimum else 0.6)) / lanes

    def make() -> Launch:
        layout = request.layout(_tile(request, rows, lanes), alignment=lanes)
        coordinates = tuple((y, z, x) for z, y, x in np.argwhere(request.footprint).tolist())
        variant = _Variant(request.values, coordinates, request.ranking.rank, rows, request.channels)
        plan = _Plan(request.staging(layout, cycles), request.taps(layout))
        return request.launch(_run_network, variant, plan, cycles)

    return Offer(request, cycles, make, compile_cost=1 + rows * steps / _STEPS_PER_COMPILE)
