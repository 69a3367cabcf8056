"""Checks on the arrays that come in, and on the `out` that results go to."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dtypes import BOOL, FLOATS, WINDOW_TYPES, check_window_type, narrow, native
from ..errors import InvalidArgumentError
from ..geometry.arguments import check_shape, show


def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return 2**47


MEMORY = _physical_memory()


def as_array(name: str, value: Any) -> np.ndarray:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise InvalidArgumentError(f"{name} is a masked array, whose mask would be lost; fill it first")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidArgumentError(f"{name} must be an array or a regular nested list: {error}") from None


def numbers(name: str, value: Any) -> np.ndarray:
    """An array of a type that the window kernels take, in either byte order."""
    array = as_array(name, value)
    if array.dtype not in WINDOW_TYPES:
        check_window_type(name, array.dtype.name)
    return array


def contiguous(array: np.ndarray) -> np.ndarray:
    """As the window kernels need it. Copies only if it must."""
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    copy = allocate(array.shape, native(array.dtype))
    copy[...] = array
    return copy


def check_dtype(name: str, dtype: Any, expected: Any) -> None:
    if dtype != expected:
        raise InvalidArgumentError(f"{name} has dtype {dtype}; it must have dtype {expected}")


def exactly(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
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


def element_for(dtype: np.dtype, element: np.ndarray, name: str = "element") -> np.ndarray:
    """A footprint as it is, or heights as an image of `dtype` takes them."""
    element = contiguous(element)
    if element.dtype == BOOL:
        return element
    if dtype in FLOATS:
        return element if element.dtype == dtype else narrow(element, dtype)
    if element.dtype in FLOATS:
        element = element.astype(np.float64)
        broken = (element != np.floor(element)) | (element == np.inf)
        if broken.any():
            raise InvalidArgumentError(
                f"{name} has the height {element[broken][0]}; on an image of dtype {dtype}, heights "
                "must be whole numbers or -inf"
            )
    if dtype == BOOL and (raised := (element != 0) & (element != -np.inf)).any():
        raise InvalidArgumentError(
            f"{name} has the height {element[raised][0]}; on a bool image it must be flat: pass it as bool"
        )
    return element


def gradient_for(x: np.ndarray, name: str, grad: Any, shape: tuple[int, ...], whose: str) -> np.ndarray:
    """Lists have no dtype of their own, and take that of a float `x`."""
    array = numbers(name, grad)
    check_shape(name, array.shape, shape, whose)
    if not hasattr(grad, "dtype") and native(x.dtype) in FLOATS:
        array = narrow(array, native(x.dtype))
    if array.dtype == BOOL:
        raise InvalidArgumentError(f"{name} has dtype bool; a gradient must be a float or an integer type")
    return contiguous(array)


def check_size(shape: tuple[int, ...], dtype: np.dtype) -> None:
    size = math.prod(shape) * dtype.itemsize
    if size > MEMORY or (size == 0 and math.prod(filter(None, shape)) * max(dtype.itemsize, 1) >= 2**63):
        raise InvalidArgumentError(
            f"an array of shape {shape} and dtype {dtype} is needed; it must fit this machine's "
            f"{MEMORY / 2**30:.0f} GiB of memory"
        )


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    check_size(shape, dtype)
    return np.empty(shape, dtype)


def check_writable(name: str, array: Any) -> None:
    if not isinstance(array, np.ndarray):
        raise InvalidArgumentError(
            f"{name} must be a NumPy array, to be written in place; got {type(array).__name__}"
        )
    if not array.flags.writeable:
        raise InvalidArgumentError(f"{name} is read-only; it must be writable")


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype, name: str = "out") -> None:
    if out is not None:
        check_writable(name, out)
        check_shape(name, out.shape, shape, "the result's")
        check_dtype(name, native(out.dtype), native(dtype))


def deliver(result: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    if out is None:
        return result
    out[...] = result
    return out


def produce(
    fill: Callable[[np.ndarray], None],
    shape: tuple[int, ...],
    dtype: np.dtype,
    out: Any,
    *inputs: np.ndarray | None,
) -> np.ndarray:
    """Have `fill` write a contiguous result: straight into `out`, if that cannot disturb the inputs."""
    if out is not None:
        check_out(out, shape, dtype)
        overlaps = any(array is not None and np.may_share_memory(out, array) for array in inputs)
        if out.flags.c_contiguous and out.dtype == dtype and not overlaps:
            fill(np.asarray(out))
            return out
    result = allocate(shape, dtype)
    fill(result)
    return deliver(result, out)
