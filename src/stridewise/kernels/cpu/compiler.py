"""Compiles kernels with LLVM on first use, and runs their tasks on the worker threads.

A kernel is called as `body(task, variant, plan, *arrays)`. The variant is any hashable value,
and is compiled in. The plan is a tree of tuples whose leaves are ints, NumPy tables and
`Scratch`; the body sees the same tree with `Value` and `Array` leaves. Its shape must follow
from the variant. Arrays are contiguous, or None, and their dtypes are compiled in too.
"""

import ctypes
import itertools
import os
import struct
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from ...dtypes import INT64
from . import language, threads
from .language import POINTER, Array, Value
from .target import target

CACHE_LINE = 64
# Waking a thread costs about this many cycles, so each must get at least as many to do.
_CYCLES_PER_THREAD = 200_000
_KEPT_SCRATCH_BYTES = 2**16
# In NumPy's C ABI, an array's first field points to its data. Reading it there saves microseconds a call.
_DATA_FIELD = object.__basicsize__
_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p
)

_lock = threading.Lock()
_compiled: dict[Hashable, tuple[Any, Any]] = {}  # the engine owns the function's memory
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(frozen=True)
class Scratch:
    """Uninitialised memory that each thread has to itself."""

    dtype: np.dtype
    size: int


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def ceil_div(value: Any, step: Any) -> Any:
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

    def __init__(self, body: Callable[..., None], variant: Hashable, plan: Any, *, tasks: int, cycles: float):
        self._body, self._variant, self._plan = body, variant, plan
        self._useful_threads = min(tasks, int(cycles // _CYCLES_PER_THREAD))
        self._functions: dict[Hashable, Any] = {}
        self._scratch_bytes = 0
        words = [tasks, *self._words(plan)]
        self._packed_plan = struct.pack(f"{len(words)}q", *words)

    def _words(self, plan: Any) -> Iterator[int]:
        for node in plan:
            if isinstance(node, tuple):
                yield from self._words(node)
            elif isinstance(node, np.ndarray):
                yield from (id(node) + _DATA_FIELD, node.size)
            elif isinstance(node, Scratch):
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
        function = self._functions.get(key := tuple(types))
        if function is None:
            function = self._functions[key] = self._function(key, arrays)
        arguments = function, struct.pack(f"{len(words)}q", *words), ctypes.c_int64(), arrays
        if self._useful_threads > 1:
            threads.run(partial(self._work, *arguments), min(self._useful_threads, threads.count()))
        else:
            self._work(*arguments)

    def _work(self, function: Any, packed_arrays: bytes, next_task: ctypes.c_int64, arrays: Any) -> None:
        """Holding `arrays` keeps them alive for a worker, even if the caller is interrupted."""
        scratch = _own.scratch if self._scratch_bytes <= _KEPT_SCRATCH_BYTES else _Memory(self._scratch_bytes)
        if function(self._packed_plan, packed_arrays, scratch.address, ctypes.addressof(next_task)):
            raise IndexError(f"kernel {self._body.__name__} left its bounds: {self._variant}, {self._plan}")

    def _function(self, dtypes: Hashable, arrays: tuple[np.ndarray | None, ...]) -> Any:
        key = (self._body, self._variant, dtypes)
        if key not in _compiled:
            with _lock:
                if key not in _compiled:
                    _compiled[key] = _compile(_trace(self._body, self._variant, self._plan, arrays))
        return _compiled[key][0]


def _trace(body: Callable[..., None], variant: Hashable, plan: Any, arrays: tuple[Any, ...]) -> str:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), [POINTER] * 4), "kernel")
    function.attributes.add("nounwind")
    plan_words, array_words, scratch, next_task = function.args
    builder = language.builder = ir.IRBuilder(function.append_basic_block())
    word = ir.IntType(64)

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
        if isinstance(node, Scratch):
            return Array(
                builder.gep(scratch, [next(words).code], source_etype=ir.IntType(8)), node.dtype, next(words)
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
    body(task, variant, plan, *arrays)
    builder.branch(claim)
    builder.position_at_end(done)
    builder.ret(ir.IntType(32)(0))
    return str(module)


def _compile(source: str) -> tuple[Any, Any]:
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
    return _SIGNATURE(engine.get_function_address("kernel")), engine
