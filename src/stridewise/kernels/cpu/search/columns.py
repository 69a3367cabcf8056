"""A small flat footprint as its distinct columns, and the code that filters a few rows by them.

Each distinct column is first reduced down the rows, straight from the input, into a short row of scratch
memory. Several output rows are made at once, so that they share their loads and comparisons. An output is
then the best of one scratch item for each column of the footprint. Only the margins are ever copied.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from ....common.dtypes import worst_of
from ..jit import language as kl
from ..jit.language import Array, Operand, Value, Variable
from ..jit.launch import round_up
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of
from .borders import FILLED, folded

Cell = tuple[int, int]  # a plane and a row, counted from the window's corner
Sources = dict[Cell, Array]
Finish = Callable[[int, Value, Value], None]  # takes a row of the group, an index in it, and the result there

_SCRATCH_BYTES = 2**12  # small, so that reads of the input and writes of the result overlap in time


class Columns(NamedTuple):
    shape: tuple[int, ...]
    distinct: tuple[tuple[Cell, ...], ...]  # shortest first
    uses: tuple[tuple[int, int], ...]  # a column of the footprint, and which of the distinct ones it is

    @classmethod
    def of(cls, footprint: np.ndarray) -> "Columns":
        cells = [
            tuple((z, y) for z, y in np.argwhere(column).tolist()) for column in np.moveaxis(footprint, 2, 0)
        ]
        distinct = sorted({*cells} - {()}, key=lambda column: (len(column), column))
        uses = tuple((x, distinct.index(column)) for x, column in enumerate(cells) if column)
        return cls(footprint.shape, tuple(distinct), uses)


class RowFilter(NamedTuple):
    """All that is compiled in for one dilation or erosion."""

    columns: Columns
    dtype: np.dtype
    minimum: bool
    propagate_nan: bool
    border: str
    channels: int
    spacing: int  # the items from one column to the next
    group: int  # the rows that are made at once

    @property
    def work_type(self) -> np.dtype:
        return compute_type(self.dtype)

    @property
    def lanes(self) -> int:
        return lanes_of(self.work_type.itemsize)

    @property
    def halo(self) -> int:
        _, _, width = self.columns.shape
        return (width - 1) * self.spacing

    @property
    def segment_items(self) -> int:
        """The outputs of a row that are made from one filling of the scratch rows."""
        fitting = _SCRATCH_BYTES // (self.group * len(self.columns.distinct) * self.work_type.itemsize)
        return round_up(max(fitting, 16 * self.halo), self.lanes)

    @property
    def pitch(self) -> int:
        """The length of a scratch row, with room for vectors that overhang at both ends."""
        return round_up(self.segment_items + self.halo, self.lanes) + 4 * self.lanes

    @property
    def scratch_size(self) -> int:
        return self.group * len(self.columns.distinct) * self.pitch


def _vectors(start: Value, stop: Value, lanes: int) -> Iterator[Value]:
    """The index of each vector from `start` to `stop`. The last one steps back, to end at `stop`."""
    return (kl.smaller(index, stop - lanes) for index in kl.loop(start, stop, lanes))


class GroupFilter:
    """Emits the code for one group of output rows. `padding` is what a filled border holds."""

    def __init__(self, step: RowFilter, scratch: Array, sources: Sources, width: int, padding: Value) -> None:
        self._step = step
        self._scratch = scratch
        self._sources = sources
        self._width = width
        self._row_items = width * step.channels
        self._padding = widen(padding, step.work_type)

    def run(self, first: Operand, stop: Operand, before: Operand, finish: Finish) -> None:
        """Make items `first` to `stop` of each row. `before` is the padding on the left, in items."""
        step = self._step
        lanes = self._step.lanes
        row_items = self._row_items
        for start in kl.loop(first, stop, step.segment_items):
            start, end = kl.smaller(start, stop - lanes), kl.smaller(start + step.segment_items, stop)
            left = start - before
            right = end - before + step.halo
            # Indexed by the input's items, and aligned as they are.
            rows = self._scratch.at(lanes - (left & -lanes))
            inside = kl.larger(left, 0) & -lanes, kl.larger(kl.smaller(right, row_items), lanes)
            # A sum is NaN if any term is, and adding costs less than comparing.
            total = Variable(kl.constant(0, step.work_type, lanes))
            if step.border in FILLED:
                self._fill(rows, left, 0)
            for index in _vectors(*inside, lanes):
                self._reduce_columns(rows, index, index, lanes, total, careful=False)
            if step.border in FILLED:
                self._fill(rows, row_items, right)
            else:
                self._fold_margins(rows, left, right, total)
            has_nan = total.is_nan().any() if step.propagate_nan else None
            with kl.when(~has_nan) if has_nan is not None else contextlib.nullcontext():
                self._combine_columns(rows.at(0 - before), start, end, finish, careful=False)
            if has_nan is not None:
                with kl.when(has_nan, likely=False):
                    for index in _vectors(*inside, lanes):
                        self._reduce_columns(rows, index, index, lanes, None, careful=True)
                    self._combine_columns(rows.at(0 - before), start, end, finish, careful=True)

    def _best(self, careful: bool) -> Callable[[Value, Value], Value]:
        """The function that picks the better of two values. If it is `careful`, NaN wins."""
        better = kl.smaller if self._step.minimum else kl.larger
        return (lambda a, b: kl.select(a.is_nan(), a, better(a, b))) if careful else better

    def _scratch_row(self, rows: Array, column: int, row: int) -> Array:
        return rows.at((column * self._step.group + row) * self._step.pitch)

    def _fill(self, rows: Array, start: Operand, stop: Operand) -> None:
        """Write padding. The last vector spills over, onto items that are written later or never read."""
        step = self._step
        for index in kl.loop(start, stop, step.lanes):
            for row in range(step.group * len(step.columns.distinct)):
                rows.at(row * step.pitch)[index] = self._padding.splat(step.lanes)

    def _fold_margins(self, rows: Array, left: Value, right: Value, total: Variable) -> None:
        step = self._step
        on_left = kl.larger(0 - left, 0)
        for number in kl.loop(0, on_left + kl.larger(right - self._row_items, 0)):
            index = kl.select(number < on_left, left + number, self._row_items + number - on_left)
            shifted = index + step.halo  # so that the division rounds down
            pixel = folded(shifted // step.channels - step.halo // step.channels, self._width, step.border)
            source = pixel * step.channels + shifted % step.channels
            self._reduce_columns(rows, index, source, 1, total, careful=step.propagate_nan)

    def _reduce_columns(
        self, rows: Array, index: Value, source: Value, lanes: int, total: Variable | None, *, careful: bool
    ) -> None:
        step = self._step
        best = self._best(careful)
        known: dict[frozenset[Cell], Value] = {}
        loaded: list[Value] = []

        def load(cell: Cell) -> Value:
            value = widen(self._sources[cell].load(source, lanes), step.work_type)
            loaded.append(value)
            if value.is_float and not step.propagate_nan:  # NaN becomes a value that never wins
                return best(value, kl.constant(worst_of(step.dtype, step.minimum), step.work_type))
            return value

        def best_of(cells: frozenset[Cell]) -> Value:
            """The best value of some cells, built from the largest parts that are known already."""
            parts = []
            rest = cells
            while part := max((part for part in known if part <= rest), key=len, default=None):
                parts.append(known[part])
                rest -= part
            parts += [known.setdefault(frozenset([cell]), load(cell)) for cell in sorted(rest)]
            return known.setdefault(cells, reduce(best, parts))

        for number, column in enumerate(step.columns.distinct):
            wanted = [frozenset((z, y + row) for z, y in column) for row in range(step.group)]
            # Reduce the cells that neighbouring rows share first, so that each row reuses them.
            for size in [2**power for power in range(step.group.bit_length() - 1, 0, -1)]:
                for first in range(0, step.group, size):
                    if shared := frozenset.intersection(*wanted[first : first + size]):
                        best_of(shared)
            for row, cells in enumerate(wanted):
                self._scratch_row(rows, number, row)[index] = best_of(cells)
        if step.propagate_nan and total is not None:
            total.set(total + sum(loaded[1:], loaded[0]))

    def _combine_columns(
        self, rows: Array, start: Value, end: Value, finish: Finish, *, careful: bool
    ) -> None:
        step = self._step
        depth, height, _ = step.columns.shape
        for index in _vectors(start, end, step.lanes):
            # Fetch the next segment's new rows while this one is written.
            for z, row in itertools.product(range(depth), range(step.group)):
                self._sources[z, height - 1 + row].prefetch(index + step.segment_items)
            for row in range(step.group):
                values = [
                    self._scratch_row(rows.at(index), column, row).load(x * step.spacing, step.lanes)
                    for x, column in step.columns.uses
                ]
                value = reduce(self._best(careful), values)
                finish(
                    row,
                    index,
                    narrow(kl.select(value.is_nan(), np.nan, value) if careful else value, step.dtype),
                )
