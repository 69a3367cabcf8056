"""`Launch`: compiles a kernel on first use, and runs its tasks on the worker threads.

A kernel is called as `body(task, variant, plan, *arrays)`. The variant is any hashable value,
and is compiled in. The plan is a tree of named tuples whose leaves are ints, `table`s and
`scratch`; in the body each int has become a `Value`. The tree's shape must follow from the
variant. Arrays are contiguous, or None, and their dtypes are compiled in too.
"""

import ctypes
import struct
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .... import workers
from ....caches import Cache
from ....pages import is_resident
from ..allocator import allocate
from .compiler import TUPLE_ITEMS, Arrays, Code, Scratch, Shared, compile_kernel, lock
from .language import Value

Integer = TypeVar("Integer", int, Value)

CACHE_LINE = 64
STREAMED_BYTES = 12 * 2**20  # a result this large and its input would not stay in the caches anyway
# Waking a thread costs about this many cycles, so each must get at least as many to do.
_CYCLES_PER_THREAD = 200_000
# From about 30 ms on, the main thread leaves the work to others, so that it can answer Ctrl-C.
_LONG_CYCLES = 10**8
_KEPT_CODE_BYTES = 2**28
_KEPT_SCRATCH_BYTES = 2**19
_compiled: Cache[Code] = Cache(_KEPT_CODE_BYTES)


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


_own = _PerThread()


class Launch:
    """A kernel with its plan packed, ready to be called on arrays. `cycles` is a rough total cost."""

    def __init__(
        self, body: Callable[..., None], variant: Hashable, plan: tuple, *, tasks: int, cycles: float
    ):
        self._body, self._variant, self._plan = body, variant, plan
        self._useful_threads = min(tasks, int(cycles // _CYCLES_PER_THREAD))
        self.cycles, self._is_long, self.nbytes = cycles, cycles > _LONG_CYCLES, 0
        self._code: dict[Hashable, weakref.ref[Code]] = {}  # weak, so that only the cache decides what stays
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
        known = self._code.get(key := tuple([None if array is None else array.dtype.num for array in arrays]))
        code = (known and known()) or self._find_code(key, arrays)
        if self._is_long or (self._useful_threads > 1 and workers.count() > 1):
            shared = Shared()
            threads, stop = min(self._useful_threads, workers.count()), partial(shared.__setitem__, -1, 1)
            workers.run(partial(self._work, code, arrays, shared), stop, threads, is_long=self._is_long)
        else:
            self._work(code, arrays, None)

    def _work(self, code: Code, arrays: Arrays, shared: ctypes.Array | None) -> None:
        memory = _own.scratch if self._scratch_bytes <= _KEPT_SCRATCH_BYTES else _Memory(self._scratch_bytes)
        if code.function(self._packed_plan, id(arrays) + TUPLE_ITEMS, memory.address, shared):
            raise IndexError(f"kernel {self._body.__name__} left its bounds: {self._variant}, {self._plan}")

    def _find_code(self, dtypes: Hashable, arrays: Arrays) -> Code:
        key = (self._body, self._variant, dtypes)
        if (code := _compiled.get(key)) is None:
            with lock:
                code = _compiled.get(key) or _compiled.keep(
                    key, compile_kernel(self._body, self._variant, self._plan, arrays)
                )
        self._code[dtypes] = weakref.ref(code)
        return code


class StreamingLaunch(Launch):
    """A launch whose variant has a field `streams`, to store its result past the caches.

    That is set only for pages that exist: the system clears a new one into the cache as it is first written.
    """

    def __init__(
        self, body: Callable[..., None], variant: Any, plan: tuple, *, tasks: int, cycles: float
    ) -> None:
        super().__init__(body, variant, plan, tasks=tasks, cycles=cycles)
        self._streamed = Launch(body, variant._replace(streams=True), plan, tasks=tasks, cycles=cycles)

    def __call__(self, *arrays: np.ndarray | None) -> None:
        """The last array is the result."""
        result = next(array for array in reversed(arrays) if array is not None)
        (self._streamed if is_resident(result) else super().__call__)(*arrays)
