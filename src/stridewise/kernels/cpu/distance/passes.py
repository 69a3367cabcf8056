"""The steps of a distance transform, on contiguous arrays."""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ....geometry.metrics import Metric
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from .costs import Lines
from .scanning import scanning_launch
from .spreading import spreading_launch

_TASK_ITEMS = 2**16


def distance_pass(shape: tuple[int, ...], metric: Metric, number: int, dtype: np.dtype) -> Launch:
    """The pass that adds the axis `metric.axes[number]` to costs, for nonempty arrays within `shape`.

    The first pass is called on the mask, room for costs, `result` and `winners`. The others are called on
    costs, the mask (any array, unless the targets are relative), `result` and `winners`. `result` has
    `dtype`. It takes the costs, or from the last pass the distances; if it is bool, the erosion by the
    metric's ball (the dilation, if the targets are the nonzeros). It may share memory with the costs,
    item for item. `winners` takes the position along this axis of each item's nearest target, or -1.
    """
    if number == 0:
        return scanning_launch(shape, metric, dtype)
    return spreading_launch(shape, metric, number, dtype)


class _FollowPlan(NamedTuple):
    lines: Lines
    rows_per_task: int


def _follow(task: Value, _: None, plan: _FollowPlan, source: Array, winners: Array, result: Array) -> None:
    outer, length, inner = plan.lines
    first = task * plan.rows_per_task
    position = Variable(first % length)
    for row in kl.loop(first, kl.smaller(first + plan.rows_per_task, outer * length)):
        for index in kl.loop(row * inner, (row + 1) * inner):
            winner = winners[index].astype(INT64)
            result[index] = source[index + kl.select(winner < 0, 0, winner - position) * inner]
        position.set(kl.select(position + 1 < length, position + 1, 0))


@cached
def _following_launch(lines: Lines) -> Launch:
    rows = ceil_div(_TASK_ITEMS, lines.inner)
    tasks = ceil_div(lines.outer * lines.length, rows)
    return Launch(_follow, None, _FollowPlan(lines, rows), tasks=tasks, cycles=4 * math.prod(lines))


def follow(source: np.ndarray, winners: np.ndarray, axis: int, result: np.ndarray) -> None:
    """Each item takes the value of `source` at its winner along `axis`. With no winner, it is unchanged."""
    if source.size:
        _following_launch(Lines.along(source.shape, axis))(source, winners, result)
