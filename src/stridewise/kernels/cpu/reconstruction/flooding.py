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
from .segments import LevelVariable, Position, Taps, Volume, VolumePlan

_MAX_VECTOR_BYTES = 32
_MAX_ROUNDS = 8
_FALLBACK_COST = 3  # as a multiple of the full kernel's
_SWEEPS_PER_POP = 8  # a segment taken from the queue costs as much as this many in a sweep


class _FloodVariant(NamedTuple):
    lanes: int
    by_erosion: bool
    runs: tuple[bool, bool]  # whether a value spreads to the next item of its row, and to the one before
    # The fallback has no sweeps, and treats every segment as an edge: slower to run, much quicker to compile.
    is_fallback: bool = False

    def runs_along(self, backward: bool) -> bool:
        return self.runs[1 if backward else 0]


class _FloodPlan(NamedTuple):
    tasks: int
    volume: VolumePlan
    givers: Taps  # the neighbours that an item receives values from
    takers: Taps  # those that it passes values to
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

    def _pulled(self, position: Position, taps: Taps) -> tuple[Value, Level, Level]:
        """The segment's values, what its neighbours raise them to, and its ceiling. Voids block."""
        order, volume = self._order, self._volume
        current = volume.level(position, order.bottom)
        ceiling = volume.ceiling(position)
        start = current
        if current.value.is_float:
            is_void = current.value.is_nan()
            start = current.replaced(is_void, Level(order.bottom))
            ceiling = ceiling.replaced(is_void, Level(order.bottom))
        if not position.is_inner:
            ceiling = ceiling._replace(value=volume.gated(position, ceiling.value, order.bottom))
        best = LevelVariable(start)
        for neighbour in volume.neighbours(position, taps):
            best.set(order.raised(best.now(), volume.level(neighbour, order.bottom)))
        return current.value, order.lowered(best.now(), ceiling), ceiling

    def sweep_while_it_pays(self, segments: Value) -> None:
        rounds = Variable(0)
        changes = Variable(segments)
        with kl.as_long_as(lambda: (rounds < _MAX_ROUNDS) & (changes * _SWEEPS_PER_POP >= segments)):
            for backward in (False, True):
                changes.set(0)
                self._sweep(backward, changes)
            rounds.set(rounds + 1)

    def _positions(self, row: Value, z: Value, y: Value, column: Value) -> Iterable[Position]:
        if self._variant.is_fallback:
            return [self._volume.position(row, z, y, column, is_inner=False)]
        return self._volume.positions(row, z, y, column)

    def _sweep(self, backward: bool, changes: Variable) -> None:
        order = self._order
        depth, height, _ = self._volume.shape

        def each(count: Value) -> Iterator[Value]:
            for turn in kl.loop(0, count):
                yield count - 1 - turn if backward else turn

        for z in each(depth):
            for y in each(height):
                carry = LevelVariable(self._volume.nothing())
                for column in each(self._across):
                    kl.stop_if_interrupted()
                    for position in self._positions(z * height + y, z, y, column):
                        old, level, ceiling = self._pulled(position, self._plan.swept[1 if backward else 0])
                        if self._variant.runs_along(backward):
                            level, ceiling = order.swept(level, ceiling, backward)
                            level = order.raised(level, order.lowered(carry.now(), ceiling))
                            carry.set(level.picked([0 if backward else self._lanes - 1] * self._lanes))
                        changed = order.is_above(level.value, old)
                        self._volume.write(position, level, changed)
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
                    for position in self._positions(row, z, y, column):
                        old, level, _ = self._pulled(position, self._plan.givers)
                        rises = order.is_above(level.value, old)
                        with kl.when(rises.any()):
                            key = order.highest(kl.select(rises, level.value, order.bottom))
                            queue.add(row * self._across + column, key)

    def drain(self, queue: Queue) -> None:
        order = self._order
        _, height, _ = self._volume.shape
        segment = Variable(0)

        def has_next() -> Value:
            segment.set(queue.take())
            return segment >= 0

        with kl.as_long_as(has_next):
            kl.stop_if_interrupted()
            row = segment // self._across
            for position in self._positions(row, row // height, row % height, segment % self._across):
                old, level, ceiling = self._pulled(position, self._plan.givers)
                with kl.when(order.is_above(level.value, old).any()):
                    start = level
                    for backward in (False, True):
                        if self._variant.runs_along(backward):
                            level = order.raised(level, order.swept(start, ceiling, backward)[0])
                    changed = order.is_above(level.value, old)
                    self._volume.write(position, level, changed)
                    self._wake(queue, position, Level(kl.select(changed, level.value, order.bottom)))

    def _wake(self, queue: Queue, position: Position, risen: Level) -> None:
        order = self._order
        volume = self._volume
        lanes = self._lanes
        for taker in volume.neighbours(position, self._plan.takers):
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
        indices = (
            None if sources is None else kl.lane_numbers(count, sources.dtype) + index.astype(sources.dtype)
        )
        level = order.lowered(
            Level(low, indices),
            Level(high, None if indices is None else indices + size.astype(indices.dtype)),
        )
        if low.is_float:
            void = Level(
                kl.constant(math.nan, order.dtype),
                None if indices is None else (2 * size).astype(indices.dtype),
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
    if not variant.is_fallback:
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
    depth, height, width = shape
    for taps in (plan.givers, plan.takers, *plan.swept):
        taps.lay_out(height, width)
    for volume in kl.loop(task, state.items(0, first_axis), plan.tasks):
        start = volume * depth * height * width
        volume_sources = None if sources is None else sources.at(start)
        _flood_volume(variant, plan, shape, seed.at(start), mask.at(start), state.at(start), volume_sources)


def _points_backward(steps: np.ndarray) -> np.ndarray:
    """Whether each step leads to an earlier item in row-major order."""
    z, y, x = steps.T
    first_nonzero = np.where(z != 0, z, np.where(y != 0, y, x))
    return first_nonzero < 0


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
    runs_forward, runs_backward = (bool((givers[is_run, 2] == side).any()) for side in (-1, 1))
    is_earlier = _points_backward(givers)
    swept = Taps.of(givers[is_earlier & ~is_run]), Taps.of(givers[~is_earlier & ~is_run])
    volumes = math.prod(shape[: len(shape) - rank])
    *outer, width = shape[len(shape) - rank :] or (1,)
    segments = math.prod(outer) * ceil_div(width, lanes)
    volume = VolumePlan.of(rank, steps, lanes, dtype, INT32 if index is None else index)
    queue = QueuePlan.of(segments, compute_type(dtype))
    plan = _FloodPlan(volumes, volume, Taps.of(givers), Taps.of(steps), swept, queue)
    variant = _FloodVariant(lanes, by_erosion, (runs_forward, runs_backward))
    cycles = volumes * segments * (200 + 20 * len(steps))
    launch = Launch(_flood, variant, plan, tasks=volumes, cycles=cycles)
    if index is not None:  # the fallback works in another order, and could pick another of equal sources
        return launch
    fallback = Launch(
        _flood, variant._replace(is_fallback=True), plan, tasks=volumes, cycles=_FALLBACK_COST * cycles
    )
    return WithFallback(launch, lambda: (fallback, fallback.cycles))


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
