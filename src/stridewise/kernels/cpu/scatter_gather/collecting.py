"""`scatter_input` for many channels and little overlap between windows, as in strided pooling.

Each input collects from the windows that cover it, in row-major order as the scalar scatter adds. So the
result is written once, and never cleared or read.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS, INT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import CACHE_LINE, STREAMED_BYTES, Launch, StreamingLaunch, ceil_div
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of
from ..jit.tracing import scratch
from ..mixing.scatter_gather import scatter_mixed
from ..walking import is_listed, outputs_covering
from .to_input import gradient_sum_type, scatter_by_outputs

_MAX_COVERING = 9  # windows over an input, on average
_ITEMS_PER_TASK = 2**15


class _CollectVariant(NamedTuple):
    strides: tuple[int, ...]
    lanes: int
    streams: bool = False


class _CollectPlan(NamedTuple):
    axes: tuple[Axis, ...]
    channels: int
    rows: int
    rows_per_task: int
    covering: Array  # for each row of outputs over a row of inputs: its start, and its first tap's code


def _covering(axis: Axis, stride: int, position: Value) -> Iterator[tuple[Value, Value]]:
    """The outputs whose windows hold an input, in rising order, each with its tap on that input."""
    for output in kl.loop(*outputs_covering(axis._replace(stride=stride), position)):
        yield output, position + axis.before - output * stride


def _collect_row(
    variant: _CollectVariant, plan: _CollectPlan, count: Value, grad: Array, winners: Array, result: Array
) -> None:
    width = plan.axes[-1]._replace(stride=variant.strides[-1])  # a constant, which is cheap to divide by
    lanes = variant.lanes
    sum_type = gradient_sum_type(grad.dtype)
    is_aligned = result.to_alignment(CACHE_LINE).equals(0) if variant.streams else None
    code_type = np.dtype(f"i{sum_type.itemsize}")  # as wide as the sums, so that no mask needs widening
    for x in kl.loop(0, width.size):
        first, stop = outputs_covering(width, x)
        first_tap = x + width.before - first * width.stride
        for start in kl.loop(0, plan.channels, lanes):
            channel = kl.smaller(start, plan.channels - lanes)
            total = Variable(kl.constant(0, sum_type, lanes))
            for entry in kl.loop(0, count, 2):
                output = Variable(plan.covering[entry] + first * plan.channels + channel)
                code = Variable(plan.covering[entry + 1] + first_tap)
                for _ in kl.loop(first, stop):
                    won = winners.load(output, lanes).astype(code_type).equals(code.astype(code_type))
                    total.set(total + kl.select(won, widen(grad.load(output, lanes), sum_type), 0))
                    output.set(output + plan.channels)
                    code.set(code - width.stride)
            result.put(x * plan.channels + channel, narrow(total, result.dtype), is_aligned)


def _collect(
    task: Value, variant: _CollectVariant, plan: _CollectPlan, grad: Array, winners: Array, result: Array
) -> None:
    depth, height, width = plan.axes
    depth_stride, height_stride, _ = variant.strides
    first = task * plan.rows_per_task
    for row in kl.loop(first, kl.smaller(first + plan.rows_per_task, plan.rows)):
        plane = row // height.size
        count = Variable(0)
        for z, tap_z in _covering(depth, depth_stride, plane % depth.size):
            for y, tap_y in _covering(height, height_stride, row % height.size):
                line = (plane // depth.size * depth.out + z) * height.out + y
                plan.covering[count] = line * width.out * plan.channels
                plan.covering[count + 1] = (tap_z * height.taps + tap_y) * width.taps
                count.set(count + 2)
        _collect_row(variant, plan, count, grad, winners, result.at(row * width.size * plan.channels))
    if variant.streams:
        kl.fence()


@cached
def _launch(geometry: Geometry, dtype: np.dtype) -> Launch | None:
    """The launch, or None where the scalar scatter is the faster."""
    volumes, axes, channels = geometry.volumes
    narrowest = lanes_of(compute_type(dtype).itemsize)
    depth, height, width = axes
    covering = geometry.taps * math.prod(geometry.output_shape) / math.prod(geometry.input_shape)
    row_items = width.size * channels
    rows = volumes * depth.size * height.size
    if (
        dtype not in FLOATS
        or channels < narrowest
        or covering > _MAX_COVERING
        or not is_listed(geometry)
        or row_items > 2**6 * _ITEMS_PER_TASK
        or any(axis.rate > 1 for axis in axes)
    ):
        return None
    lanes = next(narrowest * count for count in (8, 4, 2, 1) if narrowest * count <= channels)
    is_whole_lines = channels % lanes == 0 and lanes * dtype.itemsize % CACHE_LINE == 0
    streams = is_whole_lines and rows * row_items * dtype.itemsize >= STREAMED_BYTES
    per_task = ceil_div(_ITEMS_PER_TASK, row_items)
    plan = _CollectPlan(axes, channels, rows, per_task, scratch(INT64, 2 * depth.taps * height.taps))
    variant = _CollectVariant(tuple(axis.stride for axis in axes), lanes)
    kind = StreamingLaunch if streams else Launch
    cycles = rows * row_items * (1 + covering / 3)
    return kind(_collect, variant, plan, tasks=ceil_div(rows, per_task), cycles=cycles)


def scatter_input(grad: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    """Each output's gradient goes to the input that won its window."""
    if geometry.window.mixing:
        scatter_mixed(grad, winners, geometry, result)
    elif result.size and (launch := _launch(geometry, grad.dtype)):
        launch(grad, winners, result)
    else:
        scatter_by_outputs(grad, winners, geometry, result)
