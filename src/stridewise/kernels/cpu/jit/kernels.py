"""Gets a kernel's code from memory, from disk or from the compiler, and says when it is worth compiling."""

import ctypes
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Hashable
from enum import Enum
from functools import partial

import numpy as np

from ....runtime import caches
from ....runtime.caches import Cache
from ....runtime.forking import hold_across_fork
from ....runtime.log import LOG
from . import compiler, disk
from .language import Value
from .tracing import Arrays, Scratch, trace_functions, trace_kernel

COMPILE_CYCLES = 2 * 10**8  # about what one kernel costs to trace and compile
# After this many calls and cycles in a kernel's fallback, a process notes on disk that it wanted the kernel.
_NOTED_CALLS = 3
_NOTED_CYCLES = 10**6
_MAX_EARLY_COMPILES = 8  # that such notes cause in one process; later runs compile the rest
# For the tests: trace every kernel that is looked up, and check that equal keys gave equal code.
CHECKS_KEYS = os.environ.get("STRIDEWISE_CHECK_KEYS") == "1"

_KEPT_CODE_BYTES = 2**26
_ENGINE_BYTES = 2**17  # what LLVM holds for a loaded kernel, beside its code
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_void_p] * 3)

lock = threading.RLock()  # the language's builder is global
# A compile fills caches, and a cache that drops a kernel calls LLVM.
hold_across_fork(lock, caches.lock, compiler.LLVM_LOCK)


class Code:
    """Functions in memory. Their addresses are valid for as long as this lives."""

    def __init__(self, compiled: disk.Compiled, names: list[str]) -> None:
        self._engine = compiler.load(compiled.object_code)
        self.addresses = [self._engine.get_function_address(name) for name in names]
        self.source_digest = compiled.source_digest
        self.nbytes = _ENGINE_BYTES + 2 * len(compiled.object_code)


class KernelCode(Code):
    def __init__(self, compiled: disk.Compiled) -> None:
        super().__init__(compiled, ["kernel"])
        self.function = _SIGNATURE(self.addresses[0])


class _Demand:
    """The work that a fallback has done for a kernel that is neither in memory nor on disk."""

    cycles = 0.0
    calls = 0
    is_noted = False


_loaded: Cache[KernelCode] = Cache(_KEPT_CODE_BYTES)
_demands: Cache[_Demand] = Cache()
_early_compiles = itertools.count()


def release_kernels() -> None:
    _loaded.clear()
    _demands.clear()


def _stable_repr(value: object) -> str:
    """A variant as text that is the same in every process, and differs wherever the variants do."""
    if isinstance(value, tuple):
        return f"{type(value).__name__}({', '.join(map(_stable_repr, value))})"
    if value is None or isinstance(value, int | float | str | Enum | np.dtype | np.generic):
        return repr(value)
    raise TypeError(f"a variant cannot hold {value!r}")


def _layout(node: object) -> object:
    """What tracing sees of a plan or of the arrays: their tree and their dtypes, but no number."""
    if isinstance(node, tuple):
        return tuple(map(_layout, node))
    if isinstance(node, np.ndarray | Scratch):
        return type(node) is Scratch, node.dtype
    return None if node is None else 0


def _is_storable(body: Callable[..., object]) -> bool:
    """Whether its code can be kept on disk: the digest of our source covers it, and its name is unique."""
    return body.__module__.startswith("stridewise.kernels.cpu.") and "<" not in body.__qualname__


def _compiled(name: str | None, trace: Callable[[], str]) -> disk.Compiled:
    """Code from disk, or else compiled and put there. Code with no `name` is not kept."""
    if name is not None and (found := disk.read(name)):
        return found
    start = time.perf_counter()
    source = trace()
    compiled = disk.Compiled(disk.digest(source.encode()), compiler.compile_source(source))
    LOG.debug("compiled %s in %.0f ms", name or "a kernel", 1e3 * (time.perf_counter() - start))
    if name is not None:
        disk.write(name, compiled)
    return compiled


class Kernel:
    """A body and its variant, on arrays of some dtypes."""

    def __init__(self, body: Callable[..., None], variant: Hashable, plan: tuple, arrays: Arrays) -> None:
        self._parts = body, variant, plan, arrays
        self._key = body, variant, tuple([None if array is None else array.dtype for array in arrays])

    def _name(self) -> str | None:
        body, variant, plan, arrays = self._parts
        if not _is_storable(body):
            return None
        return _stable_repr((body.__module__, body.__qualname__, variant, _layout(plan), _layout(arrays)))

    def code(self) -> KernelCode:
        trace = partial(trace_kernel, *self._parts)
        if (code := _loaded.get(self._key)) is None:
            with lock:
                code = _loaded.get(self._key)
                code = code or _loaded.keep(self._key, KernelCode(_compiled(self._name(), trace)))
        if CHECKS_KEYS:
            with lock:
                assert code.source_digest == disk.digest(trace().encode()), f"{self._name()} is ambiguous"
        return code

    def is_compiled(self) -> bool:
        """Whether it is in memory or on disk. The disk is not asked again once a fallback has run."""
        if _loaded.get(self._key) is not None:
            return True
        name = self._name() if _demands.get(self._key) is None else None
        return name is not None and disk.read(name) is not None

    def is_worth_compiling(self, cycles: float) -> bool:
        """Whether to run this kernel rather than a fallback that takes `cycles`.

        That is so if it is compiled already, or once the fallback has cost as much as compiling. A stored
        kernel is amortised over later runs, so much less is enough if an earlier process wanted it too.
        """
        if self.is_compiled():
            return True
        demand = _demands.get(self._key) or _demands.keep(self._key, _Demand())
        demand.cycles += cycles
        demand.calls += 1
        if not demand.is_noted and demand.calls >= _NOTED_CALLS and demand.cycles >= _NOTED_CYCLES:
            demand.is_noted = True
            name = self._name()
            if name is not None and disk.note_wanted(name) and next(_early_compiles) < _MAX_EARLY_COMPILES:
                demand.cycles = math.inf
        return demand.cycles >= COMPILE_CYCLES


def functions(bodies: list[Callable[..., Value | None]]) -> Code:
    """C functions whose arguments and result are all words."""
    names = [body.__name__ for body in bodies]
    name = _stable_repr((bodies[0].__module__, *names)) if all(map(_is_storable, bodies)) else None
    with lock:
        return Code(_compiled(name, partial(trace_functions, bodies)), names)
