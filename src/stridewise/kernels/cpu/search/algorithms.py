"""The search algorithms. Each says what it would cost for a request, and the cheapest is launched."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from ....caches import cached
from ....dtypes import FLOATS, INT128
from ....geometry.axes import UNIT_AXIS
from ....geometry.windows import Geometry
from ...combine import Combine
from ..allocator import allocate
from ..jit.target import lanes_of
from . import keys, taps
from .block import Comparison
from .direct import direct_cycles, direct_launch
from .programs import Box, Chords, EveryTap, chord_direction, count_taps
from .pruning import Pruned
from .rows import rows_launch
from .staged import staged_launch
from .tiling import choose_tiling, fitting_lanes

# Above this many taps, a flat element is never staged and searched tap by tap for its values.
_FEW_TAPS = 64
# Below this many comparisons, finding a cleverer algorithm costs more than it saves.
FEW_COMPARISONS = 2**12
_MAX_BOX_BYTES = 2**18
_PLANNING_CYCLES = 20_000
_STAGED_CYCLES_PER_BYTE = 0.75
# From these many taps on, it pays to cost keys for winners, and to prune heights.
_KEYED_TAPS = 32
PRUNED_TAPS = 400

_WIDE_KEY_COST = 5  # 128-bit keys are compared one at a time

# Takes the input, the table of heights, and the values and winners to fill.
Runner = Callable[..., None]


class Request(NamedTuple):
    """All that a plan depends on."""

    geometry: Geometry
    dtype: np.dtype
    work_type: np.dtype
    footprint: bytes | None
    height_sets: int  # 0 for a flat element
    shared_heights: bytes | None  # of a large element whose channels all have the same
    makes_nan: bool
    with_winners: bool
    keeps_type: bool  # the values, if any, have the type of the input

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.taps for axis in self.geometry.volumes[1]])

    @property
    def mask(self) -> np.ndarray | None:
        return None if self.footprint is None else taps.unpacked(self.footprint, self.shape)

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
    launch: Callable[[], Runner]


Algorithm = Callable[[Request], Offer | None]  # None if it cannot serve the request


def _staged(request: Request, method: EveryTap | Box | Chords | Pruned) -> Offer:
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
    if not request.is_flat_values or (mask := request.mask) is None:
        return None
    direction = chord_direction(mask, request.geometry.volumes[1])
    return None if direction is None else _staged(request, Chords(mask, direction))


def direct(request: Request) -> Offer | None:
    geometry, comparison = request.geometry, request.comparison
    if request.height_sets or geometry.window.border != "ignore":
        return None
    comparison = comparison._replace(lanes=fitting_lanes(geometry.volumes[2], comparison.lanes))
    per_output = request.cycles_per_tap * count_taps(request.shape, request.mask)
    cycles = direct_cycles(geometry, comparison.lanes, per_output)
    return Offer(cycles, partial(direct_launch, geometry, comparison, request.mask, cycles))


def pruned(request: Request) -> Offer | None:
    is_dense = all(axis.stride == axis.rate == 1 for axis in request.geometry.axes)
    if request.shared_heights is None or request.makes_nan or request.work_type == INT128 or not is_dense:
        return None
    request.geometry.check_searchable()
    return _staged(
        request, Pruned(request.shape, request.mask, np.frombuffer(request.shared_heights, request.work_type))
    )


def rows(request: Request) -> Offer | None:
    # A `cval` can lie beyond the image's type.
    is_widened = request.work_type.itemsize > request.dtype.itemsize and request.dtype not in FLOATS
    if not request.is_flat_values or not request.keeps_type or is_widened:
        return None
    launch = rows_launch((request.geometry,), Combine.LAST, request.footprint, request.dtype)
    return None if launch is None else Offer(launch.cycles, lambda: launch)


def is_clearly_best(cycles: float, geometry: Geometry, itemsize: int) -> bool:
    """Whether the staged search could not match this, so that costing its tiles would only waste time."""
    return cycles < _PLANNING_CYCLES + _STAGED_CYCLES_PER_BYTE * itemsize * math.prod(geometry.output_shape)


def _key_request(request: Request) -> Request:
    key_type = keys.key_type(request.dtype)
    geometry = keys.key_geometry(request.geometry)
    return Request(geometry, key_type, key_type, request.footprint, 0, None, False, False, True)


def _search_keys(request: Request, geometry: Geometry, source: np.ndarray, best: np.ndarray) -> None:
    plan(*_key_request(request._replace(geometry=geometry)))(source, None, best, None)


def keyed(request: Request) -> Offer | None:
    geometry = request.geometry
    if request.height_sets or not request.with_winners or not keys.has_keys(geometry):
        return None
    search = min(offer.cycles for offer in offers(_key_request(request)))
    wide = _WIDE_KEY_COST if request.dtype.itemsize == 8 else 1
    runner = partial(keys.search_by_keys, partial(_search_keys, request), geometry)
    return Offer(wide * (search + keys.coding_cycles(geometry)), lambda: runner)


def by_axes(request: Request) -> Offer | None:
    """A box so large that its halo would crowd the outputs out of a tile goes one axis at a time."""
    geometry = request.geometry
    steps = [step for step, axis in zip(geometry.one_axis_at_a_time(), geometry.axes) if axis.is_windowed]
    if not request.is_flat_values or request.footprint is not None or len(steps) < 2:
        return None

    def run(x: np.ndarray, heights: None, values: np.ndarray, winners: None) -> None:
        for step in steps:
            result = values if step is steps[-1] else allocate(step.output_shape, values.dtype)
            work_type = taps.prepare(None, x.dtype, step.window, False).work_type
            own = request._replace(
                geometry=step, dtype=x.dtype, work_type=work_type, keeps_type=x.dtype == values.dtype
            )
            plan(*own)(x, None, result, None)
            x = result

    passes = sum(2 + math.log2(step.taps) for step in steps)
    return Offer(3 * passes * math.prod(geometry.input_shape) / request.comparison.lanes, lambda: run)


def offers(request: Request) -> list[Offer]:
    """From the algorithms that are worth costing."""
    geometry = request.geometry
    if geometry.taps * math.prod(geometry.output_shape) <= FEW_COMPARISONS:
        return [offer for offer in (every_tap(request), direct(request)) if offer]
    window_bytes = geometry.taps * geometry.volumes[2] * request.dtype.itemsize
    if (
        window_bytes > _MAX_BOX_BYTES
        and geometry.taps > max(geometry.tap_shape)
        and (offer := by_axes(request))
    ):
        return [offer]
    in_place = rows(request)
    if in_place and is_clearly_best(in_place.cycles, geometry, request.work_type.itemsize):
        return [in_place]
    count = count_taps(request.shape, request.mask)
    found = [offer for offer in (box(request), chords(request), pruned(request)) if offer]
    if not found or count <= _FEW_TAPS:
        found.append(every_tap(request))
    others = (in_place, direct(request), keyed(request) if count >= _KEYED_TAPS else None)
    return found + [offer for offer in others if offer]


def without_unit_axes(geometry: Geometry, footprint: bytes | None) -> tuple[Geometry, bytes | None]:
    """For a flat element's values: an axis of one item needs no window, and rows of one item are slow."""
    border = geometry.window.border
    for index, axis in enumerate(geometry.axes):
        own, between = divmod(axis.before, axis.rate)
        if (
            axis.size == axis.out == 1 < axis.taps
            and border != "constant"
            and not between
            and 0 <= own < axis.taps
        ):
            if footprint is not None:
                mask = taps.unpacked(footprint, geometry.tap_shape)
                mask = mask.take(own, index) if border == "ignore" else np.asarray(mask.any(index))
                footprint = None if mask.all() else np.packbits(mask).tobytes()
            geometry = geometry._replace(
                axes=(*geometry.axes[:index], UNIT_AXIS, *geometry.axes[index + 1 :])
            )
    return geometry, footprint


@cached
def plan(*fields: Hashable) -> Runner:
    """For the fields of a `Request`."""
    request = Request._make(fields)
    if request.is_flat_values and 1 in [axis.size for axis in request.geometry.axes]:
        geometry, footprint = without_unit_axes(request.geometry, request.footprint)
        request = request._replace(geometry=geometry, footprint=footprint)
    return min(offers(request), key=lambda offer: offer.cycles).launch()
