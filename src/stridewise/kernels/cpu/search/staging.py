"""Copies a tile's input into scratch memory, so that the search has no branch and no special case.

It takes care of padding, border modes, widening, stride phases and noticing NaN.
"""

from collections.abc import Iterator

import numpy as np

from ..jit import language as kl
from ..jit.language import Array, Operand, Value, Variable
from ..jit.launch import ceil_div
from ..jit.numbers import widen
from .borders import FILLED, folded
from .staged_plan import RowAccess, StagedPlan, StagedVariant
from .tiling import TiledAxis

_MAX_SHUFFLED_STRIDE = 4
_ROWS_AHEAD = 4  # the rows of a tile are too short for the hardware to see them coming


def row_access(stride: int, channels: int, lanes: int) -> RowAccess:
    if stride == 1:
        return RowAccess("contiguous")
    if channels == 1 and stride <= _MAX_SHUFFLED_STRIDE:
        return RowAccess("shuffled", stride=stride)
    return RowAccess("pixels", lanes=min(lanes, 1 << (channels.bit_length() - 1)))


def _every_nth(source: Array, stride: int, lanes: int) -> Value:
    """Items 0, stride, 2 * stride, ... from whole vectors, the last of which ends on the last item."""
    picked = source.load(0, lanes)
    span = (lanes - 1) * stride + 1
    for start in range(lanes, span, lanes):
        start = min(start, span - lanes)
        picks = [lanes + i * stride - start if 0 <= i * stride - start < lanes else i for i in range(lanes)]
        if start == min(lanes, span - lanes):
            picks = [i * stride if i * stride < lanes else pick for i, pick in enumerate(picks)]
        picked = kl.shuffle(picked, source.load(start, lanes), picks)
    return picked


class Stager:
    def __init__(self, variant: StagedVariant, plan: StagedPlan) -> None:
        self.variant = variant
        self.plan = plan
        self.folds = variant.border not in FILLED
        self.lanes = variant.comparison.lanes
        self.work_type = variant.comparison.work_type
        widths = {self.lanes, min(self.lanes, 4), 1, variant.access.lanes}
        self._nan_seen = {
            lanes: Variable(kl.constant(0, self.work_type, lanes))
            for lanes in widths
            if variant.comparison.propagate_nan
        }

    def stage(self, volume: Array, corner: list[Value]) -> None:
        """Stage the input of the tile whose first output is at `corner`."""
        plan = self.plan
        depth, height, width = plan.axes
        front, top, left = corner
        for run in kl.loop(0, width.runs):
            first = self._first(width, left, run)
            start, stop = (
                kl.smaller(ceil_div(kl.larger(edge - first, 0), width.stride), width.length)
                for edge in (0, width.size)
            )
            plan.run_bounds[2 * run], plan.run_bounds[2 * run + 1] = start, stop
        row = Variable(0)
        for z in self._positions(depth, front):
            for y in self._positions(height, top):
                kl.stop_if_interrupted()
                staged = plan.staged.at(row)
                inside = z.in_range(depth.size) & y.in_range(height.size)
                with kl.when(inside):
                    self._stage_row(
                        volume.at((z * height.size + y) * width.size * plan.channels), staged, left
                    )
                if not self.folds:
                    with kl.when(~inside):
                        self._fill(staged, plan.row_pitch)
                row.set(row + plan.row_pitch)

    def saw_nan(self) -> Value:
        first, *others = (seen.is_nan().any() for seen in self._nan_seen.values())
        for other in others:
            first = first | other
        return first

    @staticmethod
    def _first(axis: TiledAxis, output: Value, run: Value) -> Value:
        return output * axis.stride + run * axis.rate - axis.before

    def _positions(self, axis: TiledAxis, output: Value) -> Iterator[Value]:
        for step in kl.loop(0, axis.length):
            for run in kl.loop(0, axis.runs):
                position = self._first(axis, output + step, run)
                yield folded(position, axis.size, self.variant.border) if self.folds else position

    def _stage_row(self, row: Array, staged: Array, output: Value) -> None:
        plan = self.plan
        _, _, width = self.plan.axes
        for run in kl.loop(0, width.runs):
            first = self._first(width, output, run)
            start, stop = plan.run_bounds[2 * run], plan.run_bounds[2 * run + 1]
            target = staged.at(run * plan.run_pitch)
            self._border(row, first, target, kl.constant(0), start)
            self._copy(
                row.at((first + start * width.stride) * plan.channels),
                target.at(start * plan.channels),
                stop - start,
            )
            self._border(row, first, target, stop, width.length)

    def _border(self, row: Array, first: Value, target: Array, start: Value, stop: Operand) -> None:
        channels = self.plan.channels
        _, _, width = self.plan.axes
        if not self.folds:
            self._fill(target.at(start * channels), (stop - start) * channels)
            return
        for pixel in kl.loop(start, stop):
            source = row.at(folded(first + pixel * width.stride, width.size, self.variant.border) * channels)
            for channel in kl.loop(0, channels):
                self._put(target, pixel * channels + channel, source[channel])

    def _fill(self, target: Array, count: Operand) -> None:
        # The last vector may spill over: what follows is written later, or is slack.
        padding = self.plan.padding[0].splat(self.lanes)
        for index in kl.loop(0, count, self.lanes):
            target[index] = padding

    def _copy(self, source: Array, target: Array, pixels: Value) -> None:
        access = self.variant.access
        channels = self.plan.channels
        _, _, width = self.plan.axes
        ahead = width.size * channels * _ROWS_AHEAD
        if access.kind == "contiguous":
            for index, lanes in kl.cover(pixels * channels, self.lanes):
                source.prefetch(index + ahead)
                self._put(target, index, source.load(index, lanes))
        elif access.kind == "shuffled":
            for index, lanes in kl.cover(pixels, self.lanes):
                source.prefetch(index * access.stride + ahead)
                self._put(target, index, _every_nth(source.at(index * access.stride), access.stride, lanes))
        else:
            step = width.stride * channels
            last = channels - access.lanes
            for pixel in kl.loop(0, pixels):
                read = source.at(pixel * step)
                write = target.at(pixel * channels)
                for index in kl.loop(0, last, access.lanes) if access.lanes > 1 else ():
                    self._put(write, index, read.load(index, access.lanes))
                self._put(write, last, read.load(last, access.lanes))

    def _put(self, target: Array, index: Operand, value: Value) -> None:
        value = widen(value, self.work_type)
        if self._nan_seen:
            is_nan = value.is_nan()
            seen = self._nan_seen[value.lanes]
            seen.set(kl.select(is_nan, value, seen))
            value = kl.select(is_nan, np.nan, value)  # give real NaNs one payload, unlike the padding's NaN
        target[index] = value
