"""A later pass: lines are transformed one by one, transposed first if they do not lie along memory."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....caches import cached
from ....dtypes import INT32
from ....geometry.metrics import Metric
from ..jit.language import (
    Argument,
    Array,
    Value,
    as_value,
    loop,
    partition,
    shuffle,
    smaller,
    stop_if_interrupted,
)
from ..jit.launch import CACHE_LINE, Launch, ceil_div, round_up
from ..jit.target import lanes_of
from ..jit.tracing import scratch
from .costs import Finish, Lines, Scale, finish_of, lines_of, packed_scale
from .lines import Line, LinePlan, block_of

_SIDE = 4  # of a square that is transposed in registers
_TILE_BYTES = 2**17
_MAX_WIDTH = 64
_TASK_ITEMS = 2**16


class _SpreadVariant(NamedTuple):
    finish: Finish
    is_transposed: bool


class _SpreadPlan(NamedTuple):
    axis: int
    width: int  # the lines in a tile
    tiles_per_task: int
    pitch: int
    scale: tuple[Array, Array]
    line: LinePlan
    tile: Array
    winner_tile: Array


class _Matrix(NamedTuple):
    items: Array
    pitch: Value


def _transpose(
    source: _Matrix, target: _Matrix, rows: Value, columns: Value, change: Callable[[Value], Value]
) -> None:
    """`target[column, row] = change(source[row, column])`."""
    for row, height in partition(rows, _SIDE):
        for column, width in partition(columns, _SIDE if height > 1 else 1):
            corner = source.items.at(row * source.pitch + column)
            vectors = [corner.load(source.pitch * number, width) for number in range(height)]
            if width == 1:
                for number, item in enumerate(vectors):
                    target.items[column * target.pitch + row + number] = change(item)
                continue
            for _ in range(2):
                halves = ([0, 4, 1, 5], [2, 6, 3, 7])
                vectors = [shuffle(a, b, picks) for a, b in zip(vectors, vectors[2:]) for picks in halves]
            for number, vector in enumerate(vectors):
                target.items[(column + number) * target.pitch + row] = change(vector)


def _spread(
    task: Value,
    variant: _SpreadVariant,
    plan: _SpreadPlan,
    costs: Argument,
    _: Array,
    result: Array,
    winners: Array | None,
) -> None:
    outer, length, inner = lines_of(costs, plan.axis)
    pitch, scale, tiles_across = as_value(plan.pitch), Scale(plan.scale), ceil_div(inner, plan.width)
    line, first = Line(plan.line, length, scale), task * plan.tiles_per_task
    outputs = [(plan.tile, result, lambda cost: scale.finished(cost, variant.finish, result.dtype))]
    if winners is not None:
        outputs.append((plan.winner_tile, winners, lambda winner: winner))
    for tile in loop(first, smaller(first + plan.tiles_per_task, outer * tiles_across)):
        if not variant.is_transposed:
            line.transform(costs.at(tile * length), plan.tile, None if winners is None else plan.winner_tile)
            for staged, target, change in outputs:
                for index, count in partition(length, lanes_of(scale.dtype.itemsize)):
                    target[tile * length + index] = change(staged.load(index, count))
            continue
        column = tile % tiles_across * plan.width
        start, width = (
            tile // tiles_across * length * inner + column,
            smaller(inner - column, plan.width),
        )
        _transpose(_Matrix(costs.at(start), inner), _Matrix(plan.tile, pitch), length, width, lambda own: own)
        for number in loop(0, width):
            stop_if_interrupted()
            own = plan.tile.at(number * pitch)
            line.transform(own, own, None if winners is None else plan.winner_tile.at(number * pitch))
        for staged, target, change in outputs:
            # A few rows at a time, so that each row of the result is written in one go.
            for row in loop(0, length, _SIDE):
                rows = _Matrix(target.at(start + row * inner), inner)
                _transpose(_Matrix(staged.at(row), pitch), rows, width, smaller(length - row, _SIDE), change)


@cached
def spreading_launch(shape: tuple[int, ...], metric: Metric, number: int, dtype: np.dtype) -> Launch:
    lines, size = Lines.along(shape, metric.axes[number]), metric.cost_type.itemsize
    # An odd number of cache lines, so that the lines of a tile fall into different sets.
    pitch = round_up(lines.length + block_of(metric.cost_type), 2 * CACHE_LINE // size) + CACHE_LINE // size
    fitting = round_up(ceil_div(_TILE_BYTES, pitch * size), CACHE_LINE // size)
    width = min(fitting, _MAX_WIDTH, lines.inner)
    across, per_task = ceil_div(lines.inner, width), ceil_div(_TASK_ITEMS, width * lines.length)
    plan = _SpreadPlan(
        *(metric.axes[number], width, per_task, pitch),
        packed_scale(metric, number),
        LinePlan.of(lines.length, metric, number),
        scratch(metric.cost_type, width * pitch),
        scratch(INT32, width * pitch),
    )
    variant = _SpreadVariant(finish_of(metric, number, dtype), lines.inner > 1)
    tasks = ceil_div(lines.outer * across, per_task)
    return Launch(_spread, variant, plan, tasks=tasks, cycles=math.prod(shape) * 10)
