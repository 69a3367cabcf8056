"""One kernel for the values of every flat window at a stride of 1, on every shape.

It serves small arrays, for which planning would cost more than the work, and it stands in for the faster
kernels until compiling them would pay. So as little as can be is compiled in: it reads the sizes from its
array, and the direction, the border and the window from its plan. A tile is staged as *ranks*, which are
signed integers that are larger for a better value. A program's passes then run over it as one flat row.
"""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOATS, INT64, limits, overshoot, worst_of
from ....geometry.axes import UNIT_AXIS, Axis
from ....geometry.bounds import EXACT_SIZE
from ....geometry.windows import Window
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table
from .borders import FILLED
from .programs import Box, Chords, EveryTap, Pass, chord_direction, count_taps
from .tiling import Tiling, halved_tile

_VECTORS = 8  # that a pass compares at once
_LISTED_TAPS = 16  # chords save nothing for a footprint with no more than these
_CYCLES_PER_TASK = 100_000


class _Variant(NamedTuple):
    rank_type: np.dtype
    is_float: bool


class _Ranking(NamedTuple):
    """The bits that turn a value into its rank, and back."""

    flip: int  # all of them for a minimum; and the top one, inverted, for an unsigned type
    infinity: int
    nan: int
    nan_rank: int
    worst: int  # the rank of a window with no candidate
    cap: int  # on the result's bits: 1 for bools, of which any byte but 0 is true


class _Border(NamedTuple):
    """A place beyond an edge reads `place % period`, or past the size, `period - shift` less that."""

    is_filled: int
    filling: int  # bits
    is_nearest: int
    sizes_in_period: int
    missing_in_period: int
    shift: int


class _TileAxis(NamedTuple):
    tile: int
    halo: int
    before: int
    pitch: int  # in the staged tile


class _Plan(NamedTuple):
    axes: tuple[_TileAxis, ...]
    channel_axes: int  # 1 if the array's last axis holds channels
    channels: int
    tasks: int
    ranking: _Ranking
    border: _Border
    pass_words: int
    passes: Array  # target, length, and the start and stop of its offsets
    offsets: Array
    places: tuple[Array, ...]  # for each axis, where the tile's input lies in the array
    staged: Array


class _Ranks:
    """Converts between values, as signed integers with their bits, and ranks."""

    def __init__(self, variant: _Variant, ranking: _Ranking) -> None:
        self._is_float = variant.is_float
        self._dtype = variant.rank_type
        self._bits = _Ranking._make(kl.as_value(word).astype(self._dtype) for word in ranking)
        self._highest = limits(self._dtype)[1]
        self.worst = kl.as_value(self._bits.worst)

    def _in_order(self, bits: Value) -> Value:
        """A negative float's magnitude runs the wrong way. This is its own inverse."""
        return kl.select(bits < 0, bits ^ self._highest, bits)

    def of(self, bits: Value) -> Value:
        bits = bits.view(self._dtype)
        if not self._is_float:
            return bits ^ self._bits.flip
        is_nan = (bits & self._highest) > self._bits.infinity
        return kl.select(is_nan, self._bits.nan_rank, self._in_order(bits) ^ self._bits.flip)

    def value(self, rank: Value) -> Value:
        bits = rank ^ self._bits.flip
        if self._is_float:
            return kl.select(rank.equals(self._highest), self._bits.nan, self._in_order(bits))
        unsigned = f"u{self._dtype.itemsize}"
        return kl.smaller(bits.view(unsigned), kl.as_value(self._bits.cap).view(unsigned))


def _source_of(place: Value, size: Value, border: _Border) -> Value:
    """The position inside an axis that is read for `place`, or -1 for the filling."""
    source = Variable(place)
    with kl.when(~place.in_range(size)):
        period = kl.larger(size * border.sizes_in_period - border.missing_in_period, 1)
        wrapped = (place % period + period) % period
        source.set(kl.select(wrapped < size, wrapped, period - border.shift - wrapped))
        source.set(
            kl.select(kl.as_value(border.is_nearest) > 0, kl.smaller(kl.larger(place, 0), size - 1), source)
        )
        source.set(kl.select(kl.as_value(border.is_filled) > 0, -1, source))
    return source.now()


class _RowParts(NamedTuple):
    """The items of a staged row: those of its left margin, those from inside the array, and both margins'."""

    left: Value
    inside: Value
    margins: Value

    def margin_item(self, step: Value) -> Value:
        return kl.select(step < self.left, step, step + self.inside)


class _Tile:
    """Emits the code for one tile, whose first output is at `corner`."""

    def __init__(
        self, plan: _Plan, ranks: _Ranks, sizes: list[Value], volume: Value, corner: list[Value]
    ) -> None:
        self._plan = plan
        self._ranks = ranks
        self._sizes = sizes
        self._volume = volume
        self._corner = corner
        self._extent = [
            kl.smaller(size - own, axis.tile)
            for size, own, axis in zip(sizes, corner, plan.axes, strict=True)
        ]
        # On each axis, the first input that it reads and their number.
        self._firsts = [own - axis.before for own, axis in zip(corner, plan.axes, strict=True)]
        self._counts = [own + axis.halo for own, axis in zip(self._extent, plan.axes, strict=True)]
        self._lanes = lanes_of(plan.staged.dtype.itemsize)

    def _row(self, z: Value, y: Value) -> Value:
        depth, height, width = self._sizes
        return ((self._volume * depth + z) * height + y) * width * self._plan.channels

    def _staged_row(self, z: Value, y: Value) -> Array:
        return self._plan.staged.at(z * self._plan.axes[0].pitch + y * self._plan.axes[1].pitch)

    def stage(self, x: Array) -> None:
        plan, lanes = self._plan, self._lanes
        for axis in (0, 1):
            for step in kl.loop(0, self._counts[axis]):
                plan.places[axis][step] = _source_of(
                    self._firsts[axis] + step, self._sizes[axis], plan.border
                )
        parts = self._list_margins()
        filling = self._ranks.of(kl.as_value(plan.border.filling).astype(plan.staged.dtype))
        for z in kl.loop(0, self._counts[0]):
            for y in kl.loop(0, self._counts[1]):
                staged = self._staged_row(z, y)
                plane = plan.places[0][z]
                line = plan.places[1][y]
                is_filled = (plane | line) < 0
                with kl.when(is_filled):
                    for index in kl.loop(0, parts.inside + parts.margins, lanes):
                        staged[index] = filling.splat(lanes)
                with kl.when(~is_filled):
                    self._stage_row(x.at(self._row(plane, line)), staged, parts, filling)

    def _list_margins(self) -> _RowParts:
        """Note where in its row each item of the two margins is read from."""
        plan = self._plan
        first = self._firsts[2]
        width = self._sizes[2]
        left = kl.larger(0 - first, 0) * plan.channels
        inside = kl.smaller(width - first, self._counts[2]) * plan.channels - left
        parts = _RowParts(left, inside, self._counts[2] * plan.channels - inside)
        for step in kl.loop(0, parts.margins):
            item = parts.margin_item(step)
            pixel = _source_of(first + item // plan.channels, width, plan.border)
            plan.places[2][step] = kl.select(pixel < 0, -1, pixel * plan.channels + item % plan.channels)
        return parts

    def _stage_row(self, row: Array, staged: Array, parts: _RowParts, filling: Value) -> None:
        source = row.at(self._firsts[2] * self._plan.channels + parts.left)
        for index, lanes in kl.cover(parts.inside, self._lanes):
            staged[parts.left + index] = self._ranks.of(source.load(index, lanes))
        for step in kl.loop(0, parts.margins):
            place = self._plan.places[2][step]
            staged[parts.margin_item(step)] = kl.select(
                place < 0, filling, self._ranks.of(row[kl.larger(place, 0)])
            )

    def run_passes(self) -> None:
        """Run the passes. Each is planned for a whole tile, and stops early in a tile that is cut."""
        plan, lanes = self._plan, self._lanes
        unused = sum(
            (axis.tile - own) * axis.pitch for axis, own in zip(plan.axes, self._extent, strict=True)
        )
        for word in kl.loop(0, plan.pass_words, 4):
            kl.stop_if_interrupted()
            target, length, start, stop = (plan.passes[word + field] for field in range(4))
            for index in kl.loop(0, length - unused, _VECTORS * lanes):
                block = plan.staged.at(index)
                bests = [Variable(self._ranks.worst.splat(lanes)) for _ in range(_VECTORS)]
                for tap in kl.loop(start, stop):
                    shifted = block.at(plan.offsets[tap])
                    for number, best in enumerate(bests):
                        best.set(kl.larger(shifted.load(number * lanes, lanes), best))
                for number, best in enumerate(bests):
                    block.at(target)[number * lanes] = best

    def store(self, values: Array) -> None:
        channels = self._plan.channels
        front, top, left = self._corner
        for z in kl.loop(0, self._extent[0]):
            for y in kl.loop(0, self._extent[1]):
                staged = self._staged_row(z, y)
                row = values.at(self._row(front + z, top + y) + left * channels)
                for index, count in kl.cover(self._extent[2] * channels, self._lanes):
                    row[index] = self._ranks.value(staged.load(index, count))


def _search(task: Value, variant: _Variant, plan: _Plan, x: Argument, values: Argument) -> None:
    first_axis = x.rank - plan.channel_axes - 3
    sizes = [x.size(first_axis + index) for index in range(3)]
    across = [ceil_div(size, axis.tile) for size, axis in zip(sizes, plan.axes, strict=True)]
    tiles = x.items(0, first_axis) * across[0] * across[1] * across[2]
    share = ceil_div(tiles, plan.tasks)
    ranks = _Ranks(variant, plan.ranking)
    for number in kl.loop(task * share, kl.smaller((task + 1) * share, tiles)):
        rest = number
        corner: list[Value] = []
        for count, axis in zip(across[::-1], plan.axes[::-1], strict=True):
            corner.insert(0, rest % count * axis.tile)
            rest = rest // count
        tile = _Tile(plan, ranks, sizes, rest, corner)
        tile.stage(x)
        tile.run_passes()
        tile.store(values)


def _bits(value: float, dtype: np.dtype) -> int:
    return int(np.array(value, dtype).view(f"i{dtype.itemsize}"))


def _ranking(dtype: np.dtype, window: Window) -> _Ranking:
    lowest, highest = limits(np.dtype(f"i{dtype.itemsize}"))
    flip = lowest if dtype.kind in "ub" else 0
    flip = ~flip if window.minimum else flip
    if dtype not in FLOATS:
        return _Ranking(flip, 0, 0, 0, lowest, 1 if dtype == BOOL else -1)
    infinity = _bits(math.inf, dtype)
    worst = ~infinity
    return _Ranking(
        flip, infinity, _bits(math.nan, dtype), highest if window.propagate_nan else worst, worst, -1
    )


def _border(dtype: np.dtype, window: Window) -> _Border:
    mode = window.border
    filling = window.cval if mode == "constant" else worst_of(dtype, window.minimum)
    return _Border(
        is_filled=int(mode in FILLED),
        filling=_bits(filling, dtype),
        is_nearest=int(mode == "nearest"),
        sizes_in_period=1 if mode == "wrap" else 2,
        missing_in_period=2 if mode == "mirror" else 0,
        shift=1 if mode == "reflect" else 0,
    )


def _method(axes: tuple[Axis, ...], footprint: np.ndarray | None) -> Box | Chords | EveryTap:
    shape = tuple(axis.taps for axis in axes)
    if footprint is None:
        return Box(shape, (1, 1, 1))
    footprint = footprint.reshape(shape)
    direction = chord_direction(footprint, axes) if count_taps(shape, footprint) > _LISTED_TAPS else None
    return EveryTap(shape, footprint, 1) if direction is None else Chords(footprint, direction)


def _is_served(axes: tuple[Axis, ...], window: Window, dtype: np.dtype) -> bool:
    keeps_shape = all(
        axis.stride == 1 and axis.out == axis.size and 0 <= axis.before < axis.span for axis in axes
    )
    has_one_border = isinstance(window.border, str) and not overshoot(window.cval, dtype)
    return (
        keeps_shape and has_one_border and dtype.itemsize <= 8 and all(axis.taps == 1 for axis in axes[:-3])
    )


def any_shape_launch(
    axes: tuple[Axis, ...], window: Window, footprint: np.ndarray | None, dtype: np.dtype
) -> Launch | None:
    """A launch on `x` and `values`, with one of `axes` for each of theirs; or None if it cannot serve them.

    It serves any other sizes too, but for that of a last axis that is taken as channels.
    """
    items = math.prod(axis.size for axis in axes)
    has_channels = len(axes) > 1 and not axes[-1].is_windowed and axes[-1].size <= EXACT_SIZE
    channels = axes[-1].size if has_channels else 1
    axes = axes[:-1] if has_channels else axes
    if not _is_served(axes, window, dtype):
        return None
    axes = (UNIT_AXIS, UNIT_AXIS, *axes)[-3:]
    if (tile := halved_tile(axes, channels * dtype.itemsize)) is None:
        return None
    lanes = lanes_of(dtype.itemsize)
    method = _method(axes, footprint)
    tiling = Tiling(axes, tile, channels, dtype.itemsize, lanes, unsplit=(True, True, True))
    program = method.program(tiling)
    last_output = sum((own - 1) * step for own, step in zip(tile, tiling.output_steps, strict=True))
    passes = [*program.passes, Pass(0, last_output + channels, program.offsets.tolist())]
    words: list[int] = []
    offsets: list[int] = []
    for step in passes:
        words += [step.target, step.length, len(offsets), len(offsets) + len(step.offsets)]
        offsets += step.offsets
    vectors = items / lanes * tiling.staged_size / (math.prod(tile) * channels)
    cycles = vectors * (6 + len(offsets) + len(passes))
    tasks = max(int(cycles // _CYCLES_PER_TASK), 1)
    rank_type = np.dtype(f"i{dtype.itemsize}")
    plan = _Plan(
        axes=tuple(
            _TileAxis(own, axis.span - 1, axis.before, step)
            for own, axis, step in zip(tile, axes, tiling.output_steps, strict=True)
        ),
        channel_axes=int(has_channels),
        channels=channels,
        tasks=tasks,
        ranking=_ranking(dtype, window),
        border=_border(dtype, window),
        pass_words=len(words),
        passes=table(np.array(words, INT64)),
        offsets=table(np.array(offsets, INT64)),
        places=(
            scratch(INT64, tiling.axes[0].length),
            scratch(INT64, tiling.axes[1].length),
            scratch(INT64, axes[2].span * channels),
        ),
        staged=scratch(rank_type, program.staged_size),
    )
    variant = _Variant(rank_type, dtype in FLOATS)
    return Launch(_search, variant, plan, tasks=tasks, cycles=cycles, dtypes=(rank_type, rank_type))
