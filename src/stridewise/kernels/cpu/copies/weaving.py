"""Transposes a few long rows to many short ones, and back: as between planar and interleaved colours."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ..jit import language as kl
from ..jit.language import Array, Value
from ..jit.launch import Launch, ceil_div
from ..jit.tracing import table
from .loops import Loop, locate

_MAX_STRANDS = 8
_VECTOR_BYTES = 16  # processors shuffle fastest within this many
_ITEMS_PER_TASK = 2**14


class _Weave(NamedTuple):
    item: int  # bytes
    strands: int  # the number of long rows
    joins: bool  # the long rows are in the source, and the short ones in the target


class _WeavingPlan(NamedTuple):
    length: int  # of a strand
    segments: int
    strand_step: int
    outer: Array
    outer_words: int
    source_start: int
    target_start: int


def _joined(vectors: list[Value]) -> Value:
    """Put the lanes of some vectors in one, and fill it up to a power of two."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [kl.shuffle(a, b, list(range(2 * a.lanes))) for a, b in pairs]
    return vectors[0]


def _weave(task: Value, variant: _Weave, plan: _WeavingPlan, source: Array, result: Array) -> None:
    item, strands, joins = variant
    count = _VECTOR_BYTES // variant.item
    read, write = locate(
        task // plan.segments, plan.outer, plan.outer_words, plan.source_start, plan.target_start
    )
    source = source.at(read)
    result = result.at(write)
    first = task % plan.segments * _ITEMS_PER_TASK
    # Where each byte of the strands' vectors lies among the short rows.
    woven = (
        np.arange(strands * _VECTOR_BYTES).reshape(count, strands, item).swapaxes(0, 1).reshape(strands, -1)
    )
    for start in kl.loop(first, kl.smaller(first + _ITEMS_PER_TASK, plan.length), count):
        offset = kl.smaller(start, plan.length - count) * item  # the last vector steps back, to stay whole
        if joins:
            whole = _joined(
                [source.load(strand * plan.strand_step + offset, _VECTOR_BYTES) for strand in range(strands)]
            )
            result[offset * strands] = kl.shuffle(whole, whole, np.argsort(woven, axis=None).tolist())
        else:
            whole = source.load(offset * strands, strands * _VECTOR_BYTES)
            for strand, picks in enumerate(woven.tolist()):
                result[strand * plan.strand_step + offset] = kl.shuffle(whole, whole, picks)


def weaving_launch(item: int, loops: list[Loop], source_start: int, target_start: int) -> Launch | None:
    """Plan a copy by shuffles, for items of `item` bytes.

    Returns None unless a short loop and a long one are swapped.
    """
    if item not in (1, 2, 4, 8):
        return None
    for short, long in itertools.permutations(loops, 2):
        joins = (short.target_step, long.target_step, long.source_step) == (item, short.length * item, item)
        splits = (short.source_step, long.source_step, long.target_step) == (item, short.length * item, item)
        if (joins or splits) and short.length <= _MAX_STRANDS and long.length >= 4 * _VECTOR_BYTES:
            outer = [loop for loop in loops if loop is not short and loop is not long]
            segments = ceil_div(long.length, _ITEMS_PER_TASK)
            rows = math.prod(loop.length for loop in outer)
            step = short.source_step if joins else short.target_step
            outer_table = table(np.array(outer, INT64))
            plan = _WeavingPlan(
                long.length, segments, step, outer_table, 3 * len(outer), source_start, target_start
            )
            cycles = rows * long.length * short.length * item / 3
            return Launch(
                _weave, _Weave(item, short.length, joins), plan, tasks=rows * segments, cycles=cycles
            )
    return None
