"""`scatter_near`: TensorFlow's MaxPool3DGrad, which sends a gradient to every input near its window's value.

It needs no search. Each row of inputs stays in the cache while it collects from the outputs that cover it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value
from ..jit.launch import Launch, ceil_div
from ..jit.target import lanes_of
from ..walking import outputs_covering, outputs_over

_NEAR = 1e-5
_ITEMS_PER_TASK = 2**15


class _NearVariant(NamedTuple):
    lanes: int
    is_dense: bool  # the last axis has a stride of 1, so a tap's inputs are one run


class _NearPlan(NamedTuple):
    axes: tuple[Axis, ...]
    channels: int
    rows: int
    rows_per_task: int


def _covering(axis: Axis, position: Value) -> Iterator[Value]:
    return kl.loop(*outputs_covering(axis, position))


def _grad_if_near(x: Value, best: Value, grad: Value) -> Value:
    gap = x - best
    return kl.select((gap < _NEAR) & (gap > -_NEAR), grad, 0)


def _add_run(lanes: int, count: Value, x: Array, best: Array, grad: Array, sums: Array) -> None:
    whole = count & -lanes
    for index in kl.loop(0, whole, lanes):
        sums[index] = sums.load(index, lanes) + _grad_if_near(
            x.load(index, lanes), best.load(index, lanes), grad.load(index, lanes)
        )
    if lanes == 1:
        return
    with kl.when(whole < count):
        mask = kl.lane_numbers(lanes, INT32) < (count - whole).astype(INT32)
        zero = kl.constant(0, sums.dtype)
        total, *operands = [array.load_where(whole, mask, zero) for array in (sums, x, best, grad)]
        sums.store_where(whole, mask, total + _grad_if_near(*operands))


def _add_row(variant: _NearVariant, plan: _NearPlan, x: Array, best: Array, grad: Array, sums: Array) -> None:
    _, _, width = plan.axes
    channels = kl.as_value(plan.channels)
    for tap in kl.loop(0, width.taps):
        start, stop = outputs_over(width, 0 - tap, width.size - 1 - tap)
        runs = kl.larger(stop - start, 0) * channels if variant.is_dense else channels
        for output in [start] if variant.is_dense else kl.loop(start, stop):
            source = output * channels
            target = (output * width.stride + tap - width.before) * channels
            _add_run(variant.lanes, runs, x.at(target), best.at(source), grad.at(source), sums.at(target))


def _collect(
    task: Value, variant: _NearVariant, plan: _NearPlan, grad: Array, x: Array, best: Array, result: Array
) -> None:
    depth, height, width = plan.axes
    row_items = kl.as_value(width.size * plan.channels)
    first = task * plan.rows_per_task
    for row in kl.loop(first, kl.smaller(first + plan.rows_per_task, plan.rows)):
        kl.stop_if_interrupted()
        plane = row // height.size
        sums = result.at(row * row_items)
        for index, count in kl.partition(row_items, lanes_of(result.dtype.itemsize)):
            sums[index] = kl.constant(0, result.dtype, count)
        for z in _covering(depth, plane % depth.size):
            for y in _covering(height, row % height.size):
                line = ((plane // depth.size * depth.out + z) * height.out + y) * width.out * plan.channels
                _add_row(variant, plan, x.at(row * row_items), best.at(line), grad.at(line), sums)


@cached
def _launch(geometry: Geometry, itemsize: int) -> Launch:
    volumes, axes, channels = geometry.volumes
    depth, height, width = axes
    is_dense = width.stride == 1
    lanes = lanes_of(itemsize) if is_dense or channels > 2 else 1
    rows = volumes * depth.size * height.size
    per_task = ceil_div(_ITEMS_PER_TASK, width.size * channels)
    cycles = math.prod(geometry.input_shape) + 4 * math.prod(geometry.output_shape) * geometry.taps / lanes
    plan = _NearPlan(axes, channels, rows, per_task)
    return Launch(
        _collect, _NearVariant(lanes, is_dense), plan, tasks=ceil_div(rows, per_task), cycles=cycles
    )


def scatter_near(
    grad: np.ndarray, x: np.ndarray, best: np.ndarray, geometry: Geometry, result: np.ndarray
) -> None:
    """Send `grad` to the inputs near `best`. All arrays have one float type, and the rates are 1."""
    if result.size:
        _launch(geometry, result.itemsize)(grad, x, best, result)
