"""Binary morphology on NumPy arrays, by the cheapest of the search, a distance and a reconstruction."""

from collections.abc import Sequence

import numpy as np

from ...dtypes import BOOL
from ...errors import InvalidArgumentError
from ...geometry.metrics import metric_for
from ...geometry.spreads import Spread
from ...geometry.structures import BinaryStep
from ...kernels import cpu
from ...kernels.combine import Combine
from ..recipes import Recipe
from .backend import NUMPY, compute
from .distances import distances
from .reconstruction import reconstructed

_UNWATCHED_STEPS = 16  # up to this many steps, we skip the test for a fixed point


def as_bools(x: np.ndarray) -> np.ndarray:
    return x if x.dtype == BOOL else np.not_equal(x, 0, out=cpu.allocate(x.shape, BOOL))


def _set_edges(x: np.ndarray, depths: list[tuple[int, int]], value: bool) -> None:
    """On each axis, so many items at its start and at its end."""
    for axis, (first, last) in enumerate(depths):
        lines = np.moveaxis(x, axis, 0)
        lines[:first] = lines[max(len(lines) - last, 0) :] = value


def once(x: np.ndarray, step: BinaryStep, mask: np.ndarray | None = None) -> np.ndarray:
    """Only the items under `mask` may change."""
    if step.ball_square:
        spacings = tuple((axis, 1.0) for axis in step.axes)
        result = distances(x, metric_for(x.shape, spacings, step.ball_square, not step.erodes), BOOL)
        if step.window.cval != step.erodes:
            _set_edges(result, [(depth, depth) for depth in step.halo(1)], not step.erodes)
    else:
        result = compute(
            Recipe("erosion" if step.erodes else "dilation", (step.window,), Combine.LAST), x, step.element
        )
    if mask is not None:
        result &= mask
        result |= x & ~mask
    return result


def _settled(x: np.ndarray, step: BinaryStep, mask: np.ndarray | None) -> np.ndarray:
    """Repeated until nothing changes, for an element that holds its centre."""
    seed = once(x, step, mask)  # brings in the border
    mask = np.ones(x.shape, bool) if mask is None else mask
    ceiling = np.asarray(x & ~mask if step.erodes else x | mask)
    return reconstructed(seed, ceiling, Spread.of(step.moves(), x.shape, step.erodes), seed)


def _watched(x: np.ndarray, step: BinaryStep, iterations: int | None, mask: np.ndarray | None) -> np.ndarray:
    """Repeated until a state comes back (Brent, 1980): the cycle then gives any later one."""
    done, marked, marked_at = 0, x, 0
    while done != iterations:
        x, done = once(x, step, mask), done + 1
        if np.array_equal(x, marked):
            period = done - marked_at
            if iterations is None and period > 1:
                raise InvalidArgumentError(
                    f"iterations is below 1, but the result never settles: it repeats every {period} steps, "
                    "as structure lacks its centre"
                )
            for _ in range(0 if iterations is None else (iterations - done) % period):
                x = once(x, step, mask)
            break
        if done >= 2 * marked_at:
            marked, marked_at = x, done
    return x


def repeated(
    x: np.ndarray, step: BinaryStep, iterations: int | None, mask: np.ndarray | None = None
) -> np.ndarray:
    """A new array. `iterations` is None to go on until nothing changes."""
    if (iterations is None or iterations > max(x.size, 1)) and step.holds_centre:
        return _settled(x, step, mask)
    if iterations is not None and mask is None and (fold := step.folded(iterations))[1] > 1:
        times, rest = divmod(iterations, fold[1])
        x = repeated(x, fold[0], times)
        return repeated(x, step, rest) if rest else x
    if iterations is None or iterations > _UNWATCHED_STEPS:
        return _watched(x, step, iterations, mask)
    for _ in range(iterations):
        x = once(x, step, mask)
    return x


def chained(
    x: np.ndarray, mask: np.ndarray | None = None, *, steps: Sequence[BinaryStep], iterations: int | None
) -> np.ndarray:
    """Each step in turn, repeated. The arrays may have any dtype."""
    x, mask = as_bools(x), None if mask is None else as_bools(mask)
    for step in steps:
        x = repeated(x, step, iterations, mask)
    return x


def hits_without_misses(x: np.ndarray, hit: BinaryStep, miss: BinaryStep) -> np.ndarray:
    """The erosion `hit`, less the dilation `miss`."""
    x = as_bools(x)
    return NUMPY.subtract(once(x, hit), once(x, miss), BOOL)


def with_holes_filled(x: np.ndarray, step: BinaryStep) -> np.ndarray:
    """Only the zeros that the dilation `step` can reach from outside stay zeros."""
    moves, seed = step.moves(), cpu.allocate(x.shape, BOOL)
    seed.fill(True)
    _set_edges(seed, list(zip(moves.max(axis=0, initial=0), -moves.min(axis=0, initial=0))), False)
    return reconstructed(seed, as_bools(x), Spread.of(moves, x.shape, by_erosion=True), seed)
