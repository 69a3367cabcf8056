"""SciPy's makers of binary structures."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.scipy import for_each_axis
from ..arguments.structures import neighbourhood
from ..checks import PerAxis, integer
from ..dtypes import BOOL
from ..errors import InvalidArgumentError
from ..memory import check_size


def generate_binary_structure(rank: int, connectivity: int) -> np.ndarray:
    """A pixel and its neighbours, as bools of size 3 on each of `rank` axes.

    A neighbour differs from the centre on at most `connectivity` axes: 1 (or less) gives a cross, and
    `rank` a full box. Both must be integers.

    Examples:
        >>> generate_binary_structure(2, 1).astype(int)
        array([[0, 1, 0],
               [1, 1, 1],
               [0, 1, 0]])
    """
    return neighbourhood(max(integer("rank", rank), 0), max(integer("connectivity", connectivity), 1))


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
    given, count = numbers("structure", structure), integer("iterations", iterations)
    if count < 2:
        return given.copy()
    if given.size == 0:
        raise InvalidArgumentError(f"structure has shape {given.shape}; it must not be empty")
    check_size(tuple(count * (size - 1) + 1 for size in given.shape), BOOL)
    shifts = [] if origin is None else for_each_axis("origin", origin, given.ndim)
    origins = [count * integer("origin", shift) for shift in shifts]
    result, taps = np.asarray(given != 0), np.argwhere(given)
    for _ in range(count - 1 if given.size > 1 else 0):
        before, result = result, np.zeros(np.add(result.shape, given.shape) - 1, bool)
        for tap in taps:
            result[tuple(map(slice, tap, tap + before.shape))] |= before
    return result if origin is None else (result, origins)
