"""The gradients of a soft search. Each input collects from its windows, recomputing their weights."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT32, FLOAT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.numbers import compute_type, narrow, widen
from ..jit.tracing import table
from .exponentials import exp2, is_significant
from .layout import (
    CYCLES_PER_TERM,
    Plan,
    Variant,
    by_channel,
    height_table,
    index,
    plan_for,
    read,
    scales,
    segments_of,
    table_row,
    variant_for,
    vectors_of,
    write,
)
from .linear import Gradients, LinearFilter
from .values import search_tap_by_tap

_MAX_TASKS = 2**8
_MAX_SUMS = 2**20


class _TapWalk(NamedTuple):
    """How to walk the taps that meet an input on one axis: `Axis.phases` and `Axis.steps`."""

    phases: Array
    tap_step: int
    output_step: int


class _CollectingPlan(NamedTuple):
    rows: Plan
    walks: tuple[_TapWalk, ...]
    reach: int  # a bound on how far along its row of outputs an input reads
    safe_items: int  # how many offsets, from `reach` on, are so far inside that no load leaves the outputs


class _Meetings:
    """The taps that meet the inputs `j * stride + phase`, for `j` from `first` to `last`."""

    def __init__(self, axis: Axis, walk: _TapWalk, phase: Value, first: Value, last: Value) -> None:
        self._walk = walk
        self._tap = walk.phases[2 * phase]
        self._shift = walk.phases[2 * phase + 1]
        self._start = ceil_div(kl.larger(first + self._shift - axis.out + 1, 0), walk.output_step)
        self._stop = kl.smaller(
            ceil_div(axis.taps - self._tap, walk.tap_step),
            ceil_div(kl.larger(last + self._shift + 1, 0), walk.output_step),
        )

    def __iter__(self) -> Iterator[tuple[Value, Value]]:
        """Each tap, and how far from `j` its output lies."""
        for step in kl.loop(self._start, self._stop):
            yield self._tap + step * self._walk.tap_step, self._shift - step * self._walk.output_step


def _safe_or_masked(columns: _Meetings, is_safe: Value) -> Iterator[tuple[Value, Value, bool]]:
    """The meetings, in one loop for outputs that lie well inside their arrays and in one for the others."""
    for case in (True, False):
        with kl.when(is_safe if case else ~is_safe):
            for tap, shift in columns:
                yield tap, shift, case


def _load(offset: Value, inside: Value, is_safe: bool, array: Array) -> Value:
    """Load the lanes that are `inside`. Where it is safe, reading them all is faster than masking."""
    if is_safe:
        return array.load(offset, inside.lanes)
    return array.load_where(offset, inside, narrow(kl.constant(0, compute_type(array.dtype)), array.dtype))


def _collect(
    task: Value,
    variant: Variant,
    whole: _CollectingPlan,
    x: Array,
    heights: Array | None,
    scale: Array,
    is_done: Array,
    maxima: Array,
    log_sums: Array,
    grad: Array,
    to_input: Array,
    to_heights: Array | None,
    to_temperature: Array,
) -> None:
    plan = whole.rows
    lanes = variant.lanes
    dtype = variant.dtype
    depth, height, width = plan.axes
    depth_walk, height_walk, width_walk = whole.walks
    channels = plan.channels
    entries = table_row(plan, variant)
    to_power = scale[0]
    zeros = kl.constant(0, dtype, lanes)
    outputs = width.out * channels
    heights = heights and heights.at(task // plan.tasks_per_group * plan.taps * entries)
    to_heights = to_heights and to_heights.at(task * plan.taps * entries)
    task_entropies = Variable(kl.constant(0, FLOAT64, lanes))
    for segment in segments_of(task, plan, is_done):
        z = segment.z // depth.stride
        y = segment.y // height.stride
        pixels = ceil_div(width.size - segment.phase, width.stride)
        planes = _Meetings(depth, depth_walk, segment.z % depth.stride, z, z)
        rows = _Meetings(height, height_walk, segment.y % height.stride, y, y)
        columns = _Meetings(width, width_walk, segment.phase, kl.constant(0), pixels - 1)
        row = (
            ((segment.volume * depth.size + segment.z) * height.size + segment.y) * width.size + segment.phase
        ) * channels
        for at, live in vectors_of(segment, pixels * channels, variant, plan):
            if variant.has_many_taps:  # most of them miss this vector
                last = (at.column + lanes - 1) // channels
                columns = _Meetings(width, width_walk, segment.phase, at.column // channels, last)
            input_offsets = at.source if variant.is_dense else at.sources
            inputs = read(x.at(row), input_offsets, live, -math.inf, variant)
            numbers = kl.lane_numbers(lanes, variant.index_type) + index(at.column, variant)
            sum_type = FLOAT64 if variant.has_many_taps else dtype
            total = Variable(zeros.astype(sum_type))
            entropies = Variable(zeros.astype(sum_type))
            for tz, dz in planes:
                for ty, dy in rows:
                    if variant.has_many_taps:
                        kl.stop_if_interrupted()
                    first = (
                        (segment.volume * depth.out + z + dz) * height.out + y + dy
                    ) * outputs + at.column
                    taps = (tz * height.taps + ty) * width.taps
                    for tx, dx, is_safe in _safe_or_masked(
                        columns, (first - whole.reach).in_range(whole.safe_items)
                    ):
                        offset = first + dx * channels
                        cell = (taps + tx) * entries + at.channel
                        inside = (numbers + index(dx * channels, variant)).in_range(index(outputs, variant))
                        load = partial(_load, offset, inside, is_safe)
                        value = inputs if heights is None else inputs + heights.load(cell, lanes)
                        power = (value - load(maxima)).times_plus(to_power, load(log_sums))
                        contributes = inside & is_significant(power)
                        term = kl.select(contributes, exp2(power) * widen(load(grad), dtype), 0)
                        total.set(total + term.astype(total.dtype))
                        entropies.set(
                            entropies + kl.select(contributes, term * power, 0).astype(entropies.dtype)
                        )
                        if to_heights is not None:
                            to_heights[cell] = to_heights.load(cell, lanes) + term.astype(FLOAT64)
            write(
                to_input.at(row),
                input_offsets,
                live,
                narrow(total.astype(compute_type(to_input.dtype)), to_input.dtype),
            )
            task_entropies.set(task_entropies + entropies.astype(FLOAT64))
    to_temperature[task * lanes] = task_entropies


@cached
def _launch(geometry: Geometry, dtype: np.dtype, sets: int) -> tuple[Launch, Variant, Plan]:
    variant = variant_for(geometry, dtype)
    _, _, channels = geometry.volumes
    cells = geometry.taps * (channels + variant.lanes)
    max_tasks = min(_MAX_SUMS // cells, _MAX_TASKS) if sets else _MAX_TASKS
    plan = plan_for(geometry, variant, max(sets, 1), over_inputs=True, max_tasks=max_tasks)
    walks = tuple(_TapWalk(table(np.array(axis.phases(), np.int64)), *axis.steps()) for axis in plan.axes)
    tasks = plan.groups * plan.tasks_per_group
    cycles = CYCLES_PER_TERM * math.prod(geometry.output_shape) * geometry.taps
    _, _, width = plan.axes
    reach = (width.span + abs(width.before) + 1) * plan.channels
    safe_items = max(math.prod(geometry.output_shape) - 2 * reach - variant.lanes, 0)
    return (
        Launch(
            _collect, variant, _CollectingPlan(plan, walks, reach, safe_items), tasks=tasks, cycles=cycles
        ),
        variant,
        plan,
    )


def _collect_tap_by_tap(
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float,
    grad: np.ndarray,
    geometry: Geometry,
    dtype: np.dtype,
    is_done: np.ndarray,
    to_input: np.ndarray,
) -> Gradients:
    sets = 0 if element is None else element.size // geometry.taps
    maxima = allocate(grad.shape, dtype)
    log_sums = allocate(grad.shape, dtype)
    search_tap_by_tap(x, element, temperature, geometry, is_done, maxima, log_sums)
    launch, variant, plan = _launch(geometry, dtype, sets)
    entries = table_row(plan, variant)
    heights = None if element is None else height_table(element, geometry, dtype, plan.groups, entries)
    tasks = (plan.groups, plan.tasks_per_group)
    parts = None if element is None else np.zeros((*tasks, plan.taps, entries))
    entropies = np.zeros((*tasks, variant.lanes))
    launch(
        x, heights, scales(temperature, dtype), is_done, maxima, log_sums, grad, to_input, parts, entropies
    )
    to_heights = np.zeros((0, 0)) if parts is None else by_channel(parts.sum(axis=1), sets)
    return Gradients(to_heights, -math.log(2) * entropies.sum())


def soft_gradients(
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float,
    grad: np.ndarray,
    geometry: Geometry,
    to_input: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `to_input`. Gives the gradients for the element, [taps, channels], and the temperature.

    A window whose result is not finite passes no gradient.
    """
    sets = 0 if element is None else element.size // geometry.taps
    if not (x.size and grad.size):
        to_input[...] = 0
        return np.zeros((0 if element is None else geometry.taps, sets)), np.zeros(())
    dtype = FLOAT64 if FLOAT64 in (x.dtype, grad.dtype) else FLOAT32
    linear = LinearFilter(x, element, temperature, geometry, dtype, grad)
    parts = []
    sign = -1 if geometry.window.minimum else 1
    with np.errstate(invalid="ignore", over="ignore"):
        if linear.served.any():
            parts.append(linear.gradients(grad, to_input))
        if not linear.served.all():
            parts.append(
                _collect_tap_by_tap(x, element, temperature, grad, geometry, dtype, linear.served, to_input)
            )
        to_heights, to_temperature = map(sum, zip(*parts, strict=True))
        return sign * np.asarray(to_heights)[::sign], np.asarray(sign * to_temperature)
