"""Finds the flat element of an opening or a closing by simulated annealing, where descent often stalls."""

from collections.abc import Iterator

import numpy as np

from .problem import Problem, Trial, best_of

_LARGEST_SIZE = 11
_STEPS = 1500
_FIRST_TEMPERATURE = 0.08
_LAST_TEMPERATURE = 0.005
_RESTARTS = 12
_SHIFT_PROBABILITY = 0.1
# In place of an absent tap: it can never win in an image with a range of 1, and all elements share one plan.
_TOO_LOW = np.float32(-4)


def _neighbour(footprint: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The footprint with one or two taps flipped, or shifted by a pixel."""
    if rng.random() < _SHIFT_PROBABILITY:
        turns = int(rng.integers(4))
        turned = np.rot90(footprint, turns)
        return np.rot90(np.concatenate([turned[1:], np.zeros_like(turned[:1])]), -turns)
    changed = footprint.copy()
    changed.flat[rng.integers(footprint.size, size=rng.integers(1, 3))] ^= True
    return changed


def _cool(problem: Problem, rng: np.random.Generator, errors: dict[bytes, float]) -> np.ndarray:
    """One run from a single tap. `errors` has the mean absolute error of each footprint tried so far."""

    def error_of(footprint: np.ndarray) -> float:
        if (key := footprint.tobytes()) not in errors:
            heights = np.where(footprint, np.float32(0), _TOO_LOW)
            errors[key] = float(np.abs(problem.residual(heights)).mean()) if footprint.any() else np.inf
        return errors[key]

    best = current = np.pad([[True]], problem.size // 2)
    for temperature in np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, _STEPS):
        candidate = _neighbour(current, rng)
        # Metropolis's rule, on the logarithm of the error.
        if error_of(candidate) <= error_of(current) * (1 - rng.random()) ** -temperature:
            current = candidate
            best = min(best, current, key=error_of)
            if error_of(best) == 0:
                break
    return best


def anneal(problem: Problem, incumbent: Trial, rng: np.random.Generator) -> Iterator[Trial]:
    """Each run's result, until one is exact, three agree on the best, or `incumbent` is far better."""
    if problem.size == 1 or problem.size > _LARGEST_SIZE:
        return
    errors: dict[bytes, float] = {}
    trials: list[Trial] = []
    for _ in range(_RESTARTS):
        trials.append(problem.score(np.where(_cool(problem, rng, errors), 0, -np.inf), incumbent.history))
        yield trials[-1]
        best = best_of(*trials)
        if best.is_exact or sum(trial.is_as_good_as(best, 1e-6) for trial in trials) == 3:
            break
        if len(trials) >= 3 and not best.is_as_good_as(incumbent, 4):
            break
