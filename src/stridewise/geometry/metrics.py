"""How a distance is measured: the order of the axes, and the numbers that hold its square exactly."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..common.dtypes import FLOAT32, FLOAT64, INT32
from ..runtime.caches import cached

Spacings = tuple[tuple[int, float], ...]  # each measured axis, with its spacing

_INTEGER_FAR = 2**30  # two of them still fit int32
_OVERRUN = 128  # how far past the end of a line a vector may look
_LONG_LINE = 2**16


class Targets(Enum):
    """The items that a distance is measured to."""

    ZEROS = auto()
    NONZEROS = auto()
    OTHER_SIDE = auto()  # zeros for a nonzero item, and the reverse. Distances at zeros are negative
    OTHER_LABELS = auto()  # the items with another value. Distances at zeros are 0
    OTHER_LABELS_OR_OUTSIDE = auto()

    @property
    def are_relative(self) -> bool:
        """Whether they depend on an item's own value, so that every pass must read the input."""
        return self not in (Targets.ZEROS, Targets.NONZEROS)


class Metric(NamedTuple):
    """The plan of a distance transform.

    A *cost* is a squared distance, in `unit`s. Each pass adds one axis to the costs.
    """

    axes: tuple[int, ...]  # in the order of the passes
    steps: tuple[float, ...]  # their spacings, in units
    unit: float  # a power of two, so that scaling by it rounds nothing
    cost_type: np.dtype
    bound: float  # on the costs that can occur
    far: float  # the cost that stands for "no target within reach"
    targets: Targets

    @property
    def float_type(self) -> np.dtype:
        """The float type with the size of a cost, so that distances can overwrite their costs."""
        return FLOAT32 if self.cost_type == INT32 else FLOAT64


@cached
def metric_for(
    shape: tuple[int, ...],
    spacings: Spacings,
    max_square: float = math.inf,
    targets: Targets = Targets.ZEROS,
    with_winners: bool = False,
) -> Metric:
    """The metric for an array, under which squared distances past `max_square` are far.

    Each pass gives a tie to the lowest position. So `with_winners` the passes run in the order of the axes,
    and the target that comes first in Fortran order wins, as in SciPy.
    """
    has_ends = targets is Targets.OTHER_LABELS_OR_OUTSIDE
    measured = [(axis, spacing) for axis, spacing in spacings if has_ends or shape[axis] != 1]
    pairs = sorted(measured) or list(spacings[:1])
    if not with_winners:  # only the first pass needs no memory for a line, so it takes one that is very long
        pairs.sort(key=lambda pair: -max(shape[pair[0]], _LONG_LINE))
    ratios = [spacing.as_integer_ratio() for _, spacing in pairs]
    unit = min((top & -top) / bottom for top, bottom in ratios)  # the largest power of two that divides all
    bound = sum(min(spacing / unit * (shape[axis] + _OVERRUN), _INTEGER_FAR) ** 2 for axis, spacing in pairs)
    axes = tuple(axis for axis, _ in pairs)
    if bound >= _INTEGER_FAR:
        steps = tuple(spacing for _, spacing in pairs)
        return Metric(axes, steps, 1.0, FLOAT64, math.inf, math.nextafter(max_square, math.inf), targets)
    steps = tuple(spacing / unit for _, spacing in pairs)
    far = int(min(max_square / unit**2 + 1, _INTEGER_FAR))
    return Metric(axes, steps, unit, INT32, bound, far, targets)
