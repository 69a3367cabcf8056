"""Rank filters of NumPy arrays. To the kernels, a void is a NaN, or the highest integer of its type."""

import math
from functools import partial

import numpy as np

from ...common.dtypes import BOOL, FLOATS, INT64, limits, native
from ...geometry.ranks import RankFilter
from ...kernels import cpu
from ..voids import nan_mask
from .backend import NUMPY
from .results import contiguous, deliver, produce


def _select(ranking: RankFilter, x: np.ndarray, has_voids: bool, out: np.ndarray | None = None) -> np.ndarray:
    x = contiguous(x)
    run = cpu.plan_ranks(ranking, x.shape, native(x.dtype), has_voids)
    return produce(partial(run, x), x.shape, native(x.dtype), out, x)


def _with_window(ranking: RankFilter, **changes: object) -> RankFilter:
    return ranking._replace(window=ranking.window._replace(**changes))  # type: ignore[arg-type]


def _of_masked_floats(ranking: RankFilter, x: np.ndarray, voids: np.ndarray) -> np.ndarray:
    dtype = native(x.dtype)
    window = ranking.window
    result = _select(
        _with_window(ranking, propagate_nan=False), NUMPY.filled(x, voids, math.nan, dtype), True
    )
    if not window.propagate_nan:
        return result
    nans = nan_mask(x) & ~voids
    is_border_nan = math.isnan(window.cval)
    if not is_border_nan and not nans.any():
        return result
    footprint = None if ranking.footprint is None else ranking.mask()
    reached = NUMPY.search(nans, footprint, window._replace(cval=1 if is_border_nan else 0), BOOL)
    return NUMPY.filled(result, reached, math.nan, dtype)


def _of_masked_integers(ranking: RankFilter, x: np.ndarray, voids: np.ndarray) -> np.ndarray:
    """They are filtered in a type whose highest value is free to stand for a void."""
    dtype = work_type = native(x.dtype)
    cval = ranking.window.cval
    if dtype == BOOL or max(int(x.max(initial=0, where=~voids)), cval) == limits(dtype)[1]:
        if dtype.itemsize == 8:  # no type is wider, so the values are numbered
            distinct, numbers = np.unique(np.append(x, dtype.type(cval)), return_inverse=True)
            numbered = numbers[:-1].reshape(x.shape).astype(INT64, copy=False)
            found = _of_masked_integers(_with_window(ranking, cval=int(numbers[-1])), numbered, voids)
            return distinct.take(found, mode="clip")
        work_type = np.dtype(f"i{2 * dtype.itemsize}")
    filled = NUMPY.filled(x, voids, limits(work_type)[1], work_type)
    return _select(_with_window(ranking, propagate_nan=False), filled, True).astype(dtype, copy=False)


def ranks(
    ranking: RankFilter, x: np.ndarray, voids: np.ndarray | None = None, out: np.ndarray | None = None
) -> np.ndarray:
    """The filtered image. With a mask of `voids`, it is arbitrary wherever a window holds nothing else."""
    dtype = native(x.dtype)
    if not x.size:
        return deliver(np.empty(x.shape, dtype), out)
    if voids is not None:
        of_masked = _of_masked_floats if dtype in FLOATS else _of_masked_integers
        return deliver(of_masked(ranking, x, voids), out)
    if ranking.window.keeps_voids and dtype in FLOATS:
        return deliver(NUMPY.filled(_select(ranking, x, True), nan_mask(x), math.nan, dtype), out)
    return _select(ranking, x, dtype in FLOATS, out)
