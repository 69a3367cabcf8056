"""A rank filter as data: its window, and which of the sorted candidates it takes."""

import math
from typing import NamedTuple

import numpy as np

from .windows import Window


class RankFilter(NamedTuple):
    window: Window
    footprint: bytes | None  # a bit for each position in the window; None for a box
    taps: int
    rank: int  # among all the taps
    percentile: float | None  # gives the rank where voids leave fewer candidates

    @property
    def nbytes(self) -> int:
        return len(self.footprint or b"")

    def mask(self) -> np.ndarray:
        """The footprint, with an axis for each of the array's."""
        size = self.window.size
        if self.footprint is None:
            return np.ones(size, bool)
        return (
            np.unpackbits(np.frombuffer(self.footprint, np.uint8), count=math.prod(size))
            .view(bool)
            .reshape(size)
        )

    def ranks_by_voids(self) -> np.ndarray:
        """The rank to take in a window with 0, 1, 2, ... voids. The last rank gives a void."""
        if self.window.propagate_nan or self.percentile is None:
            ranks = np.full(self.taps + 1, self.taps - 1, np.int32)
            ranks[0] = self.rank
            return ranks
        return percentile_rank(self.percentile, np.arange(self.taps, -1, -1)).astype(np.int32)


def percentile_rank(percentile: float, candidates: np.ndarray) -> np.ndarray:
    """SciPy's formula, with its rounding."""
    return np.minimum(
        (candidates * float(percentile) / 100.0).astype(np.int64), np.maximum(candidates - 1, 0)
    )
