"""Moves values between each output and the tap that won it: `scatter_element` and `gather_element`.

Sums are made in fixed parts, which depend on the shape alone, and the parts are added in order.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT64, FLOATS, INT64, to_integers
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value
from ..jit.launch import Launch, ceil_div, round_up
from ..jit.numbers import widen
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table
from .to_input import gradient_sum_type, tap_codes

_OUTPUTS_PER_PART = 2**16
_MAX_SUMS = 2**19
# Neighbours often share a winner. Giving them separate sums keeps them from waiting on each other.
_INTERLEAVE = 8
_SEGMENT_ITEMS = 512


class _SumPlan(NamedTuple):
    """Outputs as lines [batch, groups, line]; a table has a row for each tap and `period` columns."""

    groups: int  # the element's channels if they come first, else 1
    line: int
    total: int  # outputs in a group
    period: int
    part: int
    parts: int
    taps: int
    segment_items: int
    columns: Array  # of each output in a segment
    cells: Array
    terms: Array


def _segments(task: Value, plan: _SumPlan, winners: Array) -> Iterator[tuple[Value, Value]]:
    """The start and the length of each segment of a task, with its cells worked out in vectors."""
    group = task // plan.parts
    first = task % plan.parts * plan.part
    last = kl.smaller(first + plan.part, plan.total)
    index_type = plan.cells.dtype
    for line in kl.loop(first // plan.line, ceil_div(last, plan.line)):
        origin = (line * plan.groups + group) * plan.line
        stop = origin + kl.smaller(last - line * plan.line, plan.line)
        for start in kl.loop(origin + kl.larger(first - line * plan.line, 0), stop, plan.segment_items):
            kl.stop_if_interrupted()
            count = kl.smaller(stop - start, plan.segment_items)
            for index, lanes in kl.cover(count, lanes_of(4)):
                rows = tap_codes(winners.at(start).load(index, lanes), plan.taps, index_type)
                period = kl.as_value(plan.period).astype(index_type)
                plan.cells[index] = rows * period + plan.columns.load(index, lanes)
            yield start, count


def _scatter(
    task: Value, variant: Hashable, plan: _SumPlan, grad: Array, winners: Array, sums: Array
) -> None:
    task_sums = sums.at(task * (plan.taps + 1) * plan.period)
    for start, count in _segments(task, plan, winners):
        for index, lanes in kl.cover(count, lanes_of(4)):
            plan.terms[index] = widen(grad.at(start).load(index, lanes), sums.dtype)
        for index in kl.unrolled(0, count, 8):
            cell = plan.cells[index].astype(INT64)
            task_sums[cell] = task_sums[cell] + plan.terms[index]


def _gather(
    task: Value, variant: Hashable, plan: _SumPlan, entries: Array, winners: Array, result: Array
) -> None:
    group_entries = entries.at(task // plan.parts * (plan.taps + 1) * plan.period)
    for start, count in _segments(task, plan, winners):
        for index in kl.unrolled(0, count, 4):
            result.at(start)[index] = group_entries[plan.cells[index].astype(INT64)]


@cached
def _plan(
    body: Callable[..., None], geometry: Geometry, channels: int, sum_type: np.dtype
) -> tuple[Launch, _SumPlan]:
    outputs = math.prod(geometry.output_shape)
    groups = channels if geometry.window.channels_first else 1
    columns = channels // groups
    period = columns * (max(_INTERLEAVE // columns, 1) if outputs > _OUTPUTS_PER_PART // 16 else 1)
    total = outputs // groups
    line = total // geometry.batch if groups > 1 else total
    cells = groups * (geometry.taps + 1) * period
    parts = max(min(total // max(_OUTPUTS_PER_PART, 16 * cells // groups), _MAX_SUMS // cells), 1)
    part = round_up(ceil_div(total, parts), period)
    segment_items = round_up(_SEGMENT_ITEMS, period)
    index_type = np.dtype(np.uint32) if cells < 2**31 else INT64
    plan = _SumPlan(
        groups,
        line,
        total,
        period,
        part,
        ceil_div(total, part),
        geometry.taps,
        segment_items,
        table((np.arange(segment_items) % period).astype(index_type)),
        scratch(index_type, segment_items),
        scratch(sum_type, segment_items),
    )
    return Launch(body, (index_type, sum_type), plan, tasks=groups * plan.parts, cycles=2 * outputs), plan


def _in_element_order(rows: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Convert a row for each tap from window to element order, or back. An erosion mirrors and negates."""
    return np.zeros((), rows.dtype) - rows[::-1] if geometry.window.minimum else rows


def scatter_element(grad: np.ndarray, winners: np.ndarray, geometry: Geometry, channels: int) -> np.ndarray:
    """The element's gradient, [taps, channels], in float64 or exact integers. Round it with `rounded`."""
    if geometry.window.mixing:
        sums = scatter_element(grad, winners, geometry.by_candidates(), geometry.output_channels)
        return _in_element_order(sums.reshape(geometry.taps, channels), geometry)
    sum_type = FLOAT64 if grad.dtype in FLOATS else gradient_sum_type(grad.dtype)
    if grad.size == 0:
        return to_integers(np.zeros((geometry.taps, channels), sum_type))
    launch, plan = _plan(_scatter, geometry, channels, sum_type)
    columns = channels // plan.groups
    sums = np.zeros((plan.groups, plan.parts, plan.taps + 1, plan.period // columns, columns), sum_type)
    launch(grad, winners, sums)
    sums = to_integers(sums)
    if plan.parts == 1 and plan.period == columns:
        total = sums[:, 0, :-1, 0]
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            total = np.add.reduce(sums, axis=(1, 3))[:, :-1]
    return _in_element_order(total.swapaxes(0, 1).reshape(plan.taps, channels), geometry)


def gather_element(source: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    if result.size == 0:
        return
    source = _in_element_order(source.reshape(geometry.taps, -1), geometry)
    if geometry.window.mixing:
        source = source.reshape(geometry.candidates, -1)
        geometry = geometry.by_candidates()
    launch, plan = _plan(_gather, geometry, source.shape[1], FLOAT64)
    columns = source.shape[1] // plan.groups
    entries = np.zeros((plan.groups, plan.taps + 1, plan.period // columns, columns), source.dtype)
    entries[:, :-1] = source.reshape(plan.taps, plan.groups, 1, columns).transpose(1, 0, 2, 3)
    launch(entries, winners, result)
