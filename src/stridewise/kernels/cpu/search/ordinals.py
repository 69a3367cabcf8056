"""Stages an array's tiles as *ordinals*: signed integers that are larger for a better value.

The sizes are read from the array, and the border from the plan, so neither is compiled in.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOATS, INT64, limits, worst_of
from ....geometry.axes import Axis
from ....geometry.windows import Window
from ..jit import language as kl
from ..jit.language import Argument, Array, Value, Variable
from ..jit.launch import ceil_div
from ..jit.target import lanes_of
from ..jit.tracing import scratch
from .borders import FILLED


class Ordering(NamedTuple):
    """The bits that turn a value into its ordinal, and back."""

    flip: int  # XORed in: the top bit for an unsigned type, and then every bit for a minimum
    infinity: int
    nan: int
    nan_ordinal: int
    worst: int  # the ordinal of a window with no candidate
    cap: int  # on the result's bits: 1 for bools, of which any byte but 0 is true


class _Border(NamedTuple):
    """A border mode as numbers, for `_source_of`.

    A position beyond an edge is wrapped into one period. If it then lies past the axis's end, it is mirrored.
    """

    is_filled: int
    filling: int  # the bits of the fill value
    is_nearest: int
    sizes_in_period: int  # the period is `size * sizes_in_period - missing_in_period`
    missing_in_period: int
    shift: int  # 1 if mirroring repeats the edge item


class _TileAxis(NamedTuple):
    tile: int
    halo: int
    before: int
    pitch: int  # in the staged tile


class Staging(NamedTuple):
    """The part of a plan that cuts an array into tiles, and stages them."""

    axes: tuple[_TileAxis, ...]
    channel_axes: int  # 1 if the array's last axis holds channels
    channels: int
    tasks: int
    border: _Border
    source_planes: Array  # for each staged plane, the plane of the array that it reads, or -1
    source_rows: Array  # likewise for each staged row
    margin_sources: Array  # and for each item of a row's two margins
    staged: Array


class Ordinals:
    """Converts between ordinals and values. A value is given as its bits, in a signed integer."""

    def __init__(self, dtype: np.dtype, is_float: bool, ordering: Ordering) -> None:
        self._is_float = is_float
        self._dtype = dtype
        self._bits = Ordering._make(
            word.astype(dtype) if isinstance(word, Value) else kl.constant(word, dtype) for word in ordering
        )
        self._highest = limits(self._dtype)[1]
        self.worst = kl.as_value(self._bits.worst)

    def _in_order(self, bits: Value) -> Value:
        """Make a float's bits sort as it does, by inverting a negative magnitude. It is its own inverse."""
        return kl.select(bits < 0, bits ^ self._highest, bits)

    def of(self, bits: Value) -> Value:
        bits = bits.view(self._dtype)
        if not self._is_float:
            return bits ^ self._bits.flip
        is_nan = (bits & self._highest) > self._bits.infinity
        return kl.select(is_nan, self._bits.nan_ordinal, self._in_order(bits) ^ self._bits.flip)

    def value(self, ordinal: Value) -> Value:
        bits = ordinal ^ self._bits.flip
        if self._is_float:
            return kl.select(ordinal.equals(self._highest), self._bits.nan, self._in_order(bits))
        unsigned = f"u{self._dtype.itemsize}"
        return kl.smaller(bits.view(unsigned), kl.as_value(self._bits.cap).view(unsigned))


def _source_of(position: Value, size: Value, border: _Border) -> Value:
    """The index inside an axis that is read for `position`, or -1 for the fill value."""
    source = Variable(position)
    with kl.when(~position.in_range(size)):
        period = kl.larger(size * border.sizes_in_period - border.missing_in_period, 1)
        wrapped = (position % period + period) % period
        source.set(kl.select(wrapped < size, wrapped, period - border.shift - wrapped))
        source.set(
            kl.select(
                kl.as_value(border.is_nearest) > 0, kl.smaller(kl.larger(position, 0), size - 1), source
            )
        )
        source.set(kl.select(kl.as_value(border.is_filled) > 0, -1, source))
    return source.now()


class _RowParts(NamedTuple):
    """The lengths of the parts of a staged row, in items."""

    left: Value  # the left margin
    inside: Value  # what lies inside the array
    margins: Value  # both margins together

    def margin_item(self, step: Value) -> Value:
        return kl.select(step < self.left, step, step + self.inside)


class Tile:
    """Emits the code for one tile, whose first output is at `corner`."""

    def __init__(
        self, plan: Staging, ordinals: Ordinals, sizes: list[Value], volume: Value, corner: list[Value]
    ) -> None:
        self._plan = plan
        self.ordinals = ordinals
        self._sizes = sizes
        self._volume = volume
        self._corner = corner
        self.extent = [
            kl.smaller(size - first, axis.tile)
            for size, first, axis in zip(sizes, corner, plan.axes, strict=True)
        ]
        # On each axis, the first input that it reads and their number.
        self._firsts = [first - axis.before for first, axis in zip(corner, plan.axes, strict=True)]
        self.counts = [side + axis.halo for side, axis in zip(self.extent, plan.axes, strict=True)]
        self._lanes = lanes_of(plan.staged.dtype.itemsize)

    def _row(self, z: Value, y: Value) -> Value:
        depth, height, width = self._sizes
        return ((self._volume * depth + z) * height + y) * width * self._plan.channels

    def staged_row(self, z: Value, y: Value) -> Array:
        depth, height, _ = self._plan.axes
        return self._plan.staged.at(z * depth.pitch + y * height.pitch)

    def stage(self, x: Array) -> None:
        plan, lanes = self._plan, self._lanes
        for axis, sources in enumerate((plan.source_planes, plan.source_rows)):
            for step in kl.loop(0, self.counts[axis]):
                sources[step] = _source_of(self._firsts[axis] + step, self._sizes[axis], plan.border)
        parts = self._list_margins()
        filling = self.ordinals.of(kl.as_value(plan.border.filling).astype(plan.staged.dtype))
        planes, rows, _ = self.counts
        for z in kl.loop(0, planes):
            for y in kl.loop(0, rows):
                staged = self.staged_row(z, y)
                plane = plan.source_planes[z]
                line = plan.source_rows[y]
                is_filled = (plane | line) < 0
                with kl.when(is_filled):
                    for index in kl.loop(0, parts.inside + parts.margins, lanes):
                        staged[index] = filling.splat(lanes)
                with kl.when(~is_filled):
                    self._stage_row(x.at(self._row(plane, line)), staged, parts, filling)

    def _list_margins(self) -> _RowParts:
        """Note where in its row each item of the two margins is read from."""
        plan = self._plan
        first = self._firsts[-1]
        width = self._sizes[-1]
        pixels = self.counts[-1]
        left = kl.larger(0 - first, 0) * plan.channels
        inside = kl.smaller(width - first, pixels) * plan.channels - left
        parts = _RowParts(left, inside, pixels * plan.channels - inside)
        for step in kl.loop(0, parts.margins):
            item = parts.margin_item(step)
            pixel = _source_of(first + item // plan.channels, width, plan.border)
            plan.margin_sources[step] = kl.select(pixel < 0, -1, pixel * plan.channels + item % plan.channels)
        return parts

    def _stage_row(self, row: Array, staged: Array, parts: _RowParts, filling: Value) -> None:
        source = row.at(self._firsts[-1] * self._plan.channels + parts.left)
        for index, lanes in kl.cover(parts.inside, self._lanes):
            staged[parts.left + index] = self.ordinals.of(source.load(index, lanes))
        for step in kl.loop(0, parts.margins):
            item = self._plan.margin_sources[step]
            staged[parts.margin_item(step)] = kl.select(
                item < 0, filling, self.ordinals.of(row[kl.larger(item, 0)])
            )

    def output_row(self, values: Array, z: Value, y: Value) -> Array:
        front, top, left = self._corner
        return values.at(self._row(front + z, top + y) + left * self._plan.channels)

    def store(self, values: Array) -> None:
        """Write out results that lie at the start of the staged rows."""
        channels = self._plan.channels
        depth, height, width = self.extent
        for z in kl.loop(0, depth):
            for y in kl.loop(0, height):
                staged = self.staged_row(z, y)
                row = self.output_row(values, z, y)
                for index, count in kl.cover(width * channels, self._lanes):
                    row[index] = self.ordinals.value(staged.load(index, count))


def staged_tiles(task: Value, plan: Staging, ordinals: Ordinals, x: Argument) -> Iterator[Tile]:
    """Stage each of a task's tiles in turn."""
    first_axis = x.rank - plan.channel_axes - 3
    sizes = [x.size(first_axis + index) for index in range(3)]
    across = [ceil_div(size, axis.tile) for size, axis in zip(sizes, plan.axes, strict=True)]
    tiles = x.items(0, first_axis) * across[0] * across[1] * across[2]
    share = ceil_div(tiles, plan.tasks)
    for number in kl.loop(task * share, kl.smaller((task + 1) * share, tiles)):
        rest = number
        corner: list[Value] = []
        for count, axis in zip(across[::-1], plan.axes[::-1], strict=True):
            corner.insert(0, rest % count * axis.tile)
            rest = rest // count
        tile = Tile(plan, ordinals, sizes, rest, corner)
        tile.stage(x)
        yield tile


def _bits(value: float, dtype: np.dtype) -> int:
    return int(np.array(value, dtype).view(ordinal_type(dtype)))


def ordinal_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{dtype.itemsize}")


def ordering_of(dtype: np.dtype, *, minimum: bool, propagate_nan: bool) -> Ordering:
    lowest, highest = limits(ordinal_type(dtype))
    flip = lowest if dtype.kind in "ub" else 0
    flip = ~flip if minimum else flip
    if dtype not in FLOATS:
        return Ordering(flip, infinity=0, nan=0, nan_ordinal=0, worst=lowest, cap=1 if dtype == BOOL else -1)
    infinity = _bits(math.inf, dtype)
    worst = ~infinity
    nan_ordinal = highest if propagate_nan else worst
    return Ordering(flip, infinity, _bits(math.nan, dtype), nan_ordinal, worst, cap=-1)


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


def plan_staging(
    axes: tuple[Axis, ...],
    tile: tuple[int, ...],
    pitches: Sequence[int],
    window: Window,
    dtype: np.dtype,
    *,
    channels: int | None,
    items: int,
    tasks: int,
) -> Staging:
    """`channels` is None if the array has no axis for them, and `items` is the size of the scratch memory."""
    depth, height, width = axes
    tile_depth, tile_height, _ = tile
    return Staging(
        axes=tuple(
            _TileAxis(side, axis.span - 1, axis.before, pitch)
            for side, axis, pitch in zip(tile, axes, pitches, strict=True)
        ),
        channel_axes=0 if channels is None else 1,
        channels=channels or 1,
        tasks=tasks,
        border=_border(dtype, window),
        source_planes=scratch(INT64, tile_depth + depth.span - 1),
        source_rows=scratch(INT64, tile_height + height.span - 1),
        margin_sources=scratch(INT64, width.span * (channels or 1)),
        staged=scratch(ordinal_type(dtype), items),
    )
