"""`reconstruct`: the seed spreads under the mask until nothing changes. Each volume is one task."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....caches import remembered
from ....dtypes import BOOL, INT32
from ..jit.language import (
    Array,
    Value,
    Variable,
    as_long_as,
    as_value,
    constant,
    cover,
    lane_numbers,
    loop,
    select,
    stop_if_interrupted,
    when,
)
from ..jit.launch import Launch
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import target
from .levels import Level, Order
from .queue import Queue, QueuePlan
from .segments import Held, Place, Taps, Volume, VolumePlan

_MAX_VECTOR_BYTES = 32
_MAX_ROUNDS = 8
_SWEEPS_PER_TURN = 8  # a turn of the queue costs as much as this many segments of a sweep


class _FloodVariant(NamedTuple):
    lanes: int
    by_erosion: bool
    runs: tuple[bool, bool]  # whether a value spreads to the next item of its row, and to the one before


class _FloodPlan(NamedTuple):
    volume: VolumePlan
    givers: Taps
    takers: Taps
    swept: tuple[Taps, Taps]  # neighbours in rows already visited, for each direction of sweep
    queue: QueuePlan


class _Flood:
    def __init__(self, variant: _FloodVariant, plan: _FloodPlan, order: Order, volume: Volume) -> None:
        self._variant, self._plan, self._order, self._volume = variant, plan, order, volume
        self._across, self._lanes = plan.volume.across, variant.lanes

    def _pulled(self, place: Place, taps: Taps) -> tuple[Value, Level, Level]:
        """The segment's values, what its neighbours raise them to, and its ceiling. Voids block."""
        order, volume = self._order, self._volume
        own, ceiling = volume.level(place, order.bottom), volume.ceiling(place)
        start = own
        if own.value.is_float:
            start, ceiling = (
                level.replaced(own.value.is_nan(), Level(order.bottom)) for level in (own, ceiling)
            )
        if not place.is_inner:
            ceiling = ceiling._replace(value=volume.gated(place, ceiling.value, order.bottom))
        best = Held(start)
        for neighbour in volume.neighbours(place, taps):
            best.set(order.raised(best.now(), volume.level(neighbour, order.bottom)))
        return own.value, order.lowered(best.now(), ceiling), ceiling

    def sweep(self, backward: bool, changes: Variable) -> None:
        order, (depth, height, _) = self._order, self._plan.volume.shape

        def each(count: int) -> Iterator[Value]:
            for turn in loop(0, count):
                yield count - 1 - turn if backward else turn

        for z in each(depth):
            for y in each(height):
                carry = Held(self._volume.nothing())
                for column in each(self._across):
                    stop_if_interrupted()
                    for place in self._volume.places(z * height + y, z, y, column):
                        old, level, ceiling = self._pulled(place, self._plan.swept[backward])
                        if self._variant.runs[backward]:
                            level, ceiling = order.swept(level, ceiling, backward)
                            level = order.raised(level, order.lowered(carry.now(), ceiling))
                            carry.set(level.picked([0 if backward else self._lanes - 1] * self._lanes))
                        changed = order.is_above(level.value, old)
                        self._volume.write(place, level, changed)
                        changes.set(changes + select(changed.any(), 1, 0))

    def fill(self, queue: Queue) -> None:
        """With every segment that can still rise."""
        order, (depth, height, _) = self._order, self._plan.volume.shape
        for z in loop(0, depth):
            for y in loop(0, height):
                row = z * height + y
                for column in loop(0, self._across):
                    stop_if_interrupted()
                    for place in self._volume.places(row, z, y, column):
                        old, level, _ = self._pulled(place, self._plan.givers)
                        rises = order.is_above(level.value, old)
                        with when(rises.any()):
                            key = order.highest(select(rises, level.value, order.bottom))
                            queue.add(row * self._across + column, key)

    def drain(self, queue: Queue) -> None:
        order, height, segment = self._order, self._plan.volume.shape[1], Variable(0)

        def has_next() -> Value:
            segment.set(queue.take())
            return segment >= 0

        with as_long_as(has_next):
            stop_if_interrupted()
            row = segment // self._across
            for place in self._volume.places(row, row // height, row % height, segment % self._across):
                old, level, ceiling = self._pulled(place, self._plan.givers)
                with when(order.is_above(level.value, old).any()):
                    start = level
                    for backward in (False, True):
                        if self._variant.runs[backward]:
                            level = order.raised(level, order.swept(start, ceiling, backward)[0])
                    changed = order.is_above(level.value, old)
                    self._volume.write(place, level, changed)
                    self._wake(queue, place, Level(select(changed, level.value, order.bottom)))

    def _wake(self, queue: Queue, place: Place, risen: Level) -> None:
        order, volume, lanes = self._order, self._volume, self._lanes
        for taker in volume.neighbours(place, self._plan.takers):
            offered = order.lowered(risen, Level(volume.ceiling(taker).value)).value
            rises = order.is_above(offered, volume.values(taker, order.top))
            with when(rises.any()):
                key, shift = order.highest(select(rises, offered, order.bottom)), taker.x & (lanes - 1)
                # The neighbours that receive a value span two segments, unless they are right above or below.
                first, bits = taker.row * self._across + (taker.x - shift) // lanes, rises.bits() << shift
                has_first, has_second = ~(bits & ((1 << lanes) - 1)).equals(0), ~(bits >> lanes).equals(0)
                for part in loop(select(has_first, 0, 1), select(has_second, 2, 1)):
                    queue.add(first + part, key)


def _start(
    order: Order, lanes: int, size: Value, seed: Array, mask: Array, state: Array, sources: Array | None
) -> None:
    """The seed, clipped to the mask. A void's source comes after those of both."""
    for index, count in cover(size, lanes):
        stop_if_interrupted()
        low, high = (widen(array.load(index, count), order.dtype) for array in (seed, mask))
        own = None if sources is None else lane_numbers(count, sources.dtype) + index.astype(sources.dtype)
        level = order.lowered(
            Level(low, own), Level(high, None if own is None else own + size.astype(own.dtype))
        )
        if low.is_float:
            void = Level(
                constant(math.nan, order.dtype), None if own is None else (2 * size).astype(own.dtype)
            )
            level = level.replaced(low.is_nan() | high.is_nan(), void)
        state[index] = narrow(level.value, state.dtype)
        if sources is not None and level.source is not None:
            sources[index] = level.source


def _flood(
    task: Value,
    variant: _FloodVariant,
    plan: _FloodPlan,
    seed: Array,
    mask: Array,
    state: Array,
    sources: Array | None,
) -> None:
    (depth, height, width), order = plan.volume.shape, Order(compute_type(state.dtype), variant.by_erosion)
    size, segments = as_value(depth * height * width), depth * height * plan.volume.across
    seed, mask, state = (array.at(task * size) for array in (seed, mask, state))
    sources = None if sources is None else sources.at(task * size)
    _start(order, variant.lanes, size, seed, mask, state, sources)
    flood = _Flood(variant, plan, order, Volume(plan.volume, order, variant.lanes, mask, state, sources))
    rounds, changes = Variable(0), Variable(segments)
    with as_long_as(lambda: (rounds < _MAX_ROUNDS) & (changes * _SWEEPS_PER_TURN >= segments)):
        for backward in (False, True):
            changes.set(0)
            flood.sweep(backward, changes)
        rounds.set(rounds + 1)
    queue = Queue(plan.queue, order)
    flood.fill(queue)
    flood.drain(queue)


@remembered
def _launch(
    volumes: int, shape: tuple[int, ...], steps: np.ndarray, by_erosion: int, dtype: np.dtype, index: np.dtype
) -> Launch:
    lanes = min(target().vector_bytes, _MAX_VECTOR_BYTES) // compute_type(dtype).itemsize
    givers = -steps
    is_run = ~givers[:, :2].any(axis=1) & (np.abs(givers[:, 2]) == 1)
    runs = tuple(bool((givers[is_run, 2] == side).any()) for side in (-1, 1))
    is_earlier = np.sign(givers) @ (4, 2, 1) < 0
    swept = Taps.of(givers[is_earlier & ~is_run], shape), Taps.of(givers[~is_earlier & ~is_run], shape)
    volume = VolumePlan.of(shape, steps, lanes, dtype, index)
    segments = shape[0] * shape[1] * volume.across
    queue = QueuePlan.of(segments, compute_type(dtype))
    plan = _FloodPlan(volume, Taps.of(givers, shape), Taps.of(steps, shape), swept, queue)
    variant = _FloodVariant(lanes, bool(by_erosion), (runs[0], runs[1]))
    return Launch(_flood, variant, plan, tasks=volumes, cycles=volumes * segments * (200 + 20 * len(steps)))


def reconstruct(
    seed: np.ndarray,
    mask: np.ndarray,
    steps: np.ndarray,
    by_erosion: bool,
    result: np.ndarray,
    sources: np.ndarray | None = None,
) -> None:
    """The arrays are [volumes, depth, height, width], and `result` may be `seed`. NaN in either is a void.

    A value spreads by each row of `steps`. `sources` takes, for each result, the index within its volume
    of the item that it copies: among the seed's items, then the mask's, then one for every void.
    """
    if result.size:
        if result.dtype == BOOL:
            seed, mask, result = (array.view(np.uint8) for array in (seed, mask, result))
        index = INT32 if sources is None else sources.dtype
        launch = _launch(len(result), result.shape[1:], steps, int(by_erosion), result.dtype, index)
        launch(seed, mask, result, sources)
