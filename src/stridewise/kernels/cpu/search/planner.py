"""Takes the cheapest offer of the algorithms that are worth asking.

The two algorithms that are built from other searches, `keyed` and `by_axes`, are here too.
"""

import math
from collections.abc import Hashable
from functools import partial

import numpy as np

from ....geometry.axes import UNIT_AXIS
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ....runtime.log import LOG
from ...combine import Combine
from ..allocator import allocate
from ..jit.launch import Launch, Runner, WithFallback
from . import keys, taps
from .algorithms import any_shape, box, chords, direct, every_tap, planes, pruned, rows
from .programs import count_taps
from .requests import Offer, Request
from .rows import rows_launch

# Above this many taps, a flat element is never staged and searched tap by tap for its values.
_FEW_TAPS = 64
# Below this many comparisons, finding a cleverer algorithm costs more than it saves.
_FEW_COMPARISONS = 2**12
_MAX_BOX_BYTES = 2**18
_PLANNING_CYCLES = 20_000
_STAGED_CYCLES_PER_BYTE = 0.75
# From this many taps on, a search for winners also asks `keyed`.
_KEYED_TAPS = 32
_WIDE_KEY_COST = 5  # 128-bit keys are compared one at a time


def _is_clearly_best(cycles: float, geometry: Geometry, itemsize: int) -> bool:
    """Whether the staged search could not match this, so that costing its tiles would only waste time."""
    return cycles < _PLANNING_CYCLES + _STAGED_CYCLES_PER_BYTE * itemsize * math.prod(geometry.output_shape)


def _key_request(request: Request) -> Request:
    key_type = keys.key_type(request.dtype)
    geometry = keys.key_geometry(request.geometry)
    return Request(
        geometry,
        dtype=key_type,
        work_type=key_type,
        footprint=request.footprint,
        height_sets=0,
        shared_heights=None,
        makes_nan=False,
        with_winners=False,
        keeps_type=True,
    )


def _search_keys(request: Request, geometry: Geometry, source: np.ndarray, best: np.ndarray) -> None:
    plan(*_key_request(request._replace(geometry=geometry)))(source, None, best, None)


def keyed(request: Request) -> Offer | None:
    geometry = request.geometry
    if request.height_sets or not request.with_winners or not keys.has_keys(geometry):
        return None
    search = min(offer.cycles for offer in offers(_key_request(request)))
    wide = _WIDE_KEY_COST if request.dtype.itemsize == 8 else 1
    runner = partial(keys.search_by_keys, partial(_search_keys, request), geometry)
    return Offer("keyed", wide * (search + keys.coding_cycles(geometry)), lambda: runner)


def by_axes(request: Request) -> Offer | None:
    """A box so large that its halo would crowd the outputs out of a tile goes one axis at a time."""
    geometry = request.geometry
    steps = [
        step
        for step, axis in zip(geometry.one_axis_at_a_time(), geometry.axes, strict=True)
        if axis.is_windowed
    ]
    if not request.is_flat_values or request.footprint is not None or len(steps) < 2:
        return None

    def run(x: np.ndarray, heights: None, values: np.ndarray, winners: None) -> None:
        for step in steps:
            result = values if step is steps[-1] else allocate(step.output_shape, values.dtype)
            work_type = taps.prepare(None, x.dtype, step.window, with_winners=False).work_type
            step_request = request._replace(
                geometry=step, dtype=x.dtype, work_type=work_type, keeps_type=x.dtype == values.dtype
            )
            plan(*step_request)(x, None, result, None)
            x = result

    passes = sum(2 + math.log2(step.taps) for step in steps)
    cycles = 3 * passes * math.prod(geometry.input_shape) / request.comparison.lanes
    return Offer("by_axes", cycles, lambda: run)


def offers(request: Request) -> list[Offer]:
    """Collect the offers of the algorithms that are worth costing."""
    geometry = request.geometry
    if geometry.taps * math.prod(geometry.output_shape) <= _FEW_COMPARISONS:
        return [offer for offer in (every_tap(request), direct(request)) if offer]
    _, _, channels = geometry.volumes
    is_huge = geometry.taps * channels * request.dtype.itemsize > _MAX_BOX_BYTES
    if is_huge and geometry.taps > max(geometry.tap_shape) and (offer := by_axes(request)):
        return [offer]
    in_place = rows(request)
    if in_place and _is_clearly_best(in_place.cycles, geometry, request.work_type.itemsize):
        return [in_place]
    count = count_taps(request.shape, request.mask)
    found = [offer for offer in (box(request), chords(request), pruned(request)) if offer]
    if not found or count <= _FEW_TAPS:
        found.append(every_tap(request))
    others = (in_place, direct(request), planes(request), keyed(request) if count >= _KEYED_TAPS else None)
    return found + [offer for offer in others if offer]


def _without_unit_axes(geometry: Geometry, footprint: bytes | None) -> tuple[Geometry, bytes | None]:
    """Drop the window from each axis of one item, as rows of one item are slow.

    This holds only for the values of a flat element.
    """
    border = geometry.window.border
    for index, axis in enumerate(geometry.axes):
        has_one_item = axis.size == 1 and axis.out == 1
        tap, remainder = divmod(axis.before, axis.rate)
        has_tap_on_item = remainder == 0 and 0 <= tap < axis.taps
        if has_one_item and axis.taps > 1 and has_tap_on_item and border != "constant":
            if footprint is not None:
                mask = taps.unpacked(footprint, geometry.tap_shape)
                mask = mask.take(tap, index) if border == "ignore" else np.asarray(mask.any(index))
                footprint = None if mask.all() else np.packbits(mask).tobytes()
            geometry = geometry._replace(
                axes=(*geometry.axes[:index], UNIT_AXIS, *geometry.axes[index + 1 :])
            )
    return geometry, footprint


def _cheapest(found: list[Offer]) -> Offer:
    return min(found, key=lambda offer: offer.cycles)


def _fallback(request: Request, best: Offer) -> tuple[Runner, float]:
    """The most general kernel that serves the request, to run until `best` is worth compiling."""
    offer = any_shape(request)
    if offer is None and rows(request):
        offer = box(request) or chords(request)
    if offer is None and planes(request):
        offer = direct(request)
    offer = offer or best
    LOG.debug("taking %s until %s is worth compiling", offer.algorithm, best.algorithm)
    return offer.launch(), offer.cycles


@cached
def plan(*fields: Hashable) -> Runner:
    """Choose how to run the search that the fields of a `Request` describe."""
    request = Request._make(fields)
    if request.is_flat_values and 1 in [axis.size for axis in request.geometry.axes]:
        geometry, footprint = _without_unit_axes(request.geometry, request.footprint)
        request = request._replace(geometry=geometry, footprint=footprint)
    best = _cheapest(offers(request))
    geometry = request.geometry
    LOG.debug("planned %s for a window of %s on %s", best.algorithm, geometry.tap_shape, geometry.input_shape)
    runner = best.launch()
    if not request.height_sets and isinstance(runner, Launch):
        return WithFallback(runner, partial(_fallback, request, best))
    return runner


@cached
def plan_pair(
    geometries: tuple[Geometry, Geometry], combine: Combine, footprint: bytes | None, dtype: np.dtype
) -> Launch | None:
    """Plan two steps as one kernel, or return None if two separate searches are the better way."""
    first, second = geometries
    if first.tap_shape != second.tap_shape or first.taps * math.prod(first.output_shape) <= _FEW_COMPARISONS:
        return None
    if any(axis.size == 1 and axis.taps > 1 for axis in first.axes):  # each step alone can drop that axis
        return None
    launch = rows_launch(geometries, combine, footprint, dtype)
    return launch if launch and _is_clearly_best(launch.cycles / 2, first, dtype.itemsize) else None
