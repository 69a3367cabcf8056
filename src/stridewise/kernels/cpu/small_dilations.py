"""A small Dilation2D, or one of its gradients, by the rules of TensorFlow's loops, in one launch.

Its plan follows from the shapes alone, so heights that change with each step of training cost nothing. A sum
wins only if it is above the lowest finite number and above every earlier sum, so NaN never wins. A window
without a winner sends its gradient to the element's first tap, and to the input at its corner. Gradients are
added in the order of the outputs, as TensorFlow adds them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...common.dtypes import INT64
from ...geometry.axes import Axis
from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .jit import language as kl
from .jit.language import Array, Value, Variable
from .jit.launch import Launch, ceil_div
from .jit.target import lanes_of
from .jit.tracing import scratch, table
from .search.scalar import Wanted

# Past this, a planned search amortises its time in Python: its kernel is faster, and takes more threads.
_MAX_CYCLES = 10**6
_CYCLES_PER_TAP = 3  # for a vector
_CYCLES_PER_OUTPUT = 5


class _Plan(NamedTuple):
    batch: int
    rows: Axis
    columns: Axis
    channels: int
    taps: int
    padded_height: int
    padded_width: int
    searched: int  # the items of a row of windows, at a stride of 1
    tap_rows: Array  # for each tap, its distance in pixels from the window's corner
    tap_columns: Array
    offsets: Array  # and in the items of `padded`
    padded: Array  # one image, with NaN around it, and a spare vector after it
    heights: Array  # each tap's, repeated past a vector, so that one load gives each lane its channel's
    best: Array  # of a row of windows, and a spare vector
    winners: Array  # likewise; -1 for none


def _fill(array: Array, count: Value, value: float) -> None:
    for index, lanes in kl.cover(count, lanes_of(array.dtype.itemsize)):
        array[index] = kl.constant(value, array.dtype, lanes)


def _stage_heights(plan: _Plan, heights: Array, lanes: int) -> None:
    for tap in kl.loop(0, plan.taps):
        staged = plan.heights.at(tap * (plan.channels + lanes))
        for channel in kl.loop(0, plan.channels):
            staged[channel] = heights[tap * plan.channels + channel]
        for lane in kl.loop(0, lanes):
            staged[plan.channels + lane] = staged[lane]


def _stage_image(plan: _Plan, image: Array) -> None:
    """Copy the part of the image that the windows reach. The padding around it is never overwritten."""
    rows, columns, channels = plan.rows, plan.columns, plan.channels
    items = kl.smaller(columns.size, plan.padded_width - columns.before) * channels
    for row in kl.loop(0, kl.smaller(rows.size, plan.padded_height - rows.before)):
        source = image.at(row * columns.size * channels)
        target = plan.padded.at(((row + rows.before) * plan.padded_width + columns.before) * channels)
        for index, lanes in kl.cover(items, lanes_of(image.dtype.itemsize)):
            target[index] = source.load(index, lanes)


def _search_row(plan: _Plan, row: Value, lanes: int, *, with_winners: bool) -> None:
    dtype = plan.padded.dtype
    corners = plan.padded.at(row * plan.rows.stride * plan.padded_width * plan.channels)
    channel = Variable(0)
    for index in kl.loop(0, plan.searched, lanes):  # the last vector may reach into the spare ones
        best = Variable(kl.constant(float(np.finfo(dtype).min), dtype, lanes))
        winner = Variable(kl.constant(-1, plan.winners.dtype, lanes))
        for tap in kl.unrolled(0, plan.taps, 4):
            height = plan.heights.load(tap * (plan.channels + lanes) + channel, lanes)
            total = corners.load(index + plan.offsets[tap], lanes) + height
            if with_winners:
                winner.set(kl.select(total > best, tap.astype(winner.dtype), winner))
            best.set(kl.larger(total, best))
        if with_winners:
            plan.winners[index] = winner
        else:
            plan.best[index] = best
        channel.set(channel + kl.constant(lanes) % plan.channels)
        channel.set(kl.select(channel < plan.channels, channel, channel - plan.channels))


def _outputs(plan: _Plan) -> Iterator[tuple[Value, Value, Value]]:
    """Each output of a row: its column, its channel, and its index among the searched items."""
    for column in kl.loop(0, plan.columns.out):
        for channel in kl.loop(0, plan.channels):
            yield column, channel, column * plan.columns.stride * plan.channels + channel


def _add_to_input(plan: _Plan, row: Value, grad: Array, result: Array) -> None:
    rows, columns = plan.rows, plan.columns
    top = row * rows.stride - rows.before
    for column, channel, index in _outputs(plan):
        # A winner lies in the image. With none, this is the corner, moved down and right into it.
        tap = kl.larger(plan.winners[index].astype(INT64), 0)
        y = kl.larger(top + plan.tap_rows[tap], 0)
        x = kl.larger(column * columns.stride - columns.before + plan.tap_columns[tap], 0)
        with kl.when((y < rows.size) & (x < columns.size), likely=True):
            target = (y * columns.size + x) * plan.channels + channel
            result[target] = result[target] + grad[column * plan.channels + channel]


def _add_to_element(plan: _Plan, grad: Array, result: Array) -> None:
    for column, channel, index in _outputs(plan):
        target = kl.larger(plan.winners[index].astype(INT64), 0) * plan.channels + channel
        result[target] = result[target] + grad[column * plan.channels + channel]


def _dilate(
    task: Value, wanted: Wanted, plan: _Plan, x: Array, heights: Array, grad: Array | None, result: Array
) -> None:
    lanes = lanes_of(x.dtype.itemsize)
    image_items = kl.as_value(plan.rows.size * plan.columns.size * plan.channels)
    _fill(plan.padded, kl.as_value(plan.padded_height * plan.padded_width * plan.channels + lanes), np.nan)
    _stage_heights(plan, heights, lanes)
    if wanted is Wanted.INPUT_GRADIENT:
        _fill(result, image_items * plan.batch, 0)
    if wanted is Wanted.ELEMENT_GRADIENT:
        _fill(result, kl.as_value(plan.taps * plan.channels), 0)
    for image in kl.loop(0, plan.batch):
        _stage_image(plan, x.at(image * image_items))
        for row in kl.loop(0, plan.rows.out):
            _search_row(plan, row, lanes, with_winners=grad is not None)
            first_output = (image * plan.rows.out + row) * plan.columns.out * plan.channels
            if grad is None:
                for column, channel, index in _outputs(plan):
                    result[first_output + column * plan.channels + channel] = plan.best[index]
            elif wanted is Wanted.INPUT_GRADIENT:
                _add_to_input(plan, row, grad.at(first_output), result.at(image * image_items))
            else:
                _add_to_element(plan, grad.at(first_output), result)


@cached
def small_dilation(dtype: np.dtype, geometry: Geometry, wanted: Wanted) -> Launch | None:
    """A launch on the image, the heights, the gradient or None, and the result; or None if it is not small.

    The arrays are float32 or float64, channels last, and not empty.
    """
    lanes = lanes_of(dtype.itemsize)
    batch, channels, taps = geometry.batch, geometry.channels, geometry.taps
    rows, columns = geometry.axes
    height, width = ((axis.out - 1) * axis.stride + axis.span for axis in (rows, columns))
    searched = ((columns.out - 1) * columns.stride + 1) * channels
    searching = _CYCLES_PER_TAP * taps * ceil_div(searched, lanes)
    row_cycles = searching + _CYCLES_PER_OUTPUT * columns.out * channels
    copied = max(height * width, rows.size * columns.size) * channels
    cycles = batch * (rows.out * row_cycles + copied) + taps * (channels + lanes)
    if cycles > _MAX_CYCLES:
        return None
    rates = [[rows.rate], [columns.rate]]
    tap_rows, tap_columns = np.indices((rows.taps, columns.taps)).reshape(2, -1) * rates
    plan = _Plan(
        batch,
        rows,
        columns,
        channels,
        taps,
        height,
        width,
        searched,
        table(tap_rows),
        table(tap_columns),
        table((tap_rows * width + tap_columns) * channels),
        scratch(dtype, height * width * channels + lanes),
        scratch(dtype, taps * (channels + lanes)),
        scratch(dtype, searched + lanes),
        scratch(np.dtype(f"i{dtype.itemsize}"), searched + lanes),
    )
    return Launch(_dilate, wanted, plan, tasks=1, cycles=cycles)
