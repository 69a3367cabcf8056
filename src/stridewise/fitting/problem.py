"""One channel's training patches, and how well an element fits them."""

from dataclasses import dataclass

import numpy as np

from ..common.dtypes import FLOAT64
from ..engine.numpy.gradients import Winners
from ..engine.recipes import OUTLINES
from ..geometry.windows import Window

_NEGLIGIBLE_LOSS = 1e-12  # rounding error, in an image scaled to a range of 1
# A void gets a value this far from the middle of that range, so that no height lets it win.
_BEYOND_RANGE = np.float32(4)


@dataclass(frozen=True)
class Trial:
    heights: np.ndarray
    loss: float
    history: tuple[float, ...] = ()

    @property
    def is_exact(self) -> bool:
        return self.loss <= _NEGLIGIBLE_LOSS

    def is_as_good_as(self, other: "Trial", tolerance: float) -> bool:
        """Whether its loss exceeds the other's by no more than the relative `tolerance`."""
        return self.loss <= other.loss * (1 + tolerance) + _NEGLIGIBLE_LOSS


def best_of(*trials: Trial) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


class Problem:
    """One channel's training patches, scaled to a range of 1, for one size of element. NaN marks voids."""

    def __init__(
        self, op: str, size: int, x: np.ndarray, target: np.ndarray, bounds: tuple[float, float]
    ) -> None:
        self.size = size
        self.target = target
        self.is_unknown = np.isnan(target) if np.isnan(target).any() else None
        self.bounds = bounds
        surplus = (x.shape[1] - target.shape[1]) // 2 - len(OUTLINES[op].minima) * (size // 2)
        self.x = np.ascontiguousarray(x[:, surplus : x.shape[1] - surplus, surplus : x.shape[2] - surplus])
        self.voids = np.isnan(self.x) if np.isnan(self.x).any() else None
        window = Window((size, size), (1, 1), (1, 1), "VALID")
        self.steps = [window._replace(minimum=minimum) for minimum in OUTLINES[op].minima]

    def _with_voids_excluded(self, image: np.ndarray, step: Window) -> np.ndarray:
        """A step's input, in which no void is a candidate."""
        if self.voids is None:
            return image
        cut = (self.x.shape[1] - image.shape[1]) // 2
        inner = slice(cut, self.x.shape[1] - cut)
        return np.where(self.voids[:, inner, inner], 0.5 + _BEYOND_RANGE * (1 if step.minimum else -1), image)

    def residual(self, heights: np.ndarray, kept: list[Winners] | None = None) -> np.ndarray:
        """The result minus the target. `kept` collects each step's winners."""
        image = self.x
        for step in self.steps:
            image = self._with_voids_excluded(image, step)
            winners = Winners(image, heights, step, keep=kept is not None)
            image = winners.values()
            if kept is not None:
                kept.append(winners)
        # Where the target has saturated, any value beyond it is right.
        lowest, highest = self.bounds
        image = np.where(self.target >= highest, np.minimum(image, highest), image)
        residual = np.where(self.target <= lowest, np.maximum(image, lowest), image) - self.target
        return residual if self.is_unknown is None else np.where(self.is_unknown, np.float32(0), residual)

    def score(self, heights: np.ndarray, history: tuple[float, ...]) -> Trial:
        heights = heights.astype(np.float32)
        if np.isneginf(heights).all():
            return Trial(heights, np.inf)
        return Trial(heights, float(np.square(self.residual(heights)).mean()), history)

    def descend(self, start: Trial, steps: int, first_rate: float, last_rate: float) -> Trial:
        """Adam, with a decaying learning rate."""
        if np.isneginf(start.heights).all():
            return start
        heights = start.heights.copy()
        history = list(start.history)
        mean, square = np.zeros((2, *heights.shape))
        for step, rate in enumerate(np.geomspace(first_rate, last_rate, steps), 1):
            kept: list[Winners] = []
            grad = self.residual(heights, kept)
            history.append(float(np.square(grad).mean()))
            slope = kept[-1].scatter_to_element(grad, FLOAT64)
            if len(kept) > 1:
                slope += kept[0].scatter_to_element(kept[1].scatter_to_input(grad), FLOAT64)
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            heights -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-9)
        return self.score(heights, tuple(history))

    def polish(self, start: Trial) -> Trial:
        return self.descend(start, 80, 0.02, 0.002)

    def with_tap(self, trial: Trial, tap: int, height: float) -> Trial:
        heights = trial.heights.copy()
        heights.flat[tap] = height
        return self.score(heights, trial.history)
