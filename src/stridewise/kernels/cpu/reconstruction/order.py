"""The values that spread, as "higher" and "lower" in the direction of the reconstruction."""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import worst_of
from ..jit import language as kl
from ..jit.language import Value


class Level(NamedTuple):
    """Values and, if they are asked for, the index of the input that each is a copy of."""

    value: Value
    source: Value | None = None

    def replaced(self, condition: Value, other: "Level") -> "Level":
        value = kl.select(condition, other.value, self.value)
        if self.source is None or other.source is None:
            return Level(value, self.source)
        return Level(value, kl.select(condition, other.source, self.source))

    def picked(self, picks: list[int]) -> "Level":
        source = None if self.source is None else kl.shuffle(self.source, self.source, picks)
        return Level(kl.shuffle(self.value, self.value, picks), source)


class Order:
    """Which of two values is higher: by erosion, the smaller number. NaN is never above or below."""

    def __init__(self, dtype: np.dtype, by_erosion: bool) -> None:
        self.dtype = dtype
        self._by_erosion = by_erosion
        self.bottom = kl.constant(worst_of(dtype, by_erosion), dtype)
        self.top = kl.constant(worst_of(dtype, not by_erosion), dtype)

    def is_above(self, a: Value, b: Value) -> Value:
        return a < b if self._by_erosion else a > b

    def raised(self, level: Level, other: Level) -> Level:
        return level.replaced(self.is_above(other.value, level.value), other)

    def lowered(self, level: Level, ceiling: Level) -> Level:
        return level.replaced(self.is_above(level.value, ceiling.value), ceiling)

    def highest(self, vector: Value) -> Value:
        return kl.reduced(vector, kl.smaller if self._by_erosion else kl.larger)

    def swept(self, level: Level, ceiling: Level, backward: bool) -> tuple[Level, Level]:
        """Spread along the lanes, in doubling steps. Also gives the lowest ceiling on the way to each."""
        lanes = level.value.lanes
        for width in (1 << bit for bit in range(lanes.bit_length() - 1)):
            # The second half of each group takes from the end of its first half.
            picks = [(lane & -width) - 1 if lane & width else lane for lane in range(lanes)]
            picks = [lanes - 1 - pick for pick in reversed(picks)] if backward else picks
            level = self.raised(level, self.lowered(level.picked(picks), ceiling))
            ceiling = self.lowered(ceiling, ceiling.picked(picks))
        return level, ceiling
