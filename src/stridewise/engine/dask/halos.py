"""Runs a NumPy function on a Dask array, chunk by chunk, each with a halo or with some axes whole."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...geometry.regions import Box, Index, as_index, with_halo, within
from ...runtime.lazy import import_extra
from .chunks import Chunks, DaskArray, Region, from_regions, is_dask

_ITEM_BYTES = 16  # what the work on a chunk may take for each item


def cropped(function: Callable[..., np.ndarray], kept: Index, *regions: np.ndarray) -> np.ndarray:
    result = function(*regions)
    return result if result[kept].shape == result.shape else result[kept].copy()


def _divided(sizes: tuple[int, ...], parts: int) -> tuple[int, ...]:
    """Each chunk cut into `parts` pieces, without the empty ones."""
    pieces = [(size + part) // parts for size in sizes for part in range(parts)]
    return tuple(size for size in pieces if size)


def _chunks_for(x: DaskArray, halo: Sequence[int]) -> Chunks:
    """Chunks no shorter than their halos, and no larger than they were or than Dask's `array.chunk-size`.

    An axis without a halo keeps its edges, so that data only moves between the chunks that are joined.
    """
    if not x.size:
        return x.chunks
    chunks = list(x.chunks)
    for axis, (depth, size) in enumerate(zip(halo, x.shape, strict=True)):
        if 2 * depth >= size:
            chunks[axis] = (size,)
        elif depth > x.chunksize[axis]:
            chunks[axis] = tuple(min(depth, size - start) for start in range(0, size, depth))
    dask = import_extra("dask", "dask")
    usual_bytes = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    limit = max(math.prod(x.chunksize), usual_bytes // _ITEM_BYTES)
    for axis in (axis for axis, depth in enumerate(halo) if depth == 0):
        parts = -(-math.prod(map(max, chunks)) // limit)
        chunks[axis] = _divided(chunks[axis], min(parts, max(chunks[axis])))
    return tuple(chunks)


def by_halos(
    function: Callable[..., np.ndarray], arrays: Sequence[DaskArray], halo: Sequence[int], dtype: np.dtype
) -> DaskArray:
    """Apply `function` chunk by chunk.

    `function` keeps the shape of its arrays, and an item of its result depends on theirs within `halo`.

    Where the halo is the size of an axis, that axis is taken whole. The result has the first one's chunks.
    """
    shape = arrays[0].shape
    chunks = _chunks_for(arrays[0], halo)

    def task_for(box: Box) -> tuple[Callable[..., np.ndarray], list[Region]]:
        kept = as_index(box)
        region = with_halo(kept, tuple(halo), shape)
        return partial(cropped, function, within(kept, region)), [region] * len(arrays)

    sources = [in_chunks(array, chunks) for array in arrays]
    result = from_regions((function, tuple(halo)), chunks, dtype, sources, task_for)
    return in_chunks(result, arrays[0].chunks)


def in_chunks(array: DaskArray | np.ndarray, chunks: Chunks) -> DaskArray:
    """An array in these chunks. A NumPy array is copied, as its owner may change it before we compute."""
    if is_dask(array):
        # Workers can spill what tasks hold. The buffers of a peer-to-peer shuffle overflow their memory.
        return array.rechunk(chunks, method="tasks")  # type: ignore[union-attr]
    return import_extra("dask.array", "dask").from_array(array.copy(), chunks)


def whole_on(axes: Sequence[int], shape: tuple[int, ...]) -> list[int]:
    """The halo that takes `axes` whole."""
    return [size if axis in axes else 0 for axis, size in enumerate(shape)]


def now_or_by_halos(
    function: Callable[..., np.ndarray], arrays: Sequence[DaskArray], halo: Sequence[int], dtype: np.dtype
) -> DaskArray:
    """`function(*arrays)`: lazily if any of them is a Dask array, and then in its chunks."""
    chunks = next((array.chunks for array in arrays if is_dask(array)), None)
    if chunks is None:
        return function(*arrays)
    return by_halos(function, [in_chunks(arrays[0], chunks), *arrays[1:]], halo, dtype)
