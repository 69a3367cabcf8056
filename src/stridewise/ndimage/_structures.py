"""SciPy's makers of binary structures."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.scipy import for_each_axis
from ..arguments.structures import neighbourhood
from ..common.checks import PerAxis, integer, real, show
from ..common.dtypes import BOOL
from ..errors import InvalidArgumentError
from ..runtime.memory import check_size

_STEP_ITEMS = 2**15  # one copy costs Python as much as this many items
_MAX_WORK = 2**41  # items copied in all


def generate_binary_structure(rank: int, connectivity: int) -> np.ndarray:
    """A pixel and its neighbours, as bools of size 3 on each of `rank` axes.

    A neighbour differs from the centre on at most `connectivity` axes: 1 (or less) gives a cross, and
    `rank` a full box. `rank` must be an integer.

    Examples:
        >>> generate_binary_structure(2, 1).astype(int)
        array([[0, 1, 0],
               [1, 1, 1],
               [0, 1, 0]])
    """
    rank = max(integer("rank", rank), 0)
    reach = real(connectivity)
    if reach is None or reach != reach:
        raise InvalidArgumentError(f"connectivity must be a number, got {show(connectivity)}")
    return neighbourhood(rank, int(min(max(reach, 1), rank)))


def iterate_structure(
    structure: ArrayLike, iterations: int, origin: PerAxis | None = None
) -> np.ndarray | tuple[np.ndarray, list[int]]:
    """The structure by which one dilation does what `iterations` dilations by `structure` do.

    Returns:
        Bools, of size `iterations * (n - 1) + 1` on an axis of size `n`; and if `origin` is given, also
        the origin to use with them. As in SciPy, fewer than 2 iterations give just a copy of `structure`.

    Examples:
        >>> iterate_structure([[1, 1], [1, 0]], 2).astype(int)
        array([[1, 1, 1],
               [1, 1, 0],
               [1, 0, 0]])
    """
    given = numbers("structure", structure)
    count = integer("iterations", iterations)
    if count < 2:
        return given.copy()
    if given.size == 0:
        raise InvalidArgumentError(f"structure has shape {given.shape}; it must not be empty")
    items = check_size(tuple(count * (size - 1) + 1 for size in given.shape), BOOL)
    if given.size > 1 and count * (int(np.count_nonzero(given)) + 1) * (items + _STEP_ITEMS) > _MAX_WORK:
        raise InvalidArgumentError(
            f"iterations is {count}; for a structure of shape {given.shape} that would take many minutes. "
            "Pass it to binary_dilation or binary_erosion as their `iterations` instead"
        )
    shifts = [] if origin is None else for_each_axis("origin", origin, given.ndim)
    origins = [count * integer("origin", shift) for shift in shifts]
    result = np.asarray(given != 0)
    taps = np.argwhere(given)
    for _ in range(count - 1 if given.size > 1 else 0):
        before = result
        result = np.zeros(np.add(result.shape, given.shape) - 1, bool)
        for tap in taps:
            result[tuple(map(slice, tap, tap + before.shape))] |= before
    return result if origin is None else (result, origins)
