"""The search for small flat windows at a stride of 1, which reads its input in place, and fuses two steps.

When two steps are fused, the first one's rows go to a ring buffer in the cache, just ahead of the second.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS, INT64, INT128, worst_of
from ....geometry.axes import Axis
from ....geometry.windows import Geometry, Window
from ....runtime.caches import cached
from ...combine import Combine
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import CACHE_LINE, STREAMED_BYTES, Launch, StreamingLaunch, ceil_div, round_up
from ..jit.numbers import subtracted
from ..jit.tracing import scratch, table
from .borders import FILLED, folded
from .columns import Columns, Finish, GroupFilter, RowFilter
from .taps import unpacked

_GROUP = 4
_MAX_COLUMNS = 32
_MAX_ROWS = 48  # that one group reads
_MAX_DISTINCT_COLUMNS = 8
_MAX_SEGMENT = 2**16  # the items of a row in one task, and in a ring
_PAGE = 4096
_CACHE_WAYS = 9
_CYCLES_PER_TASK = 100_000


class _RowsVariant(NamedTuple):
    steps: tuple[RowFilter, ...]
    combine: Combine
    streams: bool = False  # a large result is stored past the caches, if it is aligned


class _RowsPlan(NamedTuple):
    axes: tuple[Axis, ...]
    befores: tuple[tuple[int, ...], ...]  # for each step, on each axis
    planes: int
    planes_per_task: int
    bands: int
    band: int  # rows
    segments: int  # of a row
    lead: int  # the rows by which the first step runs ahead of the second
    ring_mask: int
    paddings: Array  # one for each step
    positions: Array  # scratch memory for `_Band._positions`
    scratch: Array
    padding_row: Array
    ring: Array


class _Band:
    """Emits the code for some rows of one plane."""

    def __init__(
        self, variant: _RowsVariant, plan: _RowsPlan, plane: Value, segment: tuple[Value, Value]
    ) -> None:
        self._variant = variant
        self._plan = plan
        self._segment = segment
        depth, _, width = plan.axes
        self._volume = plane // depth.out
        self._z = plane % depth.out
        self._row_items = width.size * variant.steps[0].channels

    def ring_row(self, y: Value) -> Array:
        return self._plan.ring.at((y & self._plan.ring_mask) * self._row_items)

    def _positions(self, number: int, axis: int, first: Value, count: int) -> list[Value]:
        """The `count` positions that a step reads along an axis, from output `first` on. Padding is -1."""
        plan = self._plan
        border = self._variant.steps[number].border
        size = plan.axes[axis].size
        for index in kl.loop(0, count):
            position = first + index - plan.befores[number][axis]
            plan.positions[index] = (
                kl.select(position.in_range(size), position, -1)
                if border in FILLED
                else folded(position, size, border)
            )
        return [plan.positions[index] for index in range(count)]

    def filter(self, number: int, y: Value, x: Array | None, finish: Finish) -> None:
        """Run a step on the group of rows from `y` on. It reads `x`, or else the ring."""
        step = self._variant.steps[number]
        plan = self._plan
        first, stop = self._segment
        depth, height, width = plan.axes
        padding = plan.paddings[number]
        deep, tall, _ = step.columns.shape
        planes = self._positions(number, 0, self._z, deep)
        rows = self._positions(number, 1, y, tall + step.group - 1)
        sources = {}
        for (i, z), (j, row) in itertools.product(enumerate(planes), enumerate(rows)):
            line = (self._volume * depth.size + z) * height.size + row
            source = self.ring_row(row) if x is None else x.at(line * self._row_items)
            sources[i, j] = (
                source.unless((z | row) < 0, plan.padding_row) if step.border in FILLED else source
            )
        if step.border in FILLED:
            with kl.when((planes[0] | planes[-1] | rows[0] | rows[-1]) < 0):
                end = kl.smaller(stop + step.halo + step.lanes, self._row_items)
                for index in kl.loop(kl.larger(first - step.halo - 2 * step.lanes, 0), end, step.lanes):
                    plan.padding_row[index] = padding.splat(step.lanes)
        _, _, left_padding = plan.befores[number]
        before = left_padding * step.channels
        GroupFilter(step, plan.scratch, sources, width.size, padding).run(first, stop, before, finish)


def _filter_band(
    variant: _RowsVariant, plan: _RowsPlan, task: Value, plane: Value, x: Array, values: Array
) -> None:
    _, height, width = plan.axes
    step = variant.steps[0]
    group = step.group
    out_items = width.out * step.channels
    first_row = task // plan.segments % plan.bands * plan.band
    first = task % plan.segments * _MAX_SEGMENT
    band = _Band(variant, plan, plane, (first, kl.smaller(first + _MAX_SEGMENT, out_items)))
    is_aligned = values.to_alignment(CACHE_LINE).equals(0) if variant.streams else None
    made = Variable(kl.larger(kl.smaller(first_row, height.out - group) - plan.lead, 0))
    for start in kl.loop(first_row, kl.smaller(first_row + plan.band, height.out), group):
        y = kl.smaller(start, height.out - group)  # the last group steps back, to stay whole
        outputs = [values.at((plane * height.out + y + row) * out_items) for row in range(group)]
        if len(variant.steps) == 1:
            band.filter(0, y, x, partial(_store, is_aligned, Combine.LAST, outputs, outputs))
            continue
        for ahead in kl.loop(made, kl.smaller(y + group + plan.lead, height.out), group):
            ring_y = kl.smaller(ahead, height.out - group)
            ring = [band.ring_row(ring_y + row) for row in range(group)]
            band.filter(0, ring_y, x, partial(_store, None, Combine.LAST, ring, ring))
            made.set(ahead + group)
        if variant.combine is Combine.FIRST_MINUS_SECOND:
            others = [band.ring_row(y + row) for row in range(group)]
            band.filter(1, y, x, partial(_store, is_aligned, variant.combine, outputs, others))
        else:
            others = [x.at((plane * height.out + y + row) * out_items) for row in range(group)]
            band.filter(1, y, None, partial(_store, is_aligned, variant.combine, outputs, others))


def _store(
    is_aligned: Value | None,
    combine: Combine,
    targets: list[Array],
    others: list[Array],
    row: int,
    index: Value,
    value: Value,
) -> None:
    """`others` are the rows to subtract, or to subtract from. Aligned `targets` are streamed."""
    if combine is Combine.LAST_MINUS_INPUT:
        value = subtracted(value, others[row].load(index, value.lanes), targets[row].dtype)
    elif combine is not Combine.LAST:
        value = subtracted(others[row].load(index, value.lanes), value, targets[row].dtype)
    targets[row].put(index, value, is_aligned)


def _search(
    task: Value, variant: _RowsVariant, plan: _RowsPlan, x: Array, heights: None, values: Array, winners: None
) -> None:
    first = task // (plan.bands * plan.segments) * plan.planes_per_task
    for plane in kl.loop(first, kl.smaller(first + plan.planes_per_task, plan.planes)):
        _filter_band(variant, plan, task, plane, x, values)
    if variant.streams:
        kl.fence()


class _Method(NamedTuple):
    """What is the same for every shape of image."""

    variant: _RowsVariant
    paddings: Array
    lanes: int
    scratch: tuple[Array, Array]  # for positions, and for column maxima
    cycles_per_vector: float
    cycles_per_row: float


@cached
def _method(
    windows: tuple[Window, ...],
    combine: Combine,
    shape: tuple[int, ...],
    column_rate: int,
    footprint: bytes | None,
    dtype: np.dtype,
    channels: int,
    group: int,
) -> _Method | None:
    """`shape` is the window's, and `column_rate` the rate of its last axis. None if it is not served."""
    deep, tall, wide = shape
    window = windows[0]
    if (
        dtype == INT128
        or deep * (tall + _GROUP - 1) > _MAX_ROWS
        or wide > _MAX_COLUMNS
        or wide * column_rate > 4 * _MAX_COLUMNS
        or not isinstance(window.border, str)
        or window.cval != window.cval  # margins are not searched for NaN
        or (len(windows) > 1 and (deep > 1 or window.border == "wrap"))  # a ring holds only nearby rows
    ):
        return None
    mask = np.ones(shape, bool) if footprint is None else unpacked(footprint, shape)
    columns = Columns.of(mask)
    # Each footprint is compiled in, so serve only the symmetric ones, of which there are few.
    is_symmetric = all(np.array_equal(mask, np.flip(mask, axis)) for axis in range(3))
    if not is_symmetric or not 0 < len(columns.distinct) <= _MAX_DISTINCT_COLUMNS:
        return None
    propagate = window.propagate_nan and dtype in FLOATS
    step = RowFilter(columns, dtype, False, propagate, window.border, channels, channels * column_rate, group)
    paddings = [each.cval if each.border == "constant" else worst_of(dtype, each.minimum) for each in windows]
    loads = deep * (tall + group - 1) / group
    cycles_per_load = 2.5 if deep > 1 else 1.5
    step_cycles = 2 + cycles_per_load * loads + 1.5 * len(columns.distinct) + 0.8 * len(columns.uses)
    cycles = len(windows) * step_cycles
    margin = 0 if step.border in FILLED else step.halo / 2  # a folded margin is made item by item
    return _Method(
        _RowsVariant(tuple(step._replace(minimum=each.minimum) for each in windows), combine),
        table(np.array(paddings, dtype)),
        step.lanes,
        (scratch(INT64, _MAX_ROWS), scratch(step.work_type, step.scratch_size)),
        cycles,
        margin * cycles + len(windows) * (20 + 8 * loads),
    )


def _windows_meet_input(geometry: Geometry) -> bool:
    """Whether every window meets the input's span, on every axis."""
    for size, out, taps, _, rate, before in geometry.axes:
        if not (0 <= before <= (taps - 1) * rate and out <= before + size):
            return False
    return True


def rows_launch(
    geometries: tuple[Geometry, ...], combine: Combine, footprint: bytes | None, dtype: np.dtype
) -> Launch | None:
    """Plan a search row by row, or return None if this cannot serve it.

    It takes one step, or two that share a footprint and keep the shape.
    """
    volumes, axes, channels = geometries[0].volumes
    if len(axes) > 3 or not all(map(_windows_meet_input, geometries)):
        return None
    depth, height, width = axes
    is_strided = depth.stride != 1 or height.stride != 1 or width.stride != 1
    if is_strided or depth.rate != 1 or height.rate != 1:
        return None
    is_fused = len(geometries) > 1
    group = _GROUP if height.out >= _GROUP else 1
    row_items = width.out * channels
    windows = tuple([geometry.window for geometry in geometries])
    shape = depth.taps, height.taps, width.taps
    method = _method(windows, combine, shape, width.rate, footprint, dtype, channels, group)
    if method is None or min(width.size * channels, row_items) < method.lanes:
        return None
    if is_fused and row_items > _MAX_SEGMENT:
        return None
    # Rows that lie whole pages apart share a cache set, and too many of them evict each other.
    sharing = (height.taps + group - 1) * math.gcd(width.size * channels * dtype.itemsize, _PAGE) // _PAGE
    per_vector = method.cycles_per_vector + 4 * max(sharing - _CACHE_WAYS, 0)
    row_cycles = row_items / method.lanes * per_vector + method.cycles_per_row
    planes = volumes * depth.out
    axes_by_step = [step_axes for _, step_axes, _ in [geometry.volumes for geometry in geometries]]
    _, last_height, _ = axes_by_step[-1]
    is_chained = is_fused and combine is not Combine.FIRST_MINUS_SECOND
    lead = max(last_height.before, last_height.after) if is_chained else 0
    # Each band repeats the first step on `2 * lead` rows, so a band is many times that tall.
    band = round_up(max(int(_CYCLES_PER_TASK / row_cycles), 32 * lead, 1), group)
    bands = ceil_div(height.out, band)
    segments = ceil_div(row_items, _MAX_SEGMENT)
    planes_per_task = max(band // height.out, 1)
    ring_rows = 1 << (2 * lead + 2 * _GROUP - 2).bit_length()
    befores = [(z.before, y.before, x.before) for z, y, x in axes_by_step]
    has_padded_rows = depth.taps * height.taps > 1
    plan = _RowsPlan(
        axes,
        tuple(befores),
        planes,
        planes_per_task,
        bands,
        band,
        segments,
        lead,
        ring_rows - 1,
        method.paddings,
        *method.scratch,
        scratch(dtype, width.size * channels + method.lanes if has_padded_rows else 0),
        scratch(dtype, ring_rows * row_items if is_fused else 0),
    )
    tasks = ceil_div(planes, planes_per_task) * bands * segments
    rows = planes * height.out
    streams = rows * row_items * dtype.itemsize >= STREAMED_BYTES and row_items % method.lanes == 0
    kind = StreamingLaunch if streams else Launch
    return kind(_search, method.variant, plan, tasks=tasks, cycles=row_cycles * rows)
