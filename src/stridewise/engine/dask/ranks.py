"""Rank filters of Dask arrays: each chunk is filtered with its halo."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...common.dtypes import native
from ...geometry.ranks import RankFilter
from ...geometry.regions import Box, piece
from ..numpy.ranks import ranks
from .chunks import DaskArray, Region, from_regions
from .halos import cropped


def lazy_ranks(ranking: RankFilter, x: DaskArray, voids: DaskArray | None) -> DaskArray:
    geometry = ranking.window.layout(x.shape)
    sources = [x] if voids is None else [x, voids]

    def task_for(box: Box) -> tuple[Callable[..., np.ndarray], list[Region]]:
        part = piece(geometry, box)  # not `by_halos`: a border that wraps reads the far side of the array
        starts = [
            axis.before - cut.before for axis, cut in zip(geometry.axes, part.searched.axes, strict=True)
        ]
        kept = tuple(slice(start, start + len(side)) for start, side in zip(starts, box, strict=True))
        return partial(cropped, partial(ranks, ranking), kept), [part.inputs] * len(sources)

    return from_regions((ranks, ranking), x.chunks, native(x.dtype), sources, task_for)
