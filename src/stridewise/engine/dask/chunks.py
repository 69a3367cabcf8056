"""Builds a Dask array whose every chunk is computed from regions of other arrays.

A region may span any number of chunks, so a halo longer than a chunk is nothing special.
"""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arguments.arrays import check_unmasked, has_mask, numbers
from ...common.dtypes import check_window_type
from ...errors import InvalidArgumentError
from ...geometry.regions import Box
from ...runtime.lazy import import_extra

# The positions that a region takes along each axis.
Region = Sequence[slice | np.ndarray]
Chunks = tuple[tuple[int, ...], ...]
# How to reorder the items that were cut from a chunk, or None to keep their order.
Order = np.ndarray | None
DaskArray = Any  # Dask is optional, and has no types that we could check


def is_dask(array: object) -> bool:
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def is_masked(array: object) -> bool:
    """Whether it is a masked array of NumPy, or a Dask array that says that its chunks are."""
    return has_mask(array._meta if is_dask(array) else array)  # type: ignore[attr-defined]


def unmasked(chunk: np.ndarray) -> np.ndarray:
    """Refuse a masked chunk. A Dask array need not know what its chunks are, so each is checked."""
    if has_mask(chunk):
        raise InvalidArgumentError(
            "a chunk is a masked array, whose mask would be lost, in a Dask array that does not declare "
            "it; make that with dask.array.ma, or give it a masked `meta`"
        )
    return chunk


def checked_dask(name: str, array: DaskArray) -> DaskArray:
    check_window_type(name, array.dtype.name)
    check_unmasked(name, array._meta)
    if hasattr(array, "expr"):
        raise InvalidArgumentError(
            f"{name} is an array of Dask's expression mode, which takes no custom task graphs; set Dask's "
            "option array.query-planning to False (or unset DASK_ARRAY__QUERY_PLANNING) before importing it"
        )
    if math.isnan(array.size):
        raise InvalidArgumentError(
            f"{name} has chunks of unknown size; call {name}.compute_chunk_sizes() first"
        )
    return array


def checked_image(name: str, value: object) -> np.ndarray | DaskArray:
    """An array of numbers. A Dask array stays lazy, and anything else becomes NumPy's."""
    return checked_dask(name, value) if is_dask(value) else numbers(name, value)


def as_dask(array: np.ndarray | DaskArray) -> DaskArray:
    return array if is_dask(array) else import_extra("dask.array", "dask").from_array(array)


def _overlaps(edges: np.ndarray, positions: slice | np.ndarray) -> list[tuple[int, tuple[int, int], Order]]:
    """For each run of positions in one chunk: the chunk, the range in use, and their order in it."""
    positions = np.arange(positions.start, positions.stop) if isinstance(positions, slice) else positions
    if not len(positions):
        return [(0, (0, 0), None)]
    chunk = np.searchsorted(edges, positions, "right") - 1
    overlaps = []
    for run in np.split(np.arange(len(positions)), np.flatnonzero(np.diff(chunk)) + 1):
        local = positions[run] - edges[chunk[run[0]]]
        order = None if (np.diff(local) == 1).all() else local - local.min()
        overlaps.append((int(chunk[run[0]]), (int(local.min()), int(local.max()) + 1), order))
    return overlaps


def _cut(ranges: tuple[tuple[int, int], ...], chunk: np.ndarray) -> np.ndarray:
    """A part of a chunk. It is a copy, so that the chunk can be freed."""
    return np.array(unmasked(chunk)[tuple(slice(*used) for used in ranges)])


def _join(orders: list[list[Order]], *pieces: np.ndarray) -> np.ndarray:
    """`np.block` over a grid of pieces in row-major order."""
    grid = np.empty([len(axis) for axis in orders], object)
    for index, piece in zip(np.ndindex(grid.shape), pieces, strict=True):
        for axis, i in enumerate(index):
            piece = piece if orders[axis][i] is None else piece.take(orders[axis][i], axis)
        grid[index] = piece
    return pieces[0] if not orders else np.block(grid.tolist())


def _compute(
    function: Callable[..., np.ndarray], layouts: list[list[list[Order]]], *pieces: np.ndarray
) -> np.ndarray:
    remaining = map(unmasked, pieces)
    regions = []
    for orders in layouts:
        count = math.prod(map(len, orders))
        regions.append(_join(orders, *itertools.islice(remaining, count)))
    return function(*regions)


def from_regions(
    token: object,
    chunks: Chunks,
    dtype: np.dtype,
    sources: Sequence[DaskArray],
    task_for: Callable[[Box], tuple[Callable[..., np.ndarray], Sequence[Region]]],
    trailing: tuple[int, ...] = (),
) -> DaskArray:
    """A Dask array whose chunks are computed from regions of `sources`.

    `task_for(box)` gives the function for a chunk and the region that it reads of each source.

    `token` must tell different functions apart. With `trailing`, each task gives one array of that shape.
    """
    dask = import_extra("dask.array", "dask")
    graphs = import_extra("dask.highlevelgraph", "dask")
    name = "stridewise-" + import_extra("dask.base", "dask").tokenize(token, chunks, dtype, *sources)
    edges = [[np.cumsum((0, *sizes)) for sizes in source.chunks] for source in sources]
    boxes = [
        list(itertools.starmap(range, itertools.pairwise(itertools.accumulate(sizes, initial=0))))
        for sizes in chunks
    ]
    layer: dict[Any, Any] = {}
    for index in np.ndindex(*map(len, chunks)):
        function, regions = task_for(tuple(axis[i] for axis, i in zip(boxes, index, strict=True)))
        keys = []
        layouts = []
        for number, (source, region) in enumerate(zip(sources, regions, strict=False)):
            overlaps = list(map(_overlaps, edges[number], region))
            layouts.append([[order for _, _, order in axis] for axis in overlaps])
            for parts in itertools.product(*overlaps):
                key = (source.name, *(chunk for chunk, _, _ in parts))
                ranges = tuple(used for _, used, _ in parts)
                if any(
                    used != (0, sizes[i])
                    for used, sizes, i in zip(ranges, source.chunks, key[1:], strict=True)
                ):
                    whole = key
                    key = (f"halo-{name}", number, *key[1:], *itertools.chain(*ranges))
                    layer[key] = (partial(_cut, ranges), whole)
                keys.append(key)
        layer[name, *index, *[0] * len(trailing)] = (partial(_compute, function, layouts), *keys)
    if trailing:
        chunks = (*[(1,) * len(sizes) for sizes in chunks], *[(size,) for size in trailing])
    graph = graphs.HighLevelGraph.from_collections(name, layer, dependencies=sources)
    return dask.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
