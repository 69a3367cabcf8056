"""One kernel for the values of every flat window at a stride of 1, on every shape.

It serves small arrays, for which planning would cost more than the work, and it is the fallback for the
faster kernels until they are worth compiling. So as little as possible is compiled in: it reads the sizes
from its array, and the direction, the border and the window from its plan. A tile is staged as ordinals, and
a program's passes then run over it as one flat row.
"""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS, INT64, overshoot
from ....geometry.axes import UNIT_AXIS, Axis
from ....geometry.bounds import EXACT_SIZE
from ....geometry.windows import Window
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import Launch
from ..jit.target import lanes_of
from ..jit.tracing import table
from .ordinals import Ordering, Ordinals, Staging, Tile, ordering_of, ordinal_type, plan_staging, staged_tiles
from .programs import Box, Chords, EveryTap, Pass, chord_direction, count_taps
from .tiling import Tiling, halved_tile

_VECTORS = 8  # that a pass compares at once
_LISTED_TAPS = 16  # chords save nothing for a footprint with no more than these
_CYCLES_PER_TASK = 100_000


class _Variant(NamedTuple):
    ordinal_type: np.dtype
    is_float: bool


class _Plan(NamedTuple):
    staging: Staging
    ordering: Ordering
    pass_words: int
    passes: Array  # target, length, and the start and stop of its offsets
    offsets: Array


def _run_passes(plan: _Plan, tile: Tile) -> None:
    """Run the passes. Each is planned for a whole tile, and stops early in a partial one."""
    staged = plan.staging.staged
    lanes = lanes_of(staged.dtype.itemsize)
    unused = sum(
        (axis.tile - side) * axis.pitch for axis, side in zip(plan.staging.axes, tile.extent, strict=True)
    )
    for word in kl.loop(0, plan.pass_words, 4):
        kl.stop_if_interrupted()
        target, length, start, stop = (plan.passes[word + field] for field in range(4))
        for index in kl.loop(0, length - unused, _VECTORS * lanes):
            block = staged.at(index)
            bests = [Variable(tile.ordinals.worst.splat(lanes)) for _ in range(_VECTORS)]
            for tap in kl.loop(start, stop):
                shifted = block.at(plan.offsets[tap])
                for number, best in enumerate(bests):
                    best.set(kl.larger(shifted.load(number * lanes, lanes), best))
            for number, best in enumerate(bests):
                block.at(target)[number * lanes] = best


def _search(task: Value, variant: _Variant, plan: _Plan, x: Argument, values: Argument) -> None:
    ordinals = Ordinals(variant.ordinal_type, variant.is_float, plan.ordering)
    for tile in staged_tiles(task, plan.staging, ordinals, x):
        _run_passes(plan, tile)
        tile.store(values)


def _method(axes: tuple[Axis, ...], footprint: np.ndarray | None) -> Box | Chords | EveryTap:
    shape = tuple(axis.taps for axis in axes)
    if footprint is None:
        return Box(shape, (1, 1, 1))
    footprint = footprint.reshape(shape)
    direction = chord_direction(footprint, axes) if count_taps(shape, footprint) > _LISTED_TAPS else None
    return EveryTap(shape, footprint, 1) if direction is None else Chords(footprint, direction)


def _is_served(axes: tuple[Axis, ...], window: Window, dtype: np.dtype) -> bool:
    keeps_shape = all(
        axis.stride == 1 and axis.out == axis.size and 0 <= axis.before < axis.span for axis in axes
    )
    has_one_border = isinstance(window.border, str) and not overshoot(window.cval, dtype)
    has_at_most_three_axes = all(axis.taps == 1 for axis in axes[:-3])
    return keeps_shape and has_one_border and has_at_most_three_axes and dtype.itemsize <= 8


def any_shape_launch(
    axes: tuple[Axis, ...], window: Window, footprint: np.ndarray | None, dtype: np.dtype
) -> Launch | None:
    """Plan a launch on `x` and `values`, or return None if it cannot serve them. `axes` has all their axes.

    The launch also serves arrays of other sizes. Only a last axis that is taken as channels is fixed.
    """
    items = math.prod(axis.size for axis in axes)
    has_channels = len(axes) > 1 and not axes[-1].is_windowed and axes[-1].size <= EXACT_SIZE
    channels = axes[-1].size if has_channels else 1
    axes = axes[:-1] if has_channels else axes
    if not _is_served(axes, window, dtype):
        return None
    axes = (UNIT_AXIS, UNIT_AXIS, *axes)[-3:]
    if (tile := halved_tile(axes, channels * dtype.itemsize)) is None:
        return None
    lanes = lanes_of(dtype.itemsize)
    method = _method(axes, footprint)
    tiling = Tiling(axes, tile, channels, dtype.itemsize, lanes, unsplit=(True, True, True))
    program = method.program(tiling)
    last_output = sum((side - 1) * step for side, step in zip(tile, tiling.output_steps, strict=True))
    passes = [*program.passes, Pass(0, last_output + channels, program.offsets.tolist())]
    words: list[int] = []
    offsets: list[int] = []
    for step in passes:
        words += [step.target, step.length, len(offsets), len(offsets) + len(step.offsets)]
        offsets += step.offsets
    vectors = items / lanes * tiling.staged_size / (math.prod(tile) * channels)
    cycles = vectors * (6 + len(offsets) + len(passes))
    tasks = max(int(cycles // _CYCLES_PER_TASK), 1)
    staging = plan_staging(
        axes,
        tile,
        tiling.output_steps,
        window,
        dtype,
        channels=channels if has_channels else None,
        items=program.staged_size,
        tasks=tasks,
    )
    plan = _Plan(
        staging,
        ordering_of(dtype, minimum=window.minimum, propagate_nan=window.propagate_nan),
        pass_words=len(words),
        passes=table(np.array(words, INT64)),
        offsets=table(np.array(offsets, INT64)),
    )
    variant = _Variant(ordinal_type(dtype), dtype in FLOATS)
    return Launch(_search, variant, plan, tasks=tasks, cycles=cycles, dtypes=(variant.ordinal_type,) * 2)
