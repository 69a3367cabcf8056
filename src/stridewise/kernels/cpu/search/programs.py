"""What the search kernel does with a staged tile: some passes over it, then a list of taps.

The general program has no pass and lists every tap. For a flat element whose winners are not
wanted, passes first build maxima over lengths 1, 2, 4, ... and two of those cover any chord of
the footprint (Urbach and Wilkinson). A box is the separable case: one chord on each axis.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit.launch import ceil_div, round_up
from .block import BLOCK
from .tiling import Effort, Tiling

_BOX_RADIX = 4  # a pass is mostly memory traffic, so reading four places costs little more than two
_PASS_CYCLES = 2


class Pass(NamedTuple):
    """`staged[target + i] = max(staged[offset + i] for offset in offsets)`, for i up to `length`."""

    target: int
    length: int
    offsets: list[int]


class Program(NamedTuple):
    passes: list[Pass]
    offsets: np.ndarray
    staged_size: int
    codes: np.ndarray = np.empty(0)  # the tap at each offset, if each stands for one


def _table_size(tiling: Tiling) -> int:
    """With slack: a pass runs on to the end of its last block, and what it reads there is never kept."""
    return round_up(tiling.staged_size + 2 * BLOCK * tiling.lanes, 2 * BLOCK * tiling.lanes)


def _combine(per_axis: list[np.ndarray]) -> np.ndarray:
    depth, height, width = per_axis
    return (depth[:, None, None] + height[:, None] + width).ravel()


def count_taps(shape: tuple[int, ...], footprint: np.ndarray | None) -> int:
    return math.prod(shape) if footprint is None else int(np.count_nonzero(footprint))


def tap_order(shape: tuple[int, ...], footprint: np.ndarray | None) -> np.ndarray:
    """Last tap first: with ties going to the later comparison, the first tap wins."""
    return (np.arange(math.prod(shape)) if footprint is None else np.flatnonzero(footprint))[::-1]


class EveryTap:
    def __init__(self, shape: tuple[int, ...], footprint: np.ndarray | None, cycles_per_tap: float) -> None:
        self._shape, self._footprint = shape, footprint
        self.effort = Effort(per_output=cycles_per_tap * count_taps(shape, footprint))

    def program(self, tiling: Tiling) -> Program:
        offsets = _combine([tiling.tap_offsets(i, np.arange(taps)) for i, taps in enumerate(self._shape)])
        codes = tap_order(self._shape, self._footprint)
        return Program([], offsets[codes], _table_size(tiling), codes)


def _growth(length: int) -> list[list[int]]:
    """The places that each pass reads, to take maxima over 1 place to maxima over `length`."""
    steps, reached = [], 1
    while reached < length:
        goal = min(reached * _BOX_RADIX, length)
        steps.append([min(i * reached, goal - reached) for i in range(ceil_div(goal, reached))])
        reached = goal
    return steps


class Box:
    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        reads = [len(step) for taps, stride in zip(shape, strides) for step in _growth(taps // stride)]
        runs = np.prod([min(taps, stride + taps % stride) for taps, stride in zip(shape, strides)])
        last = reads.pop() if reads else 1
        self.effort = Effort(float(runs * last), sum(reads) + _PASS_CYCLES * len(reads))

    def program(self, tiling: Tiling) -> Program:
        passes, leftovers, count = [], [], tiling.staged_size
        for index, axis in enumerate(tiling.axes):
            length = axis.taps // axis.runs
            for places in _growth(length):
                offsets = [place * tiling.tap_step(index) for place in places]
                count -= offsets[-1]
                passes.append(Pass(0, count, offsets))  # in place: it only reads ahead
            # Each run's first tap now stands for `length` taps; a run with one more needs its second.
            leftovers.append(tiling.tap_offsets(index, np.arange(axis.runs + axis.taps % axis.runs)))
        last = np.array(passes.pop().offsets if passes else [0])
        return Program(passes, (_combine(leftovers)[:, None] + last).ravel(), _table_size(tiling))


class Chords:
    """Needs a stride of 1 along the rows."""

    def __init__(self, footprint: np.ndarray) -> None:
        edges = np.diff(footprint.astype(np.int8), axis=2, prepend=0, append=0)
        depths, rows, starts = np.nonzero(edges == 1)
        lengths = np.nonzero(edges == -1)[2] - starts
        levels = np.frexp(lengths)[1].astype(np.int64) - 1
        ends = starts + lengths - 2**levels
        pieces = np.stack([np.tile(depths, 2), np.tile(rows, 2), np.r_[starts, ends], np.tile(levels, 2)])
        self._pieces = np.unique(pieces, axis=1)
        self._levels = np.unique(levels).tolist()
        doublings = max(self._levels, default=0)
        self.effort = Effort(self._pieces.shape[1], doublings * (2 + _PASS_CYCLES), max(len(self._levels), 1))

    def program(self, tiling: Tiling) -> Program:
        size, step = _table_size(tiling), tiling.tap_step(2)
        passes, count, table, reached = [], tiling.staged_size, 0, 0
        for index, level in enumerate(self._levels):
            for places in _growth(2 ** (level - reached)):
                offsets = [place * 2**reached * step for place in places]
                count -= offsets[-1]
                passes.append(Pass(index * size, count, [table + offset for offset in offsets]))
                table = index * size
            reached = level
        tables = np.searchsorted(self._levels, self._pieces[3]) * size
        offsets = tables + sum(tiling.tap_offsets(index, self._pieces[index]) for index in range(3))
        return Program(passes, offsets, self.effort.tables * size)
