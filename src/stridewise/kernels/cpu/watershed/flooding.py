"""Floods from markers. Levels only rise, so a first-in, first-out queue for each level replaces a heap.

The queues lie end to end in one array, each with room for the items of its level. An item that is reached
at or below the current level goes to a last queue, the spill, which is emptied before the level rises.
"""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from ..jit.tracing import scratch, table
from .grid import FLOODED, Grid, Rows, each_item, word
from .ranking import Levels

_LOOKAHEAD = 12  # how many items ahead in a queue the neighbours are prefetched
_BATCH = 128  # items whose neighbours are claimed, before those are queued
_MAX_UNROLLED_TAPS = 26
_SCANNING_CYCLES = 4  # for each item
_VISITING_CYCLES = 15  # for each item and neighbour


def _seed(
    task: Value,
    _: None,
    rows: Rows,
    markers: Array,
    levels: Array,
    states: Array,
    queues: Array,
    ends: Array,
) -> None:
    """Turn each entry's index into its level, and queue the markers."""
    for index, padded_index in each_item(rows):
        entry = word(states, padded_index)
        with kl.when(entry >= 0):
            level = levels[entry]
            states[padded_index] = level
            with kl.when(markers[index] > 0, likely=False):
                _append(queues, ends, level.astype(INT64), padded_index.astype(queues.dtype))
                states[padded_index] = (FLOODED - index).astype(states.dtype)


def _append(queues: Array, ends: Array, level: Value, padded_index: Value) -> None:
    end = ends[level]
    queues[end.astype(INT64)] = padded_index
    ends[level] = end + 1


class _Unrolled(NamedTuple):
    taps: int  # 0 for a loop
    prefetches: int


class _FloodPlan(NamedTuple):
    offsets: Array
    taps: int
    row_offsets: Array  # of the rows that hold an item and its neighbours
    levels: int
    spill: int
    claimed_indices: Array
    claimed_levels: Array


def _claim_neighbours(
    unrolled: _Unrolled, plan: _FloodPlan, states: Array, queues: Array, start: Value, stop: Value
) -> Value:
    """Flood the open neighbours of a part of a queue, and list them. No branch depends on a state."""
    offsets = [plan.offsets[tap] for tap in range(unrolled.taps)]
    row_offsets = [plan.row_offsets[row] for row in range(unrolled.prefetches)]
    claimed = Variable(0)
    for position in kl.loop(start, stop):
        upcoming = word(queues, position + _LOOKAHEAD)  # it may be unset, which a prefetch does not mind
        for offset in row_offsets:
            states.prefetch(upcoming + offset)
        padded_index = word(queues, position)
        marker = states[padded_index]
        for offset in offsets or (plan.offsets[tap] for tap in kl.loop(0, plan.taps)):
            neighbour = padded_index + offset
            state = states[neighbour]
            is_open = state >= 0
            states[neighbour] = kl.select(is_open, marker, state)
            plan.claimed_indices[claimed] = neighbour.astype(states.dtype)  # overwritten unless it was open
            plan.claimed_levels[claimed] = state
            claimed.set(claimed - is_open.mask(INT64))  # a mask is -1 where true
    return claimed.now()


def _flood(
    task: Value,
    unrolled: _Unrolled,
    plan: _FloodPlan,
    states: Array,
    queues: Array,
    starts: Array,
    ends: Array,
) -> None:
    for level in kl.loop(0, plan.levels):
        head, end = Variable(word(starts, level)), Variable(word(ends, level))
        ends[level] = kl.as_value(plan.spill).astype(ends.dtype)
        with kl.as_long_as(lambda: head < end):  # noqa: B023 (it is called at once)
            kl.stop_if_interrupted()
            stop = kl.smaller(head + _BATCH, end.now())
            for number in kl.loop(0, _claim_neighbours(unrolled, plan, states, queues, head.now(), stop)):
                reached_at = kl.larger(word(plan.claimed_levels, number), level)
                _append(queues, ends, reached_at, plan.claimed_indices[number])
            turns_to_spill = stop.equals(end) & (end < plan.spill)
            head.set(kl.select(turns_to_spill, plan.spill, stop))
            end.set(kl.select(head >= plan.spill, word(ends, level), end))


def _paint(task: Value, _: None, rows: Rows, states: Array, markers: Array, result: Array) -> None:
    for index, padded_index in each_item(rows):
        source = FLOODED - word(states, padded_index)
        result[index] = kl.select(source >= 0, markers[kl.larger(source, 0)], 0)


def flood(grid: Grid, levels: Levels, markers: np.ndarray, steps: np.ndarray, result: np.ndarray) -> None:
    """Flood a grid whose states are entries of `levels`. `markers` and `result` are unsigned, or bools."""
    states = grid.states
    items = int(levels.starts[-1])
    spill = items + 1  # past the end of every other queue
    queues = allocate((spill + items + _LOOKAHEAD,), states.dtype)
    ends = levels.starts.copy()
    scan_cycles = markers.size * _SCANNING_CYCLES
    seed = Launch(_seed, None, grid.rows, tasks=1, cycles=scan_cycles)
    seed(markers, levels.of_entries, states, queues, ends)

    offsets = grid.offsets(steps)
    taps = len(offsets)
    row_offsets = np.append(offsets[steps[:, -1] == 0], 0)
    unrolled = _Unrolled(taps, len(row_offsets)) if taps <= _MAX_UNROLLED_TAPS else _Unrolled(0, 0)
    claimed = [scratch(states.dtype, _BATCH * taps) for _ in range(2)]
    plan = _FloodPlan(table(offsets), taps, table(row_offsets), len(ends) - 1, spill, *claimed)
    launch = Launch(_flood, unrolled, plan, tasks=1, cycles=items * taps * _VISITING_CYCLES)
    launch(states, queues, levels.starts, ends)

    Launch(_paint, None, grid.rows, tasks=1, cycles=scan_cycles)(states, markers, result)
