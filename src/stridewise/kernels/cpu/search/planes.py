"""Small boxes that overlap, over many channels: each plane of the input is pooled once, and then the depth.

Windows that share a plane share its result, which waits in a ring buffer with its winners. Taps are unrolled,
and one beyond an edge is moved onto the edge, which changes no maximum. Everything is compared first to last,
so the first of equals wins. A task assumes that it meets no NaN, and starts over with NaN checks if it did.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ....common.dtypes import FLOATS, INT128
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.numbers import narrow, widen
from ..jit.tracing import scratch
from .block import Comparison

_MAX_PLANE_TAPS = 16
_MAX_DEPTH_TAPS = 5
_RING_BYTES = 3 * 2**16
_MAX_RING_BYTES = 2**21
_CYCLES_PER_TASK = 600_000


class _Variant(NamedTuple):
    comparison: Comparison
    taps: tuple[int, ...]
    fetched: tuple[int, int]  # the rows and columns of a window that the one before it has not read


class _Plan(NamedTuple):
    axes: tuple[Axis, ...]
    channels: int
    band: int  # a task's rows of outputs
    bands: int
    slab: int  # a task's planes of outputs
    slabs: int
    ahead: int  # the items from an input to the one that is fetched while it is read
    ring_values: Array
    ring_codes: Array


class _Best(NamedTuple):
    value: Value
    code: Value


class _Tap(NamedTuple):
    position: Value  # on its axis of the input
    number: Value  # on that axis of the window


Store = Callable[[Value, _Best], None]


def _clamped_taps(axis: Axis, count: int, output: Value) -> list[_Tap]:
    """For each tap, the nearest position inside the axis, and the number of the tap that lies there."""
    corner = output * axis.stride - axis.before
    positions = [kl.smaller(kl.larger(corner + tap, 0), axis.size - 1) for tap in range(count)]
    return [_Tap(position, position - corner) for position in positions]


class _Task:
    """Emits the code for a band of rows in some planes of one volume."""

    def __init__(self, task: Value, variant: _Variant, plan: _Plan, careful: bool) -> None:
        self._variant = variant
        self._plan = plan
        self._careful = careful
        self._comparison = comparison = variant.comparison
        depth, height, width = plan.axes
        self._volume = task // (plan.bands * plan.slabs)
        self._first_plane = task // plan.bands % plan.slabs * plan.slab
        self._stop_plane = kl.smaller(self._first_plane + plan.slab, depth.out)
        self._first_row = task % plan.bands * plan.band
        self._rows = kl.smaller(height.out - self._first_row, plan.band)
        self._row_items = width.out * plan.channels
        # A sum is NaN if any term is, and adding costs less than comparing.
        self.total = Variable(kl.constant(0, comparison.work_type, comparison.lanes))

    def _first_best(self, candidates: list[_Best]) -> _Best:
        """The best candidate, and the first of equal ones. They must come in the order of their codes."""
        best, *others = candidates
        minimum = self._comparison.minimum
        for other in others:
            wins = other.value < best.value if minimum else other.value > best.value
            if self._careful:
                strong, weak = (other, best) if self._comparison.propagate_nan else (best, other)
                wins = wins | (strong.value.is_nan() & ~weak.value.is_nan())
            if other.code.dtype.itemsize < 8:  # x86 has more units for these two than for a blend
                code = kl.larger(other.code & wins.mask(other.code.dtype), best.code)
            else:
                code = kl.select(wins, other.code, best.code)
            if self._careful:
                best = _Best(kl.select(wins, other.value, best.value), code)
            else:
                best = _Best((kl.smaller if minimum else kl.larger)(other.value, best.value), code)
        return best

    def _code(self, tap: Value) -> Value:
        return tap.astype(self._comparison.code_type).splat(self._comparison.lanes)

    def _vectors(self, count: Value | int) -> Iterator[Value]:
        lanes = self._comparison.lanes
        return (kl.smaller(index, count - lanes) for index in kl.loop(0, count, lanes))

    def _pool_plane(self, x: Array, z: Value, store: Store) -> None:
        """`store` takes each vector of the band, with its index there."""
        depth, height, width = self._plan.axes
        channels = self._plan.channels
        _, tall, wide = self._variant.taps
        plane = x.at((self._volume * depth.size + z) * height.size * width.size * channels)
        for row in kl.loop(0, self._rows):
            lines = _clamped_taps(height, tall, self._first_row + row)
            for pixel in kl.loop(0, width.out):
                taps = list(itertools.product(lines, _clamped_taps(width, wide, pixel)))
                sources = [
                    plane.at((down.position * width.size + across.position) * channels)
                    for down, across in taps
                ]
                codes = [self._code(down.number * wide + across.number) for down, across in taps]
                for channel in self._vectors(channels):
                    self._prefetch(sources, channel)
                    values = self._loaded(sources, channel)
                    best = self._first_best(list(map(_Best, values, codes)))
                    store(row * self._row_items + pixel * channels + channel, best)

    def _prefetch(self, sources: list[Array], channel: Value) -> None:
        _, tall, wide = self._variant.taps
        rows, columns = self._variant.fetched
        for down, across in itertools.product(range(tall - rows, tall), range(wide - columns, wide)):
            sources[down * wide + across].prefetch(channel + self._plan.ahead)

    def _loaded(self, sources: list[Array], channel: Value) -> list[Value]:
        comparison = self._comparison
        values = [widen(source.load(channel, comparison.lanes), comparison.work_type) for source in sources]
        if comparison.work_type in FLOATS and not self._careful:
            self.total.set(self.total + sum(values[1:], values[0]))
        return values

    def _slot(self, z: Value) -> tuple[Array, Array]:
        deep, _, _ = self._variant.taps
        start = z % deep * self._plan.band * self._row_items
        return self._plan.ring_values.at(start), self._plan.ring_codes.at(start)

    def _into_ring(self, z: Value, with_winners: bool) -> Store:
        values, codes = self._slot(z)

        def store(index: Value, best: _Best) -> None:
            values[index] = best.value
            if with_winners:
                codes[index] = best.code

        return store

    def _into_results(self, plane: Value, values: Array | None, winners: Array | None) -> Store:
        depth, height, _ = self._plan.axes
        start = ((self._volume * depth.out + plane) * height.out + self._first_row) * self._row_items

        def store(index: Value, best: _Best) -> None:
            value, code = best
            if self._careful and self._comparison.propagate_nan:
                value = kl.select(value.is_nan(), math.nan, value)
            elif self._careful:  # NaN is skipped, so it is left only where the window holds nothing else
                code = kl.select(value.is_nan(), -1, code)
                value = kl.select(value.is_nan(), self._comparison.worst, value)
            if values is not None:
                values[start + index] = narrow(value, values.dtype)
            if winners is not None:
                winners[start + index] = code.astype(winners.dtype)

        return store

    def run(self, x: Array, values: Array | None, winners: Array | None) -> None:
        depth, _, _ = self._plan.axes
        deep, tall, wide = self._variant.taps
        lanes = self._comparison.lanes
        made = Variable(0)  # the planes before `made` have been in the ring
        for plane in kl.loop(self._first_plane, self._stop_plane):
            taps = _clamped_taps(depth, deep, plane)
            store = self._into_results(plane, values, winners)
            if deep == 1:
                self._pool_plane(x, taps[0].position, store)
                continue
            for z in kl.loop(kl.larger(taps[0].position, made), taps[-1].position + 1):
                self._pool_plane(x, z, self._into_ring(z, winners is not None))
            made.set(taps[-1].position + 1)
            slots = [(*self._slot(z), self._code(tap * (tall * wide))) for z, tap in taps]
            for index in self._vectors(self._rows * self._row_items):
                candidates = [
                    _Best(pooled.load(index, lanes), codes.load(index, lanes) + first_code)
                    for pooled, codes, first_code in slots
                ]
                store(index, self._first_best(candidates))


def _search(
    task: Value,
    variant: _Variant,
    plan: _Plan,
    x: Array,
    heights: None,
    values: Array | None,
    winners: Array | None,
) -> None:
    quick = _Task(task, variant, plan, careful=False)
    quick.run(x, values, winners)
    if variant.comparison.work_type in FLOATS:
        with kl.when(quick.total.is_nan().any(), likely=False):
            _Task(task, variant, plan, careful=True).run(x, values, winners)


def _is_served(geometry: Geometry, comparison: Comparison) -> bool:
    _, axes, channels = geometry.volumes
    if len(axes) > 3 or geometry.window.border != "ignore" or comparison.work_type == INT128:
        return False
    depth, height, width = axes
    meets_the_input = all(axis.rate == 1 and max(axis.before, axis.after) < axis.taps for axis in axes)
    is_small = height.taps * width.taps <= _MAX_PLANE_TAPS and depth.taps <= _MAX_DEPTH_TAPS
    overlaps = any(axis.taps > axis.stride for axis in axes)
    return meets_the_input and is_small and overlaps and channels >= comparison.lanes


def planes_launch(geometry: Geometry, comparison: Comparison, with_winners: bool) -> Launch | None:
    """Plan the search of a box, plane by plane. Return None if this cannot serve the geometry."""
    if not _is_served(geometry, comparison):
        return None
    volumes, (depth, height, width), channels = geometry.volumes
    work_type = comparison.work_type
    row_items = width.out * channels
    ring_row_bytes = depth.taps * row_items * work_type.itemsize * (2 if with_winners else 1)
    if depth.taps > 1 and ring_row_bytes > _MAX_RING_BYTES:
        return None
    bands = ceil_div(height.out, max(_RING_BYTES // ring_row_bytes, 1))
    band = ceil_div(height.out, bands)
    compared = min(depth.stride, depth.taps) * height.taps * width.taps + depth.taps
    row_cycles = width.out * (
        10 + ceil_div(channels, comparison.lanes) * (4 + compared * (1.4 if with_winners else 0.8))
    )
    slab = max(int(_CYCLES_PER_TASK / (band * row_cycles)), 2 * (depth.taps - 1), 1)
    slabs = ceil_div(depth.out, slab)
    ahead = height.stride * width.size * channels
    ring_items = depth.taps * band * row_items if depth.taps > 1 else 0
    ring = scratch(work_type, ring_items), scratch(comparison.code_type, ring_items)
    plan = _Plan(
        (depth, height, width), channels, band, bands, ceil_div(depth.out, slabs), slabs, ahead, *ring
    )
    fetched = min(height.stride, height.taps), min(width.stride, width.taps)
    variant = _Variant(comparison, (depth.taps, height.taps, width.taps), fetched)
    cycles = volumes * depth.out * height.out * row_cycles
    return Launch(_search, variant, plan, tasks=volumes * slabs * bands, cycles=cycles)
