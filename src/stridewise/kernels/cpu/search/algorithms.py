"""The search algorithms. Each says what it would cost for a request, or None if it cannot serve it."""

from functools import partial

import numpy as np

from ....common.dtypes import FLOATS, INT128
from ....geometry.axes import unwindowed
from ...combine import Combine
from ..jit.launch import Runner
from .any_shape import any_shape_launch
from .direct import direct_cycles, direct_launch
from .planes import planes_launch
from .programs import Box, Chords, EveryTap, chord_direction, count_taps
from .pruning import Pruned
from .requests import Offer, Request
from .rows import rows_launch
from .staged import staged_launch
from .tiling import choose_tiling, fitting_lanes


def _staged(name: str, request: Request, method: EveryTap | Box | Chords | Pruned) -> Offer:
    geometry, comparison = request.geometry, request.comparison
    volumes, axes, channels = geometry.volumes
    tiling, cycles = choose_tiling(
        axes, volumes, channels, request.work_type.itemsize, comparison.lanes, method.effort
    )

    def make_launch() -> Runner:
        program = method.program(tiling)
        heights = request.height_sets
        return staged_launch(geometry, comparison, tiling, program, heights, request.makes_nan, cycles)

    return Offer(name, cycles, make_launch)


def every_tap(request: Request) -> Offer:
    request.geometry.check_searchable()
    return _staged("every_tap", request, EveryTap(request.shape, request.mask, request.cycles_per_tap))


def box(request: Request) -> Offer | None:
    if not request.is_flat_values or request.footprint is not None:
        return None
    return _staged("box", request, Box(request.shape, tuple(axis.stride for axis in request.axes)))


def chords(request: Request) -> Offer | None:
    if not request.is_flat_values or (mask := request.mask) is None:
        return None
    direction = chord_direction(mask, request.axes)
    return None if direction is None else _staged("chords", request, Chords(mask, direction))


def direct(request: Request) -> Offer | None:
    geometry, comparison = request.geometry, request.comparison
    if request.height_sets or geometry.window.border != "ignore":
        return None
    _, _, channels = geometry.volumes
    comparison = comparison._replace(lanes=fitting_lanes(channels, comparison.lanes))
    per_output = request.cycles_per_tap * count_taps(request.shape, request.mask)
    cycles = direct_cycles(geometry, comparison.lanes, per_output)
    return Offer("direct", cycles, partial(direct_launch, geometry, comparison, request.mask, cycles))


def planes(request: Request) -> Offer | None:
    if request.height_sets or request.footprint is not None or not request.keeps_type:
        return None
    launch = planes_launch(request.geometry, request.comparison, request.with_winners)
    return None if launch is None else Offer("planes", launch.cycles, lambda: launch)


def pruned(request: Request) -> Offer | None:
    is_dense = all(axis.stride == 1 and axis.rate == 1 for axis in request.geometry.axes)
    if request.shared_heights is None or request.makes_nan or request.work_type == INT128 or not is_dense:
        return None
    request.geometry.check_searchable()
    heights = np.frombuffer(request.shared_heights, request.work_type)
    return _staged("pruned", request, Pruned(request.shape, request.mask, heights))


def rows(request: Request) -> Offer | None:
    # A `cval` can lie beyond the image's type.
    is_widened = request.work_type.itemsize > request.dtype.itemsize and request.dtype not in FLOATS
    if not request.is_flat_values or not request.keeps_type or is_widened:
        return None
    launch = rows_launch((request.geometry,), Combine.LAST, request.footprint, request.dtype)
    return None if launch is None else Offer("rows", launch.cycles, lambda: launch)


def any_shape(request: Request) -> Offer | None:
    if not request.is_flat_values or not request.keeps_type:
        return None
    volumes, axes, channels = request.geometry.volumes
    all_axes = (unwindowed(volumes), *axes, *([unwindowed(channels)] if channels > 1 else []))
    launch = any_shape_launch(all_axes, request.geometry.window, request.mask, request.dtype)
    if launch is None:
        return None
    shape = tuple(axis.size for axis in all_axes)

    def run(x: np.ndarray, heights: None, values: np.ndarray, winners: None) -> None:
        launch(x.reshape(shape), values)

    return Offer("any_shape", launch.cycles, lambda: run)
