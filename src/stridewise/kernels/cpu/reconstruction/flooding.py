"""`reconstruct`: the seed spreads under the mask until nothing changes. Each volume is one task."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT32
from ....geometry.bounds import extent_of
from ....runtime.caches import memoised
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import Launch, Runner, WithFallback, ceil_div
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import target
from .order import Level, Order
from .queue import Queue, QueuePlan
from .segments import Held, Place, Taps, Volume, VolumePlan

_MAX_VECTOR_BYTES = 32
_MAX_ROUNDS = 8
_LEAN_COST = 3
_SWEEPS_PER_TURN = 8  # a turn of the queue costs as much as this many segments of a sweep


class _FloodVariant(NamedTuple):
    lanes: int
    by_erosion: bool
    runs: tuple[bool, bool]  # whether a value spreads to the next item of its row, and to the one before
    # Only the queue, and only its code for edges. That is slower to run, and much quicker to compile.
    is_lean: bool = False

    def runs_along(self, backward: bool) -> bool:
        return self.runs[1 if backward else 0]


class _FloodPlan(NamedTuple):
    tasks: int
    volume: VolumePlan
    givers: Taps
    takers: Taps
    swept: tuple[Taps, Taps]  # neighbours in rows already visited, for each direction of sweep
    queue: QueuePlan


class _Flood:
    def __init__(self, variant: _FloodVariant, plan: _FloodPlan, order: Order, volume: Volume) -> None:
        self._variant = variant
        self._plan = plan
        self._order = order
        self._volume = volume
        self._across = volume.across
        self._lanes = variant.lanes

    def _pulled(self, place: Place, taps: Taps) -> tuple[Value, Level, Level]:
        """The segment's values, what its neighbours raise them to, and its ceiling. Voids block."""
        order, volume = self._order, self._volume
        own = volume.level(place, order.bottom)
        ceiling = volume.ceiling(place)
        start = own
        if own.value.is_float:
            is_void = own.value.is_nan()
            start = own.replaced(is_void, Level(order.bottom))
            ceiling = ceiling.replaced(is_void, Level(order.bottom))
        if not place.is_inner:
            ceiling = ceiling._replace(value=volume.gated(place, ceiling.value, order.bottom))
        best = Held(start)
        for neighbour in volume.neighbours(place, taps):
            best.set(order.raised(best.now(), volume.level(neighbour, order.bottom)))
        return own.value, order.lowered(best.now(), ceiling), ceiling

    def sweep_while_it_pays(self, segments: Value) -> None:
        rounds = Variable(0)
        changes = Variable(segments)
        with kl.as_long_as(lambda: (rounds < _MAX_ROUNDS) & (changes * _SWEEPS_PER_TURN >= segments)):
            for backward in (False, True):
                changes.set(0)
                self._sweep(backward, changes)
            rounds.set(rounds + 1)

    def _places(self, row: Value, z: Value, y: Value, column: Value) -> Iterable[Place]:
        if self._variant.is_lean:
            return [self._volume.place(row, z, y, column, is_inner=False)]
        return self._volume.places(row, z, y, column)

    def _sweep(self, backward: bool, changes: Variable) -> None:
        order = self._order
        depth, height, _ = self._volume.shape

        def each(count: Value) -> Iterator[Value]:
            for turn in kl.loop(0, count):
                yield count - 1 - turn if backward else turn

        for z in each(depth):
            for y in each(height):
                carry = Held(self._volume.nothing())
                for column in each(self._across):
                    kl.stop_if_interrupted()
                    for place in self._places(z * height + y, z, y, column):
                        old, level, ceiling = self._pulled(place, self._plan.swept[1 if backward else 0])
                        if self._variant.runs_along(backward):
                            level, ceiling = order.swept(level, ceiling, backward)
                            level = order.raised(level, order.lowered(carry.now(), ceiling))
                            carry.set(level.picked([0 if backward else self._lanes - 1] * self._lanes))
                        changed = order.is_above(level.value, old)
                        self._volume.write(place, level, changed)
                        changes.set(changes + kl.select(changed.any(), 1, 0))

    def fill(self, queue: Queue) -> None:
        """Fill the queue with every segment that can still rise."""
        order = self._order
        depth, height, _ = self._volume.shape
        for z in kl.loop(0, depth):
            for y in kl.loop(0, height):
                row = z * height + y
                for column in kl.loop(0, self._across):
                    kl.stop_if_interrupted()
                    for place in self._places(row, z, y, column):
                        old, level, _ = self._pulled(place, self._plan.givers)
                        rises = order.is_above(level.value, old)
                        with kl.when(rises.any()):
                            key = order.highest(kl.select(rises, level.value, order.bottom))
                            queue.add(row * self._across + column, key)

    def drain(self, queue: Queue) -> None:
        order = self._order
        height = self._volume.shape[1]
        segment = Variable(0)

        def has_next() -> Value:
            segment.set(queue.take())
            return segment >= 0

        with kl.as_long_as(has_next):
            kl.stop_if_interrupted()
            row = segment // self._across
            for place in self._places(row, row // height, row % height, segment % self._across):
                old, level, ceiling = self._pulled(place, self._plan.givers)
                with kl.when(order.is_above(level.value, old).any()):
                    start = level
                    for backward in (False, True):
                        if self._variant.runs_along(backward):
                            level = order.raised(level, order.swept(start, ceiling, backward)[0])
                    changed = order.is_above(level.value, old)
                    self._volume.write(place, level, changed)
                    self._wake(queue, place, Level(kl.select(changed, level.value, order.bottom)))

    def _wake(self, queue: Queue, place: Place, risen: Level) -> None:
        order = self._order
        volume = self._volume
        lanes = self._lanes
        for taker in volume.neighbours(place, self._plan.takers):
            offered = order.lowered(risen, Level(volume.ceiling(taker).value)).value
            rises = order.is_above(offered, volume.values(taker, order.top))
            with kl.when(rises.any()):
                key = order.highest(kl.select(rises, offered, order.bottom))
                shift = taker.x & (lanes - 1)
                # The neighbours that receive a value span two segments, unless they are right above or below.
                first = taker.row * self._across + (taker.x - shift) // lanes
                bits = rises.bits() << shift
                has_first = ~(bits & ((1 << lanes) - 1)).equals(0)
                has_second = ~(bits >> lanes).equals(0)
                for part in kl.loop(kl.select(has_first, 0, 1), kl.select(has_second, 2, 1)):
                    queue.add(first + part, key)


def _start(
    order: Order, lanes: int, size: Value, seed: Array, mask: Array, state: Array, sources: Array | None
) -> None:
    """The seed, clipped to the mask. A void's source comes after those of both."""
    for index, count in kl.cover(size, lanes):
        kl.stop_if_interrupted()
        low, high = (widen(array.load(index, count), order.dtype) for array in (seed, mask))
        own = None if sources is None else kl.lane_numbers(count, sources.dtype) + index.astype(sources.dtype)
        level = order.lowered(
            Level(low, own), Level(high, None if own is None else own + size.astype(own.dtype))
        )
        if low.is_float:
            void = Level(
                kl.constant(math.nan, order.dtype), None if own is None else (2 * size).astype(own.dtype)
            )
            level = level.replaced(low.is_nan() | high.is_nan(), void)
        state[index] = narrow(level.value, state.dtype)
        if sources is not None and level.source is not None:
            sources[index] = level.source


def _flood_volume(
    variant: _FloodVariant,
    plan: _FloodPlan,
    shape: list[Value],
    seed: Array,
    mask: Array,
    state: Array,
    sources: Array | None,
) -> None:
    depth, height, width = shape
    order = Order(compute_type(state.dtype), variant.by_erosion)
    _start(order, variant.lanes, depth * height * width, seed, mask, state, sources)
    volume = Volume(plan.volume, shape, order, variant.lanes, mask, state, sources)
    flood = _Flood(variant, plan, order, volume)
    segments = depth * height * volume.across
    if not variant.is_lean:
        flood.sweep_while_it_pays(segments)
    queue = Queue(plan.queue, segments, order)
    flood.fill(queue)
    flood.drain(queue)


def _flood(
    task: Value,
    variant: _FloodVariant,
    plan: _FloodPlan,
    seed: Array,
    mask: Array,
    state: Argument,
    sources: Array | None,
) -> None:
    first_axis = state.rank - plan.volume.rank
    axes = [state.rank - back for back in (3, 2, 1)]
    shape = [state.items(kl.larger(axis, first_axis), axis + 1) for axis in axes]
    for taps in (plan.givers, plan.takers, *plan.swept):
        taps.lay_out(shape[1], shape[2])
    for volume in kl.loop(task, state.items(0, first_axis), plan.tasks):
        start = volume * shape[0] * shape[1] * shape[2]
        own_sources = None if sources is None else sources.at(start)
        _flood_volume(variant, plan, shape, seed.at(start), mask.at(start), state.at(start), own_sources)


@memoised
def reconstruction_launch(
    steps: np.ndarray,
    *,
    shape: tuple[int, ...],
    rank: int,
    by_erosion: bool,
    dtype: np.dtype,
    index: np.dtype | None = None,
) -> Runner:
    """A launch for nonempty arrays within `shape`, whose last `rank` axes are a volume.

    It is called on `seed`, `mask`, `result` (which may be `seed`) and `sources`. NaN in the first two is a
    void. A value spreads by each row of `steps`, which is [steps, 3]. `sources` is None unless it has the
    dtype `index`. It then takes, for each result, the index within its volume of the item that it copies:
    among the seed's items, then the mask's, then one for every void.
    """
    lanes = min(target().vector_bytes, _MAX_VECTOR_BYTES) // compute_type(dtype).itemsize
    givers = -steps
    is_run = ~givers[:, :2].any(axis=1) & (np.abs(givers[:, 2]) == 1)
    runs = tuple(bool((givers[is_run, 2] == side).any()) for side in (-1, 1))
    is_earlier = np.sign(givers) @ (4, 2, 1) < 0
    swept = Taps.of(givers[is_earlier & ~is_run]), Taps.of(givers[~is_earlier & ~is_run])
    volumes = math.prod(shape[: len(shape) - rank])
    *outer, width = shape[len(shape) - rank :] or (1,)
    segments = math.prod(outer) * ceil_div(width, lanes)
    volume = VolumePlan.of(rank, steps, lanes, dtype, INT32 if index is None else index)
    queue = QueuePlan.of(segments, compute_type(dtype))
    plan = _FloodPlan(volumes, volume, Taps.of(givers), Taps.of(steps), swept, queue)
    variant = _FloodVariant(lanes, by_erosion, (runs[0], runs[1]))
    cycles = volumes * segments * (200 + 20 * len(steps))
    launch = Launch(_flood, variant, plan, tasks=volumes, cycles=cycles)
    if index is not None:  # among equal sources, the order of the work chooses
        return launch
    lean = Launch(_flood, variant._replace(is_lean=True), plan, tasks=volumes, cycles=_LEAN_COST * cycles)
    return WithFallback(launch, lambda: (lean, lean.cycles))


def reconstruct(
    seed: np.ndarray,
    mask: np.ndarray,
    steps: np.ndarray,
    by_erosion: bool,
    result: np.ndarray,
    sources: np.ndarray | None = None,
) -> None:
    """Run `reconstruction_launch` on arrays that are [volumes, depth, height, width]."""
    if result.size:
        bounds, _ = extent_of(result.shape)
        index = None if sources is None else sources.dtype
        launch = reconstruction_launch(
            steps, shape=bounds, rank=3, by_erosion=by_erosion, dtype=result.dtype, index=index
        )
        launch(seed, mask, result, sources)
