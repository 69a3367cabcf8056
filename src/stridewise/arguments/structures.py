"""The arguments of SciPy's binary morphology, as a `BinaryStep`; and those of the ops on objects."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import PerAxis, integer, real, show
from ..common.dtypes import BOOL
from ..errors import InvalidArgumentError
from ..geometry.neighbours import Moves, as_moves, moves_within
from ..geometry.spreads import MAX_AXES
from ..geometry.structures import BinaryStep
from ..runtime.caches import memoised
from ..runtime.memory import check_size
from .arrays import numbers
from .scipy import for_each_axis, parse_axes

_MAX_RANK = 20  # 3**20 taps take 3.5 GB


def neighbourhood(rank: int, connectivity: int) -> np.ndarray:
    """3 taps on each axis: those that leave the centre on at most `connectivity` axes."""
    if rank > _MAX_RANK:
        raise InvalidArgumentError(f"rank must be at most {_MAX_RANK}, got {rank}")
    check_size((2, *[3] * rank), BOOL)
    return np.asarray(sum(np.ix_(*[np.array([1, 0, 1], np.uint8)] * rank)) <= min(connectivity, rank))


def parse_iterations(iterations: object) -> int | None:
    """The number of iterations, or None for "until nothing changes"."""
    count = integer("iterations", int(iterations) if isinstance(iterations, bool) else iterations)
    return count if count >= 1 else None


def check_served(name: str, shape: tuple[int, ...]) -> None:
    if sum(size > 1 for size in shape) > MAX_AXES:
        raise InvalidArgumentError(
            f"{name} has shape {shape}; at most {MAX_AXES} of its axes may exceed 1. "
            "For a stack of images, name the axes of one image in `axes`; otherwise use scipy.ndimage"
        )


def parse_structure(name: str, structure: ArrayLike | None, rank: int) -> np.ndarray:
    """A structure as bools. None stands for the nearest neighbours along each axis."""
    if structure is None:
        check_served(name, (3,) * rank)
        return neighbourhood(rank, 1)
    taps = numbers(name, structure)
    if taps.ndim != rank or taps.size == 0:
        raise InvalidArgumentError(
            f"{name} has shape {taps.shape}; it must not be empty, and have the {rank} filtered axes"
        )
    return np.asarray(taps != 0)


def taps_and_centre(
    rank: int, structure: ArrayLike | None, origin: PerAxis, axes: PerAxis | None, suffix: str = ""
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The structure with all `rank` axes, and the position of its centre. `suffix` ends both names."""
    axes = parse_axes(axes, rank)
    name = f"origin{suffix}"
    taps = parse_structure(f"structure{suffix}", structure, len(axes))
    if not taps.all():
        check_served(f"structure{suffix}", taps.shape)
    origins = [integer(name, shift) for shift in for_each_axis(name, origin, len(axes))]
    # As in SciPy, the structure lies along the axes in rising order, however they are listed.
    shifts = dict(zip(axes if len(axes) < rank else range(rank), origins, strict=True))
    full = np.expand_dims(taps, tuple(axis for axis in range(rank) if axis not in axes))
    centre = tuple(size // 2 + shifts.get(axis, 0) for axis, size in enumerate(full.shape))
    if not all(0 <= index < size for index, size in zip(centre, full.shape, strict=True)):
        raise InvalidArgumentError(
            f"{name} must lie inside the structure, of shape {taps.shape}; got {show(origin)}"
        )
    return full, centre


@memoised
def parse_step(
    rank: int,
    structure: ArrayLike | None,
    origin: PerAxis,
    axes: PerAxis | None,
    border_value: object,
    *,
    erodes: bool,
) -> BinaryStep:
    if (border := real(border_value)) is None:
        raise InvalidArgumentError(f"border_value must be 0 or 1, got {show(border_value)}")
    return BinaryStep.of(*taps_and_centre(rank, structure, origin, axes), erodes, border != 0)


def check_symmetric(is_symmetric: bool, shape: tuple[int, ...]) -> None:
    if not is_symmetric:
        raise InvalidArgumentError(
            f"structure, of shape {shape}, must be symmetric about its centre: "
            "if an item is another's neighbour, so is the reverse"
        )


@memoised
def parse_neighbours(rank: int, structure: ArrayLike | None) -> Moves:
    """The moves of a structure as SciPy's `label` takes it."""
    if structure is None:
        return moves_within(rank, 1)
    taps = np.asarray(structure, BOOL)
    if taps.shape != (3,) * rank:
        raise InvalidArgumentError(
            f"structure has shape {taps.shape}; it must have 3 taps on each of the input's {rank} axes"
        )
    check_symmetric(np.array_equal(taps, np.flip(taps)), taps.shape)
    return as_moves(np.argwhere(taps) - 1)


def parse_connectivity(rank: int, connectivity: int) -> Moves:
    """The moves of scikit-image's `connectivity`."""
    return moves_within(rank, integer("connectivity", connectivity, least=1))


def parse_max_size(max_size: float) -> int:
    """Sizes are whole, so a fraction, such as an area over that of a pixel, is rounded down."""
    size = real(max_size)
    if size is None or isinstance(size, bool) or not size >= 0:
        raise InvalidArgumentError(f"max_size must be a number of items, from 0 up; got {show(max_size)}")
    return int(min(size, sys.maxsize))
