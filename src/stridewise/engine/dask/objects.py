"""The ops on objects for Dask arrays, with the same results as on NumPy arrays.

Each chunk is surveyed alone, and its faces are matched with its neighbours'. One task then decides for all
objects, and each chunk is painted. The input is computed once: its chunks are kept compressed until then.
"""

import itertools
from collections.abc import Hashable
from functools import partial
from operator import attrgetter

import numpy as np

from ...common.dtypes import BOOL, INT64, native
from ...geometry.neighbours import Moves
from ...geometry.structures import BinaryStep
from ...kernels import cpu
from ...runtime.lazy import import_extra
from ..numpy.labels import labels_beside_zeros
from ..numpy.objects import LabelRuns, Slices, as_slices
from ..objects import Rule, filling_label_holes, propagating
from . import parts
from .chunks import Chunks, DaskArray, is_dask, unmasked
from .halos import by_halos, in_chunks

Layer = dict[Hashable, tuple]


def is_cut(axes: list[int], *arrays: np.ndarray | DaskArray) -> bool:
    """Whether any of the arrays has more than one chunk along these axes."""
    return any(is_dask(x) and x.numblocks[axis] > 1 for x in arrays for axis in axes)  # type: ignore[union-attr]


def _without_empty(chunks: Chunks) -> Chunks:
    return tuple(tuple(size for size in sizes if size) for sizes in chunks)


def _origins(chunks: Chunks) -> list[tuple[int, ...]]:
    """The first item of each chunk, in row-major order."""
    return list(itertools.product(*[itertools.accumulate(sizes[:-1], initial=0) for sizes in chunks]))


def _directions(moves: Moves, grid: tuple[int, ...]) -> list[parts.Direction]:
    """The directions of the earlier chunks that a move can lead into."""
    found: set[parts.Direction] = set()
    for move in moves:
        ways = [{0, step} if size > 1 else {0} for step, size in zip(move, grid, strict=True)]
        found.update(itertools.product(*ways))
    return sorted(direction for direction in found if direction < (0,) * len(grid))


def _deciding(rule: Rule, name: str, x: DaskArray, further: list[DaskArray]) -> Layer:
    """The tasks up to the decision, whose key is `name`."""
    numbers = {index: number for number, index in enumerate(np.ndindex(x.numblocks))}
    directions = _directions(rule.moves, x.numblocks)
    packed, survey, table, contacts = (f"{step}-{name}" for step in ("packed", "survey", "parts", "contacts"))
    layer: Layer = {}
    for index, origin in zip(numbers, _origins(x.chunks), strict=True):
        layer[packed, *index] = partial(parts.packed_chunk, rule), (x.name, *index)
        chunks = [(packed, *index), *[(array.name, *index) for array in further]]
        layer[survey, *index] = partial(parts.surveyed, rule, origin, x.shape), *chunks
        layer[table, *index] = attrgetter("parts"), (survey, *index)  # so that the faces can be freed
        beside = {way: tuple(map(sum, zip(index, way, strict=True))) for way in directions}
        beside = {way: other for way, other in beside.items() if other in numbers}
        match = partial(parts.contacts, rule.moves, [(way, numbers[other]) for way, other in beside.items()])
        layer[contacts, *index] = match, *[(survey, *other) for other in (index, *beside.values())]
    layer[name] = partial(parts.decided, rule), *[[(step, *i) for i in numbers] for step in (table, contacts)]
    return layer


def _count(decision: parts.Decision) -> np.ndarray:
    return np.array(decision.objects, INT64)


def applied_lazily(rule: Rule, x: DaskArray, *further: DaskArray) -> tuple[DaskArray, DaskArray]:
    """The rule's result, in the chunks of `x`, and the number of objects.

    The `further` arrays have no negative item, and are zero outside the objects.
    """
    dask = import_extra("dask.array", "dask")
    graphs = import_extra("dask.highlevelgraph", "dask").HighLevelGraph
    if not x.size:
        return dask.zeros(x.shape, dtype=rule.dtype, chunks=x.chunks), dask.zeros((), dtype=INT64)
    if not x.ndim:
        result, count = applied_lazily(rule, x[None], *[array[None] for array in further])
        return result[0], count
    chunks = _without_empty(x.chunks)
    sources = [in_chunks(array, chunks) for array in (x, *further)]
    decision = "stridewise-" + import_extra("dask.base", "dask").tokenize(rule, *sources)
    graph = graphs.from_collections(decision, _deciding(rule, decision, sources[0], sources[1:]), sources)

    def array_of(name: str, layer: Layer, chunks: Chunks, dtype: np.dtype) -> DaskArray:
        whole = graphs({**graph.layers, name: layer}, {**graph.dependencies, name: {decision}})
        return dask.Array(whole, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    painted, counted = f"painted-{decision}", f"count-{decision}"
    painting: Layer = {
        (painted, *index): (partial(parts.painted, rule, number), (f"packed-{decision}", *index), decision)
        for number, index in enumerate(np.ndindex(sources[0].numblocks))
    }
    result = in_chunks(array_of(painted, painting, chunks, rule.dtype), x.chunks)
    return result, array_of(counted, {(counted,): (_count, decision)}, (), INT64)


def _nonzero(chunk: np.ndarray) -> np.ndarray:
    return unmasked(chunk) != 0


def _either(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return seeds | _nonzero(mask)


def propagated_lazily(
    x: np.ndarray | DaskArray, mask: np.ndarray | DaskArray | None = None, *, moves: Moves, from_border: bool
) -> DaskArray:
    """Seeds outside the mask spread too, so the objects are those of both together."""
    chunks = next(array.chunks for array in (x, mask) if is_dask(array))  # type: ignore[union-attr]
    meta = np.empty((0,) * x.ndim, BOOL)
    seeds = in_chunks(x, chunks).map_blocks(_nonzero, meta=meta)
    if mask is None:
        allowed = import_extra("dask.array", "dask").ones_like(seeds)
    else:
        allowed = seeds.map_blocks(_either, in_chunks(mask, chunks), meta=meta)
    return applied_lazily(propagating(moves, from_border), allowed, seeds)[0]


def label_holes_filled_lazily(x: DaskArray, step: BinaryStep, moves: Moves, max_size: int) -> DaskArray:
    unsigned = np.dtype(f"u{x.itemsize}")
    extremes = [
        by_halos(partial(labels_beside_zeros, step=step, negated=negated), [x], step.halo(1), unsigned)
        for negated in (False, True)
    ]
    return applied_lazily(filling_label_holes(moves, max_size, native(x.dtype)), x, *extremes)[0]


def _boxes_in(chunk: np.ndarray, origin: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The labels of a chunk, and their boxes in the whole array."""
    runs = LabelRuns(np.asarray(chunk))
    labels, numbers = np.unique(runs.labels, return_inverse=True)
    return labels, runs.boxes(numbers + 1, len(labels)) + np.array(origin)[:, None]


def computed_slices(x: DaskArray, max_label: int | None) -> Slices:
    dask = import_extra("dask", "dask")
    x = in_chunks(x, _without_empty(x.chunks))
    tasks = map(dask.delayed(_boxes_in, pure=True), x.to_delayed().flat, _origins(x.chunks))
    labels, boxes = map(np.concatenate, zip(*dask.compute(*tasks), strict=True))
    count = int(labels.max(initial=0)) if max_label is None else max_label
    is_wanted = (labels > 0) & (labels.astype(np.uint64) <= count)
    indices = labels[is_wanted].astype(INT64) - 1
    merged = cpu.allocate((count, x.ndim, 2), INT64)
    merged[..., 0], merged[..., 1] = x.shape, 0
    np.minimum.at(merged[..., 0], indices, boxes[is_wanted, :, 0])
    np.maximum.at(merged[..., 1], indices, boxes[is_wanted, :, 1])
    return as_slices(merged)
