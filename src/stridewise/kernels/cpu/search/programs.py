"""What the search kernel does with a staged tile: some passes over it, then a list of taps.

The general program has no pass and lists every tap. For a flat element whose winners are not
wanted, passes first build maxima over lengths 1, 2, 4, ... and two of those cover any chord of
the footprint (Urbach and Wilkinson), along rows, columns or diagonals.
A box is the separable case: one chord on each axis.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ....geometry.axes import Axis
from ..jit.language import Array
from ..jit.launch import ceil_div, round_up
from .block import BLOCK
from .tiling import Effort, Tiling

_BOX_RADIX = 4  # a pass is mostly memory traffic, so reading at four offsets costs little more than two
_PASS_CYCLES = 2


class Pass(NamedTuple):
    """`staged[target + i] = max(staged[offset + i] for offset in offsets)`, for i up to `length`."""

    target: int
    length: int
    offsets: list[int]


class Patches(NamedTuple):
    """Taps in patches, and patches in groups, for the search to skip: see `pruning`."""

    group_count: int
    groups: Array  # where the best input under each lies, and the start and stop of its patches
    patches: Array  # likewise, with the start and stop of its taps
    group_heights: Array  # the tallest of each
    patch_heights: Array  # the tallest and the lowest of each
    heights: Array  # of the taps, patch by patch


class Program(NamedTuple):
    passes: list[Pass]
    offsets: np.ndarray
    staged_size: int
    codes: np.ndarray = np.empty(0)  # the tap at each offset, if each stands for one
    patches: Patches | None = None


def table_size(tiling: Tiling) -> int:
    """The items of a table, with slack: a pass runs on to the end of its last block.

    What it reads there is never kept.
    """
    return round_up(tiling.staged_size + 2 * BLOCK * tiling.lanes, 2 * BLOCK * tiling.lanes)


def _combine(per_axis: list[np.ndarray]) -> np.ndarray:
    depth, height, width = per_axis
    return (depth[:, None, None] + height[:, None] + width).ravel()


def count_taps(shape: tuple[int, ...], footprint: np.ndarray | None) -> int:
    return math.prod(shape) if footprint is None else int(np.count_nonzero(footprint))


def tap_order(shape: tuple[int, ...], footprint: np.ndarray | None) -> np.ndarray:
    """The codes of the taps, last first. A tie goes to the later comparison, so the first tap wins."""
    return (np.arange(math.prod(shape)) if footprint is None else np.flatnonzero(footprint))[::-1]


class EveryTap:
    def __init__(self, shape: tuple[int, ...], footprint: np.ndarray | None, cycles_per_tap: float) -> None:
        self._shape = shape
        self._footprint = footprint
        self.effort = Effort(per_output=cycles_per_tap * count_taps(shape, footprint))

    def program(self, tiling: Tiling) -> Program:
        offsets = _combine([tiling.tap_offsets(i, np.arange(taps)) for i, taps in enumerate(self._shape)])
        codes = tap_order(self._shape, self._footprint)
        return Program([], offsets[codes], table_size(tiling), codes)


def growth(length: int, reached: int = 1) -> list[list[int]]:
    """The shifts that each pass reads at, to grow maxima over `reached` items into maxima over `length`."""
    passes = []
    while reached < length:
        goal = min(reached * _BOX_RADIX, length)
        passes.append([min(i * reached, goal - reached) for i in range(ceil_div(goal, reached))])
        reached = goal
    return passes


class Box:
    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        reads = [
            len(shifts)
            for taps, stride in zip(shape, strides, strict=True)
            for shifts in growth(taps // stride)
        ]
        runs = np.prod(
            [min(taps, stride + taps % stride) for taps, stride in zip(shape, strides, strict=True)]
        )
        last = reads.pop() if reads else 1
        self.effort = Effort(float(runs * last), sum(reads) + _PASS_CYCLES * len(reads))

    def program(self, tiling: Tiling) -> Program:
        passes = []
        leftovers = []
        count = tiling.staged_size
        for index, axis in enumerate(tiling.axes):
            length = axis.taps // axis.runs
            for shifts in growth(length):
                offsets = [shift * tiling.tap_step(index) for shift in shifts]
                count -= offsets[-1]
                passes.append(Pass(0, count, offsets))  # in place: it only reads ahead
            # Each run's first tap now stands for `length` taps; a run with one more needs its second.
            leftovers.append(tiling.tap_offsets(index, np.arange(axis.runs + axis.taps % axis.runs)))
        last = np.array(passes.pop().offsets if passes else [0])
        return Program(passes, (_combine(leftovers)[:, None] + last).ravel(), table_size(tiling))


Direction = tuple[int, ...]  # from one tap of a chord to the next
# Rows first, then columns, planes and diagonals.
_DIRECTIONS = sorted(
    (step for step in itertools.product((0, 1, -1), repeat=3) if step > (0, 0, 0)),
    key=lambda step: sum(map(abs, step)),
)


def _chord_ends(footprint: np.ndarray, direction: Direction) -> np.ndarray:
    """The taps that have no neighbour one step along `direction`."""
    neighbours = tuple(
        slice(1 + step, 1 + step + size) for step, size in zip(direction, footprint.shape, strict=True)
    )
    return footprint & ~np.pad(footprint, 1)[neighbours]


def chord_direction(footprint: np.ndarray, axes: tuple[Axis, ...]) -> Direction | None:
    """The direction that gives the fewest chords. A chord can only go along axes with a stride of 1."""
    usable = [
        axis.taps > 1 and axis.stride == 1 and (axis.rate == 1 or axis.span < 8 * axis.size) for axis in axes
    ]
    directions = [d for d in _DIRECTIONS if all(fits for fits, step in zip(usable, d, strict=True) if step)]
    return min(
        directions, key=lambda direction: np.count_nonzero(_chord_ends(footprint, direction)), default=None
    )


class Chords:
    def __init__(self, footprint: np.ndarray, direction: Direction) -> None:
        self._direction = direction
        step = np.array(direction)[:, None]
        leading = direction.index(1)

        def in_order(ends: np.ndarray) -> np.ndarray:
            """The coordinates of the ends, sorted line by line, and then along each line."""
            taps = np.array(np.unravel_index(np.flatnonzero(ends), ends.shape))
            return taps[:, np.lexsort([taps[leading], *(taps - taps[leading] * step)])]

        backwards = tuple(-sign for sign in direction)
        starts = in_order(_chord_ends(footprint, backwards))
        ends = in_order(_chord_ends(footprint, direction))
        lengths = ends[leading] - starts[leading] + 1
        exponents = np.frexp(lengths)[1].astype(np.int64) - 1
        # Two parts of length 2**exponent cover a chord. If its length is a power of two, the first is enough.
        heads = np.vstack([starts, exponents])
        tails = np.vstack([ends - (2**exponents - 1) * step, exponents])
        self._parts = np.hstack([heads, tails[:, lengths > 2**exponents]])  # rows: z, y, x and the exponent
        self._exponents = sorted(set(np.ravel(exponents).tolist()))  # `np.unique` would import `numpy.ma`
        reads = [
            len(shifts)
            for a, b in itertools.pairwise([0, *self._exponents])
            for shifts in growth(2 ** (b - a))
        ]
        self.effort = Effort(
            per_output=self._parts.shape[1],
            per_staged=sum(reads) + _PASS_CYCLES * len(reads),
            tables=max(len(self._exponents), 1),
            unsplit=tuple(map(bool, direction)),
        )

    def program(self, tiling: Tiling) -> Program:
        size = table_size(tiling)
        step = sum(sign * tiling.tap_step(index) for index, sign in enumerate(self._direction))
        passes = []
        count = tiling.staged_size
        table = 0
        reached = 0
        for index, exponent in enumerate(self._exponents):
            for shifts in growth(2 ** (exponent - reached)):
                offsets = [shift * 2**reached * step for shift in shifts]
                count -= offsets[-1]
                passes.append(Pass(index * size, count, [table + offset for offset in offsets]))
                table = index * size
            reached = exponent
        *starts, exponents = self._parts
        tables = np.asarray(np.searchsorted(self._exponents, exponents)) * size
        reads = tables + sum(tiling.tap_offsets(index, taps) for index, taps in enumerate(starts))
        return Program(passes, reads, self.effort.tables * size)
