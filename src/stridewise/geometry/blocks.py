"""Cuts work into parts that bound its memory: a gradient into pieces, and a file into blocks."""

import itertools
import math
from collections.abc import Iterator

from .regions import Index, Piece, as_index, piece
from .windows import Geometry

PIECE_OUTPUTS = 2**22


def _ranges(total: int, step: int) -> list[range]:
    return [range(start, min(start + step, total)) for start in range(0, total, step)]


def pieces(geometry: Geometry, *, of_inputs: bool) -> Iterator[Piece]:
    """Cut an op's work into pieces. Only the outermost axes are cut, so that each is contiguous."""
    if math.prod(geometry.output_shape) <= PIECE_OUTPUTS:
        yield Piece.whole(geometry)
        return
    geometry.check_searchable()  # check the whole: each piece alone could be within the limit
    first, *inner = geometry.axes
    plane = math.prod(axis.out for axis in geometry.axes)
    channels = geometry.channels
    if geometry.window.channels_first:
        channels = min(max(PIECE_OUTPUTS // plane, 1), channels)
    batch = max(PIECE_OUTPUTS // (plane * geometry.channels), 1)
    layers = max(PIECE_OUTPUTS * first.out // (plane * channels), 4 * first.span // first.stride, 1)
    total = first.size if of_inputs else first.out
    if layers >= first.out:
        layers = total
    elif of_inputs:
        layers *= first.stride
    slabs = _ranges(total, layers)
    whole = [range(axis.size if of_inputs else axis.out) for axis in inner]
    for images, planes, slab in itertools.product(
        _ranges(geometry.batch, batch), _ranges(geometry.channels, channels), slabs
    ):
        yield piece(geometry, geometry.window.join(images, (slab, *whole), planes), of_inputs=of_inputs)


def blocks(
    shape: tuple[int, ...], halo: tuple[int, ...], max_items: int, whole_axis: int | None
) -> list[Index] | None:
    """Blocks that cover an array and, with their halos, hold at most `max_items`; None if there are none.

    The block is halved along the axis that adds the least overlap, until it fits.
    """
    block = list(shape)

    def read(size: int, axis: int) -> int:
        return min(size + 2 * halo[axis], shape[axis])

    def overlap(axis: int) -> float:
        growth = 2 * read(-(-block[axis] // 2), axis) / read(block[axis], axis)
        # Files store rows together, so those are cut last.
        return growth + 0.03 * axis - block[axis] % 2 / block[axis]

    while math.prod(map(read, block, range(len(block)))) > max_items:
        cuts = [
            axis for axis, size in enumerate(block) if axis != whole_axis and size > max(halo[axis] // 2, 1)
        ]
        if not cuts:
            return None
        axis = min(cuts, key=overlap)
        block[axis] = -(-block[axis] // 2)
    return [as_index(box) for box in itertools.product(*map(_ranges, shape, block))]
