"""`window_max`: picks an algorithm and a tiling for a geometry, and launches the search."""

import math
from functools import lru_cache

import numpy as np

from ...dtypes import FLOATS
from ...geometry.windows import Geometry
from . import taps
from .block import Comparison
from .compiler import Launch
from .direct_search import direct_cycles, direct_launch
from .programs import Box, Chords, EveryTap
from .staged_search import staged_launch
from .target import lanes_of
from .tiling import choose_tiling, fitting_lanes

# Past this size, a box's halo would crowd the outputs out of a tile.
_MAX_BOX_BYTES = 2**18
# Above this many taps, a flat element is never searched tap by tap for its values.
_FEW_TAPS = 64
# Below this many comparisons, finding a cleverer algorithm costs more than it saves.
_FEW_COMPARISONS = 2**12


def window_max(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    values: np.ndarray | None,
    winners: np.ndarray | None = None,
) -> None:
    """Fill `values`, `winners` or both.

    Arrays are contiguous; integer `values` may be wider or narrower than `x`.
    """
    if (winners if values is None else values).size == 0:  # type: ignore[union-attr]
        return
    window = geometry.window
    if element is not None:
        element = element.reshape(geometry.taps, -1)
    prepared = taps.prepare(element, x.dtype, window.minimum, winners is not None)
    heights = prepared.heights
    if (
        heights is None
        and winners is None
        and prepared.footprint is None
        and _is_huge_box(geometry, x.itemsize)
    ):
        *firsts, last = geometry.one_axis_at_a_time()
        for step in firsts:
            source, x = x, np.empty(step.output_shape, x.dtype)
            window_max(source, None, step, x)
        window_max(x, None, last, values)
        return
    sets = 0 if heights is None else len(heights)
    launch = _plan(
        geometry,
        x.dtype,
        prepared.work_type,
        prepared.footprint,
        sets,
        prepared.makes_nan,
        winners is not None,
    )
    if heights is not None:
        heights = taps.height_table(heights, sets > 1 and not window.channels_first)
    launch(x, heights, values, winners)


def _is_huge_box(geometry: Geometry, itemsize: int) -> bool:
    row_channels = 1 if geometry.window.channels_first else geometry.channels
    taps = geometry.taps
    return taps * row_channels * itemsize > _MAX_BOX_BYTES and taps > max(geometry.tap_shape)


def _algorithms(
    geometry: Geometry, footprint: bytes | None, flat: bool, with_winners: bool
) -> list[EveryTap | Box | Chords]:
    """The ways to compute a window that are worth costing. If `EveryTap` is one, it is last."""
    axes = geometry.as_volumes()[1]
    shape = tuple(axis.taps for axis in axes)
    mask = None if footprint is None else np.frombuffer(footprint, bool).reshape(shape)
    algorithms: list[EveryTap | Box | Chords] = []
    if flat and not with_winners and geometry.taps * math.prod(geometry.output_shape) > _FEW_COMPARISONS:
        if mask is None:
            algorithms.append(Box(shape, tuple(axis.stride for axis in axes)))
        elif axes[2].stride == axes[2].rate == 1:
            algorithms.append(Chords(mask))
    if not algorithms or (geometry.taps if mask is None else mask.sum()) <= _FEW_TAPS:
        geometry.check_searchable()
        algorithms.append(EveryTap(shape, mask, 1.6 if with_winners else 0.8))
    return algorithms


@lru_cache(maxsize=128)
def _plan(
    geometry: Geometry,
    dtype: np.dtype,
    work_type: np.dtype,
    footprint: bytes | None,
    height_sets: int,
    makes_nan: bool,
    with_winners: bool,
) -> Launch:
    window, lanes = geometry.window, lanes_of(work_type.itemsize)
    comparison = Comparison(dtype, work_type, lanes, window.minimum, window.propagate_nan and dtype in FLOATS)
    volumes, axes, channels = geometry.as_volumes()
    algorithms = _algorithms(geometry, footprint, height_sets == 0, with_winners)
    options = [
        (*choose_tiling(axes, volumes, channels, work_type.itemsize, lanes, a.effort), a) for a in algorithms
    ]
    tiling, cycles, algorithm = min(options, key=lambda option: option[1])
    if height_sets == 0 and isinstance(plain := algorithms[-1], EveryTap):
        comparison_in_place = comparison._replace(lanes=fitting_lanes(channels, lanes))
        direct = direct_cycles(geometry, comparison_in_place.lanes, plain.effort.per_output)
        if direct < cycles:
            return direct_launch(geometry, comparison_in_place, plain.codes, direct)
    codes = algorithm.codes if with_winners and isinstance(algorithm, EveryTap) else np.empty(0)
    return staged_launch(
        geometry, comparison, tiling, algorithm.program(tiling), codes, height_sets, makes_nan, cycles
    )
