"""Fits an element of one size by gradient descent through the kernels.

Plain descent stalls on openings and closings, and leaves unused taps that win on new images. So
it is followed by a search over shifts, by pruning, and by an attempt at a flat element.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .annealing import anneal
from .problem import Problem, Trial, best_of


def _moves(heights: np.ndarray) -> Iterator[np.ndarray]:
    """The four one-pixel shifts, and the four versions with an edge dropped."""
    low = heights.min() - 0.1
    for turns in range(4):
        turned = np.rot90(heights, turns)
        edge = np.full_like(turned[:1], low)
        for moved in ([turned[1:], edge], [edge, turned[1:]]):
            yield np.rot90(np.concatenate(moved), -turns)


def _search_shifts(problem: Problem, best: Trial) -> Trial:
    for _ in range(3):
        moved = best_of(
            *(problem.polish(problem.score(heights, best.history)) for heights in _moves(best.heights))
        )
        if best.is_as_good_as(moved, 0.002):
            break
        best = moved
    return best


def _prune(problem: Problem, best: Trial) -> Trial:
    for tap in np.argsort(best.heights, axis=None):
        if (without := problem.with_tap(best, tap, -np.inf)).is_as_good_as(best, 0.002):
            best = without
    return best


def _improve_taps(problem: Problem, best: Trial, options: Callable[[float], list[float]]) -> Trial:
    """Change one tap at a time, for as long as that helps."""
    for _ in range(8):
        start = best
        for tap in range(best.heights.size):
            best = best_of(
                best, *(problem.with_tap(best, tap, height) for height in options(best.heights.flat[tap]))
            )
        if best is start:
            break
    return best


def _toggled(height: float) -> list[float]:
    return [-np.inf if height == 0 else 0]


def flatten(problem: Problem, trial: Trial) -> Trial:
    """The best flat element that thresholding the heights gives, improved tap by tap."""
    thresholds = np.array(sorted(set(trial.heights.flat)))  # `np.unique` would import `numpy.ma` late
    footprints = (trial.heights >= threshold for threshold in thresholds)
    trials = (problem.score(np.where(footprint, 0, -np.inf), trial.history) for footprint in footprints)
    return _improve_taps(problem, best_of(*trials), _toggled)


def fit_size(problem: Problem, unit: float | None, rng: np.random.Generator) -> Trial:
    """The best element of the problem's size. `unit` is one grey level of an integer image."""
    two_steps = len(problem.steps) > 1
    offsets = np.linspace(-1, 1, problem.size) ** 2
    # From a flat start, an opening or a closing can settle off centre and lose taps. A dome stays central.
    domes = (0, 0.05, 0.2) if two_steps and problem.size > 3 else (0,)
    starts = (problem.score(-dome * (offsets[:, None] + offsets), ()) for dome in domes)
    best = best_of(*(problem.polish(problem.descend(start, 200, 0.03, 0.01)) for start in starts))
    if two_steps and problem.size > 1:
        best = _search_shifts(problem, best)
    flat = flatten(problem, best)
    best = _prune(problem, problem.descend(best, 80, 0.002, 0.00002))
    if two_steps:  # a constant added to the element changes nothing
        best = problem.score(best.heights - best.heights.max(), best.history)
    if unit is not None:
        rounded = problem.score(np.round(best.heights / unit) * unit, best.history)
        best = _improve_taps(
            problem, rounded, lambda height: [height - unit, height + unit] if height > -np.inf else []
        )
    if two_steps and not (flat.is_exact or best.is_exact):
        flat = _improve_taps(problem, best_of(flat, *anneal(problem, best, rng)), _toggled)
    return flat if flat.is_as_good_as(best, 0.01) else best
