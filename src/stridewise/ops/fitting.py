"""Recovers the element that turns one image into another, by gradient descent through the kernels.

Plain descent stalls on openings and closings, and leaves idle taps that fire on new images. So
it is followed by a search over shifts, by pruning, and by a try at a flat element.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..checks import choice, integer
from ..dtypes import BOOL, FLOAT64, FLOATS, limits, native
from ..engine.gradients import Winners
from ..engine.recipes import OUTLINES
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from . import morphology

_OPS = ("dilation", "erosion", "opening", "closing")
_LARGEST_SIZE = 31
_PATCH = 32
_TRAINING_PIXELS = 96 * 96
_NEGLIGIBLE_LOSS = 1e-12  # rounding error, in an image scaled to a range of 1


@dataclass(frozen=True)
class Fit:
    """What `fit_element` found."""

    element: np.ndarray
    """`[height, width, channels]`, in the image's units; `-inf` marks a tap that is absent."""
    losses: np.ndarray
    """The mean squared training error at each step that led to the element, in the image's units."""
    held_out_error: float
    """The root mean squared error on the pixels not trained on, in the image's units."""


@dataclass(frozen=True)
class _Trial:
    heights: np.ndarray
    loss: float
    history: tuple[float, ...] = ()

    def rivals(self, other: "_Trial", tolerance: float) -> bool:
        return self.loss <= other.loss * (1 + tolerance) + _NEGLIGIBLE_LOSS


def _best(*trials: _Trial) -> _Trial:
    return min(trials, key=lambda trial: trial.loss)


class _Problem:
    """One channel's training patches, scaled to a range of 1, for one size of element."""

    def __init__(
        self, op: str, size: int, x: np.ndarray, target: np.ndarray, bounds: tuple[float, float]
    ) -> None:
        self.size, self.target, self.bounds = size, target, bounds
        surplus = (x.shape[1] - target.shape[1]) // 2 - len(OUTLINES[op].minima) * (size // 2)
        self.x = np.ascontiguousarray(x[:, surplus : x.shape[1] - surplus, surplus : x.shape[2] - surplus])
        window = Window((size, size), (1, 1), (1, 1), "VALID")
        self.steps = [window._replace(minimum=minimum) for minimum in OUTLINES[op].minima]

    def _residual(self, heights: np.ndarray, kept: list[Winners] | None = None) -> np.ndarray:
        """`kept` collects each step's winners."""
        image = self.x
        for step in self.steps:
            winners = Winners(image, heights, step, keep=kept is not None)
            image = winners.values()
            if kept is not None:
                kept.append(winners)
        # Where the target has saturated, any value beyond it is right.
        lowest, highest = self.bounds
        image = np.where(self.target >= highest, np.minimum(image, highest), image)
        return np.where(self.target <= lowest, np.maximum(image, lowest), image) - self.target

    def score(self, heights: np.ndarray, history: tuple[float, ...]) -> _Trial:
        heights = heights.astype(np.float32)
        if np.isneginf(heights).all():
            return _Trial(heights, np.inf)
        return _Trial(heights, float(np.square(self._residual(heights)).mean()), history)

    def descend(self, start: _Trial, steps: int, first_rate: float, last_rate: float) -> _Trial:
        """Adam, with a falling rate."""
        if np.isneginf(start.heights).all():
            return start
        heights, history = start.heights.copy(), list(start.history)
        mean, square = np.zeros((2, *heights.shape))
        for step, rate in enumerate(np.geomspace(first_rate, last_rate, steps), 1):
            kept: list[Winners] = []
            grad = self._residual(heights, kept)
            history.append(float(np.square(grad).mean()))
            slope = kept[-1].scatter_to_element(grad, FLOAT64)
            if len(kept) > 1:
                slope += kept[0].scatter_to_element(kept[1].scatter_to_input(grad), FLOAT64)
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            heights -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-9)
        return self.score(heights, tuple(history))

    def polish(self, start: _Trial) -> _Trial:
        return self.descend(start, 80, 0.02, 0.002)

    def with_tap(self, trial: _Trial, tap: Any, height: float) -> _Trial:
        heights = trial.heights.copy()
        heights.flat[tap] = height
        return self.score(heights, trial.history)


def _moves(heights: np.ndarray) -> Iterator[np.ndarray]:
    """The four one-pixel shifts, and the four versions with an edge dropped."""
    low = heights.min() - 0.1
    for turns in range(4):
        turned = np.rot90(heights, turns)
        edge = np.full_like(turned[:1], low)
        for moved in ([turned[1:], edge], [edge, turned[1:]]):
            yield np.rot90(np.concatenate(moved), -turns)


def _search_shifts(problem: _Problem, best: _Trial) -> _Trial:
    for _ in range(3):
        moved = _best(
            *(problem.polish(problem.score(heights, best.history)) for heights in _moves(best.heights))
        )
        if best.rivals(moved, 0.002):
            break
        best = moved
    return best


def _prune(problem: _Problem, best: _Trial) -> _Trial:
    for tap in np.argsort(best.heights, axis=None):
        if (without := problem.with_tap(best, tap, -np.inf)).rivals(best, 0.002):
            best = without
    return best


def _improve_taps(problem: _Problem, best: _Trial, options: Callable[[float], Any]) -> _Trial:
    """Change one tap at a time, for as long as that helps."""
    for _ in range(8):
        start = best
        for tap in range(best.heights.size):
            best = _best(
                best, *(problem.with_tap(best, tap, height) for height in options(best.heights.flat[tap]))
            )
        if best is start:
            break
    return best


def _flatten(problem: _Problem, trial: _Trial) -> _Trial:
    levels = np.unique(trial.heights)
    cuts = (problem.score(np.where(trial.heights >= level, 0, -np.inf), trial.history) for level in levels)
    return _improve_taps(problem, _best(*cuts), lambda height: [-np.inf if height == 0 else 0])


def _fit_size(problem: _Problem, unit: float | None) -> _Trial:
    """`unit` is one grey level of an integer image."""
    two_steps = len(problem.steps) > 1
    offsets = np.linspace(-1, 1, problem.size) ** 2
    # In two steps a level start can settle off centre, with taps cut off. A dome stays central.
    domes = (0, 0.05, 0.2) if two_steps and problem.size > 3 else (0,)
    starts = (problem.score(-dome * (offsets[:, None] + offsets), ()) for dome in domes)
    best = _best(*(problem.polish(problem.descend(start, 200, 0.03, 0.01)) for start in starts))
    if two_steps and problem.size > 1:
        best = _search_shifts(problem, best)
    flat = _flatten(problem, best)
    best = _prune(problem, problem.descend(best, 80, 0.002, 0.00002))
    if two_steps:  # a constant added to the element changes nothing
        best = problem.score(best.heights - best.heights.max(), best.history)
    if unit is not None:
        whole = problem.score(np.round(best.heights / unit) * unit, best.history)
        best = _improve_taps(
            problem, whole, lambda height: [height - unit, height + unit] * int(height > -np.inf)
        )
    return flat if flat.rivals(best, 0.01) else best


def _images(before: Any, after: Any) -> tuple[np.ndarray, np.ndarray]:
    before, after = numbers("before", before), numbers("after", after)
    if before.ndim not in (2, 3) or before.size == 0:
        raise InvalidArgumentError(
            f"before has shape {before.shape}; it must be [H, W] or [H, W, C], and not empty"
        )
    if after.shape != before.shape:
        raise InvalidArgumentError(
            f"after has shape {after.shape}; it must have the shape of before, {before.shape}"
        )
    for name, image in (("before", before), ("after", after)):
        if not np.isfinite(image).all():
            raise InvalidArgumentError(f"{name} holds NaN or infinity; every pixel must be finite")
    return np.atleast_3d(before), np.atleast_3d(after)


def _training_patches(image: np.ndarray, margin: int, seed: int) -> list[tuple[slice, slice]]:
    """Cells of a grid: the most textured ones, apart from a random quarter that is always held out."""
    height, width = (size - 2 * margin for size in image.shape[:2])
    if min(height, width) < 4:
        raise InvalidArgumentError(
            f"before is {image.shape[0]} by {image.shape[1]}; for this op and max_size it must be at "
            f"least {2 * margin + 4} pixels each way"
        )
    side = min(_PATCH, height // 4, width // 4)
    corners = [
        (margin + i * side, margin + j * side) for i in range(height // side) for j in range(width // side)
    ]
    order = np.random.default_rng(seed).permutation(len(corners))[: len(corners) * 3 // 4]
    cells = [(slice(y, y + side), slice(x, x + side)) for y, x in (corners[i] for i in order)]

    def texture(cell: tuple[slice, slice]) -> float:
        return sum(np.sqrt(np.abs(np.diff(image[cell].astype(float), axis=axis))).sum() for axis in (0, 1))

    return sorted(cells, key=texture, reverse=True)[: _TRAINING_PIXELS // side**2]


def fit(before: Any, after: Any, op: str, max_size: int, seed: int, progress: Callable[[float], Any]) -> Fit:
    """`fit_element`, which tells `progress` the share of the work that is done."""
    op = choice("op", op, _OPS)
    if integer("max_size", max_size, least=1) > _LARGEST_SIZE:
        raise InvalidArgumentError(f"max_size must be at most {_LARGEST_SIZE}, got {max_size}")
    before, after = _images(before, after)
    sizes = range(1, max_size + 1, 2)
    margin = len(OUTLINES[op].minima) * (sizes[-1] // 2)
    cells = _training_patches(before, margin, integer("seed", seed, least=0))
    grown = [tuple(slice(s.start - margin, s.stop + margin) for s in cell) for cell in cells]
    x = np.stack([before[cell] for cell in grown]).astype(np.float64)
    target = np.stack([after[cell] for cell in cells]).astype(np.float64)
    origin, scale = x.min(), float(np.ptp(x)) or 1.0
    x, target = (((patches - origin) / scale).astype(np.float32) for patches in (x, target))
    lowest, highest = (float(np.float32((limit - origin) / scale)) for limit in limits(native(after.dtype)))
    whole = native(before.dtype) not in FLOATS

    chosen, channels = [], before.shape[2]
    for channel in range(channels):
        trials = []
        for size in sizes:
            problem = _Problem(op, size, x[..., [channel]], target[..., [channel]], (lowest, highest))
            trial = _fit_size(problem, 1 / scale if whole else None)
            trials.append(_flatten(problem, trial) if before.dtype == BOOL else trial)
            progress((channel + (size / sizes[-1]) ** 2) / channels)
        chosen.append(next(trial for trial in trials if trial.rivals(_best(*trials), 0.01)))

    size = max(len(trial.heights) for trial in chosen)
    planes = [np.pad(t.heights, (size - len(t.heights)) // 2, constant_values=-np.inf) for t in chosen]
    element = np.stack(planes, axis=-1).astype(np.float64) * scale
    element = np.round(element) + 0.0 if whole else element
    steps = max(len(trial.history) for trial in chosen) + 1
    curves = [np.pad([*t.history, t.loss], (0, steps - len(t.history) - 1), mode="edge") for t in chosen]

    held_out = np.zeros(before.shape[:2], bool)
    held_out[margin : before.shape[0] - margin, margin : before.shape[1] - margin] = True
    for cell in cells:
        held_out[cell] = False
    errors = getattr(morphology, op)(before[None], element)[0][held_out].astype(float) - after[
        held_out
    ].astype(float)
    return Fit(element, np.mean(curves, axis=0) * scale**2, float(np.sqrt(np.square(errors).mean())))


def fit_element(
    before: ArrayLike, after: ArrayLike, *, op: str = "dilation", max_size: int = 7, seed: int = 0
) -> Fit:
    """Find the element with which `op` turns `before` into `after`.

    The images are `[H, W]` or `[H, W, C]`, and `op` is "dilation", "erosion", "opening" or
    "closing". Odd sizes up to `max_size` are tried. An opening or a closing fixes its element only
    up to a shift and a constant, so compare their results and not their heights.
    """
    return fit(before, after, op, max_size, seed, lambda done: None)
