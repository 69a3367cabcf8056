"""Huge pages for results that another library allocated. NumPy asks for them itself."""

import ctypes
import mmap
import sys

import numpy as np

_MIN_BYTES = 2**22


def prefer_huge_pages(array: np.ndarray) -> np.ndarray:
    """Fresh memory is several times as fast to fill in huge pages. Only a hint, and only on Linux."""
    if sys.platform == "linux" and array.nbytes >= _MIN_BYTES:
        skipped = -array.ctypes.data % mmap.PAGESIZE
        start, length = ctypes.c_void_p(array.ctypes.data + skipped), ctypes.c_size_t(array.nbytes - skipped)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
    return array
