"""`Launch`: gets a kernel's code on first use, and runs its tasks on the worker threads.

A kernel is called as `body(task, variant, plan, *arrays)`. The variant is a hashable value,
and is compiled in. The plan is a tree of named tuples whose leaves are ints, `table`s and
`scratch`; in the body each int has become a `Value`. The tree's shape must follow from the
variant. Arrays are contiguous, or None, and their dtypes are compiled in too.
"""

import ctypes
import logging
import struct
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ....runtime import workers
from ....runtime.log import LOG
from ....runtime.pages import is_resident
from ..allocator import allocate
from .kernels import Kernel, KernelCode
from .language import Value
from .tracing import STOP_WORD, TUPLE_ITEMS, Arrays, Scratch, Shared

Integer = TypeVar("Integer", int, Value)
Runner = Callable[..., None]  # takes the arrays that a kernel reads and fills

CACHE_LINE = 64
STREAMED_BYTES = 12 * 2**20  # a result this large and its input would not stay in the caches anyway
# Waking a thread costs about this many cycles, so each must get at least as many to do.
_CYCLES_PER_THREAD = 200_000
# From about 30 ms on, the main thread leaves the work to others, so that it can answer Ctrl-C.
_LONG_CYCLES = 10**8
_KEPT_SCRATCH_BYTES = 2**19
_CALL_CYCLES = 20_000  # of Python, around any kernel


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def ceil_div(value: Integer, step: int) -> Integer:
    return (value + step - 1) // step


class _Memory:
    def __init__(self, size: int) -> None:
        self._array = allocate((size + CACHE_LINE,), np.dtype(np.uint8))
        self.address = round_up(self._array.ctypes.data, CACHE_LINE)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.scratch = _Memory(_KEPT_SCRATCH_BYTES)


_per_thread = _PerThread()


class Launch:
    """A kernel with its plan packed, ready to be called on arrays. `cycles` is a rough total cost.

    With `dtypes`, the kernel reinterprets its arrays as those types, as `ndarray.view` would.
    """

    def __init__(
        self,
        body: Callable[..., None],
        variant: Hashable,
        plan: tuple,
        *,
        tasks: int,
        cycles: float,
        dtypes: tuple[np.dtype, ...] = (),
    ) -> None:
        self._samples = tuple([np.empty(0, dtype) for dtype in dtypes])
        self._body = body
        self._variant = variant
        self._plan = plan
        self._useful_threads = min(tasks, int(cycles // _CYCLES_PER_THREAD))
        self.cycles = cycles
        self._is_long = cycles > _LONG_CYCLES
        self.nbytes = 0
        # By the arrays' dtypes. It is weak, so that only the cache of kernels decides what stays.
        self._code: dict[Hashable, weakref.ref[KernelCode]] = {}
        self._scratch_bytes = 0
        words = [tasks]
        self._add_words(plan, words)
        self._packed_plan = struct.pack(f"{len(words)}q", *words)

    def _add_words(self, plan: tuple, words: list[int]) -> None:
        for node in plan:
            if type(node) is int:
                words.append(node)
            elif isinstance(node, tuple):
                self._add_words(node, words)
            elif isinstance(node, Scratch):
                words += self._scratch_bytes, node.size
                self._scratch_bytes += (node.size * node.dtype.itemsize + CACHE_LINE - 1) & -CACHE_LINE
            elif isinstance(node, np.ndarray):
                words.append(id(node))
                self.nbytes += node.nbytes
            else:
                words.append(node)

    def __call__(self, *arrays: np.ndarray | None) -> None:
        dtypes = () if self._samples else tuple([None if a is None else a.dtype.num for a in arrays])
        known = self._code.get(dtypes)
        code = None if known is None else known()
        if code is None:
            code = self.kernel(arrays).code()
            self._code[dtypes] = weakref.ref(code)
        if LOG.isEnabledFor(logging.DEBUG):
            self._log(arrays)
        if self._is_long or (self._useful_threads > 1 and workers.count() > 1):
            shared = Shared()
            threads = min(self._useful_threads, workers.count())
            stop = partial(shared.__setitem__, STOP_WORD, 1)
            workers.run(partial(self._work, code, arrays, shared), stop, threads, is_long=self._is_long)
        else:
            self._work(code, arrays, None)

    def _log(self, arrays: Arrays) -> None:
        kernel = self._body.__module__.removeprefix("stridewise.kernels.cpu.")
        operands = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays if array is not None)
        LOG.debug("running %s on %s", kernel, operands)

    def _work(self, code: KernelCode, arrays: Arrays, shared: ctypes.Array | None) -> None:
        memory = (
            _per_thread.scratch
            if self._scratch_bytes <= _KEPT_SCRATCH_BYTES
            else _Memory(self._scratch_bytes)
        )
        if code.function(self._packed_plan, id(arrays) + TUPLE_ITEMS, memory.address, shared):
            raise IndexError(f"kernel {self._body.__name__} left its bounds: {self._variant}, {self._plan}")

    def kernel(self, arrays: Arrays) -> Kernel:
        return Kernel(self._body, self._variant, self._plan, self._samples or arrays)

    def is_worth_compiling(self, arrays: Arrays, cycles: float) -> bool:
        """Whether to run this on the arrays, rather than a fallback that takes `cycles`."""
        return bool(self._code) or self.kernel(arrays).is_worth_compiling(cycles + _CALL_CYCLES)


class StreamingLaunch(Launch):
    """A launch whose variant has a field `streams`, to store its result past the caches.

    It streams only to resident pages: the system zeroes a new page through the cache anyway.
    """

    def __init__(
        self, body: Callable[..., None], variant: Any, plan: tuple, *, tasks: int, cycles: float
    ) -> None:
        super().__init__(body, variant, plan, tasks=tasks, cycles=cycles)
        self._streamed = Launch(body, variant._replace(streams=True), plan, tasks=tasks, cycles=cycles)

    def __call__(self, *arrays: np.ndarray | None) -> None:
        """The last array is the result."""
        result = next(array for array in reversed(arrays) if array is not None)
        if is_resident(result) and self._streamed.is_worth_compiling(arrays, self.cycles):
            self._streamed(*arrays)
        else:
            super().__call__(*arrays)


class WithFallback:
    """Runs a more general kernel until the launch is worth compiling."""

    def __init__(self, launch: Launch, make_fallback: Callable[[], tuple[Runner, float]]) -> None:
        """`make_fallback` gives a runner for the same arrays, and its cycles. It is called only if needed."""
        self._launch = launch
        self._make_fallback = make_fallback
        self._fallback: Runner | None = None
        self._cycles = launch.cycles
        self.nbytes = 2 * launch.nbytes

    def __call__(self, *arrays: np.ndarray | None) -> None:
        if self._launch.is_worth_compiling(arrays, self._cycles):
            return self._launch(*arrays)
        if self._fallback is None:
            self._fallback, self._cycles = self._make_fallback()
        self._fallback(*arrays)
