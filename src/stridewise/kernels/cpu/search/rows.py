"""The search for small flat windows at a stride of 1, which reads its input in place, and fuses two steps.

When two steps are fused, the first one's rows go to a ring that stays in the cache, just ahead of the second.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ....dtypes import FLOATS, INT64, limits
from ....geometry.axes import Axis
from ....geometry.windows import Geometry, Window
from ....memory import cached
from ...combine import Combine
from ..jit.compiler import scratch, table
from ..jit.language import Array, Operand, Value, Variable, fence, larger, loop, select, smaller, when
from ..jit.launch import CACHE_LINE, STREAMED_BYTES, Launch, ceil_div, round_up
from ..jit.numbers import subtracted
from .borders import FILLED, folded
from .columns import Columns, Finish, GroupFilter, RowFilter
from .taps import unpacked

_GROUP = 4
_MAX_SIDE = 32
_MAX_ROWS = 48  # that one group reads
_MAX_DISTINCT_COLUMNS = 8
_MAX_SPAN = 2**16  # the items of a row in one task, and in a ring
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
    spans: int
    span: int  # items
    lead: int  # the rows by which the first step runs ahead of the second
    ring_mask: int
    paddings: Array  # one for each step
    offsets: Array  # of the rows that a group reads, or -1 for padding
    scratch: Array
    padding_row: Array
    ring: Array


class _Band:
    """Emits the code for some rows of one plane."""

    def __init__(
        self, variant: _RowsVariant, plan: _RowsPlan, plane: Value, span: tuple[Value, Value]
    ) -> None:
        self._variant, self._plan, self._plane, self._span = variant, plan, plane, span
        self._row_items = plan.axes[2].size * variant.steps[0].channels

    def input_row(self, z: Value, y: Value) -> Value:
        depth, height, _ = self._plan.axes
        return ((self._plane // depth.out * depth.size + z) * height.size + y) * self._row_items

    def ring_row(self, z: Operand, y: Value) -> Value:
        return (y & self._plan.ring_mask) * self._row_items

    def filter(
        self, number: int, y: Value, source: Array, row_at: Callable[[Value, Value], Value], finish: Finish
    ) -> None:
        """Run a step on the group of rows from `y` on. `row_at` says where a row of `source` starts."""
        step, plan, (first, stop) = self._variant.steps[number], self._plan, self._span
        (depth, height, width), before, padding = plan.axes, plan.befores[number], plan.paddings[number]
        planes, rows = step.columns.shape[0], step.columns.shape[1] + step.group - 1
        lowest = Variable(0)
        for cell in loop(0, planes * rows):
            z, row = self._plane % depth.out + cell // rows - before[0], y + cell % rows - before[1]
            if step.border in FILLED:
                offset = select(z.in_range(depth.size) & row.in_range(height.size), row_at(z, row), -1)
            else:
                offset = row_at(folded(z, depth.size, step.border), folded(row, height.size, step.border))
            plan.offsets[cell] = offset
            lowest.set(smaller(offset, lowest))
        sources = {divmod(cell, rows): source.at(plan.offsets[cell]) for cell in range(planes * rows)}
        if step.border in FILLED:
            with when(lowest < 0):
                end = smaller(stop + step.halo + step.lanes, self._row_items)
                for index in loop(larger(first - step.halo - 2 * step.lanes, 0), end, step.lanes):
                    plan.padding_row[index] = padding.splat(step.lanes)
            for position, (place, own) in enumerate(sources.items()):
                sources[place] = own.unless(plan.offsets[position] < 0, plan.padding_row)
        GroupFilter(step, plan.scratch, sources, width.size, padding).run(
            first, stop, before[2] * step.channels, finish
        )


def _filter_band(
    variant: _RowsVariant, plan: _RowsPlan, task: Value, plane: Value, x: Array, values: Array
) -> None:
    (_, height, width), step = plan.axes, variant.steps[0]
    group, out_items = step.group, width.out * step.channels
    first_row, first = task // plan.spans % plan.bands * plan.band, task % plan.spans * plan.span
    band = _Band(variant, plan, plane, (first, smaller(first + plan.span, out_items)))
    is_aligned = values.to_alignment(CACHE_LINE).equals(0) if variant.streams else None
    made = Variable(larger(smaller(first_row, height.out - group) - plan.lead, 0))
    for start in loop(first_row, smaller(first_row + plan.band, height.out), group):
        y = smaller(start, height.out - group)  # the last group steps back, to stay whole
        outputs = [values.at((plane * height.out + y + row) * out_items) for row in range(group)]
        if len(variant.steps) == 1:
            band.filter(0, y, x, band.input_row, partial(_store, is_aligned, Combine.LAST, outputs, outputs))
            continue
        for ahead in loop(made, smaller(y + group + plan.lead, height.out), group):
            own = smaller(ahead, height.out - group)
            ring = [plan.ring.at(band.ring_row(0, own + row)) for row in range(group)]
            band.filter(0, own, x, band.input_row, partial(_store, None, Combine.LAST, ring, ring))
            made.set(ahead + group)
        if variant.combine is Combine.FIRST_MINUS_SECOND:
            others = [plan.ring.at(band.ring_row(0, y + row)) for row in range(group)]
            band.filter(
                1, y, x, band.input_row, partial(_store, is_aligned, variant.combine, outputs, others)
            )
        else:
            others = [x.at((plane * height.out + y + row) * out_items) for row in range(group)]
            band.filter(
                1, y, plan.ring, band.ring_row, partial(_store, is_aligned, variant.combine, outputs, others)
            )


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
    if combine is not Combine.LAST:
        pair = others[row].load(index, value.lanes), value
        a, b = pair[::-1] if combine is Combine.LAST_MINUS_INPUT else pair
        value = subtracted(a, b, targets[row].dtype)
    if is_aligned is None:
        targets[row][index] = value
        return
    with when(is_aligned):
        targets[row].stream(index, value)
    with when(~is_aligned):
        targets[row][index] = value


def _search(
    task: Value, variant: _RowsVariant, plan: _RowsPlan, x: Array, heights: None, values: Array, winners: None
) -> None:
    first = task // (plan.bands * plan.spans) * plan.planes_per_task
    for plane in loop(first, smaller(first + plan.planes_per_task, plan.planes)):
        _filter_band(variant, plan, task, plane, x, values)
    if variant.streams:
        fence()


class RowSteps(NamedTuple):
    """What is the same for every shape of image."""

    variant: _RowsVariant
    paddings: np.ndarray
    cycles_per_vector: float


@cached
def _steps(
    windows: tuple[Window, ...],
    combine: Combine,
    shape: tuple[int, ...],
    footprint: bytes | None,
    dtype: np.dtype,
    channels: int,
    rate: int,
    group: int,
) -> RowSteps | bool:
    """False if it is not served. A footprint is compiled in, so it must be one of the few symmetric ones."""
    mask = np.ones(shape, bool) if footprint is None else unpacked(footprint, shape)
    columns = Columns.of(mask)
    is_symmetric = all(np.array_equal(mask, np.flip(mask, axis)) for axis in range(3))
    if not is_symmetric or not 0 < len(columns.distinct) <= _MAX_DISTINCT_COLUMNS:
        return False
    border, propagate = windows[0].border_of(0), windows[0].propagate_nan and dtype in FLOATS
    steps = [
        RowFilter(columns, dtype, window.minimum, propagate, border, channels, channels * rate, group)
        for window in windows
    ]
    paddings = [w.cval if border == "constant" else limits(dtype)[w.minimum] for w in windows]
    loads = shape[0] * (shape[1] + group - 1) / group
    cycles = len(steps) * (2 + 1.5 * loads + 1.5 * len(columns.distinct) + 0.8 * len(columns.uses))
    return RowSteps(_RowsVariant(tuple(steps), combine), np.array(paddings, dtype), cycles)


def _fits(geometry: Geometry) -> bool:
    axes, window = geometry.volumes[1], geometry.window
    return (
        len(axes) == 3
        and all(axis.stride == 1 and 0 <= axis.before < axis.span and axis.after < axis.span for axis in axes)
        and axes[0].rate == axes[1].rate == 1
        and axes[0].taps * (axes[1].taps + _GROUP - 1) <= _MAX_ROWS
        and axes[2].taps <= _MAX_SIDE
        and axes[2].span <= 4 * _MAX_SIDE
        and isinstance(window.border, str)
        and window.cval == window.cval  # margins are not searched for NaN
    )


def rows_launch(
    geometries: tuple[Geometry, ...], combine: Combine, footprint: bytes | None, dtype: np.dtype
) -> Launch | None:
    """For one step, or for two that share a footprint and keep the shape. None if it does not serve them."""
    if not all(map(_fits, geometries)):
        return None
    volumes, axes, channels = geometries[0].volumes
    depth, height, width = axes
    group, shape = _GROUP if height.out >= _GROUP else 1, (depth.taps, height.taps, width.taps)
    windows = tuple([geometry.window for geometry in geometries])
    steps = _steps(windows, combine, shape, footprint, dtype, channels, width.rate, group)
    if not isinstance(steps, RowSteps):
        return None
    step, row_items, is_fused = steps.variant.steps[0], width.out * channels, len(windows) > 1
    lanes = step.lanes
    if min(width.size, width.out) * channels < lanes:
        return None
    if is_fused and (depth.taps > 1 or row_items > _MAX_SPAN or step.border == "wrap"):
        return None
    vectors = row_items / lanes + (0 if step.border in FILLED else step.halo / 2)  # a folded margin is scalar
    row_cycles, planes = vectors * steps.cycles_per_vector + 25 * len(windows), volumes * depth.out
    last = geometries[-1].volumes[1][1]
    lead = max(last.before, last.after) if is_fused and combine is not Combine.FIRST_MINUS_SECOND else 0
    spans = ceil_div(row_items, _MAX_SPAN)
    # Each band repeats the first step on twice the lead.
    band = round_up(max(int(_CYCLES_PER_TASK / row_cycles), 32 * lead, 1), group)
    bands, planes_per_task, ring_rows = (
        ceil_div(height.out, band),
        max(band // height.out, 1),
        1 << (2 * lead + 6).bit_length(),
    )
    plan = _RowsPlan(
        axes,
        tuple([tuple([axis.before for axis in geometry.volumes[1]]) for geometry in geometries]),
        planes,
        planes_per_task,
        bands,
        band,
        spans,
        _MAX_SPAN,
        lead,
        ring_rows - 1,
        table(steps.paddings),
        scratch(INT64, _MAX_ROWS),
        scratch(step.work_type, step.scratch_size),
        scratch(dtype, width.size * channels + lanes if step.border in FILLED and shape[:2] != (1, 1) else 0),
        scratch(dtype, ring_rows * row_items * is_fused),
    )
    tasks = ceil_div(planes, planes_per_task) * bands * spans
    is_large = planes * height.out * row_items * dtype.itemsize >= STREAMED_BYTES
    variant = steps.variant._replace(streams=True) if is_large and row_items % lanes == 0 else steps.variant
    return Launch(_search, variant, plan, tasks=tasks, cycles=row_cycles * planes * height.out)
