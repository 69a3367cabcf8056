"""Reconstruction of NumPy arrays: their axes are put in the order that the kernel needs."""

import math

import numpy as np

from ...arguments.arrays import check_out
from ...common.checks import Shape
from ...common.dtypes import INT32, INT64, native
from ...geometry.spreads import MAX_AXES, Spread
from ...kernels import cpu
from ...runtime.caches import cached
from .results import contiguous, produce

_SHORT_ROW = 16


@cached
def _layout(spread: Spread, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...], np.ndarray]:
    """An order of the axes, the shape [volumes, depth, height, width] that they then have, and the steps."""
    axes = spread.axes or [axis for axis, size in enumerate(shape) if size > 1][-1:]
    if axes and shape[axes[-1]] < _SHORT_ROW:
        axes.sort(key=shape.__getitem__)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    sizes = [1] * (MAX_AXES - len(axes)) + [shape[axis] for axis in axes]
    return (*others, *axes), (math.prod(shape[axis] for axis in others), *sizes), spread.along(axes)


def reconstructed(
    seed: np.ndarray, mask: np.ndarray, spread: Spread, out: np.ndarray | None = None
) -> np.ndarray:
    """Spread `seed` under a mask of its shape and dtype. It is clipped, and NaN is a void.

    `out` may be `seed`.
    """
    dtype = native(seed.dtype)
    order, volumes, steps = _layout(spread, seed.shape)
    check_out(out, seed.shape, dtype)
    low = contiguous(seed.transpose(order))
    high = contiguous(mask.transpose(order))

    def fill(result: np.ndarray) -> None:
        seeds, masks, results = [array.reshape(volumes) for array in (low, high, result)]
        cpu.reconstruct(seeds, masks, steps, spread.by_erosion, results)

    if out is not None:
        produce(fill, low.shape, dtype, out.transpose(order), high, None if out is seed else low)
        return out
    is_copy = not np.may_share_memory(low, seed) and low.size > 0
    result = produce(fill, low.shape, dtype, low if is_copy else None)
    return result if list(order) == sorted(order) else contiguous(result.transpose(np.argsort(order)))


def reconstruction_within(bounds: tuple[int, ...], spread: Spread, dtype: np.dtype) -> cpu.Runner | None:
    """The kernel, for any array within `bounds`. None if their axes must first be moved."""
    rank = len(bounds) - min(spread.axes, default=len(bounds))
    if not 0 < rank <= MAX_AXES:
        return None
    steps = spread.along(list(range(len(bounds) - rank, len(bounds))))
    return cpu.reconstruction_launch(
        steps, shape=bounds, rank=rank, by_erosion=spread.by_erosion, dtype=dtype
    )


def reconstruct_volumes(
    seed: np.ndarray,
    mask: np.ndarray,
    spread: Spread,
    rank: int,
    result: np.ndarray,
    sources: np.ndarray | None = None,
) -> None:
    """Reconstruct a framework's contiguous arrays, whose last `rank` axes are those of `spread`."""
    volume = seed.shape[-rank:]
    axes = list(range(rank))
    useful = Spread.of(spread.along(axes)[:, -rank:], volume, spread.by_erosion)
    steps = useful.along(axes)
    shape = (math.prod(seed.shape[:-rank]), *[1] * (MAX_AXES - rank), *volume)
    seed, mask, result = (array.reshape(shape) for array in (seed, mask, result))
    if sources is not None:
        sources = sources.reshape(shape)
    cpu.reconstruct(seed, mask, steps, spread.by_erosion, result, sources)


def source_type(shape: Shape) -> np.dtype:
    """A type that can count the items of a seed and a mask, and their voids. Sizes may be symbolic."""
    return INT32 if all(type(size) is int for size in shape) and 3 * math.prod(shape) < 2**31 else INT64
