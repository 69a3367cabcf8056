"""The first pass: a scan forward for the last target on each line, and one backward for the next."""

import math
from typing import NamedTuple

import numpy as np

from ....caches import cached
from ....dtypes import FLOAT64, FLOATS, INT32
from ....geometry.metrics import Metric
from ..jit.language import (
    Argument,
    Array,
    Value,
    constant,
    loop,
    partition,
    select,
    smaller,
    stop_if_interrupted,
)
from ..jit.launch import Launch, ceil_div
from ..jit.target import lanes_of
from ..jit.tracing import scratch
from .costs import Finish, Lines, Scale, finish_of, lines_of, packed_scale

_TILE = 4096  # lines that are scanned side by side
_TASK_ITEMS = 2**16
_NOWHERE = {INT32: 2**29, FLOAT64: math.inf}  # a position beyond every line


class _ScanVariant(NamedTuple):
    finish: Finish
    inverted: bool


class _ScanPlan(NamedTuple):
    axis: int
    planes_per_task: int
    scale: tuple[Array, Array]
    nearest: Array


def _is_zero(item: Value) -> Value:
    if item.dtype in FLOATS:  # by its bits, so that no floating-point mode can flush it
        item = item.view(f"u{item.dtype.itemsize}") << 1
    return item.equals(0)


def _scan(
    task: Value,
    variant: _ScanVariant,
    plan: _ScanPlan,
    mask: Argument,
    costs: Array,
    result: Array,
    winners: Array | None,
) -> None:
    (outer, length, inner), scale, nearest = lines_of(mask, plan.axis), Scale(plan.scale), plan.nearest
    lanes, nowhere = lanes_of(scale.dtype.itemsize), _NOWHERE[scale.dtype]
    tiles = ceil_div(inner, _TILE)
    column, first_plane = task % tiles * _TILE, task // tiles * plan.planes_per_task
    width = smaller(inner - column, _TILE)

    def forward(start: Value, here: Value) -> None:
        for index, count in partition(width, lanes):
            is_zero = _is_zero(mask.load(start + index, count))
            last = select(~is_zero if variant.inverted else is_zero, here, nearest.load(index, count))
            nearest[index] = costs[start + index] = last

    def backward(start: Value, here: Value) -> None:
        for index, count in partition(width, lanes):
            last = costs.load(start + index, count)
            nearest[index] = following = select(last.equals(here), here, nearest.load(index, count))
            before, after = here - last, following - here
            gap = smaller(before, after)
            cost = select(gap < length.convert(scale.dtype), smaller(scale.cost(gap), scale.far), scale.far)
            result[start + index] = scale.finished(cost, variant.finish, result.dtype)
            if winners is not None:
                winner = select(cost < scale.far, select(before <= after, last, following), -1)
                winners[start + index] = winner.convert(winners.dtype)

    for plane in loop(first_plane, smaller(first_plane + plan.planes_per_task, outer)):
        for visit, initial in ((forward, -nowhere), (backward, nowhere)):
            for index, count in partition(width, lanes):
                nearest[index] = constant(initial, scale.dtype, count)
            for turn in loop(0, length):
                stop_if_interrupted()
                row = turn if visit is forward else length - 1 - turn
                visit((plane * length + row) * inner + column, row.convert(scale.dtype))


@cached
def scanning_launch(shape: tuple[int, ...], metric: Metric, dtype: np.dtype) -> Launch:
    lines = Lines.along(shape, metric.axes[0])
    tiles, planes = ceil_div(lines.inner, _TILE), ceil_div(_TASK_ITEMS, lines.length * lines.inner)
    plan = _ScanPlan(metric.axes[0], planes, packed_scale(metric, 0), scratch(metric.cost_type, _TILE))
    variant = _ScanVariant(finish_of(metric, 0, dtype), metric.inverted)
    cycles = math.prod(shape) * (3 + 16 / lines.inner)
    return Launch(_scan, variant, plan, tasks=tiles * ceil_div(lines.outer, planes), cycles=cycles)
