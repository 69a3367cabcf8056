"""The inner loop of every search: a few vectors of best values and winners, kept in registers."""

import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS, INT128, headroom, worst_of
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.numbers import narrow, round_sum
from .taps import padding_value

# The vectors in a block.
BLOCK = 4


class Results(NamedTuple):
    """Where the values and the winners go. One that is not wanted is None."""

    values: Array | None
    winners: Array | None


class Comparison(NamedTuple):
    input_type: np.dtype
    work_type: np.dtype
    lanes: int
    minimum: bool
    propagate_nan: bool

    @property
    def has_headroom(self) -> bool:
        """Whether integers are widened, so that padding can lie beyond every real value."""
        widened = self.work_type.itemsize > self.input_type.itemsize or self.work_type == INT128
        return widened and self.work_type not in FLOATS

    @property
    def worst(self) -> float:
        """The starting value, which a window with no candidate keeps."""
        if self.has_headroom:
            return headroom(self.work_type) * (1 if self.minimum else -1)
        return worst_of(self.input_type, self.minimum)

    @property
    def code_type(self) -> np.dtype:
        """Tap codes are as wide as the values beside them, so that one mask selects both."""
        return np.dtype(f"i{min(self.work_type.itemsize, 8)}")


class Block:
    """Give it the taps from last to first. A `careful` block lets NaN win; others skip it."""

    def __init__(self, comparison: Comparison, vectors: int, *, careful: bool, with_winners: bool) -> None:
        self._comparison = comparison
        self._careful = careful
        worst = kl.constant(comparison.worst, comparison.work_type, comparison.lanes)
        none = kl.constant(-1, comparison.code_type, comparison.lanes)
        self.best = [Variable(worst) for _ in range(vectors)]
        self._winners = [Variable(none) for _ in range(vectors)] if with_winners else []

    def compare(
        self, pixels: list[Value], code: Value | None, height: Value | None = None, *, padded: bool = True
    ) -> None:
        minimum = self._comparison.minimum
        for i, (pixel, best) in enumerate(zip(pixels, self.best, strict=True)):
            value = pixel if height is None else self._sum(pixel, height)
            # Taps come last to first and a tie replaces, so the first wins.
            # Padding is a NaN or an extreme integer, so it loses.
            wins = value <= best if minimum else value >= best
            improved = (kl.smaller if minimum else kl.larger)(value, best)
            if self._careful:
                real_nan = value.is_nan()
                for operand in (pixel, height) if padded else ():
                    if operand is not None:
                        real_nan = real_nan & ~self._is_padding(operand)
                wins = wins | real_nan
                improved = kl.select(real_nan, np.nan, improved)
            best.set(improved)
            if code is not None:
                self._winners[i].set(kl.select(wins, code, self._winners[i]))

    def could_improve(self, pixels: list[Value], height: Value) -> Value:
        """Whether these sums beat the best so far in any lane."""
        sums = [self._sum(pixel, height) for pixel in pixels]
        beats = [
            value < best if self._comparison.minimum else value > best
            for value, best in zip(sums, self.best, strict=True)
        ]
        return reduce(operator.or_, beats).any()

    def compare_patch(self, bests: list[Value], height: Value) -> None:
        """`compare`, for the best pixels of a patch. A patch of nothing but padding counts as padding."""
        comparison = self._comparison
        if comparison.has_headroom:
            padding = padding_value(comparison.work_type, comparison.minimum)
            bests = [kl.select(best.equals(comparison.worst), padding, best) for best in bests]
        self.compare(bests, None, height)

    def _sum(self, pixel: Value, height: Value) -> Value:
        return round_sum(
            pixel - height if self._comparison.minimum else pixel + height, self._comparison.input_type
        )

    def store(
        self, indices: list[Value], values: Array | None, winners: Array | None, lane_step: int | None = None
    ) -> None:
        """Write the results at `indices`. With a `lane_step`, the lanes of a vector go that far apart."""

        def put(array: Array, index: Value, vector: Value) -> None:
            if lane_step is None:
                array[index] = vector
            else:
                for lane in range(vector.lanes):
                    array[index + lane * lane_step] = vector.lane(lane)

        for i, index in enumerate(indices):
            if values is not None:
                put(values, index, self._result(self.best[i], values.dtype))
            if winners is not None:
                put(winners, index, self._winners[i].astype(winners.dtype))

    def _result(self, best: Value, dtype: np.dtype) -> Value:
        """A window with no candidate gives the limit of `dtype`. A narrower type saturates to it."""
        comparison = self._comparison
        value = narrow(best, dtype)
        if comparison.has_headroom and dtype.itemsize >= comparison.work_type.itemsize:
            return kl.select(best.equals(comparison.worst), worst_of(dtype, comparison.minimum), value)
        return value

    def _is_padding(self, value: Value) -> Value:
        bits = self._comparison.code_type
        return value.view(bits).equals(int(padding_value(value.dtype).view(bits)))
