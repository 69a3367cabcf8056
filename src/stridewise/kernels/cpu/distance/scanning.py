"""The first pass: a scan forward for the last target on each line, and one backward for the next."""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT64, INT32
from ....geometry.metrics import Metric, Targets
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Argument, Array, Value
from ..jit.launch import Launch, ceil_div
from ..jit.target import lanes_of
from ..jit.tracing import scratch
from .costs import Finish, Lines, Scale, differ, finish_of, is_zero, lines_of, packed_scale, with_sign

_TILE = 4096  # lines that are scanned side by side
_TASK_ITEMS = 2**16
_NOWHERE = {INT32: 2**29, FLOAT64: math.inf}  # a position beyond every line


class _ScanVariant(NamedTuple):
    finish: Finish
    targets: Targets


class _ScanPlan(NamedTuple):
    axis: int
    planes_per_task: int
    scale: tuple[Array, Array]
    nearest: Array


def _scan(
    task: Value,
    variant: _ScanVariant,
    plan: _ScanPlan,
    mask: Argument,
    costs: Array,
    result: Array,
    winners: Array | None,
) -> None:
    outer, length, inner = lines_of(mask, plan.axis)
    scale = Scale(plan.scale)
    nearest = plan.nearest
    lanes = lanes_of(scale.dtype.itemsize)
    nowhere = _NOWHERE[scale.dtype]
    tiles = ceil_div(inner, _TILE)
    column = task % tiles * _TILE
    first_plane = task // tiles * plan.planes_per_task
    width = kl.smaller(inner - column, _TILE)

    targets = variant.targets

    def nearest_so_far(offset: Value, count: int, here: Value, side: int, earlier: Value) -> Value:
        """The position of the nearest target on one side, given that of the neighbour on that side."""
        items = mask.load(offset, count)
        if not targets.are_relative:
            return kl.select(is_zero(items) if targets is Targets.ZEROS else ~is_zero(items), here, earlier)
        has_neighbour = here > 0 if side < 0 else here + 1 < length.convert(scale.dtype)
        neighbour = mask.load(offset + kl.select(has_neighbour, side * inner, 0), count)
        return kl.select(differ(items, neighbour, targets), here + side, earlier)

    def forward(start: Value, here: Value) -> None:
        for index, count in kl.partition(width, lanes):
            last = nearest_so_far(start + index, count, here, -1, nearest.load(index, count))
            nearest[index] = costs[start + index] = last

    def backward(start: Value, here: Value) -> None:
        for index, count in kl.partition(width, lanes):
            offset = start + index
            last = costs.load(offset, count)
            if targets.are_relative:
                following = nearest_so_far(offset, count, here, 1, nearest.load(index, count))
            else:
                following = kl.select(last.equals(here), here, nearest.load(index, count))
            nearest[index] = following
            before = here - last
            after = following - here
            gap = kl.smaller(before, after)
            cost = kl.select(
                gap <= length.convert(scale.dtype), kl.smaller(scale.cost(gap), scale.far), scale.far
            )
            result[offset] = finished(cost, offset, count)
            if winners is not None:
                winner = kl.select(cost < scale.far, kl.select(before <= after, last, following), -1)
                winners[offset] = winner.convert(winners.dtype)

    def finished(cost: Value, offset: Value, count: int) -> Value:
        if targets in (Targets.OTHER_LABELS, Targets.OTHER_LABELS_OR_OUTSIDE):
            cost = kl.select(is_zero(mask.load(offset, count)), 0, cost)
        value = scale.finished(cost, variant.finish, result.dtype)
        is_signed = targets is Targets.OTHER_SIDE and variant.finish is not Finish.COST
        return with_sign(value, mask.load(offset, count)) if is_signed else value

    ends = kl.constant(-nowhere, scale.dtype), kl.constant(nowhere, scale.dtype)
    if targets is Targets.OTHER_LABELS_OR_OUTSIDE:
        ends = kl.constant(-1, scale.dtype), length.convert(scale.dtype)
    for plane in kl.loop(first_plane, kl.smaller(first_plane + plan.planes_per_task, outer)):
        for visit, initial in zip((forward, backward), ends, strict=True):
            for index, count in kl.partition(width, lanes):
                nearest[index] = initial.splat(count)
            for turn in kl.loop(0, length):
                kl.stop_if_interrupted()
                row = turn if visit is forward else length - 1 - turn
                visit((plane * length + row) * inner + column, row.convert(scale.dtype))


@cached
def scanning_launch(shape: tuple[int, ...], metric: Metric, dtype: np.dtype) -> Launch:
    lines = Lines.along(shape, metric.axes[0])
    tiles = ceil_div(lines.inner, _TILE)
    planes = ceil_div(_TASK_ITEMS, lines.length * lines.inner)
    plan = _ScanPlan(metric.axes[0], planes, packed_scale(metric, 0), scratch(metric.cost_type, _TILE))
    variant = _ScanVariant(finish_of(metric, 0, dtype), metric.targets)
    cycles = math.prod(shape) * (3 + 16 / lines.inner)
    return Launch(_scan, variant, plan, tasks=tiles * ceil_div(lines.outer, planes), cycles=cycles)
