"""How a distance is measured: the order of the axes, and the numbers that hold its square exactly."""

import math
from typing import NamedTuple

import numpy as np

from ..caches import cached
from ..dtypes import FLOAT32, FLOAT64, INT32

Spacings = tuple[tuple[int, float], ...]  # each measured axis, with its spacing

_INTEGER_FAR = 2**30  # two of them still fit int32
_OVERRUN = 128  # how far past the end of a line a vector may look
_LONG_LINE = 2**16


class Metric(NamedTuple):
    """A *cost* is a squared distance, in `unit`s. Each pass adds one axis to the costs."""

    axes: tuple[int, ...]  # in the order of the passes
    steps: tuple[float, ...]  # their spacings, in units
    unit: float  # a power of two, so that scaling by it rounds nothing
    cost_type: np.dtype
    bound: float  # on the costs that can occur
    far: float  # the cost that stands for "no target within reach"
    inverted: bool  # the targets are the nonzero items, and not the zeros

    @property
    def float_type(self) -> np.dtype:
        """For distances that take the place of their costs."""
        return FLOAT32 if self.cost_type == INT32 else FLOAT64


@cached
def metric_for(
    shape: tuple[int, ...], spacings: Spacings, max_square: float = math.inf, inverted: bool = False
) -> Metric:
    """Squared distances past `max_square` are far."""
    pairs = [pair for pair in spacings if shape[pair[0]] != 1] or list(spacings[:1])
    # Only the first pass needs no memory for a line, so it takes one that is very long.
    pairs.sort(key=lambda pair: -max(shape[pair[0]], _LONG_LINE))
    ratios = [spacing.as_integer_ratio() for _, spacing in pairs]
    unit = min((top & -top) / bottom for top, bottom in ratios)
    bound = sum(min(spacing / unit * (shape[axis] + _OVERRUN), _INTEGER_FAR) ** 2 for axis, spacing in pairs)
    axes = tuple(axis for axis, _ in pairs)
    if bound >= _INTEGER_FAR:
        steps = tuple(spacing for _, spacing in pairs)
        return Metric(axes, steps, 1.0, FLOAT64, math.inf, math.nextafter(max_square, math.inf), inverted)
    steps = tuple(spacing / unit for _, spacing in pairs)
    far = int(min(max_square / unit**2 + 1, _INTEGER_FAR))
    return Metric(axes, steps, unit, INT32, bound, far, inverted)
