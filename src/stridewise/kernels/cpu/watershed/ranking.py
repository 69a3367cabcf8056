"""Ranks the values within a mask.

Most images repeat few values, as distances and integers do. So a value is listed only if a small hash table
does not hold it, and only that list is sorted. A collision evicts a value, which may then be listed twice,
but still gets one rank.
"""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOATS, INT64, UINT8
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from ..jit.tracing import scratch
from .grid import Grid, Rows, each_item, polled_loop, word

_HASH_BITS = 16
_HASH_FACTOR = 0x61C8864680B583EB  # 2⁶⁴ over the square of the golden ratio, made odd
_DIGIT_BITS = 11  # of the radix sort
_LISTING_CYCLES = 8  # for each item
_SORTING_CYCLES = 20  # for each entry and digit


class Listing(NamedTuple):
    values: np.ndarray
    counts: np.ndarray  # of the items that refer to each entry


class Levels(NamedTuple):
    of_entries: np.ndarray  # the level of each entry of the listing
    starts: np.ndarray  # for each level, the number of items below it; and then the number of all


def _list(
    task: Value,
    _: None,
    rows: Rows,
    image: Array,
    mask: Array | None,
    states: Array,
    recent: Array,
    values: Array,
    counts: Array,
    length: Array,
) -> None:
    listed = Variable(0)

    def enter(value: Value, padded_index: Value) -> None:
        bits = value.astype(INT64)
        slot = bits if 8 * image.dtype.itemsize <= _HASH_BITS else (bits * _HASH_FACTOR) >> (64 - _HASH_BITS)
        entry = Variable(word(recent, slot))
        with kl.when((entry >= listed) | ~values[entry].equals(value)):
            entry.set(listed)
            listed.set(listed + 1)
            recent[slot] = entry.astype(recent.dtype)
            values[entry] = value
            counts[entry] = 0
        counts[entry] = counts[entry] + 1
        states[padded_index] = entry.astype(states.dtype)

    for index, padded_index in each_item(rows):
        if mask is None:
            enter(image[index], padded_index)
        else:
            with kl.when(mask[index] > 0):
                enter(image[index], padded_index)
    length[0] = listed.now()


def list_values(image: np.ndarray, mask: np.ndarray | None, grid: Grid) -> Listing:
    """List the values within the mask, and make each item's state the index of its entry."""
    dtype = UINT8 if image.dtype == BOOL else image.dtype
    unsigned = np.dtype(f"u{image.itemsize}")
    room = min(image.size, 2 ** (8 * image.itemsize)) if 8 * image.itemsize <= _HASH_BITS else image.size
    values = allocate((room,), unsigned)
    values[0] = 0  # it is read before it is listed
    counts = allocate((room,), grid.states.dtype)
    recent = np.zeros(2 ** min(8 * image.itemsize, _HASH_BITS), grid.states.dtype)
    length = np.zeros(1, INT64)
    bits = image if image.dtype == BOOL else image.view(unsigned)
    launch = Launch(_list, None, grid.rows, tasks=1, cycles=image.size * _LISTING_CYCLES)
    launch(bits, mask, grid.states, recent, values, counts, length)
    return Listing(values[: length[0]].view(dtype), counts[: length[0]])


class _SortingPlan(NamedTuple):
    entries: int
    buckets: Array


def _in_order(bits: Value, kind: str) -> Value:
    """Unsigned keys that sort as the numbers with these bits do. Both zeros get one key."""
    sign = 1 << (8 * bits.dtype.itemsize - 1)
    if kind == "f":
        return kl.select(bits >= sign, 0 - bits, bits | sign)
    return bits ^ sign if kind == "i" else bits


def _sort_by_digit(plan: _SortingPlan, shift: Value, keys: list[Array], order: list[Array]) -> None:
    """One stable pass of a radix sort, from the first of each pair of arrays to the second."""
    buckets = plan.buckets

    def digit(key: Value) -> Value:
        return (key.astype(INT64) >> shift) & (2**_DIGIT_BITS - 1)

    for bucket in kl.loop(0, 2**_DIGIT_BITS):
        buckets[bucket] = 0
    for position in polled_loop(plan.entries):
        bucket = digit(keys[0][position])
        buckets[bucket] = buckets[bucket] + 1
    total = Variable(0)
    for bucket in kl.loop(0, 2**_DIGIT_BITS):
        size = buckets[bucket]
        buckets[bucket] = total.now()
        total.set(total + size)
    for position in polled_loop(plan.entries):
        key = keys[0][position]
        target = buckets[digit(key)]
        buckets[digit(key)] = target + 1
        keys[1][target] = key
        order[1][target] = order[0][position]


def _rank(
    task: Value,
    kind: str,
    plan: _SortingPlan,
    keys: Array,
    spare_keys: Array,
    order: Array,
    spare_order: Array,
    counts: Array,
    levels: Array,
    starts: Array,
    length: Array,
) -> None:
    varying = Variable(0)  # the bits in which some keys differ
    for entry in polled_loop(plan.entries):
        keys[entry] = _in_order(keys[entry], kind)
        order[entry] = entry.astype(order.dtype)
        varying.set(varying | (keys[entry] ^ keys[0]).astype(INT64))
    is_swapped = Variable(kl.constant(0).equals(1))  # false

    def current_first(first: Array, second: Array) -> list[Array]:
        return [first.unless(is_swapped, second), second.unless(is_swapped, first)]

    for shift in kl.loop(0, 8 * keys.dtype.itemsize, _DIGIT_BITS):
        with kl.when(((varying >> shift) & (2**_DIGIT_BITS - 1)) > 0):
            _sort_by_digit(plan, shift, current_first(keys, spare_keys), current_first(order, spare_order))
            is_swapped.set(~is_swapped)

    sorted_keys, sorted_entries = current_first(keys, spare_keys)[0], current_first(order, spare_order)[0]
    level = Variable(0)
    below = Variable(kl.constant(0, starts.dtype))
    starts[0] = 0
    for position in polled_loop(plan.entries):
        entry = word(sorted_entries, position)
        is_tie = sorted_keys[position].equals(sorted_keys[kl.larger(position - 1, 0)])
        level.set(kl.select(is_tie, level, level + 1))
        levels[entry] = level.astype(levels.dtype)
        below.set(below + counts[entry])
        starts[level + 1] = below.now()
    length[0] = level + 2


def rank_values(listing: Listing) -> Levels:
    """The levels of a listing that has entries, and no NaN. Its values are overwritten."""
    values, counts = listing
    keys = values.view(f"u{values.itemsize}")
    spare_keys = allocate(keys.shape, keys.dtype)
    order, spare_order, levels = (allocate(keys.shape, counts.dtype) for _ in range(3))
    starts = allocate((keys.size + 1,), counts.dtype)
    length = np.zeros(1, INT64)
    plan = _SortingPlan(keys.size, scratch(INT64, 2**_DIGIT_BITS))
    kind = "f" if values.dtype in FLOATS else values.dtype.kind
    launch = Launch(_rank, kind, plan, tasks=1, cycles=keys.nbytes * _SORTING_CYCLES)
    launch(keys, spare_keys, order, spare_order, counts, levels, starts, length)
    return Levels(levels, starts[: length[0]])
