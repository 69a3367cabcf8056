"""The portable reconstruction: one step for the whole array at a time, until nothing changes.

The last `rank` axes are a volume. A *source* is the index, within its volume, of the item that a result
is a copy of: among the seed's items, then the mask's, and then one for every void.
"""

import math

import numpy as np

from ...common.dtypes import BOOL, FLOATS, INT64
from ...geometry.spreads import Spread
from .framework import Framework, State, Tensor


def _comparable(fw: Framework, x: Tensor) -> Tensor:
    """Values that keep their order, in a type that the framework computes with."""
    dtype = fw.type_of(x)
    if dtype not in fw.storage_types:
        return fw.cast(x, np.dtype(np.uint8)) if dtype == BOOL else x
    return fw.cast(x, INT64) ^ -(2**63)


def _chosen(fw: Framework, condition: Tensor, new: State, old: State) -> State:
    return tuple(fw.where(condition, a, b) for a, b in zip(new, old, strict=True))


def reconstruction(
    fw: Framework, seed: Tensor, mask: Tensor, spread: Spread, rank: int, index_type: np.dtype | None
) -> State:
    """The values, and with an `index_type` their sources. The seed is clipped, and NaN is a void."""
    dtype = fw.type_of(seed)
    volume = tuple(seed.shape[-rank:])
    start = [_comparable(fw, seed)]
    ceiling = [_comparable(fw, mask)]
    size = math.prod(volume)
    if index_type is not None:
        seed_sources = fw.cast(fw.arange(size, seed), index_type).reshape(volume)
        start = [*start, seed_sources]
        ceiling = [*ceiling, seed_sources + size]
    reach = [max([0, *(abs(step[axis]) for step in spread.steps)]) for axis in range(rank)]
    pairs = [(0, 0)] * (seed.ndim - rank) + [(margin, margin) for margin in reach]
    inside = fw.pad(fw.full(volume, 1, start[0]), pairs[-rank:], 0) != 0

    def is_above(a: Tensor, b: Tensor) -> Tensor:
        return a < b if spread.by_erosion else a > b

    def clipped(level: State) -> State:
        return _chosen(fw, is_above(level[0], ceiling[0]), tuple(ceiling), level)

    def spread_one_step(state: State) -> State:
        best = old = state[1:]
        padded = [fw.pad(part, pairs, 0) for part in old]
        for step in spread.steps:
            index = (
                ...,
                *[
                    slice(margin - move, margin - move + n)
                    for margin, move, n in zip(reach, step, volume, strict=True)
                ],
            )
            offered = tuple(part[index] for part in padded)
            best = _chosen(fw, inside[index] & is_above(offered[0], best[0]), offered, best)
        best = clipped(best)
        rises = is_above(best[0], old[0])
        return rises.any(), *_chosen(fw, rises, best, old)

    level = clipped(tuple(start))
    if dtype in FLOATS:  # NaN is never above or below, so it neither gives nor takes
        void = tuple(
            fw.full((), value, part) for value, part in zip((math.nan, 2 * size), level, strict=False)
        )
        level = _chosen(fw, (seed != seed) | (mask != mask), void, level)
    _, values, *sources = fw.repeat(lambda state: state[0], spread_one_step, (fw.full((), 1, inside), *level))
    return fw.cast(values ^ -(2**63) if dtype in fw.storage_types else values, dtype), *sources


def from_sources(
    fw: Framework, seed: Tensor, mask: Tensor, sources: Tensor, rank: int, void: float
) -> Tensor:
    """The items at `sources`, in ops whose derivative keeps only those, and adds up in a wide type."""
    volumes = math.prod(seed.shape[:-rank])
    size = math.prod(seed.shape[-rank:])
    parts = [seed.reshape(volumes, size), mask.reshape(volumes, size), fw.full((volumes, 1), void, seed)]
    items = fw.cast(fw.concatenate(parts, 1), fw.sum_type(seed)).reshape(-1)
    starts = fw.cast(fw.arange(volumes, seed), fw.type_of(sources)) * (2 * size + 1)
    indices = (sources.reshape(volumes, size) + starts[:, None]).reshape(-1)
    return fw.cast(fw.take(items, indices, 0).reshape(seed.shape), fw.type_of(seed))


def differentiable_reconstruction(
    fw: Framework, seed: Tensor, mask: Tensor, spread: Spread, rank: int, index_type: np.dtype
) -> Tensor:
    """The values, in ops that the framework differentiates by itself."""
    if fw.type_of(seed) not in FLOATS:
        return reconstruction(fw, seed, mask, spread, rank, None)[0]
    _, sources = reconstruction(fw, fw.detach(seed), fw.detach(mask), spread, rank, index_type)
    return from_sources(fw, seed, mask, sources, rank, math.nan)
