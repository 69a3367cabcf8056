"""What the system does with an array's pages: whether they are huge, and whether they exist yet."""

import ctypes
import functools
import mmap
import sys

import numpy as np

HUGE_PAGE_BYTES = 2**22  # the size from which NumPy asks for huge pages


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def prefer_huge_pages(array: np.ndarray) -> np.ndarray:
    """Ask Linux to back another library's array with huge pages, which are much faster to fill."""
    if sys.platform == "linux" and array.nbytes >= HUGE_PAGE_BYTES:
        skipped = -array.ctypes.data % mmap.PAGESIZE
        start = ctypes.c_void_p(array.ctypes.data + skipped)
        length = ctypes.c_size_t(array.nbytes - skipped)
        _libc().madvise(start, length, mmap.MADV_HUGEPAGE)
    return array


def is_resident(array: np.ndarray) -> bool:
    """Whether a large array's pages exist yet, to judge by its middle. It is assumed except on Linux."""
    if sys.platform != "linux":
        return True
    page = (array.ctypes.data + array.nbytes // 2) & -mmap.PAGESIZE
    state = ctypes.c_uint8()
    status = _libc().mincore(ctypes.c_void_p(page), ctypes.c_size_t(1), ctypes.byref(state))
    return status == 0 and bool(state.value & 1)
