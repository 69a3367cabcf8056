"""A native gate in front of callbacks into Python, which avoids two faults of plain ctypes callbacks.

A foreign thread that enters Python during exit never returns, so the gate closes first. And ctypes drops what
a signal's handler raises as a callback starts, so the gate fails the call and raises that again afterwards.
"""

import atexit
import ctypes
import os
import sys
import time
from collections.abc import Callable

from .jit import language as kl
from .jit.foreign import WORD_BYTES, CFunction, call_c, call_python
from .jit.kernels import Code, functions
from .jit.language import Value, Variable

_CLOSED = 2**32  # added to the count of the threads that are inside
_POLL_SECONDS = 0.001
# The words of a saved error: the three parts of an exception, and the address of `_raise_again`.
_TYPE, _VALUE, _TRACEBACK, _RETRY = range(4)

Callback = Callable[..., int]


def _may_raise() -> bool:
    """False while the library builds the exception for its failed call, as pybind11 would replace ours."""
    frame = sys._getframe(1)
    return not (frame.f_code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), BaseException))


def _raise_again(error: Value) -> Value:
    """Raise a saved error. Python runs it as a pending call, where it would run a signal's handler."""
    words = kl.words_at(error)
    status = Variable(-1)
    answer = call_python("PyObject_CallObject", id(_may_raise), 0)  # null, if another handler has raised
    with kl.when(answer.equals(id(False))):
        call_python("Py_AddPendingCall", words[_RETRY], error)
        status.set(0)
    with kl.when(answer.equals(id(True))):
        call_python("PyErr_Restore", words[_TYPE], words[_VALUE], words[_TRACEBACK])
        call_python("PyMem_RawFree", error)
    call_python("Py_DecRef", answer)
    return status.now()


class _AfterExitHandlers:
    """Acts after the last `atexit` handler, also after older ones: Python frees them once all have run."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._is_exiting = False
        atexit.register(self._note_exit)

    def _note_exit(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            self._action()


class Gate:
    """The gate. It must live for as long as the functions that it gave out can be called.

    `closed` and `failed` are words that tell why a call was refused.
    """

    def __init__(self, closed: int, failed: int) -> None:
        self._closed = closed
        self._failed = failed
        self._state = ctypes.c_int64()
        self._kept: list[tuple[Code, object]] = []

        def close() -> None:
            self._count(_CLOSED)

        close_address, self._raise_again = self._compiled([close, _raise_again], _may_raise)
        self._close = ctypes.CFUNCTYPE(None)(close_address)
        _AfterExitHandlers(self._close_and_wait)
        if hasattr(os, "register_at_fork"):  # a child has none of the threads that were inside
            os.register_at_fork(after_in_child=self._forget_threads)

    def _compiled(self, bodies: list[Callable[..., Value | None]], needed: object = None) -> list[int]:
        code = functions(bodies)
        self._kept.append((code, needed))
        return code.addresses

    def _count(self, amount: int) -> Value:
        return kl.words_at(kl.constant(ctypes.addressof(self._state))).add_atomically(0, amount)

    def _forget_threads(self) -> None:
        self._state.value = 0

    def _close_and_wait(self) -> None:
        self._close()
        while self._state.value > _CLOSED:
            time.sleep(_POLL_SECONDS)

    def _call_back(self, callback: Callback, words: tuple[Value, ...], refuse: CFunction) -> Value:
        result = Variable(0)
        gil = call_python("PyGILState_Ensure")
        arguments = call_python("PyTuple_New", len(words))
        for index, word in enumerate(words):
            call_python("PyTuple_SetItem", arguments, index, call_python("PyLong_FromVoidPtr", word))
        answer = call_python("PyObject_CallObject", id(callback), arguments)
        with kl.when(~answer.equals(0)):
            result.set(call_python("PyLong_AsVoidPtr", answer))
        with kl.when(answer.equals(0)):
            error = call_python("PyMem_RawMalloc", 4 * WORD_BYTES)
            kl.words_at(error)[_RETRY] = self._raise_again
            call_python("PyErr_Fetch", error, error + WORD_BYTES, error + 2 * WORD_BYTES)
            call_python("Py_AddPendingCall", self._raise_again, error)
            call_c(refuse, words[-1], self._failed)
        call_python("Py_DecRef", answer)
        call_python("Py_DecRef", arguments)
        call_python("PyGILState_Release", gil)
        return result.now()

    def guarded(self, callback: Callback, word_count: int, refuse: CFunction) -> int:
        """The address of a C function of one or two words, which gives what `callback` gives for them.

        If the gate is closed or the callback raises, it calls `refuse` on its last word and the reason. What
        a callback raises is then raised on the main thread, so on any other it must catch its own errors.
        """

        def enter(*words: Value) -> Value:
            result = Variable(0)
            is_open = self._count(1) < _CLOSED
            with kl.when(is_open):
                result.set(self._call_back(callback, words, refuse))
            with kl.when(~is_open):
                call_c(refuse, words[-1], self._closed)
            self._count(-1)
            return result.now()

        def of_one(context: Value) -> Value:
            return enter(context)

        def of_two(first: Value, context: Value) -> Value:
            return enter(first, context)

        return self._compiled([of_one if word_count == 1 else of_two], callback)[0]
