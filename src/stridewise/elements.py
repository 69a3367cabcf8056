"""Structuring elements. A size or a radius is one number, or one for each axis.

Flat elements are bool footprints; they suit `sw.dilation` and the `footprint` of `stridewise.ndimage`.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from .common.checks import PerAxis, integer, integers, is_scalar, per_axis, show
from .common.dtypes import BOOL, FLOAT64
from .errors import InvalidArgumentError
from .runtime.memory import check_size

__all__ = ["ball", "box", "diamond", "disk", "line", "paraboloid"]

Radius = float | Sequence[float]


def _rank(value: Any, ndim: int | None) -> int:
    if ndim is not None:
        return integer("ndim", ndim, least=1)
    return 2 if is_scalar(value) else max(len(value), 1)


def _amounts(name: str, value: Any, rank: int) -> list[float]:
    values = [value] * rank if is_scalar(value) else list(value)
    if len(values) != rank or not all(isinstance(v, Real) and 0 <= float(v) < math.inf for v in values):
        raise InvalidArgumentError(
            f"{name} must be a finite number from 0 up, or {rank} of them; got {show(value)}"
        )
    return [float(v) for v in values]


def _offsets(radii: list[float]) -> tuple[np.ndarray, ...]:
    check_size((4, *(2 * int(radius) + 1 for radius in radii)), FLOAT64)
    return np.ix_(*(np.abs(np.arange(-int(radius), int(radius) + 1.0)) for radius in radii))


def _within(radius: Any, rank: int, power: int) -> np.ndarray:
    """`sum((offset / radius) ** power) <= 1`, with no division, so that integer radii give exact edges."""
    radii = _amounts("radius", radius, rank)
    scale = math.prod({r for r in radii if r >= 1})
    terms = [
        (offset * (scale / max(r, 1))) ** power for offset, r in zip(_offsets(radii), radii, strict=True)
    ]
    return np.asarray(sum(terms) <= scale**power)


def box(size: PerAxis, *, ndim: int | None = None) -> np.ndarray:
    """Every tap of a box. `size` is its side, and may be even.

    Args:
        size: An integer from 1 up, or one for each axis.
        ndim: The number of axes, for a single size; by default 2.

    Raises:
        InvalidArgumentError: For a size below 1, or an element larger than memory.

    Examples:
        >>> box((2, 3)).astype(int)
        array([[1, 1, 1],
               [1, 1, 1]])
    """
    shape = per_axis("size", size, _rank(size, ndim))
    check_size(shape, BOOL)
    return np.ones(shape, bool)


def disk(radius: Radius) -> np.ndarray:
    """The pixels within `radius` of the centre; with two radii, an ellipse.

    Args:
        radius: A number from 0 up, or one for each axis. A side has `2 * int(radius) + 1` pixels.

    Raises:
        InvalidArgumentError: For a radius that is negative or not finite, or an element larger than memory.

    Examples:
        >>> disk((1, 2)).astype(int)
        array([[0, 0, 1, 0, 0],
               [1, 1, 1, 1, 1],
               [0, 0, 1, 0, 0]])
    """
    return _within(radius, 2, power=2)


def ball(radius: Radius) -> np.ndarray:
    """The voxels within `radius` of the centre; with three radii, an ellipsoid.

    The argument and errors are those of `disk`, on three axes.

    Examples:
        >>> ball(1)[1].astype(int)
        array([[0, 1, 0],
               [1, 1, 1],
               [0, 1, 0]])
    """
    return _within(radius, 3, power=2)


def diamond(radius: Radius, *, ndim: int | None = None) -> np.ndarray:
    """The pixels within `radius` city-block steps of the centre.

    `radius` and the errors are those of `disk`. `ndim` is the number of axes for one radius, by default 2.

    Examples:
        >>> diamond(2).sum(axis=1)
        array([1, 3, 5, 3, 1])
    """
    return _within(radius, _rank(radius, ndim), power=1)


def line(size: PerAxis, *, angle: float = 0.0) -> np.ndarray:
    """A line of `size` pixels, `angle` degrees anticlockwise from a row.

    It is symmetric about its centre, and holds the centre if `size` is odd. With a size for each
    axis, it is that box's diagonal, and a negative size reverses its axis.

    Examples:
        >>> line(3, angle=45).astype(int)
        array([[0, 0, 1],
               [0, 1, 0],
               [1, 0, 0]])
    """
    if not isinstance(angle, Real) or not math.isfinite(angle) or (angle and not is_scalar(size)):
        raise InvalidArgumentError(f"angle must be finite, and needs a single size; got {show(angle)}")
    if is_scalar(size):
        direction = np.array([-math.sin(math.radians(angle)), math.cos(math.radians(angle))])
        length = integer("size", size, least=1)
        unit = 2 if length % 2 else 1  # an odd line needs odd sides, to have a centre
        steps = unit * np.rint(np.round(direction / np.abs(direction).max() * (length - 1) / unit, 9))
        size = [int(math.copysign(abs(step) + 1, step)) for step in steps]
    extents = integers("size", size)
    element = ~box([abs(extent) for extent in extents])
    element[tuple(_staircase(side, max(element.shape)) for side in element.shape)] = True
    return np.flip(element, [axis for axis, extent in enumerate(extents) if extent < 0]).copy()


def _staircase(side: int, length: int) -> np.ndarray:
    """`length` positions that rise evenly from 0 to `side - 1`, rounded alike from both ends."""
    first_half = (2 * np.arange(length) * (side - 1) + length - 1) // max(2 * length - 2, 1)
    return np.where(2 * np.arange(length) < length, first_half, side - 1 - first_half[::-1])


def paraboloid(radius: Radius, *, curvature: Radius = 1.0, ndim: int | None = None) -> np.ndarray:
    """The heights `-sum(curvature * offset ** 2)` within `radius` of the centre, and `-inf` beyond.

    The result is float64, and suits `structure` in `stridewise.ndimage`. `curvature` is a number from 0 up,
    or one for each axis. The other arguments and the errors are those of `diamond`.

    Examples:
        >>> paraboloid(1, curvature=2)
        array([[-inf,  -2., -inf],
               [ -2.,   0.,  -2.],
               [-inf,  -2., -inf]])
    """
    rank = _rank(radius, ndim)
    offsets = _offsets(_amounts("radius", radius, rank))
    heights = 0 - sum(  # a unary minus would give -0.0 at the centre
        c * offset**2 for c, offset in zip(_amounts("curvature", curvature, rank), offsets, strict=True)
    )
    return np.where(_within(radius, rank, power=2), heights, -np.inf)
