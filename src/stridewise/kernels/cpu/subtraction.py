"""`difference`: the last step of a top hat or a gradient, in one pass."""

from typing import NamedTuple

import numpy as np

from ...memory import cached
from .jit.language import Array, Value, cover, smaller
from .jit.launch import Launch, ceil_div
from .jit.numbers import subtracted
from .jit.target import lanes_of

_ITEMS_PER_TASK = 2**16


class _DifferencePlan(NamedTuple):
    items: int


def _subtract(task: Value, lanes: int, plan: _DifferencePlan, a: Array, b: Array, result: Array) -> None:
    first = task * _ITEMS_PER_TASK
    for index, width in cover(smaller(plan.items - first, _ITEMS_PER_TASK), lanes):
        place = first + index
        result[place] = subtracted(a.load(place, width), b.load(place, width), result.dtype)


@cached
def _launch(items: int, itemsize: int) -> Launch:
    tasks, cycles = ceil_div(items, _ITEMS_PER_TASK), items * itemsize / 2
    return Launch(_subtract, lanes_of(itemsize), _DifferencePlan(items), tasks=tasks, cycles=cycles)


def difference(a: np.ndarray, b: np.ndarray, result: np.ndarray) -> None:
    """`a - b`. Integers may have three different types: they are exact until the result saturates."""
    if result.size:
        _launch(result.size, max(a.itemsize, b.itemsize))(a, b, result)
