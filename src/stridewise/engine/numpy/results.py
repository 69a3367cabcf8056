"""NumPy arrays as the CPU kernels need them, and how a kernel's result reaches a new array or `out`."""

from collections.abc import Callable

import numpy as np

from ...arguments.arrays import check_out
from ...common.dtypes import convert, native
from ...kernels import cpu

_CONVERTED_ITEMS = 2**15


def contiguous(array: np.ndarray) -> np.ndarray:
    """The array in C order and native byte order. It is copied only if it must be."""
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    copy = cpu.allocate(array.shape, native(array.dtype))
    cpu.strided_copy(array, copy)
    return copy


def deliver(result: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    if out is None or out is result:
        return result
    cpu.strided_copy(result, np.asarray(out))
    return out


def produce(
    fill: Callable[[np.ndarray], None],
    shape: tuple[int, ...],
    dtype: np.dtype,
    out: np.ndarray | None,
    *inputs: np.ndarray | None,
) -> np.ndarray:
    """Have `fill` write a contiguous result: straight into `out`, if that cannot disturb the inputs."""
    if out is not None:
        check_out(out, shape, dtype)
        overlaps = any(array is not None and np.may_share_memory(out, array) for array in inputs)
        if out.flags.c_contiguous and out.dtype == dtype and not overlaps:
            fill(np.asarray(out))
            return out
    result = cpu.allocate(shape, dtype)
    fill(result)
    return result if out is None else deliver(result, out)


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`dtypes.convert`, a part at a time: its temporaries stay in the cache, and Ctrl-C is answered."""
    source = contiguous(np.asarray(array)).reshape(-1)
    result = cpu.allocate(array.shape, dtype)
    for start in range(0, source.size, _CONVERTED_ITEMS):
        part = slice(start, start + _CONVERTED_ITEMS)
        result.reshape(-1)[part] = convert(source[part], dtype)
    return result
