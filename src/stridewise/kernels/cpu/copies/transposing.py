"""Copies between arrays whose contiguous axes differ, such as from Fortran order to C order.

Rows far apart often share a cache set, so each row of a tile is moved whole, to or from scratch memory.
In between, small squares are transposed in registers.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ..jit import language as kl
from ..jit.language import Array, Value
from ..jit.launch import CACHE_LINE, Launch, ceil_div
from ..jit.target import target
from ..jit.tracing import scratch, table
from .loops import Loop, locate

_ROW_BYTES = 256  # of a tile
_PITCH = _ROW_BYTES + CACHE_LINE
_SHUFFLE_BYTES = 16  # processors shuffle fastest within this many
_MAX_ITEM_BYTES = 32
_ROWS_AHEAD = 8
_BYTE = np.dtype(np.uint8)


class _Square(NamedTuple):
    """What is transposed at once: `side` items from each of `side * stack` rows."""

    item: int  # bytes
    side: int
    stack: int


class _Side(NamedTuple):
    """One or two loops that are contiguous in one of the arrays. Its steps are in the other."""

    length: int
    inner_length: int
    inner_step: int
    outer_step: int
    tile: int
    tiles: int


class _TransposingPlan(NamedTuple):
    read: _Side  # contiguous in the source
    written: _Side
    outer: Array
    outer_words: int
    source_start: int
    target_start: int
    tile: Array
    rows: Array


def _offset(side: _Side, position: Value) -> Value:
    return position % side.inner_length * side.inner_step + position // side.inner_length * side.outer_step


def _transposed(square: _Square, rows: Array) -> list[Value]:
    item, side, stack = square
    vectors = []
    for row in range(side):
        parts = [rows.load((row + part * side) * _PITCH, side * item) for part in range(stack)]
        vectors.append(
            kl.shuffle(parts[0], parts[1], list(range(2 * side * item))) if stack > 1 else parts[0]
        )
    size = side * item
    halves = [
        [
            part * size + (half * side // 2 + pair) * item + which * stack * size + byte
            for part, pair, which, byte in itertools.product(
                range(stack), range(side // 2), (0, 1), range(item)
            )
        ]
        for half in (0, 1)
    ]
    # Each round interleaves the first half of the rows with the second.
    for _ in range(side.bit_length() - 1):
        vectors = [
            kl.shuffle(a, b, picks)
            for a, b in zip(vectors, vectors[side // 2 :], strict=False)
            for picks in halves
        ]
    return vectors


def _move(source: Array, result: Array, size: int) -> None:
    for index, lanes in kl.cover(kl.as_value(size), target().vector_bytes):
        result[index] = source.load(index, lanes)


def _transpose(task: Value, square: _Square, plan: _TransposingPlan, source: Array, result: Array) -> None:
    read = plan.read
    written = plan.written
    item, side, stack = square
    # Tiles and squares at an edge step back, to stay whole.
    first_read = kl.smaller(task % read.tiles * read.tile, read.length - read.tile)
    first_written = kl.smaller(
        task // read.tiles % written.tiles * written.tile, written.length - written.tile
    )
    source_start, target_start = locate(
        task // (read.tiles * written.tiles),
        plan.outer,
        plan.outer_words,
        plan.source_start,
        plan.target_start,
    )
    source = source.at(source_start + first_read * item)
    result = result.at(target_start + first_written * item)
    for row in kl.loop(0, written.tile):
        source_row = source.at(_offset(written, first_written + row))
        for line in range(0, _ROW_BYTES, CACHE_LINE):
            source_row.prefetch(_ROWS_AHEAD * written.inner_step + line)
        _move(source_row, plan.tile.at(row * _PITCH), read.tile * item)
    for start in kl.loop(0, read.tile, side):
        column = kl.smaller(start, read.tile - side)
        for top in kl.loop(0, written.tile, side * stack):
            row = kl.smaller(top, written.tile - side * stack)
            for number, vector in enumerate(_transposed(square, plan.tile.at(row * _PITCH + column * item))):
                plan.rows[number * _PITCH + row * item] = vector
        for row in kl.loop(0, side):
            target_row = result.at(_offset(read, first_read + column + row))
            for line in range(0, _ROW_BYTES, CACHE_LINE):
                target_row.prefetch(_ROWS_AHEAD * read.inner_step + line)
            _move(plan.rows.at(row * _PITCH), target_row, written.tile * item)


def _take_side(loops: list[Loop], item: int, in_source: bool) -> _Side | None:
    """Remove the loop that is contiguous in one array, and if that is short, the one that continues it."""
    taken: list[Loop] = []
    size = item
    while len(taken) < 2 and size < CACHE_LINE:
        contiguous = (loop for loop in loops if (loop.source_step if in_source else loop.target_step) == size)
        loop = next(contiguous, None)
        if loop is None:
            break
        loops.remove(loop)
        taken.append(loop)
        size *= loop.length
    if size < CACHE_LINE:
        return None
    steps = [loop.target_step if in_source else loop.source_step for loop in taken]
    length = size // item
    tile = min(size, _ROW_BYTES) // item
    return _Side(length, taken[0].length, steps[0], steps[-1], tile, ceil_div(length, tile))


def transposing_launch(item: int, loops: list[Loop], source_start: int, target_start: int) -> Launch | None:
    """Plan a copy in square tiles, for items of `item` bytes.

    Returns None unless each array has long contiguous rows, along different axes.
    """
    outer = list(loops)
    if (
        item > _MAX_ITEM_BYTES
        or not (written := _take_side(outer, item, in_source=False))
        or not (read := _take_side(outer, item, in_source=True))
    ):
        return None
    side = _SHUFFLE_BYTES // item if _SHUFFLE_BYTES % item == 0 else 1
    square = _Square(item, side, 2 if side > 1 and target().vector_bytes > _SHUFFLE_BYTES else 1)
    tiles = scratch(_BYTE, written.tile * _PITCH), scratch(_BYTE, side * _PITCH)
    plan = _TransposingPlan(
        read, written, table(np.array(outer, INT64)), 3 * len(outer), source_start, target_start, *tiles
    )
    tasks = read.tiles * written.tiles * math.prod(loop.length for loop in outer)
    return Launch(_transpose, square, plan, tasks=tasks, cycles=tasks * read.tile * written.tile * item)
