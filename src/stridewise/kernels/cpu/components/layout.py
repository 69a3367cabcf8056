"""An array of any rank as a list of rows, and which earlier rows each one touches."""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32, INT64
from ....geometry.neighbours import Moves
from ....runtime.caches import cached

WORD_BITS = 64
# A row has a record for each 64 items. Three fields have a bit for each item: whether it is in a run, starts
# one, or follows the last item of one. The fourth counts the runs that start in all earlier records.
INSIDE, STARTS, STOPS, RUNS_BEFORE = range(4)
RECORD = 4
# A link leads to an earlier row: how far back that lies, the sides of the array from which there is no such
# row, and whether an item touches the one to the left of it there, the one in line, and the one to the right.
DISTANCE, BLOCKED, LEFT, IN_LINE, RIGHT = range(5)
LINK = 5


class Layout(NamedTuple):
    axes: tuple[int, ...]  # of the array; those of one item are left out
    shape: tuple[int, ...]  # on those axes
    rows: int
    width: int
    records: int  # of a row; they go past its end, where the last run may stop
    joins_along_rows: bool
    links: np.ndarray  # [links, LINK]
    reach: int  # the longest distance of a link
    sides: np.ndarray  # for each row, the `side_bit` of every side of the array that it lies on
    index_type: np.dtype  # holds an item's flat index


def side_bit(axis: int, is_last: bool) -> int:
    return 1 << (2 * axis + (1 if is_last else 0))


def _sides(shape: tuple[int, ...]) -> np.ndarray:
    sides = np.zeros(shape, np.min_scalar_type(side_bit(len(shape), False) - 1))
    for axis in range(len(shape)):
        planes = sides.swapaxes(0, axis)
        planes[0] |= side_bit(axis, False)
        planes[-1] |= side_bit(axis, True)
    return sides.reshape(-1)


def _links(shape: tuple[int, ...], moves: list[tuple[int, ...]]) -> np.ndarray:
    strides = [math.prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1)]
    links: dict[tuple[int, ...], list[int]] = {}
    for *across, along in moves:
        distance = -sum(step * stride for step, stride in zip(across, strides, strict=True))
        if distance > 0:
            blocked = sum(side_bit(axis, step > 0) for axis, step in enumerate(across) if step)
            links.setdefault(tuple(across), [distance, blocked, 0, 0, 0])[IN_LINE + along] = 1
    return np.array(sorted(links.values()), INT64).reshape(-1, LINK)


@cached
def layout_of(array_shape: tuple[int, ...], moves: Moves) -> Layout:
    """The layout of an array that has at least one axis, and at least one item."""
    axes = tuple(axis for axis, size in enumerate(array_shape) if size > 1) or (0,)
    shape = tuple(array_shape[axis] for axis in axes)
    dropped = [axis for axis in range(len(array_shape)) if axis not in axes]
    possible = [tuple(move[axis] for axis in axes) for move in moves if not any(move[i] for i in dropped)]
    links = _links(shape, possible)
    step_along_row = (0,) * (len(axes) - 1) + (1,)
    return Layout(
        axes,
        shape,
        rows=math.prod(shape[:-1]),
        width=shape[-1],
        records=shape[-1] // WORD_BITS + 1,
        joins_along_rows=step_along_row in possible,
        links=links,
        reach=int(links[-1, DISTANCE]) if len(links) else 0,
        sides=_sides(shape[:-1]),
        index_type=INT32 if math.prod(shape) < 2**31 else INT64,
    )
