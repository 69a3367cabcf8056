"""Checks of plain arguments: integers, sizes, choices and shapes."""

import operator
import reprlib
from collections.abc import Collection, Mapping, Sequence, Set
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np

from ..errors import InvalidArgumentError
from .choices import NamedPadding

# Sizes are ints, but may be None (unknown, in a graph) or a framework's symbolic ints.
Shape = tuple[Any, ...]
PerAxis = int | Sequence[int] | np.ndarray
PaddingLike = NamedPadding | Sequence[Sequence[int]]
Indices = Sequence[int] | np.ndarray
_Option = TypeVar("_Option", bound=str)

show = reprlib.repr


def integer(name: str, value: Any, *, least: int | None = None) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise InvalidArgumentError(f"{name} must be an integer, got {show(value)}") from None
    if least is not None and number < least:
        raise InvalidArgumentError(f"{name} must be at least {least}, got {number}")
    return number


def integers(name: str, values: Any) -> tuple[int, ...]:
    """Any sequence or buffer of integers."""
    try:
        if type(values) not in (list, tuple) and isinstance(values, str | bytes | Set | Mapping):
            raise TypeError
        return tuple([value if type(value) is int else integer(name, value) for value in values])
    except (TypeError, NotImplementedError, InvalidArgumentError):
        raise InvalidArgumentError(f"{name} must be a sequence of integers, got {show(values)}") from None


def is_scalar(value: object) -> bool:
    return not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def per_axis(name: str, value: Any, rank: int, *, least: int = 1) -> tuple[int, ...]:
    """One integer for each spatial axis, from one for all or from one each."""
    if type(value) is int:
        values = (value,) * rank
    else:
        values = (integer(name, value),) * rank if is_scalar(value) else integers(name, value)
    if len(values) != rank:
        raise InvalidArgumentError(
            f"{name} must be an integer or have {rank} entries, one for each spatial axis; got {show(value)}"
        )
    if min(values) < least:
        raise InvalidArgumentError(f"{name} must be at least {least} on every axis, got {show(value)}")
    return values


def choice(name: str, value: object, options: Collection[_Option]) -> _Option:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(text, str) or text not in options:
        listed = ", ".join([repr(option) for option in options])
        raise InvalidArgumentError(f"{name} must be one of {listed}; got {show(value)}")
    return cast(_Option, text)


def sizes(name: str, values: Any) -> tuple[int, ...]:
    shape = integers(name, values)
    if shape and min(shape) < 0:
        raise InvalidArgumentError(f"{name} must have no negative size, got {shape}")
    return shape


def compatible(a: Shape | None, b: Shape | None) -> bool:
    """Whether two shapes can be equal. None is an unknown rank or size."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b, strict=True))


def check_shape(name: str, shape: Shape | None, expected: Shape | None, whose: str) -> None:
    if shape != expected and not compatible(shape, expected):
        raise InvalidArgumentError(f"{name} has shape {shape}; it must have {whose} shape, {expected}")


def check_dtype(name: str, dtype: np.dtype | str, expected: np.dtype | str | None) -> None:
    if dtype != expected:
        raise InvalidArgumentError(f"{name} has dtype {dtype}; it must have dtype {expected}")


def real(value: object) -> float | None:
    """A real number of Python or NumPy, or an array of no axes, as Python's own. None for anything else."""
    value = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    return cast(float, value) if isinstance(value, Real) else None
