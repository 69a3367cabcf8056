"""The limit on an array's size."""

import functools
import math
import os

import numpy as np

from ..errors import InvalidArgumentError
from .forking import delaying_forks

_ALWAYS_FITS = 2**27  # bytes; so small work need not ask the system


@functools.cache
def _machine_bytes() -> int:
    if hasattr(os, "sysconf"):  # psutil would read a file through `open`, which a program may have mocked
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with delaying_forks():
        import psutil
    return psutil.virtual_memory().total


def check_size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """The bytes of an array, which must fit in memory."""
    size = math.prod(shape) * dtype.itemsize
    if 0 < size <= _ALWAYS_FITS:
        return size
    span = math.prod(filter(None, shape)) * max(dtype.itemsize, 1)  # NumPy limits that of an empty array too
    if span >= 2**63 or size > _machine_bytes():
        raise InvalidArgumentError(
            f"an array of shape {shape} and dtype {dtype} is needed; it must fit this machine's "
            f"{_machine_bytes() / 2**30:.0f} GiB of memory"
        )
    return size
