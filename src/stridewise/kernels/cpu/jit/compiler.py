"""Compiles kernels with LLVM on first use, and runs their tasks on the worker threads.

A kernel is called as `body(task, variant, plan, *arrays)`. The variant is any hashable value,
and is compiled in. The plan is a tree of named tuples whose leaves are ints, `table`s and
`scratch`; in the body each int has become a `Value`. The tree's shape must follow from the
variant. Arrays are contiguous, or None, and their dtypes are compiled in too.
"""

import ctypes
import itertools
import os
import struct
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from .... import workers
from ....dtypes import INT64
from ....memory import Cache, bytes_in
from . import language
from .language import POINTER, Array, Value
from .target import target

Integer = TypeVar("Integer", int, Value)
Arrays = tuple[np.ndarray | None, ...]

CACHE_LINE = 64
# Waking a thread costs about this many cycles, so each must get at least as many to do.
_CYCLES_PER_THREAD = 200_000
# From about 30 ms on, the main thread leaves the work to others, so that it can answer Ctrl-C.
_LONG_CYCLES = 10**8
_KEPT_CODE_BYTES = 2**28
_KEPT_SCRATCH_BYTES = 2**16
# In NumPy's C ABI, an array's first field points to its data. Reading it there saves microseconds a call.
_DATA_FIELD = object.__basicsize__
_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p
)

_SHARED_WORDS = 16
_Shared = ctypes.c_int64 * _SHARED_WORDS  # the next task, and on another cache line the flag to stop


@dataclass
class _Code:
    function: Callable[[bytes, bytes, int, int], int]
    engine: llvm.ExecutionEngine  # it owns the function's memory
    nbytes: int = 2**20  # about what LLVM holds for each kernel


_lock = threading.Lock()
_compiled: Cache[_Code] = Cache(_KEPT_CODE_BYTES)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class _Scratch:
    dtype: np.dtype
    size: int


def scratch(dtype: np.dtype, size: int) -> Array:
    """A plan's leaf for uninitialised memory that each thread has to itself."""
    return cast(Array, _Scratch(dtype, size))


def table(values: np.ndarray) -> Array:
    """A plan's leaf for numbers that the kernel reads."""
    return cast(Array, np.ascontiguousarray(values))


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def ceil_div(value: Integer, step: int) -> Integer:
    return (value + step - 1) // step


class _Memory:
    def __init__(self, size: int) -> None:
        self._array = np.empty(size + CACHE_LINE, np.uint8)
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
        self._is_long, self.nbytes = cycles > _LONG_CYCLES, bytes_in(plan)
        self._code: dict[Hashable, weakref.ref[_Code]] = {}  # weak, so that only the cache decides what stays
        self._scratch_bytes = 0
        words = [tasks, *self._words(plan)]
        self._packed_plan = struct.pack(f"{len(words)}q", *words)

    def _words(self, plan: tuple) -> Iterator[int]:
        for node in plan:
            if isinstance(node, tuple):
                yield from self._words(node)
            elif isinstance(node, np.ndarray):
                yield from (id(node) + _DATA_FIELD, node.size)
            elif isinstance(node, _Scratch):
                yield from (self._scratch_bytes, node.size)
                self._scratch_bytes += round_up(node.size * node.dtype.itemsize, CACHE_LINE)
            else:
                yield node

    def __call__(self, *arrays: np.ndarray | None) -> None:
        types, words = [], []
        for array in arrays:
            types.append(-1 if array is None else array.dtype.num)
            if array is not None:
                assert array.flags.c_contiguous
                words += [id(array) + _DATA_FIELD, array.size]
        known = self._code.get(key := tuple(types))
        code = (known and known()) or self._find_code(key, arrays)
        shared = _Shared()
        arguments = code, struct.pack(f"{len(words)}q", *words), shared, arrays
        if self._useful_threads > 1 or self._is_long:
            threads, stop = min(self._useful_threads, workers.count()), partial(shared.__setitem__, -1, 1)
            workers.run(partial(self._work, *arguments), stop, threads, is_long=self._is_long)
        else:
            self._work(*arguments)

    def _work(self, code: _Code, packed_arrays: bytes, shared: ctypes.Array, arrays: Arrays) -> None:
        """Holding `arrays` keeps them alive for a worker, even if the caller is interrupted."""
        memory = _own.scratch if self._scratch_bytes <= _KEPT_SCRATCH_BYTES else _Memory(self._scratch_bytes)
        if code.function(self._packed_plan, packed_arrays, memory.address, ctypes.addressof(shared)):
            raise IndexError(f"kernel {self._body.__name__} left its bounds: {self._variant}, {self._plan}")

    def _find_code(self, dtypes: Hashable, arrays: Arrays) -> _Code:
        key = (self._body, self._variant, dtypes)
        if (code := _compiled.get(key)) is None:
            with _lock:
                code = _compiled.get(key) or _compiled.keep(
                    key, _compile(_trace(self._body, self._variant, self._plan, arrays))
                )
        self._code[dtypes] = weakref.ref(code)
        return code


def _trace(body: Callable[..., None], variant: Hashable, plan: tuple, arrays: Arrays) -> str:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), [POINTER] * 4), "kernel")
    function.attributes.add("nounwind")
    plan_words, array_words, own_memory, next_task = function.args
    builder = language.builder = ir.IRBuilder(function.append_basic_block())
    word = ir.IntType(64)
    language.stop_flag = builder.gep(next_task, [word(_SHARED_WORDS - 1)], source_etype=word)

    def read(pointer: Any) -> Iterator[Value]:
        for index in itertools.count():
            yield Value(builder.load(builder.gep(pointer, [word(index)], source_etype=word), typ=word), INT64)

    def unpack(node: Any, words: Iterator[Value]) -> Any:
        if isinstance(node, tuple):
            return getattr(node, "_make", tuple)([unpack(child, words) for child in node])
        if isinstance(node, np.ndarray):
            return Array(
                builder.load(builder.inttoptr(next(words).code, POINTER), typ=POINTER),
                node.dtype,
                next(words),
            )
        if isinstance(node, _Scratch):
            return Array(
                builder.gep(own_memory, [next(words).code], source_etype=ir.IntType(8)),
                node.dtype,
                next(words),
            )
        return None if node is None else next(words)

    tasks, plan = unpack((0, plan), read(plan_words))
    arrays = unpack(arrays, read(array_words))
    claim, run, done = (function.append_basic_block() for _ in range(3))
    builder.branch(claim)
    builder.position_at_end(claim)
    task = Value(builder.atomic_rmw("add", next_task, word(1), "monotonic"), INT64)
    builder.cbranch((task < tasks).code, run, done)
    builder.position_at_end(run)
    language.stop_if_interrupted()
    body(task, variant, plan, *arrays)
    builder.branch(claim)
    builder.position_at_end(done)
    builder.ret(ir.IntType(32)(0))
    return str(module)


def _compile(source: str) -> _Code:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target().cpu, features=target().features, opt=2, jit=True
    )
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The kernels are already vectorised and unrolled, so a few passes do what -O2 would.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return _Code(_SIGNATURE(engine.get_function_address("kernel")), engine)
