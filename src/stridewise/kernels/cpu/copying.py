"""`strided_copy`: slices, their gradients and assignments. It moves bytes, whatever they mean."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...dtypes import INT64
from ...memory import cached
from .jit.compiler import table
from .jit.language import Array, Value, Variable, loop, shuffle, smaller, stop_if_interrupted, unrolled
from .jit.launch import Launch, ceil_div
from .jit.target import target

_SMALL_BYTES = 2**16  # NumPy finishes these before a kernel has started
_TASK_BYTES = 2**18
_MAX_NUMPY_ITEMS = 2**24  # NumPy answers Ctrl-C only between copies
_MAX_UNROLLED = 8
_AHEAD_BYTES = 2048  # the hardware stops prefetching at the end of each page


class _Level(NamedTuple):
    """One loop of the copy. Steps are in bytes."""

    length: int
    source_step: int
    target_step: int


class _CopyVariant(NamedTuple):
    width: int  # bytes that one load moves
    cell: tuple[tuple[int, int], ...]  # the source and target offsets of an item's loads; () for a long run
    picks: tuple[int, ...]  # if the cell only reorders the bytes of one vector: their order
    copies: int  # of the innermost loop's body


class _CopyPlan(NamedTuple):
    run: int
    inner: _Level
    middle: _Level
    outer: Array  # more levels, innermost first
    outer_words: int
    items: int
    items_per_task: int
    source_start: int
    target_start: int


def _copy_item(
    variant: _CopyVariant, plan: _CopyPlan, source: Array, result: Array, prefetches: bool
) -> None:
    width = variant.width
    if variant.cell and prefetches:
        source.prefetch(_AHEAD_BYTES)
        result.prefetch(_AHEAD_BYTES)
    if variant.picks:
        whole = source.load(min(read for read, _ in variant.cell), len(variant.picks))
        result[min(write for _, write in variant.cell)] = shuffle(whole, whole, list(variant.picks))
    else:
        for read, write in variant.cell:
            result[write] = source.load(read, width)
    if not variant.cell:
        last = plan.run - width  # the last vector steps back, so as to end with the run
        for index in loop(0, last, width):
            stop_if_interrupted()
            source.prefetch(index + _AHEAD_BYTES)
            result.prefetch(index + _AHEAD_BYTES)
            result[index] = source.load(index, width)
        result[last] = source.load(last, width)


def _copy(task: Value, variant: _CopyVariant, plan: _CopyPlan, source: Array, result: Array) -> None:
    inner, middle = plan.inner, plan.middle
    first = task * plan.items_per_task
    last = smaller(first + plan.items_per_task, plan.items)
    first_row = first // inner.length
    last_row = ceil_div(last, inner.length)
    for plane in loop(first_row // middle.length, ceil_div(last_row, middle.length)):
        rest, read, write = Variable(plane), Variable(plan.source_start), Variable(plan.target_start)
        for word in loop(0, plan.outer_words, 3):
            position = rest % plan.outer[word]
            rest.set(rest // plan.outer[word])
            read.set(read + position * plan.outer[word + 1])
            write.set(write + position * plan.outer[word + 2])
        for row in loop(*_share(first_row, last_row, plane, middle.length)):
            reads, writes = (
                source.at(read + row * middle.source_step),
                result.at(write + row * middle.target_step),
            )
            items = unrolled(*_share(first, last, plane * middle.length + row, inner.length), variant.copies)
            for copy, item in enumerate(items):
                _copy_item(
                    variant,
                    plan,
                    reads.at(item * inner.source_step),
                    writes.at(item * inner.target_step),
                    copy == 0,
                )


def _share(first: Value, last: Value, parent: Value, length: int) -> tuple[Value, Value]:
    """The part of [first, last) that lies under one position of the level above."""
    origin = parent * length
    return first - smaller(first, origin), smaller(last - origin, length)


def _levels(shape: tuple[int, ...], steps: list[tuple[int, int]], itemsize: int) -> list[_Level]:
    """Innermost first, starting with the contiguous bytes; neighbours that can be one loop are."""
    levels = [_Level(itemsize, 1, 1)]
    unsorted = [_Level(length, *step) for length, step in zip(shape, steps) if length > 1]
    for level in sorted(unsorted, key=lambda level: abs(level.target_step)):
        length, source_step, target_step = levels[-1]
        if level[1:] == (length * source_step, length * target_step):
            levels[-1] = _Level(length * level.length, source_step, target_step)
        else:
            levels.append(level)
    return levels


def _as_shuffle(cell: list[tuple[int, int]], width: int) -> tuple[int, ...]:
    pairs = sorted({(write + byte, read + byte) for read, write in cell for byte in range(width)})
    writes, reads = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    count = len(pairs)
    is_dense = count in (4, 8, 16, 32) and all(
        sorted(side) == [*range(min(side), min(side) + count)] for side in (writes, reads)
    )
    return tuple(read - min(reads) for read in reads) if is_dense and len(cell) > 1 else ()


def _extent(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The bytes from an array's lowest address to its first item, and to the end of its highest."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
    return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + itemsize


@cached
def _plan(shape: tuple[int, ...], source: tuple[int, ...], result: tuple[int, ...], itemsize: int) -> Launch:
    (run, _, _), *levels = _levels(shape, list(zip(source, result)), itemsize)
    if run > _TASK_BYTES:  # cut a long run into equal pieces, to share it out
        size = next((size for size in range(2**14, 63, -1) if run % size == 0), run)
        levels.insert(0, _Level(run // size, size, size))
        run = size
    width = min(1 << (run.bit_length() - 1), target().vector_bytes)
    cell, item_bytes = [], run
    if run <= 2 * width:
        cell = [(offset, offset) for offset in sorted({0, run - width})]
        if levels and levels[0].length * len(cell) <= _MAX_UNROLLED and max(map(abs, levels[0][1:])) <= 64:
            length, source_step, target_step = levels.pop(0)
            cell = [(r + i * source_step, w + i * target_step) for i in range(length) for r, w in cell]
            item_bytes *= length
    inner, middle, *outer = levels + [_Level(1, 0, 0)] * (2 - len(levels))
    items = math.prod(level.length for level in levels)
    per_task = ceil_div(_TASK_BYTES, item_bytes)
    plan = _CopyPlan(
        run,
        inner,
        middle,
        table(np.array(outer, INT64)),
        3 * len(outer),
        items,
        per_task,
        _extent(shape, source, itemsize)[0],
        _extent(shape, result, itemsize)[0],
    )
    cycles = items * max(item_bytes / 4, len(cell))
    picks = _as_shuffle(cell, width)
    variant = _CopyVariant(width, tuple(cell), picks, 4 if picks else max(4 // len(cell), 1) if cell else 1)
    return Launch(_copy, variant, plan, tasks=ceil_div(items, per_task), cycles=cycles)


def _bytes_under(array: np.ndarray) -> np.ndarray:
    """All the memory from an array's lowest address to its highest."""
    lowest = array[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in array.strides)]
    size = _extent(array.shape, array.strides, array.itemsize)[1]
    return as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,))


def strided_copy(source: np.ndarray, result: np.ndarray) -> None:
    """Copy between arrays of one shape that do not overlap."""
    if (
        result.nbytes > _SMALL_BYTES
        and result.ndim
        and source.dtype == result.dtype
        and not result.dtype.hasobject
    ):
        launch = _plan(result.shape, source.strides, result.strides, result.itemsize)
        launch(_bytes_under(source), _bytes_under(result))
    elif result.size <= _MAX_NUMPY_ITEMS:
        result[...] = source
    else:
        axis = next(axis for axis, size in enumerate(result.shape) if size > 1)
        for halves in zip(np.array_split(source, 2, axis), np.array_split(result, 2, axis)):
            strided_copy(*halves)
