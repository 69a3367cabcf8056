"""Kernels that go item by item: the last step of a top hat or a gradient, and the filling of voids."""

from collections.abc import Callable, Iterator

import numpy as np

from ...common.dtypes import FLOATS, from_integers
from ...runtime.caches import cached
from .jit import language as kl
from .jit.language import Argument, Array, Value
from .jit.launch import Launch, ceil_div
from .jit.numbers import subtracted
from .jit.target import lanes_of

_ITEMS_PER_TASK = 2**16


def _vectors(task: Value, lanes: int, result: Argument) -> Iterator[tuple[Value, int]]:
    first = task * _ITEMS_PER_TASK
    for index, width in kl.cover(kl.smaller(result.items(0, result.rank) - first, _ITEMS_PER_TASK), lanes):
        yield first + index, width


@cached
def _launch(body: Callable[..., None], tasks: int, itemsize: int) -> Launch:
    return Launch(body, lanes_of(itemsize), (), tasks=tasks, cycles=tasks * _ITEMS_PER_TASK * itemsize / 2)


def _subtract(task: Value, lanes: int, plan: tuple, a: Array, b: Array, result: Argument) -> None:
    for index, width in _vectors(task, lanes, result):
        result[index] = subtracted(a.load(index, width), b.load(index, width), result.dtype)


def difference(a: np.ndarray, b: np.ndarray, result: np.ndarray) -> None:
    """`a - b`. Integers may have three different types: they are exact until the result saturates."""
    if result.size:
        _launch(_subtract, ceil_div(result.size, _ITEMS_PER_TASK), max(a.itemsize, b.itemsize))(a, b, result)


def _fill(
    task: Value, lanes: int, plan: tuple, x: Array, mask: Array, value: Array, result: Argument
) -> None:
    filling = value[0]
    for index, width in _vectors(task, lanes, result):
        item = x.load(index, width).astype(filling.dtype)
        result[index] = kl.select(mask.load(index, width).equals(0), item, filling)


def fill_where(x: np.ndarray, mask: np.ndarray, value: float, result: np.ndarray) -> None:
    """`value` where `mask` is true, and elsewhere `x`. For integers the result may have a wider type."""
    if result.size:
        dtype = result.dtype
        filling = np.array([value], dtype) if dtype in FLOATS else from_integers(np.array([value]), dtype)
        _launch(_fill, ceil_div(result.size, _ITEMS_PER_TASK), result.itemsize)(x, mask, filling, result)
