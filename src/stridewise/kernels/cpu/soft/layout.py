"""What the soft kernels share: their plan, the cutting of rows into tasks, and the table of heights."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOAT64, INT32, INT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import ceil_div, round_up
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table

_SEGMENT_ITEMS = 2**10  # items of a row; a multiple of any lane count
_TERMS_PER_TASK = 2**18
MANY_TAPS = 2**10
CYCLES_PER_TERM = 1.0


class Variant(NamedTuple):
    dtype: np.dtype  # the type of the arithmetic
    index_type: np.dtype  # holds any offset in a row, with its padding
    minimum: bool
    propagate_nan: bool
    is_dense: bool  # neighbouring lanes read neighbouring inputs
    has_many_taps: bool
    lanes: int


class Plan(NamedTuple):
    """Rows are `width * channels` long. A group's volumes share a table of heights. No task spans groups."""

    axes: tuple[Axis, ...]
    channels: int
    taps: int
    groups: int
    counts: tuple[int, ...]  # of a group's segments: by volume, plane, row, phase and position in the row
    segments_per_task: int
    tasks_per_group: int
    spread: Array  # how far each output's input lies from that of a pixel's first channel
    kept: Array  # a vector of values for each tap, so that the second pass need not load them again


class Segment(NamedTuple):
    """A stretch of one row: of the outputs, or of the inputs that have one remainder by the stride."""

    volume: Value
    z: Value
    y: Value
    phase: Value
    first: Value


class Lanes(NamedTuple):
    """A vector of a row's items."""

    column: Value  # the first lane's
    channel: Value  # the first lane's
    source: Value  # the first lane's offset in the input's row, at the stride
    sources: Value  # every lane's


def variant_for(geometry: Geometry, dtype: np.dtype) -> Variant:
    _, (_, _, width), channels = geometry.volumes
    window = geometry.window
    reach = (width.span + abs(width.before) + width.size + width.stride * (width.out + 64)) * channels
    lanes = lanes_of(dtype.itemsize)
    is_dense = width.stride == 1 or channels % lanes == 0
    # Two vectors at once share the loops' overhead, unless they leave many lanes idle.
    row = width.out * channels
    idle_lanes = -row % (2 * lanes)
    if width.stride == 1 and idle_lanes <= row // 8:
        lanes *= 2
    index_type = INT32 if reach < 2**30 else INT64
    return Variant(
        dtype, index_type, window.minimum, window.propagate_nan, is_dense, geometry.taps > MANY_TAPS, lanes
    )


def plan_for(geometry: Geometry, variant: Variant, sets: int, over_inputs: bool, max_tasks: int) -> Plan:
    """Cut the work into tasks by its shape alone, so that sums do not depend on the threads."""
    geometry.check_searchable()
    volumes, (depth, height, width), channels = geometry.volumes
    groups = sets if channels == 1 else 1
    pixels = ceil_div(width.size, width.stride) if over_inputs else width.out
    rows = (
        (depth.size, height.size, min(width.stride, width.size))
        if over_inputs
        else (depth.out, height.out, 1)
    )
    counts = (volumes // groups, *rows, ceil_div(pixels * channels, _SEGMENT_ITEMS))
    segments = math.prod(counts)
    terms = math.prod(geometry.output_shape) * geometry.taps
    per_task = ceil_div(segments, max(min(terms // _TERMS_PER_TASK, max_tasks) // groups, 1))
    items = np.arange(channels + variant.lanes)
    spread = table(
        (items // channels * width.stride * channels + items % channels).astype(variant.index_type)
    )
    axes = depth, height, width
    kept = scratch(variant.dtype, 0 if variant.has_many_taps else geometry.taps * variant.lanes)
    tasks = ceil_div(segments, per_task)
    return Plan(axes, channels, geometry.taps, groups, counts, per_task, tasks, spread, kept)


def segments_of(task: Value, plan: Plan, is_done: Array) -> Iterator[Segment]:
    """A task's segments, except in the volumes that the linear filter has done."""
    first = task % plan.tasks_per_group * plan.segments_per_task
    for rest in kl.loop(first, kl.smaller(first + plan.segments_per_task, math.prod(plan.counts))):
        coordinates = []
        for count in reversed(plan.counts[1:]):
            rest, coordinate = rest // count, rest % count
            coordinates.append(coordinate)
        number, phase, y, z = coordinates
        volume = rest * plan.groups + task // plan.tasks_per_group
        with kl.when(is_done[volume].equals(0)):
            yield Segment(volume, z, y, phase, number * _SEGMENT_ITEMS)


def vectors_of(
    segment: Segment, length: Value | int, variant: Variant, plan: Plan
) -> Iterator[tuple[Lanes, Value]]:
    """A segment's vectors, each with the mask of its lanes that lie in a row of this length."""
    lanes = variant.lanes
    _, _, width = plan.axes
    step = width.stride * plan.channels
    pixel = Variable(segment.first // plan.channels)
    channel = Variable(segment.first % plan.channels)
    pixels = kl.constant(lanes) // plan.channels
    channels = kl.constant(lanes) % plan.channels
    for column in kl.loop(segment.first, kl.smaller(segment.first + _SEGMENT_ITEMS, length), lanes):
        kl.stop_if_interrupted()
        sources = plan.spread.load(channel, lanes) + index(pixel * step, variant)
        live = kl.lane_numbers(lanes, variant.index_type) < index(length - column, variant)
        yield Lanes(column, channel.now(), pixel * step + channel, sources), live
        wraps = channel + channels >= plan.channels
        pixel.set(pixel + pixels + kl.select(wraps, 1, 0))
        channel.set(channel + channels - kl.select(wraps, plan.channels, 0))


def index(offset: Value | int, variant: Variant) -> Value:
    return kl.as_value(offset).astype(variant.index_type)


def read(x: Array, offsets: Value, mask: Value, other: float, variant: Variant) -> Value:
    """Load a vector, widened, and negated for a minimum. The lanes off the mask give `other`."""
    sign = -1 if variant.minimum else 1
    filling = narrow(kl.constant(sign * other, compute_type(x.dtype)), x.dtype)
    values = widen(x.load_where(offsets, mask, filling), variant.dtype)
    return 0 - values if variant.minimum else values


def write(array: Array, offsets: Value, mask: Value, values: Value) -> None:
    """Store the lanes under the mask. A masked store can be slow, so a whole vector avoids it."""
    if offsets.lanes > 1:
        return array.store_where(offsets, mask, values)
    is_cut = (~mask).any()
    with kl.when(is_cut):
        array.store_where(offsets, mask, values)
    with kl.when(~is_cut):
        array[offsets] = values


def table_row(plan: Plan, variant: Variant) -> int:
    """The length of a tap's row of heights. The channels repeat, so that a vector can start at any."""
    return plan.channels + variant.lanes


def height_table(
    element: np.ndarray, geometry: Geometry, dtype: np.dtype, groups: int, entries: int
) -> np.ndarray:
    """[groups, taps, entries], with the taps in the order of the window, and the channels repeated."""
    heights = (np.where(element, 0, -np.inf) if element.dtype == BOOL else element).astype(dtype)
    heights = heights.reshape(geometry.taps, groups, -1).swapaxes(0, 1)
    if geometry.window.minimum:
        heights = heights[:, ::-1]
    return np.ascontiguousarray(heights[..., np.arange(entries) % heights.shape[-1]])


def by_channel(sums: np.ndarray, sets: int) -> np.ndarray:
    """From sums in the layout of a `height_table` to [taps, sets]."""
    groups, taps, entries = sums.shape
    channels = sets // groups
    whole = np.zeros((groups, taps, round_up(entries, channels)))
    whole[..., :entries] = sums
    return whole.reshape(groups, taps, -1, channels).sum(axis=2).swapaxes(0, 1).reshape(taps, sets)


def scales(temperature: float, dtype: np.dtype) -> np.ndarray:
    """The factors from a difference of values to a power of 2, and back.

    They are NaN unless the temperature is positive.
    """
    limits = np.finfo(dtype)
    unit = temperature * math.log(2) if 0 < temperature < math.inf else math.nan
    with np.errstate(all="ignore"):
        return np.clip([1 / FLOAT64.type(unit), unit], limits.tiny, limits.max).astype(dtype)
