"""Small arrays share their plans: one is made for a shape rounded up, and its kernels read the true sizes."""

import functools
import math
from typing import NamedTuple

EXACT_SIZE = 8  # sizes up to this are kept as they are, since they may count channels
SMALL_ITEMS = 2**14


class Extent(NamedTuple):
    shape: tuple[int, ...]
    is_bound: bool  # the shape only bounds the sizes beyond `EXACT_SIZE`


@functools.cache
def _rounded_up(size: int) -> int:
    return size if size <= EXACT_SIZE else 1 << (size - 1).bit_length()


@functools.lru_cache(2**8)
def extent_of(shape: tuple[int, ...]) -> Extent:
    """All that a prepared call may depend on, of an array's shape."""
    if shape and 0 < math.prod(shape) <= SMALL_ITEMS:
        return Extent(tuple(map(_rounded_up, shape)), is_bound=True)
    return Extent(shape, is_bound=False)
