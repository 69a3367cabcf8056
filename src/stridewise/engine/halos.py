"""Runs a NumPy function on a Dask array, chunk by chunk, each with a halo or with some axes whole."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..errors import _import_extra
from ..geometry.regions import Box, Index, as_index, with_halo, within
from .chunks import Chunks, DaskArray, Region, from_regions, is_dask


def _cropped(function: Callable[..., np.ndarray], own: Index, *regions: np.ndarray) -> np.ndarray:
    result = function(*regions)
    return result if result[own].shape == result.shape else result[own].copy()


def _chunked_for(x: DaskArray, halo: Sequence[int]) -> DaskArray:
    """In chunks that are no shorter than their halos, and not much larger than they were."""
    longer = {
        axis: depth for axis, depth in enumerate(halo) if x.numblocks[axis] > 1 and depth > x.chunksize[axis]
    }
    whole = {
        axis: -1 for axis, depth in enumerate(halo) if x.numblocks[axis] > 1 and 2 * depth >= x.shape[axis]
    }
    if not x.size or not (longer or whole):
        return x
    others = {axis: "auto" if depth == 0 else x.chunks[axis] for axis, depth in enumerate(halo)}
    return x.rechunk(others | longer | whole, block_size_limit=math.prod(x.chunksize) * x.dtype.itemsize)


def by_halos(
    function: Callable[..., np.ndarray], arrays: Sequence[DaskArray], halo: Sequence[int], dtype: np.dtype
) -> DaskArray:
    """`function` keeps the shape of its arrays, and an item of its result depends on theirs within `halo`.

    Where the halo is the size of an axis, that axis is taken whole. The chunks may change.
    """
    first = _chunked_for(arrays[0], halo)

    def task_for(box: Box) -> tuple[Callable[..., np.ndarray], list[Region]]:
        region = with_halo(own := as_index(box), tuple(halo), first.shape)
        return partial(_cropped, function, within(own, region)), [region] * len(arrays)

    sources = [first, *[in_chunks(array, first.chunks) for array in arrays[1:]]]
    return from_regions((function, tuple(halo)), first.chunks, dtype, sources, task_for)


def in_chunks(array: DaskArray | np.ndarray, chunks: Chunks) -> DaskArray:
    """A NumPy array is copied: its owner may change it before we compute."""
    if is_dask(array):
        return array.rechunk(chunks)  # type: ignore[union-attr]
    return _import_extra("dask.array", "dask").from_array(array.copy(), chunks)


def whole_on(axes: Sequence[int], shape: tuple[int, ...]) -> list[int]:
    """The halo that takes `axes` whole."""
    return [size * (axis in axes) for axis, size in enumerate(shape)]


def now_or_by_halos(
    function: Callable[..., np.ndarray], arrays: Sequence[DaskArray], halo: Sequence[int], dtype: np.dtype
) -> DaskArray:
    """`function(*arrays)`: lazily if any of them is a Dask array, and then in its chunks."""
    chunks = next((array.chunks for array in arrays if is_dask(array)), None)
    if chunks is None:
        return function(*arrays)
    return by_halos(function, [in_chunks(arrays[0], chunks), *arrays[1:]], halo, dtype).rechunk(chunks)
