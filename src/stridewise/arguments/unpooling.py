"""The arguments of `max_unpool`."""

import math
from collections.abc import Collection
from numbers import Number

import numpy as np

from ..common.checks import Shape, check_shape, is_scalar, per_axis
from ..errors import InvalidArgumentError
from .windows import spatial_rank


def _spatial_part(shape: Shape, values_shape: Shape, channels_first: bool) -> Shape:
    """The spatial sizes of a whole shape, whose batch and channels must be those of the values."""
    for axis in (0, 1 if channels_first else -1):
        given = shape[axis]
        expected = values_shape[axis]
        if isinstance(given, Number) and type(expected) is int and given != expected:
            raise InvalidArgumentError(
                f"size is the whole shape {shape}; its batch and channels must be those of the values, "
                f"of shape {values_shape}"
            )
    return shape[2:] if channels_first else shape[1:-1]


def parse_unpooling(
    shapes: tuple[Shape, Shape],
    index_type: str,
    size: object,
    data_format: object,
    *,
    channels_first: bool = False,
) -> tuple[Shape, bool]:
    """The result's spatial sizes, and whether channels come first. `shapes` are of the values and indices.

    A framework's symbolic sizes pass unchecked.
    """
    rank, channels_first = spatial_rank(shapes[0], data_format, channels_first=channels_first, name="values")
    check_shape("indices", shapes[1], shapes[0], "the values'")
    if index_type not in ("int32", "int64"):
        raise InvalidArgumentError(f"indices has dtype {index_type}; it must be int32 or int64")
    if isinstance(size, Collection) and not is_scalar(size) and len(size) == rank + 2:
        size = _spatial_part(tuple(size), shapes[0], channels_first)
    if isinstance(size, tuple | list) and not all(isinstance(n, Number | str | None) for n in size):
        per_axis("size", [n if isinstance(n, Number) else 1 for n in size], rank, least=0)
        return tuple(size), channels_first
    return per_axis("size", size, rank, least=0), channels_first


def check_indices(indices: np.ndarray, size: Shape) -> None:
    count = math.prod(size)
    for index in (indices.min(initial=-1), indices.max(initial=-1)):
        if not -1 <= index < count:
            raise InvalidArgumentError(
                f"indices holds {index}; each must be -1 or one of the {count} positions of size {size}"
            )
