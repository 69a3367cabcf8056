"""A tiny search of floats, or its gradient, in one kernel that needs no tables: one output at a time."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOAT32, FLOAT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from ..jit.tracing import scratch, table
from ..walking import taps_inside

# Up to this many outputs, `scatter_element` also adds in output order, so the two round alike.
_MAX_OUTPUTS = 2**12
_PLANNING_CYCLES = 10**6
_CALL_CYCLES = 40_000  # what a planned search and its scatter spend in Python
_CYCLES_PER_OUTPUT = 20
_CYCLES_PER_TAP = 4


class Wanted(Enum):
    VALUES = auto()
    INPUT_GRADIENT = auto()
    ELEMENT_GRADIENT = auto()


class _Variant(NamedTuple):
    wanted: Wanted
    minimum: bool
    propagate_nan: bool
    has_heights: bool


class _Plan(NamedTuple):
    axes: tuple[Axis, ...]
    volumes: int
    channels: int
    results: int  # items
    sets: int  # the element's channels
    heights: Array  # [taps, sets], in the order of the window
    sums: Array


class _AxisWindow(NamedTuple):
    """Where a window lies along one axis."""

    corner: Value
    first_tap: Value
    stop_tap: Value


class _Winner(NamedTuple):
    value: Value
    source: Value  # its index in the input, or -1 for none
    cell: Value  # its index in the heights


def _windows_along(axis: Axis) -> Iterator[_AxisWindow]:
    for output in kl.loop(0, axis.out):
        corner = output * axis.stride - axis.before
        first = Variable(0)
        stop = Variable(axis.taps)
        # `taps_inside` divides, so only the windows that pass an edge call it.
        with kl.when((corner < 0) | (corner + (axis.taps - 1) * axis.rate >= axis.size)):
            for bound, inside in zip((first, stop), taps_inside(axis, corner), strict=True):
                bound.set(inside)
        yield _AxisWindow(corner, first.now(), stop.now())


def _winner(
    variant: _Variant, plan: _Plan, x: Array, start: Value, column: Value, window: list[_AxisWindow]
) -> _Winner:
    """`start` is the index of this volume and channel in `x`, and `column` is their set of heights."""
    depth, height, width = plan.axes
    front, top, left = window
    best = Variable(kl.constant(math.inf if variant.minimum else -math.inf, x.dtype))
    best_source = Variable(-1)
    best_cell = Variable(0)
    for z in kl.loop(front.first_tap, front.stop_tap):
        for y in kl.loop(top.first_tap, top.stop_tap):
            row = ((front.corner + z * depth.rate) * height.size + top.corner + y * height.rate) * width.size
            for tap in kl.loop(left.first_tap, left.stop_tap):
                source = start + (row + left.corner + tap * width.rate) * plan.channels
                cell = ((z * height.taps + y) * width.taps + tap) * plan.sets + column
                value = x[source]
                if variant.has_heights:
                    value = value - plan.heights[cell] if variant.minimum else value + plan.heights[cell]
                is_better = value < best if variant.minimum else value > best
                wins = is_better | ((best_source < 0) & value.equals(best))
                if variant.propagate_nan:
                    wins = wins | (value.is_nan() & ~best.is_nan())
                if variant.has_heights:
                    wins = wins & ~plan.heights[cell].equals(-math.inf)
                for kept, new in ((best, value), (best_source, source), (best_cell, cell)):
                    kept.set(kl.select(wins, new, kept))
    return _Winner(best.now(), best_source.now(), best_cell.now())


def _winners(variant: _Variant, plan: _Plan, x: Array) -> Iterator[tuple[Value, _Winner]]:
    """Each output's index and winner, in row-major order."""
    depth, height, width = plan.axes
    output = Variable(0)
    for volume in kl.loop(0, plan.volumes):
        start = volume * depth.size * height.size * width.size * plan.channels
        first_set = volume * plan.channels % plan.sets
        for front in _windows_along(depth):
            for top in _windows_along(height):
                for left in _windows_along(width):
                    for channel in kl.loop(0, plan.channels):
                        column = kl.smaller(first_set + channel, plan.sets - 1)
                        yield (
                            output.now(),
                            _winner(variant, plan, x, start + channel, column, [front, top, left]),
                        )
                        output.set(output + 1)


def _search(task: Value, variant: _Variant, plan: _Plan, x: Array, grad: Array | None, result: Array) -> None:
    if grad is None:
        for output, winner in _winners(variant, plan, x):
            result[output] = kl.select(winner.value.is_nan(), math.nan, winner.value)
        return
    to_element = variant.wanted is Wanted.ELEMENT_GRADIENT
    sums = plan.sums if to_element else result
    for index in kl.loop(0, plan.results):
        sums[index] = 0
    for output, winner in _winners(variant, plan, x):
        with kl.when(winner.source >= 0):
            index = winner.cell if to_element else winner.source
            sums[index] = sums[index] + grad[output].astype(sums.dtype)
    if to_element:
        for index in kl.loop(0, plan.results):
            if variant.minimum:  # its element is mirrored, and subtracted
                mirrored = plan.results - (index // plan.sets + 1) * plan.sets + index % plan.sets
                result[index] = (0 - sums[mirrored]).astype(result.dtype)
            else:
                result[index] = sums[index].astype(result.dtype)


class ScalarSearch:
    """Serves a shape until its calls have cost as much as planning would, or always if no plan is faster."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.nbytes = launch.nbytes
        self._calls_left = math.inf if launch.cycles <= _CALL_CYCLES else _PLANNING_CYCLES // launch.cycles

    def is_cheaper_than_planning(self) -> bool:
        return self._calls_left > 0

    def __call__(self, x: np.ndarray, result: np.ndarray, grad: np.ndarray | None = None) -> None:
        """All the arrays have one dtype. Only a gradient needs `grad`."""
        self._calls_left -= 1
        self._launch(x, grad, result)


def scalar_search(
    dtype: np.dtype, element: np.ndarray | None, geometry: Geometry, wanted: Wanted
) -> ScalarSearch | None:
    """Prepare a search that needs no plan. Return None if it cannot serve, or planning costs less."""
    window = geometry.window
    outputs = math.prod(geometry.output_shape)
    is_ordinary = window.border == "ignore" and not (window.mixing or window.keeps_voids or window.unbatched)
    if dtype not in (FLOAT32, FLOAT64) or not is_ordinary or not 0 < outputs <= _MAX_OUTPUTS:
        return None
    cycles = outputs * (_CYCLES_PER_OUTPUT + _CYCLES_PER_TAP * geometry.taps) + math.prod(
        geometry.input_shape
    )
    if cycles > _PLANNING_CYCLES:
        return None
    shape = geometry.output_shape if wanted is Wanted.VALUES else geometry.input_shape
    heights = np.empty((0, 1), dtype)
    if element is not None:
        shape = element.shape if wanted is Wanted.ELEMENT_GRADIENT else shape
        heights = np.where(element, 0, -np.inf) if element.dtype == BOOL else element
        heights = heights.reshape(geometry.taps, -1)
        heights = np.array(heights[::-1] if window.minimum else heights, dtype, order="C")
    volumes, axes, channels = geometry.volumes
    sums = scratch(FLOAT64, heights.size)
    plan = _Plan(axes, volumes, channels, math.prod(shape), heights.shape[1], table(heights), sums)
    variant = _Variant(wanted, window.minimum, window.propagate_nan, element is not None)
    return ScalarSearch(Launch(_search, variant, plan, tasks=1, cycles=cycles))
