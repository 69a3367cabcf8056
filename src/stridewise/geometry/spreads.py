"""How values travel in a reconstruction."""

import math
from typing import NamedTuple

import numpy as np

MAX_AXES = 3


def flat_offsets(steps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Steps of [taps, axes], as distances in a C-ordered array. The step that stays in place is left out."""
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
    return steps[steps.any(axis=1)] @ strides


class Spread(NamedTuple):
    """A value goes from `p` to `p + step` for each of `steps`, which have an entry for every axis."""

    steps: tuple[tuple[int, ...], ...]
    by_erosion: bool

    @classmethod
    def of(cls, steps: np.ndarray, shape: tuple[int, ...], by_erosion: bool) -> "Spread":
        """A spread without the steps that stay in place, or that leave an array of `shape` from anywhere."""
        useful = steps.any(axis=1) & (np.abs(steps) < shape).all(axis=1)
        return cls(tuple(map(tuple, steps[useful].tolist())), by_erosion)

    @property
    def axes(self) -> list[int]:
        """The axes along which values travel. The others only count separate images."""
        return [axis for axis, moves in enumerate(zip(*self.steps, strict=True)) if any(moves)]

    @property
    def nbytes(self) -> int:
        return sum(56 + 16 * len(step) for step in self.steps)

    def along(self, axes: list[int]) -> np.ndarray:
        """The steps on at most three axes, as [steps, 3]."""
        steps = np.zeros((len(self.steps), MAX_AXES), np.int64)
        if self.steps:
            steps[:, MAX_AXES - len(axes) :] = np.array(self.steps)[:, axes]
        return steps
