"""Binary morphology on NumPy arrays, by a search, a distance, a front, components or a reconstruction."""

from collections.abc import Sequence

import numpy as np

from ...common.dtypes import BOOL
from ...errors import InvalidArgumentError
from ...geometry.bounds import Extent, extent_of
from ...geometry.metrics import Targets, metric_for
from ...geometry.neighbours import moves_of
from ...geometry.regions import Index
from ...geometry.spreads import Spread, flat_offsets
from ...geometry.structures import BinaryStep
from ...kernels import cpu
from ...kernels.combine import Combine
from ..objects import filling_holes
from ..recipes import Recipe
from .backend import NUMPY
from .distances import Distances
from .objects import applied
from .prepared import Call, compute, prepare
from .reconstruction import reconstructed, reconstruction_within
from .results import contiguous

_UNWATCHED_STEPS = 16  # up to this many steps, we skip the test for a fixed point
_FEW_FOLDED_STEPS = 4
_STEPS_BETWEEN_CHECKS = 32
_SMALL_FRONT = 100  # visiting one item in this many costs about as much as a whole step
_MIN_WIDTH_FOR_RUNS = 16  # each row costs as much as 64 items do


def as_bools(x: np.ndarray) -> np.ndarray:
    return x if x.dtype == BOOL else np.not_equal(x, 0, out=cpu.allocate(x.shape, BOOL))


def _edges(depths: list[tuple[int, int]]) -> list[Index]:
    """The indices of an array's rim: `depths` gives its width at each axis's start and end."""
    edges = []
    for axis, (first, last) in enumerate(depths):
        whole = (slice(None),) * axis
        if first:
            edges.append((*whole, slice(first)))
        if last:
            edges.append((*whole, slice(-last, None)))
    return edges


def _recipe_of(step: BinaryStep) -> Recipe:
    return Recipe("erosion" if step.erodes else "dilation", (step.window,), Combine.LAST)


def apply_step(x: np.ndarray, step: BinaryStep, mask: np.ndarray | None = None) -> np.ndarray:
    """Take one step, in which only the items under `mask` may change."""
    if step.ball_square:
        spacings = tuple((axis, 1.0) for axis in step.axes)
        targets = Targets.ZEROS if step.erodes else Targets.NONZEROS
        result = Distances(x.shape, metric_for(x.shape, spacings, step.ball_square, targets), BOOL)(x)
        border_spreads = step.window.cval == (0 if step.erodes else 1)
        if border_spreads:
            for edge in _edges([(depth, depth) for depth in step.halo(1)]):
                result[edge] = not step.erodes
    else:
        result = compute(_recipe_of(step), x, step.element)
    if mask is not None:
        result &= mask
        result |= x & ~mask
    return result


def _settled(x: np.ndarray, step: BinaryStep, mask: np.ndarray | None) -> np.ndarray:
    """Repeat a step, as if it held its centre, until nothing changes."""
    seed = apply_step(x, step, mask)  # brings in the border
    mask = np.ones(x.shape, bool) if mask is None else mask
    ceiling = np.asarray(x & ~mask if step.erodes else x | mask)
    return reconstructed(seed, ceiling, Spread.of(step.moves(), x.shape, step.erodes), seed)


def _never_settles(period: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"iterations is below 1, but the result never settles: it repeats every {period} steps, "
        "as structure lacks its centre"
    )


def _settled_one_way(x: np.ndarray, step: BinaryStep, mask: np.ndarray | None) -> np.ndarray:
    """For a one-way step, the result depends only on the border and on the items outside the mask."""
    if mask is None:
        return _settled(np.full(x.shape, step.erodes), step, None)
    return _settled(np.asarray(x | mask if step.erodes else x & ~mask), step, mask)


def _repeated_two_way(
    x: np.ndarray, step: BinaryStep, iterations: int | None, mask: np.ndarray | None
) -> np.ndarray:
    """For a symmetric step without its centre: the odd and the even states each only grow, as one front."""
    odd = apply_step(x, step, mask)
    states = np.stack([odd, apply_step(odd, step, mask)])
    moves = step.moves()
    across = np.concatenate([np.insert(moves, 0, layer, axis=1) for layer in (-1, 1)])
    steps = states.size if iterations is None else min(iterations - 1, states.size)
    _along_the_front(states, states != step.erodes, across, step.erodes, steps, states.size, mask)
    odd, even = states
    if iterations is None and not np.array_equal(odd, even):
        raise _never_settles(2)
    return (odd if iterations is None or iterations % 2 else even).copy()


def _watched(x: np.ndarray, step: BinaryStep, iterations: int | None, mask: np.ndarray | None) -> np.ndarray:
    """Repeat a step until a state comes back (Brent, 1980): the cycle then gives any later one."""
    done = 0
    marked = x
    marked_at = 0
    while done != iterations:
        if done == _STEPS_BETWEEN_CHECKS and step.is_two_way():
            return _repeated_two_way(x, step, None if iterations is None else iterations - done, mask)
        x = apply_step(x, step, mask)
        done = done + 1
        if np.array_equal(x, marked):
            period = done - marked_at
            if iterations is None and period > 1:
                raise _never_settles(period)
            for _ in range(0 if iterations is None else (iterations - done) % period):
                x = apply_step(x, step, mask)
            break
        if done >= 2 * marked_at:
            marked, marked_at = x, done
    return x


def _folded(step: BinaryStep, iterations: int) -> list[tuple[BinaryStep, int]]:
    """Fewer and larger steps that do the same where there is no mask, each with how often it is taken."""
    larger, count = step.folded(iterations)
    if count == 1:
        return [(step, iterations)]
    times, rest = divmod(iterations, count)
    return [(larger, times), *(_folded(step, rest) if rest else [])]


def _one_at_a_time(x: np.ndarray, step: BinaryStep, iterations: int, mask: np.ndarray | None) -> np.ndarray:
    if iterations > _UNWATCHED_STEPS and not step.holds_centre:
        return _watched(x, step, iterations, mask)
    for _ in range(iterations):
        x = apply_step(x, step, mask)
    return x


def _in_whole_steps(x: np.ndarray, step: BinaryStep, iterations: int, mask: np.ndarray | None) -> np.ndarray:
    if mask is not None:
        return _one_at_a_time(x, step, iterations, mask)
    for larger, times in _folded(step, iterations):
        x = _one_at_a_time(x, larger, times, None)
    return x


def _along_the_front(
    x: np.ndarray,
    changed: np.ndarray,
    moves: np.ndarray,
    erodes: bool,
    iterations: int,
    limit: int,
    mask: np.ndarray | None,
) -> int:
    """Go on from the items that the last step `changed`, for as long as they are no more than `limit`.

    It changes `x` in place, and gives the number of steps that are done.
    """
    moves = moves[(np.abs(moves) < x.shape).all(axis=1)]
    margins = np.abs(moves).max(axis=0, initial=0).tolist()
    inside = tuple(slice(margin, margin + size) for margin, size in zip(margins, x.shape, strict=True))
    is_open = np.zeros([size + 2 * margin for margin, size in zip(margins, x.shape, strict=True)], BOOL)
    was_open = x if erodes else ~x
    if mask is not None:
        was_open = was_open & mask
    is_open[inside] = was_open
    positions = np.unravel_index(np.flatnonzero(changed), x.shape)
    front = np.ravel_multi_index(
        [position + margin for position, margin in zip(positions, margins, strict=True)], is_open.shape
    )
    done = cpu.grow_front(is_open, front, flat_offsets(moves, is_open.shape), iterations, limit)
    x ^= was_open ^ is_open[inside]
    return done


def _many_times(x: np.ndarray, step: BinaryStep, iterations: int, mask: np.ndarray | None) -> np.ndarray:
    """Repeat a step that holds its centre: whole while much changes, and else only along the front."""
    while iterations > _UNWATCHED_STEPS:
        before = x
        x = apply_step(x, step, mask)
        iterations -= 1
        changed = x != before
        count = np.count_nonzero(changed)
        if count == 0:
            return x
        if count <= x.size // _SMALL_FRONT:
            limit = 2 * (x.size // _SMALL_FRONT)
            iterations -= _along_the_front(x, changed, step.moves(), step.erodes, iterations, limit, mask)
        else:
            steps = min(iterations, _STEPS_BETWEEN_CHECKS)
            x = _in_whole_steps(x, step, steps, mask)
            iterations -= steps
    return _in_whole_steps(x, step, iterations, mask)


def repeated(
    x: np.ndarray, step: BinaryStep, iterations: int | None, mask: np.ndarray | None = None
) -> np.ndarray:
    """Repeat a step, to a new array. `iterations` is None to go on until nothing changes."""
    if iterations is None or iterations > max(x.size, 1):
        if step.holds_centre:
            return _settled(x, step, mask)
        if step.is_one_way():
            return _settled_one_way(x, step, mask)
    if iterations is None:
        return _watched(x, step, None, mask)
    folds_well = mask is None and iterations <= _FEW_FOLDED_STEPS * step.folded(iterations)[1]
    if step.holds_centre and not folds_well:
        return _many_times(x, step, iterations, mask)
    return _in_whole_steps(x, step, iterations, mask)


class Searches:
    """`chained` as a few prepared searches, one after the other."""

    def __init__(self, searches: list[Call]) -> None:
        self._searches = searches
        self.nbytes = sum(search.nbytes for search in searches)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = as_bools(x)
        for search in self._searches:
            x = search(x)
        return x


def prepare_chain(steps: Sequence[BinaryStep], iterations: int | None, extent: Extent) -> Searches | None:
    """The searches for arrays of an extent with no mask, or None if another method is faster."""
    if iterations is None or iterations > _UNWATCHED_STEPS or any(step.ball_square for step in steps):
        return None
    searches = []
    for step in steps:
        for larger, times in _folded(step, iterations):
            search = prepare(larger.element, recipe=_recipe_of(larger), extent=extent, types=(BOOL, BOOL))
            searches += [search] * times
    return Searches(searches)


def chained(
    x: np.ndarray, mask: np.ndarray | None = None, *, steps: Sequence[BinaryStep], iterations: int | None
) -> np.ndarray:
    """Each step in turn, repeated. The arrays may have any dtype."""
    x = as_bools(x)
    mask = None if mask is None else as_bools(mask)
    for step in steps:
        x = repeated(x, step, iterations, mask)
    return x


def hits_without_misses(x: np.ndarray, hit: BinaryStep, miss: BinaryStep) -> np.ndarray:
    """The erosion `hit`, less the dilation `miss`."""
    x = as_bools(x)
    return NUMPY.subtract(apply_step(x, hit), apply_step(x, miss), BOOL)


class HoleFilling:
    """Fills holes in arrays of an extent. Only zeros that `step` can reach from outside stay zeros.

    Where it leads to neighbours, both ways, the holes are components. Otherwise, and in small or narrow
    arrays, a reconstruction floods the rest.
    """

    def __init__(self, step: BinaryStep, extent: Extent) -> None:
        shape, is_bound = extent
        moves = step.moves()
        depths = zip(
            moves.max(axis=0, initial=0).tolist(), (-moves.min(axis=0, initial=0)).tolist(), strict=True
        )
        self._edges = _edges(list(depths))
        self._spread = Spread.of(moves, shape, by_erosion=True)
        self._launch = reconstruction_within(shape, self._spread, BOOL) if is_bound else None
        self.nbytes = 3 * self._spread.nbytes
        has_long_runs = not is_bound and len(shape) - 1 in step.axes and shape[-1] >= _MIN_WIDTH_FOR_RUNS
        neighbours = moves_of(step) if has_long_runs else None
        self._rule = None if neighbours is None else filling_holes(neighbours)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self._rule is not None:
            return applied(self._rule, x)[0]
        x, seed = as_bools(x), cpu.allocate(x.shape, BOOL)
        seed.fill(True)
        for edge in self._edges:
            seed[edge] = False
        if self._launch is None:
            return reconstructed(seed, x, self._spread, seed)
        self._launch(seed, contiguous(x), seed, None)
        return seed


def with_holes_filled(x: np.ndarray, step: BinaryStep) -> np.ndarray:
    return HoleFilling(step, extent_of(x.shape))(x)
