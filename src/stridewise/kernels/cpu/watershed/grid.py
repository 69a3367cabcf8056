"""The padded array of states that a flood works on. One word for each item keeps cache misses few."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32, INT64
from ....geometry.spreads import flat_offsets
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Operand, Value
from ..jit.tracing import table

# The state of an open item is its level, from 0. That of a flooded one is `FLOODED` minus its marker's index.
WALL = -1
FLOODED = -2

_ITEMS_BETWEEN_POLLS = 2**16
_NARROW_STATES = 2**30 - 2**10  # the queues have two slots for each item, and a few spare ones


class Rows(NamedTuple):
    """Where the image lies among the states."""

    starts: Array
    height: int
    width: int


class Grid:
    """Each axis ends in one wall, which is also the wall before the next row or plane."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._padded = tuple(size + 1 for size in shape)
        strides = self.offsets(np.eye(len(shape), dtype=np.int64)).tolist()
        margin = sum(strides)  # the walls before the first item
        starts = np.array([margin], INT64)
        for size, stride in zip(shape[:-1], strides[:-1], strict=True):
            starts = np.add.outer(starts, np.arange(size) * stride).ravel()
        self.rows = Rows(table(starts), len(starts), shape[-1])
        length = margin + math.prod(self._padded)
        self.states = allocate((length,), INT32 if length < _NARROW_STATES else INT64)
        self.states.fill(WALL)

    def offsets(self, steps: np.ndarray) -> np.ndarray:
        return flat_offsets(steps, self._padded)


def word(array: Array, index: Operand) -> Value:
    """An item of a table whose indices may have 32 bits."""
    return array[index].astype(INT64)


def polled_loop(stop: Operand) -> Iterator[Value]:
    """A loop from 0 that Ctrl-C ends."""
    for first in kl.loop(0, stop, _ITEMS_BETWEEN_POLLS):
        kl.stop_if_interrupted()
        yield from kl.loop(first, kl.smaller(first + _ITEMS_BETWEEN_POLLS, stop))


def each_item(rows: Rows) -> Iterator[tuple[Value, Value]]:
    """In row-major order, each item's index in the image, and its index in the padded states."""
    for row in kl.loop(0, rows.height):
        first_index, first_padded_index = row * rows.width, rows.starts[row]
        for column in polled_loop(rows.width):
            yield first_index + column, first_padded_index + column
