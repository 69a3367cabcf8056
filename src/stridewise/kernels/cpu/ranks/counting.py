"""Finds a rank bit by bit, from the highest: a bit is set if few enough taps lie below the guess that has it.

The window is read from the plan, so one kernel serves them all, and each lane may want a rank of its own.
"""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32, limits
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import Launch
from ..jit.target import lanes_of
from ..search.ordinals import Staging, staged_tiles
from ..search.tiling import halved_tile
from .requests import Offer, Request, Taps, Values

_VECTORS = 4  # each takes two registers: its guess and its count
_MAX_TAPS = 2**15 - 1  # a count has 16 bits or more
_TAPS_IN_BYTE = 255
_CYCLES_PER_COMPARISON = 0.9  # of one vector; most loads are not aligned
_CYCLES_PER_BIT = 8


class _Plan(NamedTuple):
    staging: Staging
    taps: Taps


def _count_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{max(dtype.itemsize, 2)}")


def _count_below(block: Array, taps: Taps, bounds: list[Value]) -> list[Value]:
    """For consecutive vectors of outputs, how many taps lie below each lane's bound."""
    lanes = bounds[0].lanes

    def count(start: kl.Operand, stop: kl.Operand) -> list[Value]:
        counts = [Variable(kl.constant(0, block.dtype, lanes)) for _ in bounds]
        for tap in kl.loop(start, stop):
            shifted = block.at(taps.offsets[tap])
            for number, (counted, bound) in enumerate(zip(counts, bounds, strict=True)):
                counted.set(counted - (shifted.load(number * lanes, lanes) < bound).mask(block.dtype))
        return [counted.now() for counted in counts]

    if block.dtype.itemsize > 1:
        return count(0, taps.number)
    totals = [Variable(kl.constant(0, _count_type(block.dtype), lanes)) for _ in bounds]
    for start in kl.loop(0, taps.number, _TAPS_IN_BYTE):
        counts = count(start, kl.smaller(start + _TAPS_IN_BYTE, taps.number))
        for total, counted in zip(totals, counts, strict=True):
            total.set(total + counted.view(np.uint8).astype(total.dtype))
    return [total.now() for total in totals]


def count_candidates(block: Array, taps: Taps, vectors: int) -> list[Value]:
    void = kl.constant(limits(block.dtype)[1], block.dtype, lanes_of(block.dtype.itemsize))
    return _count_below(block, taps, [void] * vectors)


def ranks_among(candidates: Value, taps: Taps) -> Value:
    """The rank that each lane wants, given its number of candidates."""
    voids = kl.as_value(taps.number).astype(INT32) - candidates.astype(INT32)
    wanted = Variable(taps.ranks[0].splat(candidates.lanes))
    with kl.when((voids > 0).any()):
        wanted.set(taps.ranks.load_where(voids, voids > 0, wanted))
    return wanted.astype(candidates.dtype)


def bisect(block: Array, taps: Taps, ranks: list[Value]) -> list[Value]:
    """The ordinals that have these ranks, for consecutive vectors of outputs."""
    lowest = kl.constant(limits(block.dtype)[0], block.dtype)
    found = [Variable(lowest.splat(rank.lanes)) for rank in ranks]
    for step in kl.loop(0, 8 * block.dtype.itemsize):
        bit = lowest >> step.astype(block.dtype)
        guesses = [ordinal ^ bit for ordinal in found]  # this clears the sign, and sets any other bit
        counts = _count_below(block, taps, guesses)
        for ordinal, guess, count, rank in zip(found, guesses, counts, ranks, strict=True):
            ordinal.set(kl.select(count > rank, ordinal, guess))
    return [ordinal.now() for ordinal in found]


def _count(task: Value, values: Values, plan: _Plan, x: Argument, result: Argument) -> None:
    staging, taps = plan
    lanes = lanes_of(x.dtype.itemsize)
    for tile in staged_tiles(task, staging, values.ordinals(), x):
        # A plane is one flat row. Its results replace inputs that no later output reads.
        length = (tile.extent[1] - 1) * staging.axes[1].pitch + tile.extent[2] * staging.channels
        for z in kl.loop(0, tile.extent[0]):
            plane = staging.staged.at(z * staging.axes[0].pitch)
            for index in kl.loop(0, length, _VECTORS * lanes):
                kl.stop_if_interrupted()
                block = plane.at(index)
                if values.has_voids:
                    ranks = [ranks_among(count, taps) for count in count_candidates(block, taps, _VECTORS)]
                else:
                    ranks = [taps.ranks[0].astype(_count_type(x.dtype)).splat(lanes)] * _VECTORS
                for number, ordinal in enumerate(bisect(block, taps, ranks)):
                    block[number * lanes] = ordinal
        tile.store(result)


def counting(request: Request) -> Offer | None:
    itemsize = request.values.dtype.itemsize
    tile = halved_tile(request.axes, request.channels * itemsize)
    if tile is None or request.ranking.taps > _MAX_TAPS:
        return None
    lanes = lanes_of(itemsize)
    block = _VECTORS * lanes
    layout = request.layout(tile)
    # The last block of a plane may pass its end, and must not reach the next plane's inputs.
    plane = layout.pitches[0] + block
    layout = layout._replace(
        pitches=(plane, *layout.pitches[1:]), items=plane * (tile[0] + request.axes[0].taps - 1) + block
    )
    computed = (tile[1] * layout.pitches[1] + block) / (tile[1] * tile[2] * request.channels)
    per_vector = 8 * itemsize * (request.ranking.taps * _CYCLES_PER_COMPARISON + _CYCLES_PER_BIT)
    cycles = request.outputs * computed * per_vector / lanes

    def make() -> Launch:
        plan = _Plan(request.staging(layout, cycles), request.taps(layout))
        return request.launch(_count, request.values, plan, cycles)

    return Offer(request, cycles, make)
