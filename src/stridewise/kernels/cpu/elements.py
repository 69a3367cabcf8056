"""Moves values between each output and the tap that won it: `scatter_element` and `gather_element`.

Sums are made in fixed parts, which depend on the shape alone, and the parts are added in order.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...dtypes import FLOAT64, FLOATS, to_integers
from ...geometry.windows import Geometry
from .compiler import Launch, ceil_div, round_up
from .inputs import gradient_sum_type, tap_code
from .language import Array, Value, Variable, larger, loop, smaller
from .numbers import widen

_OUTPUTS_PER_PART = 2**16
_MAX_SUMS = 2**19
# Neighbours often share a winner. Giving them separate sums keeps them from waiting on each other.
_INTERLEAVE = 8


class _Plan(NamedTuple):
    """Outputs as lines [batch, groups, line]; a table has a row for each tap and `period` columns."""

    groups: int  # the element's channels if they come first, else 1
    line: int
    total: int  # outputs in a group
    period: int
    part: int
    parts: int
    taps: int


def _cells(task: Value, period: int, plan: Any, winners: Array) -> Iterator[tuple[Value, Value]]:
    """Each output of a task, with its cell in the table. `period` is the plan's if short, else 0."""

    def cell(output: Value, column: Any) -> tuple[Value, Value]:
        return output, tap_code(winners, output, plan.taps) * (period or plan.period) + column

    group, first = task // plan.parts, task % plan.parts * plan.part
    last = smaller(first + plan.part, plan.total)
    for line in loop(first // plan.line, ceil_div(last, plan.line)):
        origin = (line * plan.groups + group) * plan.line
        start = Variable(origin + larger(first - line * plan.line, 0))
        stop = origin + smaller(last - line * plan.line, plan.line)
        if period:
            for block in loop(start, stop - (period - 1), period):
                for column in range(period):
                    yield cell(block + column, column)
                start.set(block + period)
        for block in loop(start, stop, plan.period):
            for index in loop(0, smaller(stop - block, plan.period)):
                yield cell(block + index, index)


def _scatter(task: Value, period: int, plan: Any, grad: Array, winners: Array, sums: Array) -> None:
    own = sums.at(task * (plan.taps + 1) * plan.period)
    for output, cell in _cells(task, period, plan, winners):
        own[cell] = own[cell] + widen(grad[output], sums.dtype)


def _gather(task: Value, period: int, plan: Any, table: Array, winners: Array, result: Array) -> None:
    own = table.at(task // plan.parts * (plan.taps + 1) * plan.period)
    for output, cell in _cells(task, period, plan, winners):
        result[output] = own[cell]


@lru_cache(maxsize=128)
def _plan(body: Callable[..., None], geometry: Geometry, channels: int) -> tuple[Launch, _Plan]:
    outputs = math.prod(geometry.output_shape)
    groups = channels if geometry.window.channels_first else 1
    columns = channels // groups
    period = columns * max(_INTERLEAVE // columns, 1)
    total = outputs // groups
    line = total // geometry.batch if groups > 1 else total
    table = groups * (geometry.taps + 1) * period
    parts = max(min(total // max(_OUTPUTS_PER_PART, 16 * table // groups), _MAX_SUMS // table), 1)
    part = round_up(ceil_div(total, parts), period)
    plan = _Plan(groups, line, total, period, part, ceil_div(total, part), geometry.taps)
    unrolled = period if period <= _INTERLEAVE else 0
    return Launch(body, unrolled, plan, tasks=groups * plan.parts, cycles=3 * outputs), plan


def scatter_element(grad: np.ndarray, winners: np.ndarray, geometry: Geometry, channels: int) -> np.ndarray:
    """The element's gradient, [taps, channels], in float64 or exact integers. Round it with `narrow`."""
    sum_type = FLOAT64 if grad.dtype in FLOATS else gradient_sum_type(grad.dtype)
    if grad.size == 0:
        return to_integers(np.zeros((geometry.taps, channels), sum_type))
    launch, plan = _plan(_scatter, geometry, channels)
    columns = channels // plan.groups
    sums = np.zeros((plan.groups, plan.parts, plan.taps + 1, plan.period // columns, columns), sum_type)
    launch(grad, winners, sums)
    with np.errstate(invalid="ignore", over="ignore"):
        total = (
            np.add.reduce(to_integers(sums), axis=(1, 3))[:, :-1]
            .transpose(1, 0, 2)
            .reshape(plan.taps, channels)
        )
    return 0 - total[::-1] if geometry.window.minimum else total


def gather_element(source: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    if result.size == 0:
        return
    source = source.reshape(geometry.taps, -1)
    source = -source[::-1] if geometry.window.minimum else source
    launch, plan = _plan(_gather, geometry, source.shape[1])
    columns = source.shape[1] // plan.groups
    table = np.zeros((plan.groups, plan.taps + 1, plan.period // columns, columns), source.dtype)
    table[:, :-1] = source.reshape(plan.taps, plan.groups, 1, columns).transpose(1, 0, 2, 3)
    launch(table, winners, result)
