"""`strided_copy`: slices, their gradients and assignments. It moves bytes, whatever they mean."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ....common.dtypes import INT64
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value
from ..jit.launch import CACHE_LINE, STREAMED_BYTES, Launch, StreamingLaunch, ceil_div
from ..jit.target import target
from ..jit.tracing import table
from .loops import Loop, extent, locate, loops_of
from .transposing import transposing_launch
from .weaving import weaving_launch

_SMALL_BYTES = 2**16  # NumPy finishes these before a kernel has started
_TASK_BYTES = 2**18
_MIN_STREAMED_RUN = 2**10
_MAX_NUMPY_ITEMS = 2**24  # NumPy answers Ctrl-C only between copies
_NUMPY_CYCLES_PER_ITEM = 4
_MAX_UNROLLED = 8
_AHEAD_BYTES = 2048  # the hardware stops prefetching at the end of each page


class _CopyVariant(NamedTuple):
    width: int  # bytes that one load moves
    cell: tuple[tuple[int, int], ...]  # the source and target offsets of an item's loads; () for a long run
    picks: tuple[int, ...]  # if the cell only reorders the bytes of one vector: their order
    copies: int  # of the innermost loop's body
    zeroes: bool  # each task first clears the target from its first item to the next task's
    streams: bool = False  # long runs are stored past the caches


class _CopyPlan(NamedTuple):
    run: int
    inner: Loop
    middle: Loop
    outer: Array  # more loops, innermost first
    outer_words: int
    items: int
    items_per_task: int
    source_start: int
    target_start: int
    target_bytes: int


def _copy_item(
    variant: _CopyVariant, plan: _CopyPlan, source: Array, result: Array, prefetches: bool
) -> None:
    width = variant.width
    if variant.cell and prefetches:
        source.prefetch(_AHEAD_BYTES)
        result.prefetch(_AHEAD_BYTES)
    if variant.picks:
        whole = source.load(min(read for read, _ in variant.cell), len(variant.picks))
        result[min(write for _, write in variant.cell)] = kl.shuffle(whole, whole, list(variant.picks))
    else:
        for read, write in variant.cell:
            result[write] = source.load(read, width)
    if variant.streams:  # whole cache lines only: the ends of the run are stored as usual
        first = result.to_alignment(CACHE_LINE)
        last = plan.run - CACHE_LINE
        result[0] = source.load(0, CACHE_LINE)
        for index in kl.loop(first, last, CACHE_LINE):
            kl.stop_if_interrupted()
            source.prefetch(index + _AHEAD_BYTES)
            result.stream(index, source.load(index, CACHE_LINE))
        result[last] = source.load(last, CACHE_LINE)
    elif not variant.cell:
        last = plan.run - width  # the last vector steps back, so as to end with the run
        for index in kl.loop(0, last, width):
            kl.stop_if_interrupted()
            source.prefetch(index + _AHEAD_BYTES)
            result.prefetch(index + _AHEAD_BYTES)
            result[index] = source.load(index, width)
        result[last] = source.load(last, width)


def _clear(plan: _CopyPlan, result: Array, first: Value, last: Value) -> None:
    """Zero the target from item `first` up to `last`. Its steps are positive, so items lie in order."""

    def start_of(item: Value) -> Value:
        row = item // plan.inner.length
        inside = (
            item % plan.inner.length * plan.inner.target_step
            + row % plan.middle.length * plan.middle.target_step
        )
        plane = row // plan.middle.length
        _, offset = locate(plane, plan.outer, plan.outer_words, 0, plan.target_start + inside)
        return offset

    start = kl.select(first > 0, start_of(first), 0)
    count = kl.select(last < plan.items, start_of(last), plan.target_bytes) - start
    for index, lanes in kl.cover(count, target().vector_bytes):
        result.at(start)[index] = kl.constant(0, np.dtype(np.uint8), lanes)


def _copy(task: Value, variant: _CopyVariant, plan: _CopyPlan, source: Array, result: Array) -> None:
    inner, middle = plan.inner, plan.middle
    first = task * plan.items_per_task
    last = kl.smaller(first + plan.items_per_task, plan.items)
    if variant.zeroes:
        _clear(plan, result, first, last)
    first_row = first // inner.length
    last_row = ceil_div(last, inner.length)
    for plane in kl.loop(first_row // middle.length, ceil_div(last_row, middle.length)):
        read, write = locate(plane, plan.outer, plan.outer_words, plan.source_start, plan.target_start)
        for row in kl.loop(*_inner_range(first_row, last_row, plane, middle.length)):
            reads = source.at(read + row * middle.source_step)
            writes = result.at(write + row * middle.target_step)
            items = kl.unrolled(
                *_inner_range(first, last, plane * middle.length + row, inner.length), variant.copies
            )
            for copy, item in enumerate(items):
                origin = reads.at(item * inner.source_step)
                _copy_item(variant, plan, origin, writes.at(item * inner.target_step), prefetches=copy == 0)
    if variant.streams:
        kl.fence()


def _inner_range(first: Value, last: Value, parent: Value, length: int) -> tuple[Value, Value]:
    """The part of [first, last) that lies under one iteration of the enclosing loop."""
    origin = parent * length
    return first - kl.smaller(first, origin), kl.smaller(last - origin, length)


def _as_shuffle(cell: list[tuple[int, int]], width: int) -> tuple[int, ...]:
    """The order of the bytes, if the cell only reorders one vector; or else ()."""
    pairs = sorted({(write + byte, read + byte) for read, write in cell for byte in range(width)})
    writes = [write for write, _ in pairs]
    reads = [read for _, read in pairs]
    count = len(pairs)
    is_dense = count in (4, 8, 16, 32) and all(
        sorted(side) == [*range(min(side), min(side) + count)] for side in (writes, reads)
    )
    return tuple(read - min(reads) for read in reads) if is_dense and len(cell) > 1 else ()


def _can_unroll(loop: Loop, loads: int) -> bool:
    has_short_steps = max(abs(loop.source_step), abs(loop.target_step)) <= CACHE_LINE
    return has_short_steps and loop.length * loads <= _MAX_UNROLLED


@cached
def _plan(
    shape: tuple[int, ...],
    source: tuple[int, ...],
    result: tuple[int, ...],
    itemsize: int,
    zeros: tuple[int, int] | None,
) -> Launch:
    """Plan a copy.

    `zeros` is where the target starts in a larger array that is cleared, and that array's bytes.
    """
    (run, _, _), *loops = loops_of(shape, list(zip(source, result, strict=True)), itemsize)
    source_start, _ = extent(shape, source, itemsize)
    target_start, target_bytes = zeros or extent(shape, result, itemsize)
    if not zeros and (launch := transposing_launch(run, loops, source_start, target_start)):
        return launch
    if not zeros and (launch := weaving_launch(run, loops, source_start, target_start)):
        return launch
    streams = not zeros and run >= _MIN_STREAMED_RUN and math.prod(shape) * itemsize >= STREAMED_BYTES
    if run > _TASK_BYTES:  # cut a long run into equal segments, to share it out
        size = next((size for size in range(2**14, 63, -1) if run % size == 0), run)
        loops.insert(0, Loop(run // size, size, size))
        run = size
    width = min(1 << (run.bit_length() - 1), target().vector_bytes)
    cell = []
    item_bytes = run
    if run <= 2 * width:
        cell = [(offset, offset) for offset in sorted({0, run - width})]
        if loops and _can_unroll(loops[0], len(cell)):
            length, source_step, target_step = loops.pop(0)
            cell = [(r + i * source_step, w + i * target_step) for i in range(length) for r, w in cell]
            item_bytes *= length
    inner, middle, *outer = loops + [Loop(1, 0, 0)] * (2 - len(loops))
    items = math.prod(loop.length for loop in loops)
    item_bytes = ceil_div(target_bytes, items) if zeros else item_bytes
    per_task = ceil_div(_TASK_BYTES // (4 if zeros else 1), item_bytes)
    plan = _CopyPlan(
        run,
        inner,
        middle,
        table(np.array(outer, INT64)),
        3 * len(outer),
        items,
        per_task,
        source_start,
        target_start,
        target_bytes,
    )
    cycles = items * max(item_bytes / 4, len(cell))
    picks = _as_shuffle(cell, width)
    copies = max(4 // len(cell), 1) if cell else 1
    variant = _CopyVariant(width, tuple(cell), picks, 4 if picks else copies, bool(zeros))
    kind = StreamingLaunch if streams else Launch
    return kind(_copy, variant, plan, tasks=ceil_div(items, per_task), cycles=cycles)


def _bytes_under(array: np.ndarray) -> np.ndarray:
    """All the memory from an array's lowest address to its highest."""
    lowest = array[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in array.strides)]
    _, size = extent(array.shape, array.strides, array.itemsize)
    return as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,))


def _suits_a_kernel(source: np.ndarray, result: np.ndarray) -> bool:
    is_large = result.nbytes > _SMALL_BYTES and result.ndim > 0
    return is_large and source.dtype == result.dtype and not result.dtype.hasobject


def _try_kernel(launch: Launch, source: np.ndarray, result: np.ndarray) -> bool:
    """Run the launch if it is worth compiling for this layout, and say if it ran. NumPy is the fallback."""
    arrays = _bytes_under(source), _bytes_under(result)
    if not launch.is_worth_compiling(arrays, _NUMPY_CYCLES_PER_ITEM * source.size + launch.cycles):
        return False
    launch(*arrays)
    return True


def strided_copy(source: np.ndarray, result: np.ndarray) -> None:
    """Copy between arrays of one shape that do not overlap."""
    if _suits_a_kernel(source, result):
        launch = _plan(result.shape, source.strides, result.strides, result.itemsize, None)
        if _try_kernel(launch, source, result):
            return
    if result.size <= _MAX_NUMPY_ITEMS:
        result[...] = source
    else:
        axis = next(axis for axis, size in enumerate(result.shape) if size > 1)
        for halves in zip(np.array_split(source, 2, axis), np.array_split(result, 2, axis), strict=True):
            strided_copy(*halves)


def strided_copy_on_zeros(source: np.ndarray, part: np.ndarray, whole: np.ndarray) -> None:
    """Copy to `part`, a slice of the contiguous `whole`, and clear the rest, in one pass if that pays."""
    if _suits_a_kernel(source, part):
        ascending = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in part.strides)
        source = source[ascending]
        part = part[ascending]
        zeros = part.ctypes.data - whole.ctypes.data, whole.nbytes
        if _try_kernel(_plan(part.shape, source.strides, part.strides, part.itemsize, zeros), source, whole):
            return
    strided_copy(np.broadcast_to(np.zeros((), whole.dtype), whole.shape), whole)
    strided_copy(source, part)
