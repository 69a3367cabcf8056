"""Arrays that must wait in memory, compressed."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from ...common.dtypes import BOOL
from ..numpy.results import contiguous

_FASTEST = 1


class Packed(NamedTuple):
    data: bytes
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray) -> "Packed":
        array = contiguous(array)
        items = np.packbits(array) if array.dtype == BOOL else array
        return cls(zlib.compress(items.data, _FASTEST), array.shape, array.dtype)

    def unpacked(self) -> np.ndarray:
        """The array, which may be read-only."""
        items = np.frombuffer(zlib.decompress(self.data), np.uint8)
        if self.dtype == BOOL:
            items = np.unpackbits(items, count=math.prod(self.shape))
        return items.view(self.dtype).reshape(self.shape)
