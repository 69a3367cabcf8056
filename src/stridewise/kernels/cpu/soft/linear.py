"""A soft maximum as a linear filter of exponentials, since `exp((x + w) / t)` is `exp(x / t) * exp(w / t)`.

That takes one exponential for each item and a multiply-add for each tap, and both gradients are such filters
too. It holds while no power leaves the range of floats. So it serves the volumes whose values are finite and
span few enough temperatures, each shifted by the middle of its range, and leaves the others to the general
kernels.
"""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT32, FLOAT64, INT32, INT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div, round_up
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table
from ..search.tiling import halved_tile
from .exponentials import exp2, log2
from .layout import MANY_TAPS, by_channel, height_table, scales, write
from .ranges import ranges_of

MIN_TERMS = 2**17  # on fewer, the tables cost more than they save
_PARTS = 4  # of a tile, which are filtered side by side: they share each weight, and hide the latency
_MAX_TASKS = 2**8
_MAX_SUMS = 2**20
_TERMS_PER_TASK = 2**19
# Powers stay within half of this many binary orders of 1. The rest of a float's range is for the gradient.
_MAX_ORDERS = {FLOAT32: 120, FLOAT64: 1000}
_GRADIENT_LIMITS = (2.0**-40, 2.0**40)


class _Pass(Enum):
    VALUES = auto()
    SHARES = auto()  # each output's gradient over its sum of powers, and the gradient for the weights
    TO_INPUT = auto()  # the shares, filtered back to the inputs


class _Variant(NamedTuple):
    kind: _Pass
    dtype: np.dtype  # the type of the arithmetic
    minimum: bool
    lanes: int


class _Plan(NamedTuple):
    """A tile is staged with its halo as one flat row. The volumes of a group share their weights."""

    axes: tuple[Axis, ...]
    channels: int
    tile: tuple[int, ...]
    tiles: tuple[int, ...]  # along each axis of a volume
    pitches: tuple[int, ...]
    taps: int
    offsets: Array
    period: int  # in items: the least common multiple of the lanes and the channels
    part: int  # the items of one part, a whole number of periods
    groups: int
    tiles_per_group: int
    tiles_per_task: int
    tasks_per_group: int
    staged_size: int
    staged: Array
    sums: Array
    shares: Array


class _Tile:
    """Emits the code for one tile."""

    def __init__(self, variant: _Variant, plan: _Plan, volume: Value, corner: list[Value]) -> None:
        self._variant = variant
        self._plan = plan
        self._volume = volume
        self._corner = corner

    def clear(self, array: Array, size: Value | int) -> None:
        for index in kl.loop(0, size, self._variant.lanes):
            array[index] = kl.constant(0, self._variant.dtype, self._variant.lanes)

    def _vectors(
        self, sizes: list[int], firsts: list[Value], counts: list[int]
    ) -> Iterator[tuple[Value, Value, Value]]:
        """Each vector of a box, clipped to an array: its offsets in the array and the tile, and its mask."""
        plan, lanes = self._plan, self._variant.lanes
        starts = [kl.larger(first, 0) for first in firsts]
        stops = [
            kl.smaller(first + count, size) for first, count, size in zip(firsts, counts, sizes, strict=True)
        ]
        length = (stops[2] - starts[2]) * plan.channels
        for z in kl.loop(starts[0], stops[0]):
            for y in kl.loop(starts[1], stops[1]):
                row = (((self._volume * sizes[0] + z) * sizes[1] + y) * sizes[2] + starts[2]) * plan.channels
                steps = zip((z, y, starts[2]), firsts, plan.pitches, strict=True)
                flat_row = sum((coordinate - first) * pitch for coordinate, first, pitch in steps)
                for index in kl.loop(0, length, lanes):
                    live = kl.lane_numbers(lanes, INT32) < (length - index).astype(INT32)
                    yield row + index, flat_row + index, live

    def inputs(self) -> Iterator[tuple[Value, Value, Value]]:
        axes = self._plan.axes
        firsts = [coordinate - axis.before for coordinate, axis in zip(self._corner, axes, strict=True)]
        counts = [size + axis.span - 1 for size, axis in zip(self._plan.tile, axes, strict=True)]
        return self._vectors([axis.size for axis in axes], firsts, counts)

    def outputs(self) -> Iterator[tuple[Value, Value, Value]]:
        return self._vectors([axis.out for axis in self._plan.axes], self._corner, list(self._plan.tile))

    def filter(self, weights: Array) -> None:
        """Fill `sums` with the weighted sums of `staged`."""
        plan, lanes = self._plan, self._variant.lanes
        for phase in kl.loop(0, plan.period, lanes):
            channel_weights = weights.at(phase % plan.channels)
            for index in kl.loop(phase, plan.part, plan.period):
                totals = [Variable(kl.constant(0, self._variant.dtype, lanes)) for _ in range(_PARTS)]
                for tap in kl.loop(0, plan.taps):
                    weight = channel_weights.load(tap * (plan.channels + lanes), lanes)
                    shifted = plan.staged.at(index + plan.offsets[tap])
                    for number, total in enumerate(totals):
                        total.set(shifted.load(number * plan.part, lanes).times_plus(weight, total))
                for number, total in enumerate(totals):
                    plan.sums[index + number * plan.part] = total

    def correlate(self, to_weights: Array) -> None:
        """Add to each tap the sum of its `staged` items times `shares`."""
        plan, lanes = self._plan, self._variant.lanes
        for phase in kl.loop(0, plan.period, lanes):
            channel_sums = to_weights.at(phase % plan.channels)
            for tap in kl.loop(0, plan.taps):
                totals = [Variable(kl.constant(0, self._variant.dtype, lanes)) for _ in range(_PARTS)]
                shifted = plan.staged.at(plan.offsets[tap])
                for index in kl.loop(phase, plan.part, plan.period):
                    for number, total in enumerate(totals):
                        offset = index + number * plan.part
                        total.set(
                            shifted.load(offset, lanes).times_plus(plan.shares.load(offset, lanes), total)
                        )
                cell = tap * (plan.channels + lanes)
                channel_sums[cell] = sum(
                    (total.astype(FLOAT64) for total in totals), channel_sums.load(cell, lanes)
                )


def _tiles_of(task: Value, plan: _Plan) -> Iterator[tuple[Value, list[Value]]]:
    """Each tile's volume and first output."""
    first = task % plan.tasks_per_group * plan.tiles_per_task
    for rest in kl.loop(first, kl.smaller(first + plan.tiles_per_task, plan.tiles_per_group)):
        kl.stop_if_interrupted()
        corner: list[Value] = []
        for count, size in zip(plan.tiles[::-1], plan.tile[::-1], strict=True):
            corner.insert(0, rest % count * size)
            rest = rest // count
        yield rest * plan.groups + task // plan.tasks_per_group, corner


def _load(array: Array, offset: Value, live: Value, dtype: np.dtype) -> Value:
    zero = narrow(kl.constant(0, compute_type(array.dtype)), array.dtype)
    return widen(array.load_where(offset, live, zero), dtype)


def _run(
    task: Value,
    variant: _Variant,
    plan: _Plan,
    x: Array,
    weights: Array,
    scale: Array,
    middles: Array,
    source: Array | None,
    result: Array,
    to_weights: Array | None,
    to_temperature: Array | None,
) -> None:
    """Run one pass over a task's tiles.

    `middles` has a pair for each volume: the middle of its values, or NaN to skip it, and of its heights.
    `source` is the outputs' gradient in the pass SHARES, and the shares in the pass TO_INPUT.
    """
    dtype, lanes = variant.dtype, variant.lanes
    cells = plan.taps * (plan.channels + lanes)
    to_power = scale[0]
    from_power = scale[1]
    entropies = Variable(kl.constant(0, FLOAT64, lanes))

    def exponent_of(offset: Value, live: Value, middle: Value) -> Value:
        values = _load(x, offset, live, dtype)
        return kl.select(live, ((0 - values if variant.minimum else values) - middle) * to_power, 0)

    for volume, corner in _tiles_of(task, plan):
        middle = middles[2 * volume]
        with kl.when(~middle.is_nan()):
            tile = _Tile(variant, plan, volume, corner)
            tile.clear(plan.staged, plan.staged_size)
            for offset, flat, live in tile.inputs():
                if variant.kind is _Pass.TO_INPUT:
                    assert source is not None
                    plan.staged[flat] = _load(source, offset, live, dtype)
                else:
                    plan.staged[flat] = kl.select(live, exp2(exponent_of(offset, live, middle)), 0)
            tile.filter(weights.at(task // plan.tasks_per_group * cells))
            if to_weights is not None:
                tile.clear(plan.shares, _PARTS * plan.part)
            middle_height = middles[2 * volume + 1]
            for offset, flat, live in tile.outputs():
                total = plan.sums.load(flat, lanes)
                has_candidate = live & (total > 0)
                if variant.kind is _Pass.VALUES:
                    soft = log2(total).times_plus(from_power, middle_height) + middle
                    soft = kl.select(has_candidate, soft, -math.inf)
                    found = 0 - soft if variant.minimum else soft
                elif variant.kind is _Pass.SHARES:
                    assert source is not None
                    grad = _load(source, offset, live, dtype)
                    found = kl.select(has_candidate, grad / total, 0)
                    entropies.set(entropies + kl.select(has_candidate, grad * log2(total), 0).astype(FLOAT64))
                    if to_weights is not None:
                        plan.shares[flat] = found
                else:
                    exponent = exponent_of(offset, live, middle)
                    found = kl.select(live, total * exp2(exponent), 0)
                    entropies.set(entropies - (found * exponent).astype(FLOAT64))
                write(result, offset, live, narrow(found.astype(compute_type(result.dtype)), result.dtype))
            if to_weights is not None:
                tile.correlate(to_weights.at(task * cells))
    if to_temperature is not None:
        to_temperature[task * lanes] = entropies


def _reversed(axis: Axis) -> Axis:
    """The axis of the filter that leads back from the outputs to the inputs, with its taps in reverse."""
    return axis._replace(size=axis.out, out=axis.size, before=axis.span - 1 - axis.before)


def _plan_for(geometry: Geometry, variant: _Variant, groups: int) -> _Plan | None:
    """Cut the work into tasks by its shape alone, so that sums do not depend on the threads."""
    volumes, axes, channels = geometry.volumes
    if variant.kind is _Pass.TO_INPUT:
        axes = tuple(map(_reversed, axes))
    if (tile := halved_tile(axes, channels * variant.dtype.itemsize)) is None:
        return None
    depth, height, width = (size + axis.span - 1 for size, axis in zip(tile, axes, strict=True))
    pitches = (height * width * channels, width * channels, channels)
    steps = [np.arange(axis.taps) * axis.rate * pitch for axis, pitch in zip(axes, pitches, strict=True)]
    offsets = np.ravel(sum(np.ix_(*steps)))
    length = depth * pitches[0] - int(offsets[-1])
    if length > _PARTS * math.prod(tile) * channels:  # the flat row would be mostly halo
        return None
    period = math.lcm(channels, variant.lanes)
    part = round_up(ceil_div(length, _PARTS), period)
    filtered_size = _PARTS * part + variant.lanes  # a row's last vector may pass its end
    staged_size = round_up(filtered_size + int(offsets[-1]), variant.lanes)
    tiles = tuple(ceil_div(axis.out, size) for axis, size in zip(axes, tile, strict=True))
    tiles_per_group = volumes // groups * math.prod(tiles)
    terms = math.prod(geometry.output_shape) * geometry.taps
    tasks = min(
        terms // _TERMS_PER_TASK, _MAX_SUMS // (geometry.taps * (channels + variant.lanes)), _MAX_TASKS
    )
    tiles_per_task = ceil_div(tiles_per_group, max(tasks // groups, 1))
    return _Plan(
        axes=axes,
        channels=channels,
        tile=tile,
        tiles=tiles,
        pitches=pitches,
        taps=geometry.taps,
        offsets=table(offsets.astype(INT64)),
        period=period,
        part=part,
        groups=groups,
        tiles_per_group=tiles_per_group,
        tiles_per_task=tiles_per_task,
        tasks_per_group=ceil_div(tiles_per_group, tiles_per_task),
        staged_size=staged_size,
        staged=scratch(variant.dtype, staged_size),
        sums=scratch(variant.dtype, filtered_size),
        shares=scratch(variant.dtype, filtered_size),
    )


@cached
def _launch(geometry: Geometry, kind: _Pass, dtype: np.dtype, groups: int) -> tuple[Launch, int] | None:
    """The launch and its tasks for each group, or None if no tile suits the window."""
    variant = _Variant(kind, dtype, geometry.window.minimum, lanes_of(dtype.itemsize))
    if (plan := _plan_for(geometry, variant, groups)) is None:
        return None
    cycles = math.prod(geometry.output_shape) * (2 * geometry.taps + 30) / variant.lanes
    tasks = groups * plan.tasks_per_group
    return Launch(_run, variant, plan, tasks=tasks, cycles=cycles), plan.tasks_per_group


def _middle_and_span(least: np.ndarray, most: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The middle as `dtype` holds it, and twice the farthest that a value lies from that."""
    middle = (least / 2 + most / 2).astype(dtype)
    return middle, 2 * np.maximum(most - middle, middle - least)


class Gradients(NamedTuple):
    to_heights: np.ndarray  # [taps, sets], in the order of the window
    to_temperature: float


class LinearFilter:
    """The tables for one call. `served` says for each volume whether the filter can compute it."""

    def __init__(
        self,
        x: np.ndarray,
        element: np.ndarray | None,
        temperature: float,
        geometry: Geometry,
        dtype: np.dtype,
        grad: np.ndarray | None = None,
    ) -> None:
        volumes, axes, channels = geometry.volumes
        self.served = np.zeros(volumes, bool)
        self._x = x
        self._geometry = geometry
        self._dtype = dtype
        self._has_heights = element is not None
        self._sets = 1 if element is None else element.size // geometry.taps
        self._groups = self._sets if channels == 1 else 1
        terms = math.prod(geometry.output_shape) * geometry.taps
        is_dense = all(axis.stride == 1 for axis in axes)
        shares_inputs = is_dense and 0 < x.size <= 4 * math.prod(geometry.output_shape)
        if not (terms >= MIN_TERMS and 1 < geometry.taps <= MANY_TAPS and shares_inputs):
            return
        kinds = [_Pass.VALUES] if grad is None else [_Pass.SHARES, _Pass.TO_INPUT]
        self._launches = [
            launch for kind in kinds if (launch := _launch(geometry, kind, dtype, self._groups))
        ]
        if len(self._launches) == len(kinds):
            self._scale = scales(temperature, dtype)
            with np.errstate(all="ignore"):
                self._fit(np.zeros(geometry.taps) if element is None else element, grad)

    def _fit(self, element: np.ndarray, grad: np.ndarray | None) -> None:
        """Find the volumes whose powers fit, and the shifts that centre them."""
        volumes, _, channels = self._geometry.volumes
        entries = channels + lanes_of(self._dtype.itemsize)
        heights = height_table(element, self._geometry, self._dtype, self._groups, entries).astype(FLOAT64)
        to_power = float(self._scale[0])
        lowest = heights.min(axis=(1, 2), where=heights != -np.inf, initial=np.inf)
        middle_heights, span = _middle_and_span(lowest, heights.max(axis=(1, 2)), self._dtype)
        orders_left = _MAX_ORDERS[self._dtype] - span * to_power
        if not (orders_left > 0).any():
            return
        least, most = ranges_of(self._x, volumes).reshape(2, -1, self._groups)
        middles, span = _middle_and_span(least, most, self._dtype)
        fits = span * to_power < orders_left
        if grad is not None and fits.any():
            largest = np.abs(ranges_of(grad, volumes)).max(axis=0).reshape(fits.shape)
            fits &= (largest == 0) | ((largest > _GRADIENT_LIMITS[0]) & (largest < _GRADIENT_LIMITS[1]))
        self.served = fits.reshape(-1)
        sign = -1 if self._geometry.window.minimum else 1
        self._middles = np.empty((*fits.shape, 2), self._dtype)
        self._middles[..., 0] = np.where(fits, sign * middles, np.nan)
        self._middles[..., 1] = middle_heights
        exponents = (heights - middle_heights[:, None, None]) * to_power
        is_used = fits.any(axis=0)[:, None, None] & (heights != -np.inf)
        self._exponents = np.where(is_used, exponents, 0)
        self._weights = np.where(is_used, np.exp2(exponents), 0).astype(self._dtype)

    def fill_values(self, values: np.ndarray) -> None:
        launch, _ = self._launches[0]
        launch(self._x, self._weights, self._scale, self._middles, None, values, None, None)

    def gradients(self, grad: np.ndarray, to_input: np.ndarray) -> Gradients:
        """Fill the served volumes of `to_input`, and give their share of the other gradients."""
        (to_shares, share_tasks), (to_inputs, input_tasks) = self._launches
        lanes = lanes_of(self._dtype.itemsize)
        shares = allocate(grad.shape, self._dtype)
        parts = np.zeros((self._groups, share_tasks, *self._weights.shape[1:])) if self._has_heights else None
        output_entropies = np.empty((self._groups, share_tasks, lanes))
        input_entropies = np.empty((self._groups, input_tasks, lanes))
        tables = self._scale, self._middles
        to_shares(self._x, self._weights, *tables, grad, shares, parts, output_entropies)
        to_inputs(self._x, self._weights[:, ::-1].copy(), *tables, shares, to_input, None, input_entropies)
        # The entropy of a window's weights is the log of its sum, less the mean of its exponents.
        entropy = output_entropies.sum() + input_entropies.sum()
        if parts is None:
            return Gradients(np.zeros((0, 0)), math.log(2) * entropy)
        # The sum of an absent tap may have overflowed.
        to_heights = np.where(self._weights > 0, parts.sum(axis=1) * self._weights, 0)
        entropy -= (to_heights * self._exponents).sum()
        return Gradients(by_channel(to_heights, self._sets), math.log(2) * entropy)
