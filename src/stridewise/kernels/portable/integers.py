"""Exact integers that are wider than a framework's own: each is a pair of its widest words."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...common.checks import Shape
from ...common.dtypes import BOOL, FLOAT32, FLOATS, HALVES, limits
from .framework import Framework, Tensor


@dataclass(frozen=True)
class Wide:
    """The integers `high * base + low`, with `0 <= low < base`."""

    high: Tensor
    low: Tensor
    base: int  # the square root of a word's range
    origin: np.dtype  # the type of the image that they come from

    @property
    def shape(self) -> Shape:
        return tuple(self.high.shape)

    @property
    def infinity(self) -> int:
        """A `high` beyond every sum, yet small enough that a difference of two does not overflow."""
        return self.base**2 // 8

    def each(self, function: Callable[..., Tensor], *others: "Wide") -> "Wide":
        """Apply a function that only moves or selects items."""
        high, low = (function(*[getattr(x, word) for x in (self, *others)]) for word in ("high", "low"))
        return replace(self, high=high, low=low)

    def _carried(self, high: Tensor, low: Tensor) -> "Wide":
        return replace(self, high=high + low // self.base, low=low % self.base)

    def __add__(self, other: "Wide") -> "Wide":
        return self._carried(self.high + other.high, self.low + other.low)

    def __sub__(self, other: "Wide") -> "Wide":
        return self._carried(self.high - other.high, self.low - other.low)

    def __le__(self, other: "Wide") -> Tensor:
        return (self.high < other.high) | ((self.high == other.high) & (self.low <= other.low))


def widened(fw: Framework, x: Tensor | Wide) -> Wide:
    if isinstance(x, Wide):
        return x
    dtype = fw.type_of(x)
    word = fw.index_type(x)
    base = 2 ** (4 * word.itemsize)
    words = fw.cast(x, word)
    high = words // base
    if dtype.kind == "u" and dtype.itemsize == word.itemsize:  # the cast has wrapped
        high = high % base
    return Wide(high, words % base, base, dtype)


def widened_heights(fw: Framework, heights: Tensor, like: Wide) -> Wide:
    """Heights, which may be a NumPy array, as `Wide`.

    Floats must be whole. They are clipped so that a sum of two stays below `infinity`.
    """
    if fw.type_of(heights) not in FLOATS:
        return widened(fw, heights)
    word = fw.type_of(like.high)
    limit = float(like.infinity // 4 * like.base)
    heights = (fw.cast(heights, FLOAT32) if fw.type_of(heights) in HALVES else heights).clip(-limit, limit)
    # Split the magnitude: in floats, the low word of a small negative number would be rounded.
    high = abs(heights) // float(like.base)
    low = abs(heights) - high * float(like.base)
    sign = 1 - 2 * fw.cast(heights < 0, word)
    return like._carried(sign * fw.cast(high, word), sign * fw.cast(low, word))


def wide_constant(fw: Framework, shape: Shape, value: int, like: Wide) -> Wide:
    high, low = (fw.full(shape, word, like.high) for word in divmod(value, like.base))
    return replace(like, high=high, low=low)


def narrowed(fw: Framework, x: Wide, dtype: np.dtype) -> Tensor:
    """Saturated to an integer type."""
    for limit, is_upper in zip(limits(dtype), (False, True), strict=True):
        bound = wide_constant(fw, (), limit, x)
        x = x.each(partial(fw.where, x <= bound if is_upper else bound <= x), bound)
    return fw.cast(x.high * x.base + x.low, dtype)


def difference(fw: Framework, a: Tensor | Wide, b: Tensor | Wide, dtype: np.dtype) -> Tensor:
    """`a - b`, which for integers saturates."""
    if dtype in FLOATS:
        return a - b
    if isinstance(a, Wide) or isinstance(b, Wide) or dtype in fw.storage_types:
        return narrowed(fw, widened(fw, a) - widened(fw, b), dtype)
    if dtype == BOOL:
        return a & ~b
    lowest, highest = (fw.full((), limit, a) for limit in limits(dtype))
    return fw.where((b > 0) & (a < lowest + b), lowest, fw.where((b < 0) & (a > highest + b), highest, a - b))
