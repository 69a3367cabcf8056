"""Distance transforms of Dask arrays. Each pass takes one axis whole, and the others in chunks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...common.dtypes import INT32, native
from ...geometry.metrics import Metric
from ...geometry.regions import as_index
from ..numpy.distances import followed, pass_result, pass_winners
from .chunks import DaskArray, from_regions
from .halos import by_halos, whole_on


def _passes(mask: DaskArray, metric: Metric, dtype: np.dtype) -> Iterator[tuple[int, DaskArray, DaskArray]]:
    """Each pass's axis, result and winners. Only those that are used get computed."""
    source = mask
    for number, axis in enumerate(metric.axes):
        pass_type = dtype if number + 1 == len(metric.axes) else metric.cost_type
        halo = whole_on([axis], mask.shape)
        winners = by_halos(partial(pass_winners, metric=metric, number=number), [source], halo, INT32)
        arrays = [source, mask] if number and metric.targets.are_relative else [source]
        source = by_halos(
            partial(pass_result, metric=metric, number=number, dtype=pass_type), arrays, halo, pass_type
        )
        yield axis, source, winners


def _followed(values: DaskArray, winners: DaskArray, axis: int) -> DaskArray:
    halo = whole_on([axis], values.shape)
    return by_halos(partial(followed, axis=axis), [values, winners], halo, native(values.dtype))


def lazy_distances(mask: DaskArray, metric: Metric, dtype: np.dtype) -> DaskArray:
    *_, (_, last_result, _) = _passes(mask, metric, dtype)
    return last_result


def _stacked(axes: tuple[int, ...], rank: int, *indices: np.ndarray) -> np.ndarray:
    """The indices along every axis. The axes that had no pass have one item: 0, or -1 with no target."""
    by_axis = dict(zip(axes, indices, strict=True))
    on_unit_axes = np.minimum(indices[-1], 0)
    return np.stack([by_axis.get(axis, on_unit_axes) for axis in range(rank)])


def lazy_nearest_indices(mask: DaskArray, metric: Metric) -> DaskArray:
    indices = dict[int, DaskArray]()
    for axis, _, winners in _passes(mask, metric, metric.float_type):
        indices = {earlier: _followed(found, winners, axis) for earlier, found in indices.items()}
        indices[axis] = winners
    # Dask's own `stack` makes a broken graph where an axis of one item has empty chunks.
    stack = partial(_stacked, tuple(indices), mask.ndim)
    chunks = ((mask.ndim,), *mask.chunks)
    sources = list(indices.values())
    return from_regions(
        stack, chunks, INT32, sources, lambda box: (stack, [as_index(box[1:])] * len(sources))
    )


def lazy_nearest_values(values: DaskArray, metric: Metric) -> DaskArray:
    result = values
    for axis, _, winners in _passes(values, metric, metric.float_type):
        result = _followed(result, winners, axis)
    return result
