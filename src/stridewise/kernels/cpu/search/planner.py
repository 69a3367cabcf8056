"""The entry points of the search: from arrays to a request, and from its plan to a launch."""

import math
from collections.abc import Callable

import numpy as np

from ....caches import cached
from ....dtypes import overshoot
from ....geometry.windows import Geometry
from ...combine import Combine
from ..jit.launch import Launch
from ..mixing.search import mixed_max
from . import algorithms, taps
from .algorithms import FEW_COMPARISONS, is_clearly_best
from .rows import rows_launch


def window_max(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    values: np.ndarray | None,
    winners: np.ndarray | None = None,
) -> None:
    """Fill `values`, `winners` or both. For an integer `x`, `values` may have any integer type."""
    if (winners if values is None else values).size == 0:  # type: ignore[union-attr]
        return
    if element is not None and geometry.window.mixing:
        return mixed_max(x, element, geometry, values, winners)
    window, with_winners, sets, shared = geometry.window, winners is not None, 0, None
    if element is not None:
        element = element.reshape(geometry.taps, -1)
    work_type, footprint, heights, makes_nan = taps.prepare(element, x.dtype, window, with_winners)
    if heights is not None:
        sets = len(heights)
        if heights.shape[1] >= algorithms.PRUNED_TAPS and not with_winners and (heights == heights[0]).all():
            sets, heights, shared = 1, heights[:1], heights[0].tobytes()
        heights = taps.height_table(heights, sets > 1 and not window.channels_first)
    keeps_type = values is None or values.dtype == x.dtype
    run = algorithms.plan(
        geometry, x.dtype, work_type, footprint, sets, shared, makes_nan, with_winners, keeps_type
    )
    run(x, heights, values, winners)


@cached
def _pair_plan(
    geometries: tuple[Geometry, Geometry], combine: Combine, footprint: bytes | None, dtype: np.dtype
) -> Launch | bool:
    """False if two separate searches are the better way."""
    first, second = geometries
    if first.tap_shape != second.tap_shape or first.taps * math.prod(first.output_shape) <= FEW_COMPARISONS:
        return False
    if any(axis.size == 1 < axis.taps for axis in first.axes):  # each step alone can drop that axis
        return False
    launch = rows_launch(geometries, combine, footprint, dtype)
    return launch if launch and is_clearly_best(launch.cycles / 2, first, dtype.itemsize) else False


def window_pair(
    dtype: np.dtype, element: np.ndarray | None, geometries: tuple[Geometry, Geometry], combine: Combine
) -> Callable[[np.ndarray, np.ndarray], None] | None:
    """A kernel from `x` to the result of two steps that keep its shape and type, if one serves them."""
    first = geometries[0]
    if (
        0 in first.output_shape
        or overshoot(first.window.cval, dtype)
        or combine is Combine.SUM_MINUS_TWICE_INPUT
    ):
        return None
    prepared = taps.prepare(
        None if element is None else element.reshape(first.taps, -1), dtype, first.window, False
    )
    launch = prepared.heights is None and _pair_plan(geometries, combine, prepared.footprint, dtype)
    return (lambda x, values: launch(x, None, values, None)) if isinstance(launch, Launch) else None
