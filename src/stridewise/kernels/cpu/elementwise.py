"""Kernels that go item by item: the last step of a top hat or a gradient, and the filling of voids."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...caches import cached
from ...dtypes import FLOATS, from_integers
from .jit.language import Array, Value, cover, select, smaller
from .jit.launch import Launch, ceil_div
from .jit.numbers import subtracted
from .jit.target import lanes_of

_ITEMS_PER_TASK = 2**16


class _ItemsPlan(NamedTuple):
    items: int


def _vectors(task: Value, lanes: int, plan: _ItemsPlan) -> Iterator[tuple[Value, int]]:
    first = task * _ITEMS_PER_TASK
    for index, width in cover(smaller(plan.items - first, _ITEMS_PER_TASK), lanes):
        yield first + index, width


@cached
def _launch(body: Callable[..., None], items: int, itemsize: int) -> Launch:
    tasks, cycles = ceil_div(items, _ITEMS_PER_TASK), items * itemsize / 2
    return Launch(body, lanes_of(itemsize), _ItemsPlan(items), tasks=tasks, cycles=cycles)


def _subtract(task: Value, lanes: int, plan: _ItemsPlan, a: Array, b: Array, result: Array) -> None:
    for place, width in _vectors(task, lanes, plan):
        result[place] = subtracted(a.load(place, width), b.load(place, width), result.dtype)


def difference(a: np.ndarray, b: np.ndarray, result: np.ndarray) -> None:
    """`a - b`. Integers may have three different types: they are exact until the result saturates."""
    if result.size:
        _launch(_subtract, result.size, max(a.itemsize, b.itemsize))(a, b, result)


def _fill(
    task: Value, lanes: int, plan: _ItemsPlan, x: Array, places: Array, value: Array, result: Array
) -> None:
    filling = value[0]
    for place, width in _vectors(task, lanes, plan):
        own = x.load(place, width).astype(filling.dtype)
        result[place] = select(places.load(place, width).equals(0), own, filling)


def fill_places(x: np.ndarray, places: np.ndarray, value: float, result: np.ndarray) -> None:
    """`value` where `places` is true, and elsewhere `x`. For integers the result may have a wider type."""
    if result.size:
        dtype = result.dtype
        filling = np.array([value], dtype) if dtype in FLOATS else from_integers(np.array([value]), dtype)
        _launch(_fill, result.size, result.itemsize)(x, places, filling, result)
