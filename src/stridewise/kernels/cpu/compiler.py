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
                yield from (node.ctypes.data, node.size)
            elif isinstance(node, Scratch):
                yield from (self._scratch_bytes, node.size)
                self._scratch_bytes += round_up(node.size * node.dtype.itemsize, CACHE_LINE)
            else:
                yield node

    def __call__(self, *arrays: np.ndarray | None) -> None:
        dtypes = tuple([None if array is None else array.dtype.str + array.dtype.char for array in arrays])
        assert all([array is None or array.flags.c_contiguous for array in arrays])
        function = self._functions.get(dtypes)
        if function is None:
            function = self._functions[dtypes] = self._function(dtypes, arrays)
        next_task = ctypes.c_int64()

        # Holding `arrays` here keeps them alive for a worker even if the caller is interrupted.
        def work() -> None:
            words = [word for a in arrays if a is not None for word in (a.ctypes.data, a.size)]
            scratch = np.empty(self._scratch_bytes + CACHE_LINE, np.uint8)
            aligned = round_up(scratch.ctypes.data, CACHE_LINE)
            packed = struct.pack(f"{len(words)}q", *words)
            if function(self._packed_plan, packed, aligned, ctypes.addressof(next_task)):
                raise IndexError(
                    f"kernel {self._body.__name__} left its bounds: {self._variant}, {self._plan}"
                )

        if self._useful_threads > 1:
            threads.run(work, min(self._useful_threads, threads.count()))
        else:
            work()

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
            return Array(builder.inttoptr(next(words).code, POINTER), node.dtype, next(words))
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
