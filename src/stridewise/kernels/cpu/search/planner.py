"""`window_max`: costs the algorithms that can serve a search, and launches the cheapest."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from ....dtypes import FLOATS
from ....geometry.windows import Geometry
from ....memory import allocate, cached
from ..jit.launch import Launch
from ..jit.target import lanes_of
from . import taps
from .block import Comparison
from .direct import direct_cycles, direct_launch
from .programs import Box, Chords, EveryTap, count_taps
from .staged import staged_launch
from .tiling import choose_tiling, fitting_lanes

# Past this size, a box's halo would crowd the outputs out of a tile.
_MAX_BOX_BYTES = 2**18
# Above this many taps, a flat element is never staged and searched tap by tap for its values.
_FEW_TAPS = 64
# Below this many comparisons, finding a cleverer algorithm costs more than it saves.
_FEW_COMPARISONS = 2**12


class Request(NamedTuple):
    """All that a plan depends on."""

    geometry: Geometry
    dtype: np.dtype
    work_type: np.dtype
    footprint: bytes | None
    height_sets: int  # 0 for a flat element
    makes_nan: bool
    with_winners: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.taps for axis in self.geometry.volumes[1]])

    @property
    def mask(self) -> np.ndarray | None:
        return None if self.footprint is None else np.frombuffer(self.footprint, bool).reshape(self.shape)

    @property
    def is_flat_values(self) -> bool:
        return self.height_sets == 0 and not self.with_winners

    @property
    def cycles_per_tap(self) -> float:
        return 1.6 if self.with_winners else 0.8

    @property
    def comparison(self) -> Comparison:
        window, lanes = self.geometry.window, lanes_of(self.work_type.itemsize)
        propagate = window.propagate_nan and self.dtype in FLOATS
        return Comparison(self.dtype, self.work_type, lanes, window.minimum, propagate)


class Offer(NamedTuple):
    cycles: float
    launch: Callable[[], Launch]


Algorithm = Callable[[Request], Offer | None]  # None if it cannot serve the request


def _staged(request: Request, method: EveryTap | Box | Chords) -> Offer:
    geometry, comparison = request.geometry, request.comparison
    volumes, axes, channels = geometry.volumes
    tiling, cycles = choose_tiling(
        axes, volumes, channels, request.work_type.itemsize, comparison.lanes, method.effort
    )
    return Offer(
        cycles,
        lambda: staged_launch(
            geometry,
            comparison,
            tiling,
            method.program(tiling),
            request.height_sets,
            request.makes_nan,
            cycles,
        ),
    )


def every_tap(request: Request) -> Offer:
    request.geometry.check_searchable()
    return _staged(request, EveryTap(request.shape, request.mask, request.cycles_per_tap))


def box(request: Request) -> Offer | None:
    if not request.is_flat_values or request.footprint is not None:
        return None
    return _staged(request, Box(request.shape, tuple(axis.stride for axis in request.geometry.volumes[1])))


def chords(request: Request) -> Offer | None:
    row, mask = request.geometry.volumes[1][2], request.mask
    if not request.is_flat_values or mask is None or not row.stride == row.rate == 1:
        return None
    return _staged(request, Chords(mask))


def direct(request: Request) -> Offer | None:
    geometry, comparison = request.geometry, request.comparison
    if request.height_sets or geometry.window.border != "ignore":
        return None
    comparison = comparison._replace(lanes=fitting_lanes(geometry.volumes[2], comparison.lanes))
    per_output = request.cycles_per_tap * count_taps(request.shape, request.mask)
    cycles = direct_cycles(geometry, comparison.lanes, per_output)
    return Offer(cycles, partial(direct_launch, geometry, comparison, request.mask, cycles))


def offers(request: Request) -> list[Offer]:
    """From the algorithms that are worth costing."""
    geometry = request.geometry
    is_small = geometry.taps * math.prod(geometry.output_shape) <= _FEW_COMPARISONS
    found = [] if is_small else [offer for offer in (box(request), chords(request)) if offer]
    if not found or count_taps(request.shape, request.mask) <= _FEW_TAPS:
        found.append(every_tap(request))
    return found + [offer for offer in [direct(request)] if offer]


@cached
def _plan(*request: Hashable) -> Launch:
    return min(offers(Request._make(request)), key=lambda offer: offer.cycles).launch()


def _is_huge_box(geometry: Geometry, itemsize: int) -> bool:
    taps = geometry.taps
    return (
        taps > 64
        and taps * geometry.volumes[2] * itemsize > _MAX_BOX_BYTES
        and taps > max(geometry.tap_shape)
    )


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
    window, with_winners = geometry.window, winners is not None
    if element is not None:
        element = element.reshape(geometry.taps, -1)
    work_type, footprint, heights, makes_nan = taps.prepare(element, x.dtype, window, with_winners)
    if heights is None and footprint is None and not with_winners and _is_huge_box(geometry, x.itemsize):
        assert values is not None
        steps = zip(geometry.one_axis_at_a_time(), geometry.axes)
        *firsts, last = [step for step, axis in steps if axis.is_windowed]
        for step in firsts:
            source, x = x, allocate(step.output_shape, values.dtype)
            window_max(source, None, step, x)
        return window_max(x, None, last, values)
    sets = 0 if heights is None else len(heights)
    launch = _plan(geometry, x.dtype, work_type, footprint, sets, makes_nan, with_winners)
    if heights is not None:
        heights = taps.height_table(heights, sets > 1 and not window.channels_first)
    launch(x, heights, values, winners)
