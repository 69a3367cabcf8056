"""Slides a window along the rows of a sorted tile, as a set of bits: one for each position in sorted order.

A step changes two bits for each run of taps in the footprint, and then looks for the wanted set bit near the
last one. So a window on one axis costs about the same at any length, and one on two grows with its height.
"""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64, limits
from ....geometry.axes import Axis
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import Launch
from ..jit.tracing import scratch
from ..search.ordinals import Staging, staged_tiles
from ..search.tiling import halved, staged_pixels
from .requests import Offer, Request, Taps, Values
from .sorting import INDEX_MASK, Sorted, Sorting, plan_sorting

_TILE_ITEMS = 2**12  # in a larger tile, a small window's bits lie further apart
_LARGE_TILE_ITEMS = 2**19
_LEAST_HALOS = 4  # in a side of a tile
_RUNS_THAT_SKIP = 4  # with more, keeping the summary costs more than walking through gaps
_CYCLES_PER_OUTPUT = 45
_CYCLES_PER_CHANGE = 3.5
_CYCLES_PER_SORTED_BYTE = 8


class _Variant(NamedTuple):
    values: Values
    skips_gaps: bool  # in the sorted order, such as that between the two levels of a square wave


class _Plan(NamedTuple):
    staging: Staging
    taps: Taps
    runs: int
    firsts: Array  # the offset of each run's first tap
    lasts: Array
    sorting: Sorting
    positions: Array  # of each staged item, in the sorted order
    words: Array  # the window's bits
    summary: Array  # a bit for each word that may have any set


def _bit(position: Value) -> Value:
    return kl.as_value(1) << (position & 63)


def _set_bit_number(word: Value, number: Value) -> Value:
    """The position of the set bit that has `number` others below it."""
    position = kl.as_value(0)
    for half in (32, 16, 8, 4, 2, 1):
        count = ((word >> position) & (2**half - 1)).count_bits()
        is_above = (count <= number).mask(INT64)
        position = position + (is_above & half)
        number = number - (is_above & count)
    return position


class _Window:
    """Emits the code for a window's bits. A cursor rests on a word, and counts the set bits below it."""

    def __init__(self, plan: _Plan, items: Value, first_void: Value | None, skips_gaps: bool) -> None:
        self._plan = plan
        self._skips_gaps = skips_gaps
        self._word_count = (items + 63) >> 6
        self._first_void = first_void
        self._cursor = Variable(0)
        self._below = Variable(0)
        self._voids = Variable(0)

    def clear(self) -> None:
        for index in kl.loop(0, self._word_count, 4):
            self._plan.words[index] = kl.constant(0, INT64, 4)
        if self._skips_gaps:
            for index in kl.loop(0, (self._word_count + 63) >> 6):
                self._plan.summary[index] = 0
        self._below.set(0)
        self._voids.set(0)

    def change(self, index: Value, sign: int) -> None:
        """Add the staged item at `index`, or with a sign of -1 take it away."""
        plan = self._plan
        position = plan.positions[index].astype(INT64)
        word = position >> 6
        plan.words[word] = plan.words[word] ^ _bit(position)
        if self._skips_gaps and sign > 0:
            plan.summary[word >> 6] = plan.summary[word >> 6] | _bit(word)
        self._below.set(self._below - (word < self._cursor).mask(INT64) * sign)
        if self._first_void is not None:
            self._voids.set(self._voids - (position >= self._first_void).mask(INT64) * sign)

    def _advance(self, step: int) -> None:
        """Move the cursor by a word, up or down, and perhaps on through empty ones."""
        cursor, summary = self._cursor, self._plan.summary
        cursor.set(cursor + step)
        if not self._skips_gaps:
            return
        with kl.as_long_as(lambda: self._plan.words[cursor].equals(0)):
            occupied = summary[cursor >> 6] & ~_bit(cursor)
            summary[cursor >> 6] = occupied
            first = cursor & -64
            ahead = occupied & (0 - _bit(cursor) if step > 0 else _bit(cursor) - 1)
            cursor.set(first + (64 if step > 0 else -1))
            with kl.when(~ahead.equals(0)):
                cursor.set(first + (ahead.trailing_zeros() if step > 0 else ahead.highest_bit()))

    def find(self) -> Value:
        """The position, in the sorted order, of the item that has the wanted rank."""
        words, cursor, below = self._plan.words, self._cursor, self._below
        rank = self._plan.taps.ranks[self._voids].astype(INT64)
        with kl.as_long_as(lambda: below > rank):
            self._advance(-1)
            below.set(below - words[cursor].count_bits())
        with kl.as_long_as(lambda: below + words[cursor].count_bits() <= rank):
            below.set(below + words[cursor].count_bits())
            self._advance(1)
        return (cursor << 6) + _set_bit_number(words[cursor], rank - below)


def _first_void(items: Sorted, dtype: np.dtype) -> Value:
    """Voids are the last in the sorted order."""
    position = Variable(items.count)
    with kl.as_long_as(
        lambda: (
            (position > 0) & items.ordinal(items.entries[kl.larger(position - 1, 0)]).equals(limits(dtype)[1])
        )
    ):
        position.set(position - 1)
    return position.now()


def _slide(task: Value, variant: _Variant, plan: _Plan, x: Argument, result: Argument) -> None:
    staging = plan.staging
    values = variant.values
    for tile in staged_tiles(task, staging, values.ordinals(), x):
        items = Sorted(plan.sorting, staging, tile)
        entries = items.entries
        for position in kl.loop(0, items.count):
            plan.positions[entries[position] & INDEX_MASK] = position.astype(plan.positions.dtype)
        first_void = _first_void(items, x.dtype) if values.has_voids else None
        window = _Window(plan, items.count, first_void, variant.skips_gaps)
        for z in kl.loop(0, tile.extent[0]):
            for y in kl.loop(0, tile.extent[1]):
                first = z * staging.axes[0].pitch + y * staging.axes[1].pitch
                row = tile.output_row(result, z, y)
                window.clear()
                for tap in kl.loop(0, plan.taps.number):
                    window.change(first + plan.taps.offsets[tap], 1)
                for column in kl.loop(0, tile.extent[2]):
                    kl.stop_if_interrupted()
                    row[column] = tile.ordinals.value(items.ordinal(entries[window.find()]))
                    with kl.when(column + 1 < tile.extent[2], likely=True):
                        for run in kl.loop(0, plan.runs):
                            window.change(first + column + plan.firsts[run], -1)
                            window.change(first + column + 1 + plan.lasts[run], 1)


def run_starts(footprint: np.ndarray, axis: int) -> np.ndarray:
    """The taps that have none just before them along an axis."""
    return np.diff(footprint, axis=axis, prepend=False) & footprint


def _tile(axes: tuple[Axis, ...]) -> tuple[int, ...]:
    halos = [axis.taps - 1 for axis in axes]
    tile = halved(axes, [max(_LEAST_HALOS * halo, 1) for halo in halos], _TILE_ITEMS)
    if staged_pixels(axes, tile) > _LARGE_TILE_ITEMS and any(halos[:2]):
        # Smaller tiles save memory. Sorting their halos again costs little beside so tall a window's steps.
        return halved(axes, [max(halo // 2, 1) for halo in halos], _LARGE_TILE_ITEMS)
    return tile


def sliding(request: Request) -> Offer:
    """The offer of the sliding window, for a request with one channel."""
    tile = _tile(request.axes)
    items = staged_pixels(request.axes, tile)
    firsts = run_starts(request.footprint, 2)
    runs = int(np.count_nonzero(firsts))
    changes = 2 * runs + request.ranking.taps / tile[2]
    sorting = _CYCLES_PER_SORTED_BYTE * min(request.values.dtype.itemsize + 1, 5) * items / math.prod(tile)
    cycles = request.outputs * (_CYCLES_PER_OUTPUT + _CYCLES_PER_CHANGE * changes + sorting)

    def make() -> Launch:
        layout = request.layout(tile)
        lasts = run_starts(request.footprint[..., ::-1], 2)[..., ::-1]
        plan = _Plan(
            request.staging(layout, cycles),
            request.taps(layout),
            runs,
            firsts=request.offsets(layout, firsts),
            lasts=request.offsets(layout, lasts),
            sorting=plan_sorting(items),
            positions=scratch(np.dtype(np.uint32), items),
            words=scratch(INT64, items // 64 + 5),
            summary=scratch(INT64, items // 64**2 + 2),
        )
        variant = _Variant(request.values, skips_gaps=items > _TILE_ITEMS and runs <= _RUNS_THAT_SKIP)
        return request.launch(_slide, variant, plan, cycles)

    return Offer(request, cycles, make)
