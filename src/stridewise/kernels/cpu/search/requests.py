"""What is asked of a search, and what an algorithm answers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ..jit.launch import Runner
from ..jit.target import lanes_of
from . import taps
from .block import Comparison


class Request(NamedTuple):
    """All that a plan depends on."""

    geometry: Geometry
    dtype: np.dtype
    work_type: np.dtype
    footprint: bytes | None
    height_sets: int  # 0 for a flat element
    shared_heights: bytes | None  # set for a large element whose channels all have the same heights
    makes_nan: bool  # a height can turn a number into NaN
    with_winners: bool
    keeps_type: bool  # the values, if any, have the type of the input

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The spatial axes as the kernels take them: at least three."""
        _, axes, _ = self.geometry.volumes
        return axes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.taps for axis in self.axes])

    @property
    def mask(self) -> np.ndarray | None:
        return None if self.footprint is None else taps.unpacked(self.footprint, self.shape)

    @property
    def is_flat_values(self) -> bool:
        """Whether the element is flat and no winners are wanted."""
        return self.height_sets == 0 and not self.with_winners

    @property
    def cycles_per_tap(self) -> float:
        return 1.6 if self.with_winners else 0.8

    @property
    def comparison(self) -> Comparison:
        window = self.geometry.window
        lanes = lanes_of(self.work_type.itemsize)
        propagate = window.propagate_nan and self.dtype in FLOATS
        return Comparison(self.dtype, self.work_type, lanes, window.minimum, propagate)


class Offer(NamedTuple):
    """A rough cost, and a function that builds a runner on the input, heights, values and winners."""

    algorithm: str
    cycles: float
    launch: Callable[[], Runner]
