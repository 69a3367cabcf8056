"""Finds an array's runs: vectors of items become bits, and the runs' ends are read off those."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOATS, INT64
from ....geometry.neighbours import Members, Moves
from ....runtime import workers
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.target import lanes_of
from .layout import INSIDE, RECORD, RUNS_BEFORE, STARTS, STOPS, WORD_BITS, Layout, layout_of

_MIN_SLAB_ITEMS = 2**17
_MIN_SLAB_REACHES = 4  # the seams between slabs are joined by one thread
CYCLES_PER_RECORD = 20
CYCLES_PER_RUN = 10


class Slabs(NamedTuple):
    """The rows, in equal shares for the threads."""

    rows: int
    depth: int  # the rows of one slab
    width: int
    records: int  # of one row

    @property
    def tasks(self) -> int:
        return ceil_div(self.rows, self.depth)

    def rows_of(self, slab: Value) -> tuple[Value, Value]:
        first = slab * self.depth
        return first, kl.smaller(first + self.depth, self.rows)

    def runs_before(self, records: Array, row: Value) -> Value:
        return records[row * self.records * RECORD + RUNS_BEFORE]


class Runs(NamedTuple):
    """In row-major order. None goes on from one row into the next."""

    layout: Layout
    slabs: Slabs
    records: np.ndarray  # with one more at the end, which counts all runs
    starts: np.ndarray  # flat indices
    stops: np.ndarray
    values: np.ndarray | None  # each run's value, if only equal items are joined

    @property
    def cycles(self) -> int:
        """What it costs to visit every record and every run."""
        return CYCLES_PER_RECORD * len(self.records) + CYCLES_PER_RUN * len(self.starts)


def set_bits(word: Value) -> Iterator[Value]:
    """Loops over a word's set bits from the lowest up. It yields the word without those that are done."""
    rest = Variable(word)
    with kl.as_long_as(lambda: ~rest.equals(0)):
        now = rest.now()
        yield now
        rest.set(now & (now - 1))


def as_bits(array: np.ndarray) -> np.ndarray:
    """A view on which one kernel serves all dtypes of a size."""
    return array.view(f"u{array.itemsize}")


class _MarkingVariant(NamedTuple):
    lanes: int
    splits: bool  # a run ends where the value changes


class _MarkingPlan(NamedTuple):
    slabs: Slabs
    magnitude: int  # the bits of an item that tell it from zero
    inverted: int  # all bits set, if the runs are of zeros
    joins: int  # all bits set, if neighbours in a row are joined


def _compared(
    variant: _MarkingVariant, plan: _MarkingPlan, x: Array, start: Value, count: Value
) -> tuple[Value, Value]:
    """Bits for the items from `start` on: which are zero, and which equal the item before.

    Those from `count` on mean nothing, so a vector may read on into the next row.
    """
    lanes, splits = variant
    magnitude = kl.as_value(plan.magnitude).astype(x.dtype)
    zeros, repeats = Variable(0), Variable(0 if splits else -1)

    def compare(offset: kl.Operand, lanes: int, previous: Value) -> None:
        items = x.load(start + offset, lanes)
        zeros.set(zeros | ((items & magnitude).equals(0).bits() << offset))
        if splits:
            repeats.set(repeats | (items.equals(x.load(previous, lanes)).bits() << offset))

    is_within = (start > 0) & (start + WORD_BITS <= plan.slabs.rows * plan.slabs.width)
    with kl.when(is_within, likely=True):
        for first in range(0, WORD_BITS, lanes):
            compare(first, lanes, start + (first - 1))
    with kl.when(~is_within, likely=False):
        for offset in kl.loop(0, count):
            compare(offset, 1, kl.larger(start + offset - 1, 0))
    return zeros.now(), repeats.now()


def _mark(
    task: Value, variant: _MarkingVariant, plan: _MarkingPlan, x: Array, records: Array, counts: Array
) -> None:
    slabs = plan.slabs
    runs = Variable(0)
    for row in kl.loop(*slabs.rows_of(task)):
        carry = Variable(0)
        for number in kl.loop(0, slabs.records):
            kl.stop_if_interrupted()
            column = number * WORD_BITS
            count = kl.smaller(slabs.width - column, WORD_BITS)
            zeros, repeats = _compared(variant, plan, x, row * slabs.width + column, count)
            in_row = kl.select(count < WORD_BITS, (kl.constant(1) << (count & (WORD_BITS - 1))) - 1, -1)
            inside = (~zeros ^ plan.inverted) & in_row
            follows = (inside << 1) | carry
            carry.set(inside >> (WORD_BITS - 1))
            breaks = ~(inside & follows & repeats & plan.joins)
            record = records.at((row * slabs.records + number) * RECORD)
            record[INSIDE] = inside
            record[STARTS] = inside & breaks
            record[STOPS] = follows & breaks
            runs.set(runs + (inside & breaks).count_bits())
    counts[task + 1] = runs


def _list(
    task: Value,
    _: None,
    slabs: Slabs,
    records: Array,
    firsts: Array,
    starts: Array,
    stops: Array,
    x: Array | None,
    values: Array | None,
) -> None:
    started, stopped = Variable(firsts[task]), Variable(firsts[task])
    for row in kl.loop(*slabs.rows_of(task)):
        for number in kl.loop(0, slabs.records):
            kl.stop_if_interrupted()
            record = records.at((row * slabs.records + number) * RECORD)
            record[RUNS_BEFORE] = started
            origin = row * slabs.width + number * WORD_BITS
            for rest in set_bits(record[STARTS]):
                start = origin + rest.trailing_zeros()
                starts[started] = start.astype(starts.dtype)
                if x is not None and values is not None:
                    values[started] = x[start]
                started.set(started + 1)
            for rest in set_bits(record[STOPS]):
                stops[stopped] = (origin + rest.trailing_zeros()).astype(stops.dtype)
                stopped.set(stopped + 1)


def _slabs_of(layout: Layout) -> Slabs:
    least = max(ceil_div(_MIN_SLAB_ITEMS, layout.width), _MIN_SLAB_REACHES * layout.reach)
    depth = max(ceil_div(layout.rows, workers.count()), least)
    return Slabs(layout.rows, depth, layout.width, layout.records)


def find_runs(x: np.ndarray, members: Members, moves: Moves) -> Runs:
    """The runs of a contiguous array that has at least one axis, and at least one item."""
    layout = layout_of(x.shape, moves)
    slabs = _slabs_of(layout)
    splits = members is Members.EQUAL and x.dtype != BOOL
    items = as_bits(x)
    records = allocate((layout.rows * layout.records + 1, RECORD), INT64)
    counts = np.zeros(slabs.tasks + 1, INT64)
    magnitude = 2 ** (8 * x.itemsize - 1) - 1 if x.dtype in FLOATS else -1
    inverted = -1 if members is Members.ZERO else 0
    joins = -1 if layout.joins_along_rows else 0
    plan = _MarkingPlan(slabs, magnitude, inverted, joins)
    variant = _MarkingVariant(lanes_of(1), splits)
    cycles = CYCLES_PER_RECORD * len(records)
    mark = Launch(_mark, variant, plan, tasks=slabs.tasks, cycles=cycles + x.nbytes / 4)
    mark(items, records, counts)
    firsts = counts.cumsum()
    total = records[-1, RUNS_BEFORE] = int(firsts[-1])
    starts, stops = allocate((2, total), layout.index_type)
    values = allocate((total,), x.dtype) if splits else None
    listing = Launch(_list, None, slabs, tasks=slabs.tasks, cycles=cycles + CYCLES_PER_RUN * total)
    listing(records, firsts, starts, stops, *((None, None) if values is None else (items, as_bits(values))))
    return Runs(layout, slabs, records, starts, stops, values)
