"""A native gate before callbacks into Python, which closes when the interpreter starts to exit.

A foreign thread that enters Python during exit never returns, and the library that owns it waits for ever.
"""

import atexit
import ctypes
import os
import time
from collections.abc import Callable

from .jit import language as kl
from .jit.kernels import Code, functions
from .jit.language import Value, Variable

_CLOSED = 2**32  # added to the count of the threads that are inside
_POLL_SECONDS = 0.001


def _address(function: Callable[..., object]) -> Value:
    return kl.constant(ctypes.cast(function, ctypes.c_void_p).value or 0)  # type: ignore[arg-type]


class Gate:
    """The gate. It must live for as long as the functions that it gave out can be called."""

    def __init__(self) -> None:
        self._state = ctypes.c_int64()
        self._kept: list[tuple[Code, object]] = []
        self._close = self._compiled_closer()
        atexit.register(self._close_and_wait)
        if hasattr(os, "register_at_fork"):  # a child has none of the threads that were inside
            os.register_at_fork(after_in_child=self._forget_threads)

    def _count(self, amount: int) -> Value:
        return kl.words_at(kl.constant(ctypes.addressof(self._state))).add_atomically(0, amount)

    def _compiled_closer(self) -> Callable[[], None]:
        def close() -> None:
            self._count(_CLOSED)

        code = functions([close])
        self._kept.append((code, None))
        return ctypes.CFUNCTYPE(None)(code.addresses[0])

    def _forget_threads(self) -> None:
        self._state.value = 0

    def _close_and_wait(self) -> None:
        self._close()
        while self._state.value > _CLOSED:
            time.sleep(_POLL_SECONDS)

    def guarded(self, callback: Callable[..., object], refuse: Callable[..., object], reason: int) -> int:
        """The address of a C function that stands for `callback`, a ctypes function of one or two words.

        Once the gate is closed it calls the C function `refuse` instead, on its last argument and `reason`.
        """

        def enter(*words: Value) -> Value:
            result = Variable(0)
            is_open = self._count(1) < _CLOSED
            with kl.when(is_open):
                result.set(kl.call(_address(callback), *words))
            with kl.when(~is_open):
                kl.call(_address(refuse), words[-1], reason)
            self._count(-1)
            return result.now()

        def of_one(context: Value) -> Value:
            return enter(context)

        def of_two(first: Value, context: Value) -> Value:
            return enter(first, context)

        code = functions([of_one if len(callback.argtypes) == 1 else of_two])  # type: ignore[attr-defined]
        self._kept.append((code, callback))
        return code.addresses[0]
