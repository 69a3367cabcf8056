"""What one step of `stridewise apply` needs beside its pixels."""

from typing import NamedTuple

import numpy as np

from ..common.dtypes import UINT8


class Settings(NamedTuple):
    """All are in stored values and in pixels."""

    element: np.ndarray | None = None
    radius: float = 0  # of the rolling ball
    white: float | None = None  # with a light background, the value that it gets
    height: float = 0
    spacing: tuple[float, ...] = ()  # of distances
    zero: float = 0  # what distances are measured to
    level: float = 0  # of a threshold
    max_size: int = 0
    distance: float = 0  # by which labels expand, in the units of `spacing`
    mask_value: int | None = None  # if the step is given a mask, the value of its objects
    dtype: np.dtype = UINT8  # of the step's result
