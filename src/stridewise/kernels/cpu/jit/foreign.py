"""Calls from compiled code to C functions. Such code holds this process's addresses, so is never stored."""

import ctypes
from collections.abc import Callable

import numpy as np

from . import language as kl
from .language import Operand, Value

CFunction = Callable[..., object]  # one of ctypes'


def call_c(function: CFunction, *arguments: Operand) -> Value:
    address = ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
    return kl.call(kl.constant(address), *arguments)


def call_python(name: str, *arguments: Operand) -> Value:
    """Call a function of Python's C API."""
    return call_c(ctypes.pythonapi[name], *arguments)


def capsule_pointer(capsule: object, name: bytes | None) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def numpy_api(index: int) -> int:
    """The address at an index of the table of NumPy's C API."""
    table = capsule_pointer(np._core.multiarray._ARRAY_API, None)  # type: ignore[attr-defined]
    return (ctypes.c_uint64 * (index + 1)).from_address(table)[index]
