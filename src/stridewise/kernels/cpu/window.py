"""`window_max`: picks an algorithm and a tiling for a geometry, and launches the search."""

import math
from functools import lru_cache

import numpy as np

from ...dtypes import FLOATS, INT64, from_integers, limits
from ...geometry.windows import Geometry
from . import taps
from .compiler import Launch, Scratch, ceil_div
from .programs import Box, Chords, EveryTap
from .search import Plan, Variant, code_type, search
from .staging import row_access
from .target import lanes_of
from .tiling import Tiling, choose_tiling

_CYCLES_PER_TASK = 50_000
# Past this size, a box's halo would crowd the outputs out of a tile.
_MAX_BOX_BYTES = 2**18
# Below this many comparisons, finding a cleverer algorithm costs more than it saves.
_FEW_COMPARISONS = 2**12


def window_max(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    values: np.ndarray | None,
    winners: np.ndarray | None = None,
) -> None:
    """Fill `values`, `winners` or both. Arrays are contiguous; integer `values` may be wider or narrower than `x`."""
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
        _one_axis_at_a_time(x, geometry, values)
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


def _one_axis_at_a_time(x: np.ndarray, geometry: Geometry, values: np.ndarray | None) -> None:
    sizes = [axis.size for axis in geometry.axes]
    for index, axis in enumerate(geometry.axes):
        axes = [axis._make((size, size, 1, 1, 1, 0)) for size in sizes]
        axes[index], sizes[index] = axis, axis.out
        step = geometry._replace(axes=tuple(axes))
        result = values if index == len(sizes) - 1 else np.empty(step.output_shape, x.dtype)
        window_max(x, None, step, result)
        x = result  # type: ignore[assignment]


def _choose(
    geometry: Geometry, work_type: np.dtype, footprint: bytes | None, flat: bool, with_winners: bool
) -> tuple[EveryTap | Box | Chords, Tiling, float]:
    volumes, axes, channels = geometry.as_volumes()
    shape = tuple(axis.taps for axis in axes)
    mask = None if footprint is None else np.frombuffer(footprint, bool).reshape(shape)
    shortcuts = (
        flat and not with_winners and geometry.taps * math.prod(geometry.output_shape) > _FEW_COMPARISONS
    )
    algorithms: list[EveryTap | Box | Chords] = []
    if shortcuts and mask is None:
        algorithms.append(Box(shape, tuple(axis.stride for axis in axes)))
    elif shortcuts and mask is not None and axes[2].stride == axes[2].rate == 1:
        algorithms.append(Chords(mask))
    if not algorithms or (geometry.taps if mask is None else mask.sum()) <= 64:
        geometry.check_searchable()
        algorithms.append(EveryTap(shape, mask, 1.6 if with_winners else 0.8))
    lanes = lanes_of(work_type.itemsize)
    options = [
        (algorithm, *choose_tiling(axes, volumes, channels, work_type.itemsize, lanes, algorithm.effort))
        for algorithm in algorithms
    ]
    return min(options, key=lambda option: option[2])


def _padding(geometry: Geometry, dtype: np.dtype, work_type: np.dtype) -> np.ndarray:
    window = geometry.window
    if window.border == "constant":
        value = window.cval
    elif work_type in FLOATS or work_type.itemsize > dtype.itemsize or work_type.itemsize == 16:
        value = taps.padding_value(work_type, window.minimum)
    else:
        value = limits(dtype)[window.minimum]
    return (
        np.array([value], work_type)
        if work_type in FLOATS
        else from_integers(np.array([value], object), work_type)
    )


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
    window = geometry.window
    volumes, axes, channels = geometry.as_volumes()
    algorithm, tiling, cycles = _choose(geometry, work_type, footprint, height_sets == 0, with_winners)
    program = algorithm.program(tiling)
    passes, offsets = [], [program.offsets]
    stop = len(program.offsets)
    for step in program.passes:
        passes += [step.target, step.count_, stop, stop := stop + len(step.offsets)]
        offsets.append(np.array(step.offsets))

    lanes = tiling.lanes
    variant = Variant(
        dtype,
        work_type,
        lanes,
        window.minimum,
        window.propagate_nan and dtype in FLOATS,
        window.border,
        row_access(axes[2].stride, channels, lanes),
        "none" if height_sets == 0 else "lanes" if height_sets > 1 and channels > 1 else "splat",
        bool(passes),
    )
    tiles = volumes * tiling.count
    tiles_per_task = max(int(_CYCLES_PER_TASK * tiles / cycles), 1)
    codes = algorithm.codes if with_winners and isinstance(algorithm, EveryTap) else np.empty(0)
    plan = Plan(
        axes=tiling.axes,
        channels=channels,
        tiles=tiles,
        tiles_per_task=tiles_per_task,
        run_pitch=tiling.run_pitch,
        row_pitch=tiling.row_pitch,
        output_steps=tiling.output_steps,
        block_rows=tiling.block_rows,
        block_span=tiling.block_span,
        block_step=tiling.block_step,
        result_step=tiling.result_step,
        result_pitch=tiling.result_pitch,
        result_plane=tiling.result_plane,
        phase_step=lanes % channels,
        height_sets=height_sets,
        always_careful=makes_nan or (window.border == "constant" and window.cval != window.cval),
        tap_count=len(program.offsets),
        pass_count=len(program.passes),
        passes=np.array(passes, INT64),
        offsets=np.concatenate(offsets, dtype=INT64),
        codes=codes.astype(code_type(work_type)),
        padding=_padding(geometry, dtype, work_type),
        run_bounds=Scratch(INT64, 2 * tiling.axes[2].runs),
        staged=Scratch(work_type, program.staged_size),
        best=Scratch(work_type, tiling.result_size),
        winner=Scratch(code_type(work_type), tiling.result_size * with_winners),
    )
    return Launch(search, variant, plan, tasks=ceil_div(tiles, tiles_per_task), cycles=cycles)
