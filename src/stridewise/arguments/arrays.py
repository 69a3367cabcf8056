"""Checks on the arrays that come in, and on the `out` that results go to."""

import numpy as np

from ..common.checks import Shape, check_dtype, check_shape, show
from ..common.dtypes import BOOL, FLOATS, WINDOW_TYPES, check_window_type, native, rounded
from ..errors import InvalidArgumentError


def has_mask(value: object) -> bool:
    return isinstance(value, np.ndarray) and hasattr(value, "mask")


def check_unmasked(name: str, value: object) -> None:
    if has_mask(value):
        raise InvalidArgumentError(f"{name} is a masked array, whose mask would be lost; fill it first")


def as_array(name: str, value: object) -> np.ndarray:
    if type(value) is np.ndarray:
        return value
    check_unmasked(name, value)
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidArgumentError(f"{name} must be an array or a regular nested list: {error}") from None


def numbers(name: str, value: object) -> np.ndarray:
    """An array of a type that the window kernels take, in either byte order."""
    array = as_array(name, value)
    if array.dtype not in WINDOW_TYPES:
        check_window_type(name, array.dtype.name)
    return array


def exactly(name: str, value: object, dtype: np.dtype) -> np.ndarray:
    """An array that already has `dtype`, or Python numbers and lists converted without loss of meaning."""
    given = as_array(name, value)
    if hasattr(value, "dtype") or isinstance(value, memoryview):
        check_dtype(name, native(given.dtype), native(dtype))
        return given
    try:
        with np.errstate(all="ignore"):
            converted = np.array(value, dtype)
            if dtype.kind in "iub":
                faithful = np.array_equal(converted.astype(object), np.array(value, object))
            elif dtype.kind in "SU":
                faithful = np.array_equal(converted, given.astype(dtype.kind))
            else:
                faithful = native(dtype) not in FLOATS or given.dtype.kind in "fiub" or given.dtype in FLOATS
    except (ValueError, TypeError, OverflowError):
        faithful = False
    if not faithful:
        raise InvalidArgumentError(f"{name} is {show(value)}; it must be representable as {dtype}")
    return converted


def check_gradient(name: str, shape: Shape, dtype: np.dtype, expected: Shape, whose: str) -> None:
    check_shape(name, shape, expected, whose)
    if dtype == BOOL:
        raise InvalidArgumentError(f"{name} has dtype bool; a gradient must be a float or an integer type")


def gradient_for(
    x: np.ndarray, name: str, grad: object, shape: Shape, whose: str = "the output's"
) -> np.ndarray:
    """A checked gradient. Lists have no dtype of their own, and take that of a float `x`."""
    array = numbers(name, grad)
    if not hasattr(grad, "dtype") and native(x.dtype) in FLOATS:
        array = rounded(array, native(x.dtype))
    check_gradient(name, array.shape, array.dtype, shape, whose)
    return array


def check_writable(name: str, array: object) -> None:
    if not isinstance(array, np.ndarray):
        raise InvalidArgumentError(
            f"{name} must be a NumPy array, to be written in place; got {type(array).__name__}"
        )
    if not array.flags.writeable:
        raise InvalidArgumentError(f"{name} is read-only; it must be writable")


def check_out(out: np.ndarray | None, shape: tuple[int, ...], dtype: np.dtype, name: str = "out") -> None:
    if out is not None:
        check_writable(name, out)
        check_shape(name, out.shape, shape, "the result's")
        check_dtype(name, native(out.dtype), native(dtype))
