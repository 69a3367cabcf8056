"""A volume as segments of rows, one vector each: how to read a segment and its neighbours, and to write it.

Nothing is padded. A vector that passes the end of a row has those lanes replaced, and one that would
pass the end of the volume goes item by item.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import ceil_div
from ..jit.numbers import narrow, widen
from ..jit.tracing import scratch, table
from .order import Level, Order

_BYTE = np.dtype(np.int8)
_TAP_WORDS = 5


class Taps(NamedTuple):
    """Steps to neighbours. Each has five words: its offset in items, in rows, and along each axis."""

    words: Array
    total: int
    steps: Array  # [taps, 3]: the offsets along the axes, which do not depend on the shape

    @classmethod
    def of(cls, steps: np.ndarray) -> "Taps":
        total = _TAP_WORDS * len(steps)
        return cls(scratch(INT64, total), total, table(steps.astype(INT64)))

    def lay_out(self, height: Value, width: Value) -> None:
        """Inside a kernel, fill in the words."""
        for tap in kl.loop(0, self.total // _TAP_WORDS):
            z, y, x = (self.steps[3 * tap + axis] for axis in range(3))
            rows = z * height + y
            for field, word in enumerate((rows * width + x, rows, z, y, x)):
                self.words[_TAP_WORDS * tap + field] = word


class VolumePlan(NamedTuple):
    rank: int  # a volume is so many of the arrays' last axes
    reach: tuple[int, ...]
    spare: Array
    spare_sources: Array

    @classmethod
    def of(cls, rank: int, steps: np.ndarray, lanes: int, *types: np.dtype) -> "VolumePlan":
        reach = tuple(np.abs(steps).max(axis=0, initial=0).tolist())
        return cls(rank, reach, *(scratch(dtype, lanes) for dtype in types))


class Position(NamedTuple):
    """Where a vector starts."""

    offset: Value
    row: Value
    z: Value
    y: Value
    x: Value
    is_inner: bool  # it lies inside the volume with all its neighbours, so nothing needs a check


class Volume:
    """One volume inside a kernel. `state` holds the result so far, and NaN stays there as a void."""

    def __init__(
        self,
        plan: VolumePlan,
        shape: list[Value],
        order: Order,
        lanes: int,
        mask: Array,
        state: Array,
        sources: Array | None,
    ) -> None:
        self.plan = plan
        self._order = order
        self._lanes = lanes
        self._mask = mask
        self._state = state
        self._sources = sources
        self.shape = shape
        self._depth, self._height, self._width = shape
        self._size = self._depth * self._height * self._width
        self.across = ceil_div(self._width, lanes)  # the segments in a row

    def position(self, row: Value, z: Value, y: Value, column: Value, *, is_inner: bool) -> Position:
        x = column * self._lanes
        return Position(row * self._width + x, row, z, y, x, is_inner)

    def positions(self, row: Value, z: Value, y: Value, column: Value) -> Iterator[Position]:
        """Yields a segment's position twice, to emit code for the inside and for the edges. One runs."""
        depth, height, width = self.shape
        reach_z, reach_y, reach_x = self.plan.reach
        x = column * self._lanes
        is_inner = (z >= reach_z) & (z < depth - reach_z) & (y >= reach_y) & (y < height - reach_y)
        is_inner = is_inner & (x >= reach_x) & (x + self._lanes + reach_x <= width)
        for case in (True, False):
            with kl.when(is_inner if case else ~is_inner):
                yield self.position(row, z, y, column, is_inner=case)

    def neighbours(self, position: Position, taps: Taps) -> Iterator[Position]:
        for word in kl.loop(0, taps.total, _TAP_WORDS):
            moved = [start + taps.words[word + field] for field, start in enumerate(position[:_TAP_WORDS])]
            neighbour = Position._make([*moved, position.is_inner])
            if position.is_inner:
                yield neighbour
                continue
            with kl.when(neighbour.z.in_range(self._depth) & neighbour.y.in_range(self._height)):
                yield neighbour

    def _inside(self, position: Position) -> tuple[Value, Value]:
        """The first lane that lies in the row, and the one after the last."""
        first, stop = (kl.larger(kl.smaller(end - position.x, self._lanes), 0) for end in (0, self._width))
        return first, stop

    def _is_whole(self, position: Position) -> Value:
        return (position.offset >= 0) & (position.offset + self._lanes <= self._size)

    def _read(self, array: Array, position: Position) -> Value:
        """The vector at a position. Its lanes outside the row hold anything."""
        if position.is_inner:
            return array.load(position.offset, self._lanes)
        spare = self.plan.spare_sources if array is self._sources else self.plan.spare
        is_cut = ~self._is_whole(position)
        with kl.when(is_cut, likely=False):
            for lane in kl.loop(*self._inside(position)):
                spare[lane] = array[position.offset + lane]
        return array.at(position.offset).unless(is_cut, spare).load(0, self._lanes)

    def gated(self, position: Position, vector: Value, outside: Value) -> Value:
        """The vector, with `outside` in the lanes that lie outside the row."""
        if position.is_inner:
            return vector
        first, stop = self._inside(position)
        numbers = kl.lane_numbers(self._lanes, _BYTE)
        return kl.select((numbers >= first.astype(_BYTE)) & (numbers < stop.astype(_BYTE)), vector, outside)

    def nothing(self) -> Level:
        """A level that raises no other."""
        sources = None if self._sources is None else kl.constant(0, self._sources.dtype, self._lanes)
        return Level(self._order.bottom.splat(self._lanes), sources)

    def values(self, position: Position, outside: Value) -> Value:
        return self.gated(position, widen(self._read(self._state, position), self._order.dtype), outside)

    def level(self, position: Position, outside: Value) -> Level:
        sources = None if self._sources is None else self._read(self._sources, position)
        return Level(self.values(position, outside), sources)

    def ceiling(self, position: Position) -> Level:
        """The mask, whose items are counted after the seed's. Lanes outside the row hold anything."""
        value = widen(self._read(self._mask, position), self._order.dtype)
        if self._sources is None:
            return Level(value)
        dtype = self._sources.dtype
        return Level(
            value, kl.lane_numbers(self._lanes, dtype) + (position.offset + self._size).astype(dtype)
        )

    def write(self, position: Position, level: Level, changed: Value) -> None:
        """Write the `changed` lanes, which lie in the row."""
        pairs = [(self._state, narrow(level.value, self.plan.spare.dtype), self.plan.spare)]
        if self._sources is not None and level.source is not None:
            pairs.append((self._sources, level.source, self.plan.spare_sources))
        for array, vector, spare in pairs:
            vector = kl.select(changed, vector, self._read(array, position))
            if position.is_inner:
                array[position.offset] = vector
                continue
            is_cut = ~self._is_whole(position)
            array.at(position.offset).unless(is_cut, spare)[0] = vector
            with kl.when(is_cut, likely=False):
                for lane in kl.loop(*self._inside(position)):
                    array[position.offset + lane] = spare[lane]


class LevelVariable:
    """A `Level` that loops and branches can change."""

    def __init__(self, initial: Level) -> None:
        self._parts = [Variable(part) for part in initial if part is not None]

    def now(self) -> Level:
        return Level(*[part.now() for part in self._parts])

    def set(self, level: Level) -> None:
        for part, new in zip(self._parts, level, strict=False):
            part.set(new)  # type: ignore[arg-type]
