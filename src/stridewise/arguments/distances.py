"""The spacing of a distance transform, and the limit on its reach."""

import math
from collections.abc import Sequence

import numpy as np

from ..checks import is_scalar, real, show
from ..errors import InvalidArgumentError
from ..geometry.metrics import Spacings

Spacing = float | Sequence[float] | np.ndarray

_LARGEST = 1e100  # and its inverse the smallest, so that no squared distance overflows or vanishes


def parse_spacing(name: str, spacing: Spacing, axes: Sequence[int]) -> Spacings:
    """One number for all `axes`, or one for each."""
    numbers = [real(spacing)] * len(axes) if is_scalar(spacing) else list(map(real, spacing))  # type: ignore[arg-type]
    valid = [float(n) for n in numbers if n is not None and 1 / _LARGEST <= n <= _LARGEST]
    if not len(valid) == len(numbers) == len(axes):
        raise InvalidArgumentError(
            f"{name} must be a positive number (from 1e-100 to 1e100), or one for each of the {len(axes)} "
            f"measured axes; got {show(spacing)}"
        )
    return tuple(zip(axes, valid))


def parse_max_square(name: str, distance: object) -> float:
    """The largest number whose rounded root is at most `distance`: 3 lies within `sqrt(3)`."""
    limit = real(distance)
    if limit is None or not limit >= 0:
        raise InvalidArgumentError(f"{name} must be a number, at least 0; got {show(distance)}")
    if limit > _LARGEST**1.5:
        return math.inf
    square = float(limit) ** 2
    while math.sqrt(square) <= limit:
        square = math.nextafter(square, math.inf)
    while math.sqrt(square) > limit:
        square = math.nextafter(square, 0)
    return square
