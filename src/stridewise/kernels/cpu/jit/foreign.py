"""Calls from compiled code to C functions. Such code holds this process's addresses, so is never stored."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from . import language as kl
from .language import Operand, Value

CFunction = Callable[..., object]  # one of ctypes'
WORD_BYTES = 8


def address_of(function: CFunction) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def python_api(name: str, result: type, *arguments: type) -> Callable[..., Any]:
    """A function of Python's C API, to be called from Python."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def call_c(function: CFunction, *arguments: Operand) -> Value:
    return kl.call(kl.constant(address_of(function)), *arguments)


def call_python(name: str, *arguments: Operand) -> Value:
    """Call a function of Python's C API."""
    return call_c(ctypes.pythonapi[name], *arguments)


def capsule_pointer(capsule: object, name: bytes | None) -> int:
    return python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        capsule, name
    )


def numpy_api(index: int) -> int:
    """The address at an index of the table of NumPy's C API."""
    table = capsule_pointer(np._core.multiarray._ARRAY_API, None)  # type: ignore[attr-defined]
    return (ctypes.c_uint64 * (index + 1)).from_address(table)[index]
