"""`scatter_ties`: each output's gradient goes to every input that equals its best value.

At a stride of 1 each input collects from the windows that cover it, a vector of inputs at a time and in
row-major order of the outputs, as the scalar scatter adds. An input below the lowest of those windows' best
values ties with none, and in most images that is nearly every input.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..allocator import allocate
from ..copies.copying import strided_copy_on_zeros
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of
from ..search.entry import window_max
from .to_input import gradient_sum_type, scatter_ties_by_outputs

_MIN_TAPS = 9
_CYCLES_PER_TASK = 200_000


class _TiesPlan(NamedTuple):
    axes: tuple[Axis, ...]
    channels: int
    pitch: int  # of the padded rows of outputs
    rows: int
    rows_per_task: int


def _covering(axis: Axis, position: Value) -> Iterator[Value]:
    """The outputs whose windows hold an input, in rising order."""
    lowest = position + axis.before - (axis.taps - 1) * axis.rate
    first = lowest + ceil_div(kl.larger(0 - lowest, 0), axis.rate) * axis.rate
    return kl.loop(first, kl.smaller(position + axis.before + 1, axis.out), axis.rate)


def _collect(
    task: Value, lanes: int, plan: _TiesPlan, grad: Array, best: Array, x: Array, floors: Array, result: Array
) -> None:
    """The rows of `grad` and `best` are padded, so that every input has a window for each tap along them."""
    depth, height, width = plan.axes
    sum_type = gradient_sum_type(grad.dtype)
    dtype = compute_type(x.dtype)
    row_items = width.size * plan.channels
    first = task * plan.rows_per_task

    def add_up(row: Value, index: Value, value: Value, total: Variable, has_nan: bool) -> None:
        plane = row // height.size
        for z in _covering(depth, plane % depth.size):
            for y in _covering(height, row % height.size):
                kl.stop_if_interrupted()
                start = ((plane // depth.size * depth.out + z) * height.out + y) * plan.pitch + index
                for tap in kl.unrolled(0, width.taps, 4):
                    output = start + tap * width.rate * plan.channels
                    wanted = widen(best.load(output, lanes), dtype)
                    ties = value.equals(wanted)
                    ties = ties | (value.is_nan() & wanted.is_nan()) if has_nan else ties
                    total.set(total + kl.select(ties, widen(grad.load(output, lanes), sum_type), 0))

    for row in kl.loop(first, kl.smaller(first + plan.rows_per_task, plan.rows)):
        for start in kl.loop(0, row_items, lanes):
            index = kl.smaller(start, row_items - lanes)
            value, floor = (widen(array.load(row * row_items + index, lanes), dtype) for array in (x, floors))
            total = Variable(kl.constant(0, sum_type, lanes))
            may_tie = (value >= floor).any()
            if value.is_float:
                with kl.when(has_nan := value.is_nan().any()):
                    add_up(row, index, value, total, has_nan=True)
                may_tie = may_tie & ~has_nan
            with kl.when(may_tie):
                add_up(row, index, value, total, has_nan=False)
            result[row * row_items + index] = narrow(total, result.dtype)


@cached
def _launch(geometry: Geometry, lanes: int) -> Launch:
    volumes, axes, channels = geometry.volumes
    depth, height, width = axes
    rows = volumes * depth.size * height.size
    row_cycles = geometry.taps * width.size * channels / lanes
    per_task = max(int(_CYCLES_PER_TASK / row_cycles), 1)
    plan = _TiesPlan(axes, channels, (width.size + width.span - 1) * channels, rows, per_task)
    return Launch(_collect, lanes, plan, tasks=ceil_div(rows, per_task), cycles=rows * row_cycles)


def _padded_rows(array: np.ndarray, width: Axis, channels: int) -> np.ndarray:
    """An array's rows between zeros, which add nothing to a sum."""
    rows = array.reshape(-1, width.out * channels)
    start = (width.span - 1 - width.before) * channels
    padded = allocate((len(rows), (width.size + width.span - 1) * channels), array.dtype)
    strided_copy_on_zeros(rows, padded[:, start : start + rows.shape[1]], padded)
    return padded


def _is_dense(axis: Axis) -> bool:
    """Whether the stride is 1, every window meets the input, and none is far longer than the input."""
    meets_input = 0 <= axis.before < axis.span and axis.after < axis.span
    return axis.stride == 1 and meets_input and axis.span <= 4 * axis.size


def scatter_ties(
    grad: np.ndarray, x: np.ndarray, best: np.ndarray, geometry: Geometry, result: np.ndarray
) -> None:
    _, axes, channels = geometry.volumes
    width = axes[-1]
    lanes = lanes_of(gradient_sum_type(grad.dtype).itemsize)
    # Several independent sums, so that an addition need not wait for the one before it.
    lanes *= 4 if width.size * channels >= 16 * lanes else 2
    is_dense = all(map(_is_dense, axes))
    if not (is_dense and result.size and geometry.taps >= _MIN_TAPS and width.size * channels >= lanes):
        return scatter_ties_by_outputs(grad, x, best, geometry, result)
    backwards = [a._replace(size=a.out, out=a.size, before=a.span - 1 - a.before) for a in geometry.axes]
    window = geometry.window._replace(minimum=True, propagate_nan=False)
    floors = allocate(x.shape, x.dtype)  # for each input, the lowest best value of the windows over it
    window_max(best, None, geometry._replace(window=window, axes=tuple(backwards)), floors)
    _launch(geometry, lanes)(*[_padded_rows(a, width, channels) for a in (grad, best)], x, floors, result)
