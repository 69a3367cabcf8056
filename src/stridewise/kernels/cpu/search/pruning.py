"""Large elements with heights: skips the taps that cannot win, exactly.

Passes find the best input under every patch of taps, and under every group of patches. That input plus the
patch's tallest height is an upper bound on the patch's result, and plus its lowest height a lower bound.
Rounding keeps order, so both hold in floats. A first round raises the block's best to the lower bounds, and a
second visits the taps of only those patches whose upper bound still beats it.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from ....common.dtypes import FLOATS
from ..jit import language as kl
from ..jit.language import Value
from ..jit.launch import ceil_div
from ..jit.tracing import table
from . import taps
from .block import Block
from .programs import Pass, Patches, Program, growth, table_size, tap_order
from .tiling import Effort, Tiling

_PATCH_TAPS = 64
_PATCH_SIDE = 8
_GROUP_SIDE = 4  # in patches
_SHARE_VISITED = 0.1  # a guess, which only has to rank tiles


def _over_boxes(
    function: np.ufunc, grid: np.ndarray, sides: tuple[int, int]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Reduce the boxes that cover each plane, and give their corners too. The last steps back to fit."""
    corners = [
        np.minimum(np.arange(0, size, side), size - side)
        for size, side in zip(grid.shape[1:], sides, strict=True)
    ]
    for axis, starts, side in zip((1, 2), corners, sides, strict=True):
        grid = function.reduce(grid.take(starts[:, None] + np.arange(side), axis), axis + 1)
    return grid, corners


class Pruned:
    """A search that skips the patches of taps that cannot win. It needs a stride and a rate of 1.

    `heights` has one entry for each tap of the footprint, last tap first.
    """

    def __init__(self, shape: tuple[int, ...], footprint: np.ndarray | None, heights: np.ndarray) -> None:
        self._shape = shape
        self._codes = tap_order(shape, footprint)
        self._heights = heights
        _, height, width = shape
        rows = min(height, _PATCH_TAPS // min(width, _PATCH_SIDE))
        columns = min(width, _PATCH_TAPS // rows)
        self._patch = rows, columns
        self._group = min(height, _GROUP_SIDE * rows), min(width, _GROUP_SIDE * columns)
        self.effort = Effort(_SHARE_VISITED * len(heights), per_staged=30, tables=3)

    def _passes(self, tiling: Tiling) -> list[Pass]:
        passes = []
        count = tiling.staged_size
        source = 0
        size = table_size(tiling)
        for target, before, after in ((size, (1, 1), self._patch), (2 * size, self._patch, self._group)):
            steps = [
                [shift * tiling.tap_step(axis) for shift in shifts]
                for axis, reached, length in zip((1, 2), before, after, strict=True)
                for shifts in growth(length, reached)
            ]
            for offsets in steps or [[0]]:
                count -= offsets[-1]
                passes.append(Pass(target, count, [source + offset for offset in offsets]))
                source = target
        return passes

    def _taps_by_patch(self) -> np.ndarray:
        """For each patch a row of indices into the heights, with -1 for a tap that is absent."""
        _, height, width = self._shape
        rows, columns = self._patch
        indices = np.full(self._shape, -1)
        indices.flat[self._codes] = np.arange(len(self._codes))
        indices = np.pad(indices, [(0, 0), (0, -height % rows), (0, -width % columns)], constant_values=-1)
        return (
            indices.reshape(-1, rows, ceil_div(width, columns), columns)
            .swapaxes(1, 2)
            .reshape(-1, rows * columns)
        )

    def program(self, tiling: Tiling) -> Program:
        def offsets_of(*coordinates: np.ndarray) -> np.ndarray:
            return reduce(np.add, map(tiling.tap_offsets, range(3), coordinates))

        dtype = self._heights.dtype
        members = self._taps_by_patch()
        grid = np.full(self._shape, -np.inf if dtype in FLOATS else taps.padding_value(dtype), dtype)
        grid.flat[self._codes] = self._heights
        bottoms, _ = _over_boxes(np.minimum, grid, self._patch)
        z, y, x = np.indices(bottoms.shape).reshape(3, -1)

        def boxes(sides: tuple[int, int], patches: int, table_start: int) -> tuple[np.ndarray, np.ndarray]:
            """For every patch, the offset and the tallest height of its box, which is `patches` wide."""
            tops, (rows, columns) = _over_boxes(np.maximum, grid, sides)
            corners = offsets_of(z, rows[y // patches], columns[x // patches])
            return table_start + corners, tops[z, y // patches, x // patches]

        patch, patch_top = boxes(self._patch, 1, table_size(tiling))
        group, group_top = boxes(self._group, _GROUP_SIDE, 2 * table_size(tiling))
        counts = (members >= 0).sum(axis=1)
        order = np.lexsort([patch_top, group, group_top])[::-1]  # the tallest first, as they promise most
        order = order[counts[order] > 0]
        stops = np.cumsum(counts[order])
        starts = np.flatnonzero(np.diff(group[order], prepend=-1))
        ordered_taps = members[order][members[order] >= 0]
        tables = Patches(
            len(starts),
            table(np.c_[group[order][starts], starts, np.r_[starts[1:], len(order)]]),
            table(np.c_[patch[order], stops - counts[order], stops]),
            table(group_top[order][starts]),
            table(np.c_[patch_top[order], bottoms.ravel()[order]]),
            table(self._heights[ordered_taps]),
        )
        offsets = offsets_of(*np.unravel_index(self._codes[ordered_taps], self._shape))
        return Program(self._passes(tiling), offsets, 3 * table_size(tiling), patches=tables)


def promising_taps(block: Block, patches: Patches, load: Callable[[Value], list[Value]]) -> Iterator[Value]:
    """The taps that the block must still compare. `load` gives its vectors at an offset."""

    def promising_patches() -> Iterator[Value]:
        for group in kl.loop(0, patches.group_count):
            row = patches.groups.at(3 * group)
            with kl.when(block.could_improve(load(row[0]), patches.group_heights[group])):
                yield from kl.loop(row[1], row[2])

    for patch in promising_patches():
        block.compare_patch(load(patches.patches[3 * patch]), patches.patch_heights[2 * patch + 1])
    for patch in promising_patches():
        row = patches.patches.at(3 * patch)
        with kl.when(block.could_improve(load(row[0]), patches.patch_heights[2 * patch])):
            yield from kl.unrolled(row[1], row[2], 4)
