"""Sorts a staged tile by radix. An entry is a word: 32 bits to sort by, above an item's index."""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32, INT64, limits
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import ceil_div
from ..jit.tracing import scratch
from ..search.ordinals import Staging, Tile

INDEX_MASK = 2**32 - 1
_MOVES_PER_ITEM = 4  # that insertion may take, before sorting by all the bits is the quicker way


class Sorting(NamedTuple):
    items: int
    digit_bits: int
    entries: Array  # two lists, which take turns as the source of a pass
    buckets: Array


def plan_sorting(items: int) -> Sorting:
    digit_bits = 11 if items >= 2**11 else 8
    return Sorting(items, digit_bits, scratch(INT64, 2 * items), scratch(INT32, 2**digit_bits))


class Sorted:
    """Emits the code that lists a tile's items in rising order."""

    def __init__(self, plan: Sorting, staging: Staging, tile: Tile) -> None:
        self._plan = plan
        self._staged = staging.staged
        self._start = Variable(0)  # of the list that is current
        self.count = tile.counts[0] * tile.counts[1] * tile.counts[2]
        self._lowest, spread = self._list(staging, tile)
        bits = (spread | 1).highest_bit() + 1
        dropped = kl.larger(bits - 32, 0)
        self._sort_by(dropped, bits - dropped)
        if self._staged.dtype.itemsize == 8:
            # The highest 32 bits that vary nearly always decide the order.
            with kl.when(dropped > 0), kl.when(~self._finish_by_insertion()):
                self._sort_by(kl.as_value(0), dropped)
                self._sort_by(dropped, bits - dropped)

    @property
    def entries(self) -> Array:
        return self._plan.entries.at(self._start)

    def ordinal(self, entry: Value) -> Value:
        return self._staged[entry & INDEX_MASK]

    def _list(self, staging: Staging, tile: Tile) -> tuple[Value, Value]:
        """List the items as they lie. It gives the lowest ordinal, and how far the highest lies above it."""
        highest, lowest = map(Variable, limits(INT64))
        listed = Variable(0)
        for z in kl.loop(0, tile.counts[0]):
            for y in kl.loop(0, tile.counts[1]):
                first = z * staging.axes[0].pitch + y * staging.axes[1].pitch
                for index in kl.loop(first, first + tile.counts[2]):
                    ordinal = self._staged[index].astype(INT64)
                    lowest.set(kl.smaller(ordinal, lowest))
                    highest.set(kl.larger(ordinal, highest))
                    self._plan.entries[listed] = index
                    listed.set(listed + 1)
        return lowest.now(), highest - lowest

    def _sort_by(self, first_bit: Value, bits: Value) -> None:
        """A stable sort, by up to 32 bits of each item's height above the lowest."""
        entries = self.entries
        for position in kl.loop(0, self.count):
            entry = entries[position]
            height = self.ordinal(entry).astype(INT64) - self._lowest
            entries[position] = (height >> first_bit << 32) | (entry & INDEX_MASK)
        passes = ceil_div(bits, self._plan.digit_bits)
        for number in kl.loop(0, passes):
            kl.stop_if_interrupted()
            width = (bits + passes - 1) // passes
            self._distribute(32 + number * width, kl.as_value(1) << width)

    def _distribute(self, shift: Value, digits: Value) -> None:
        buckets = self._plan.buckets
        source = self.entries
        self._start.set(self._plan.items - self._start)
        target = self.entries
        for digit in kl.loop(0, digits):
            buckets[digit] = 0
        for position in kl.loop(0, self.count):
            digit = (source[position] >> shift) & (digits - 1)
            buckets[digit] = buckets[digit] + 1
        total = Variable(kl.constant(0, INT32))
        for digit in kl.loop(0, digits):
            size = buckets[digit]
            buckets[digit] = total
            total.set(total + size)
        for position in kl.loop(0, self.count):
            entry = source[position]
            digit = (entry >> shift) & (digits - 1)
            slot = buckets[digit]
            target[slot.view(np.uint32).astype(INT64)] = entry
            buckets[digit] = slot + 1

    def _finish_by_insertion(self) -> Value:
        """Sort a list that is nearly in order, or give up. It tells whether it is done."""
        entries = self.entries
        moves = Variable(self.count * _MOVES_PER_ITEM)
        for position in kl.loop(1, self.count):
            entry = entries[position]
            ordinal = self.ordinal(entry)
            slot = Variable(position)

            def is_misplaced(slot: Value = slot, ordinal: Value = ordinal) -> Value:
                return (slot > 0) & (moves > 0) & (self.ordinal(entries[kl.larger(slot - 1, 0)]) > ordinal)

            with kl.as_long_as(is_misplaced):
                entries[slot] = entries[slot - 1]
                slot.set(slot - 1)
                moves.set(moves - 1)
            entries[slot] = entry
        return moves > 0
