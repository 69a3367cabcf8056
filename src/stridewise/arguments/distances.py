"""The spacing of a distance transform, and the limit on its reach."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from ..common.checks import Shape, compatible, is_scalar, real, show
from ..errors import InvalidArgumentError
from ..geometry.metrics import Spacings

Spacing = float | Sequence[float] | np.ndarray
BatchSpacing = Spacing | Sequence[Sequence[float]]  # it may have a row for each sample

_LARGEST = 1e100  # and its inverse the smallest, so that no squared distance overflows or vanishes


def _as_numbers(spacing: Spacing, count: int) -> list[float | None]:
    """A spacing's entries, with None for what is no number. A tensor is read as an array."""
    if hasattr(spacing, "tolist"):
        spacing = spacing.tolist()
    elif hasattr(spacing, "__array__"):
        spacing = np.asarray(spacing).tolist()
    if is_scalar(spacing):
        return [real(spacing)] * count
    return [
        real(entry.item() if getattr(entry, "shape", None) == () else entry)
        for entry in cast(Sequence, spacing)
    ]


def parse_spacing(
    name: str, spacing: Spacing, axes: Sequence[int], *, takes_negative: bool = False
) -> Spacings:
    """Each of `axes` with its spacing, from one number for all or from one for each."""
    numbers = _as_numbers(spacing, len(axes))
    sizes = [abs(number) if takes_negative else number for number in numbers if number is not None]
    valid = [float(size) for size in sizes if 1 / _LARGEST <= size <= _LARGEST]
    if len(numbers) != len(axes) or len(valid) != len(numbers):
        kind = "a positive number (from 1e-100 to 1e100)"
        if takes_negative:
            kind = "a number (of size 1e-100 to 1e100)"
        raise InvalidArgumentError(
            f"{name} must be {kind}, or one for each of the {len(axes)} measured axes; got {show(spacing)}"
        )
    return tuple(zip(axes, valid, strict=True))


def check_spacing_shape(shape: Shape, batch: int | None, rank: int) -> None:
    """Refuse an array of spacings that fits neither the axes nor the samples."""
    if not any(compatible(shape, allowed) for allowed in [(), (rank,), (1, rank), (batch, rank)]):
        raise InvalidArgumentError(
            f"spacing has shape {shape}; it must be one number, or have shape ({rank},) for the spatial "
            f"axes, or ({batch}, {rank}) for each sample"
        )


def parse_spacing_table(spacing: BatchSpacing, batch: int | None, rank: int) -> np.ndarray:
    """The spacings as float64 [samples, rank]. There is one row if all samples share it."""
    rows: Sequence = [spacing]
    if np.asarray(spacing, object).ndim > 1:
        rows = cast(Sequence, spacing)
        check_spacing_shape(np.asarray(spacing, object).shape, batch, rank)
    table = [[size for _, size in parse_spacing("spacing", row, range(rank))] for row in rows]
    return np.array(table, np.float64).reshape(len(table), rank)


def is_valid_spacing(row: Sequence[float]) -> bool:
    return all(1 / _LARGEST <= size <= _LARGEST for size in row)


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
