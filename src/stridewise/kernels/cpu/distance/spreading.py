"""A later pass: lines are transformed one by one, transposed first if they do not lie along memory."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32, INT64
from ....geometry.metrics import Metric, Targets
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Argument, Array, Value
from ..jit.launch import CACHE_LINE, Launch, ceil_div, round_up
from ..jit.target import lanes_of
from ..jit.tracing import scratch
from .costs import Finish, Lines, Scale, differ, finish_of, lines_of, packed_scale, with_sign
from .lines import Line, LinePlan, block_of
from .runs import Runs, marked

_SIDE = 4  # of a square that is transposed in registers
_TILE_BYTES = 2**17
_MAX_WIDTH = 64
_TASK_ITEMS = 2**16


class _SpreadVariant(NamedTuple):
    finish: Finish
    is_transposed: bool
    relative: Targets | None  # for targets that depend on the labels


class _SpreadPlan(NamedTuple):
    axis: int
    width: int  # the lines in a tile
    tiles_per_task: int
    pitch: int
    scale: tuple[Array, Array]
    line: LinePlan
    tile: Array
    winner_tile: Array
    run_starts: Array


Load = Callable[[Value, Value, int], Value]  # gives so many items of a row, from a column on
Store = Callable[[Value, Value, Value], None]  # puts a vector into a row, from a column on


def _transpose(load: Load, store: Store, rows: Value, columns: Value) -> None:
    """Store each item that is loaded at (row, column) at (column, row)."""
    for row, height in kl.partition(rows, _SIDE):
        for column, width in kl.partition(columns, _SIDE if height > 1 else 1):
            vectors = [load(row + number, column, width) for number in range(height)]
            if width == 1:
                for number, item in enumerate(vectors):
                    store(column, row + number, item)
                continue
            for _ in range(2):
                halves = ([0, 4, 1, 5], [2, 6, 3, 7])
                vectors = [
                    kl.shuffle(a, b, picks)
                    for a, b in zip(vectors, vectors[2:], strict=False)
                    for picks in halves
                ]
            for number, vector in enumerate(vectors):
                store(column + number, row, vector)


class _Pass:
    """One task's view of a pass, inside its kernel."""

    def __init__(
        self,
        variant: _SpreadVariant,
        plan: _SpreadPlan,
        costs: Argument,
        labels: Array,
        result: Array,
        winners: Array | None,
    ) -> None:
        self._variant = variant
        self._plan = plan
        self._costs = costs
        self._labels = labels
        self._result = result
        self._winners = winners
        self.outer, self._length, self.inner = lines_of(costs, plan.axis)
        self._scale = Scale(plan.scale)
        self._line = Line(plan.line, self._length, self._scale)
        self._outputs: list[tuple[Array, Callable[[Value, Value], None]]] = [(plan.tile, self._store_result)]
        if winners is not None:
            self._outputs.append((plan.winner_tile, winners.store))

    def _load_costs(self, index: Value, previous: Value, count: int) -> Value:
        costs = self._costs.load(index, count)
        targets = self._variant.relative
        if targets is None:
            return costs
        return marked(
            costs, differ(self._labels.load(index, count), self._labels.load(previous, count), targets)
        )

    def _store_result(self, index: Value, cost: Value) -> None:
        value = self._scale.finished(cost, self._variant.finish, self._result.dtype)
        if self._variant.relative is Targets.OTHER_SIDE and self._variant.finish is not Finish.COST:
            value = with_sign(value, self._labels.load(index, cost.lanes))
        self._result[index] = value

    def _transform(self, source: Array, offset: Value | int) -> None:
        """Transform one line into the tile, at `offset`. With labels, `source` is already there."""
        out = self._plan.tile.at(offset)
        winners = None if self._winners is None else self._plan.winner_tile.at(offset)
        if self._variant.relative is None:
            return self._line.transform(source, out, winners)
        runs = Runs(self._plan.run_starts, self._length, self._scale, self._variant.relative)
        runs.take_marks(source)
        self._line.transform(source, out, winners)
        runs.limit(out)

    def along_memory(self, line: Value) -> None:
        start = line * self._length
        tile = self._plan.tile
        lanes = lanes_of(self._scale.dtype.itemsize)
        if self._variant.relative is None:
            self._transform(self._costs.at(start), 0)
        else:
            tile[0] = self._costs[start]
            for index, count in kl.partition(self._length - 1, lanes):
                tile[index + 1] = self._load_costs(start + index + 1, start + index, count)
            self._transform(tile, 0)
        for staged, store in self._outputs:
            for index, count in kl.partition(self._length, lanes):
                store(start + index, staged.load(index, count))

    def across_memory(self, plane: Value, first_column: Value) -> None:
        tile = self._plan.tile
        pitch = kl.as_value(self._plan.pitch)
        inner = self.inner
        start = plane * self._length * inner + first_column
        width = kl.smaller(inner - first_column, self._plan.width)

        def load(row: Value, column: Value, count: int) -> Value:
            index = start + row * inner + column
            previous = start + kl.larger(row - 1, 0) * inner + column
            return self._load_costs(index, previous, count)

        _transpose(load, lambda line, row, costs: tile.store(line * pitch + row, costs), self._length, width)
        for line in kl.loop(0, width):
            kl.stop_if_interrupted()
            self._transform(tile.at(line * pitch), line * pitch)
        for staged, store in self._outputs:
            # A few rows at a time, so that each row of the result is written in one go.
            for first in kl.loop(0, self._length, _SIDE):
                rows = kl.smaller(self._length - first, _SIDE)
                self._write_rows(staged.at(first), store, start + first * inner, width, rows)

    def _write_rows(
        self, staged: Array, store: Callable[[Value, Value], None], start: Value, width: Value, rows: Value
    ) -> None:
        _transpose(
            lambda line, row, count: staged.load(line * self._plan.pitch + row, count),
            lambda row, column, items: store(start + row * self.inner + column, items),
            width,
            rows,
        )


def _spread(
    task: Value,
    variant: _SpreadVariant,
    plan: _SpreadPlan,
    costs: Argument,
    labels: Array,
    result: Array,
    winners: Array | None,
) -> None:
    work = _Pass(variant, plan, costs, labels, result, winners)
    first = task * plan.tiles_per_task
    tiles_across = ceil_div(work.inner, plan.width)
    for tile in kl.loop(first, kl.smaller(first + plan.tiles_per_task, work.outer * tiles_across)):
        if variant.is_transposed:
            work.across_memory(tile // tiles_across, tile % tiles_across * plan.width)
        else:
            work.along_memory(tile)


@cached
def spreading_launch(shape: tuple[int, ...], metric: Metric, number: int, dtype: np.dtype) -> Launch:
    lines = Lines.along(shape, metric.axes[number])
    size = metric.cost_type.itemsize
    # An odd number of cache lines, so that the lines of a tile fall into different cache sets.
    pitch = round_up(lines.length + block_of(metric.cost_type), 2 * CACHE_LINE // size) + CACHE_LINE // size
    fitting = round_up(ceil_div(_TILE_BYTES, pitch * size), CACHE_LINE // size)
    width = min(fitting, _MAX_WIDTH, lines.inner)
    across = ceil_div(lines.inner, width)
    per_task = ceil_div(_TASK_ITEMS, width * lines.length)
    relative = metric.targets if metric.targets.are_relative else None
    plan = _SpreadPlan(
        metric.axes[number],
        width,
        per_task,
        pitch,
        packed_scale(metric, number),
        LinePlan.of(lines.length, metric, number),
        scratch(metric.cost_type, width * pitch),
        scratch(INT32, width * pitch),
        scratch(INT64, lines.length + 1 if relative else 0),
    )
    variant = _SpreadVariant(finish_of(metric, number, dtype), lines.inner > 1, relative)
    tasks = ceil_div(lines.outer * across, per_task)
    return Launch(_spread, variant, plan, tasks=tasks, cycles=math.prod(shape) * 10)
