"""Traces a kernel's Python function to LLVM code, and compiles that for this processor."""

import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from ....dtypes import INT64
from . import language
from .language import POINTER, Array, Value, Variable, loop, when, words_at
from .target import target

Arrays = tuple[np.ndarray | None, ...]

# A kernel is handed the tuple of its arrays, and reads them through NumPy's C ABI. That saves microseconds.
TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_FIELDS = object.__basicsize__
_DATA, _RANK, _SIZES, _FLAGS = 0, 1, 2, 6  # counted in words
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_void_p] * 3)
_SHARED_WORDS = 16
Shared = ctypes.c_int64 * _SHARED_WORDS  # the next task, and on another cache line the flag to stop


lock = threading.RLock()  # the language's builder is global
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@dataclass
class Code:
    function: Callable[[bytes, int, int, ctypes.Array | None], int]
    engine: llvm.ExecutionEngine  # it owns the function's memory
    nbytes: int = 2**20  # about what LLVM holds for each kernel


@dataclass(slots=True)
class Scratch:
    dtype: np.dtype
    size: int


def scratch(dtype: np.dtype, size: int) -> Array:
    """A plan's leaf for uninitialised memory that each thread has to itself."""
    return cast(Array, Scratch(dtype, size))


def table(values: np.ndarray) -> Array:
    """A plan's leaf for numbers that the kernel reads."""
    return cast(Array, np.ascontiguousarray(values))


def _open_array(address: Value, dtype: np.dtype) -> Array:
    """The items of the NumPy array at `address`, which must be contiguous."""
    fields, size = words_at(address + _ARRAY_FIELDS), Variable(1)
    with when((fields[_FLAGS] & 1).equals(0), likely=False):
        language.builder.ret(ir.IntType(32)(language.OUT_OF_BOUNDS))
    for axis in loop(0, fields[_RANK] & 0xFF) if target().bounds_check else ():
        size.set(size * words_at(fields[_SIZES])[axis])
    return Array(language.builder.inttoptr(fields[_DATA].code, POINTER), dtype, size)


def _trace(body: Callable[..., None], variant: Hashable, plan: tuple, arrays: Arrays) -> str:
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), [POINTER] * 4), "kernel")
    function.attributes.add("nounwind")
    plan_words, array_words, own_memory, shared = function.args
    builder = language.builder = ir.IRBuilder(function.append_basic_block())
    word = ir.IntType(64)
    unshared = builder.alloca(ir.ArrayType(word, _SHARED_WORDS))  # for a call on one thread
    builder.store(unshared.allocated_type(None), unshared)
    is_alone = builder.icmp_unsigned("==", shared, POINTER(None))
    next_task = builder.select(is_alone, builder.bitcast(unshared, POINTER), shared)
    language.stop_flag = builder.gep(next_task, [word(_SHARED_WORDS - 1)], source_etype=word)

    def read(pointer: Any) -> Iterator[Value]:
        for index in itertools.count():
            yield Value(builder.load(builder.gep(pointer, [word(index)], source_etype=word), typ=word), INT64)

    def unpack(node: Any, words: Iterator[Value]) -> Any:
        if isinstance(node, tuple):
            return getattr(node, "_make", tuple)([unpack(child, words) for child in node])
        if isinstance(node, np.ndarray):
            return _open_array(next(words), node.dtype)
        if isinstance(node, Scratch):
            return Array(
                builder.gep(own_memory, [next(words).code], source_etype=ir.IntType(8)),
                node.dtype,
                next(words),
            )
        value = next(words)
        return None if node is None else value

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


def _compile(source: str) -> llvm.ExecutionEngine:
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
    return engine


def compile_kernel(body: Callable[..., None], variant: Hashable, plan: tuple, arrays: Arrays) -> Code:
    with lock:
        engine = _compile(_trace(body, variant, plan, arrays))
    return Code(_SIGNATURE(engine.get_function_address("kernel")), engine)


def compile_functions(*bodies: Callable[..., Value | None]) -> tuple[list[int], llvm.ExecutionEngine]:
    """C functions whose arguments and result are all words: their addresses, and what owns their code."""
    module, word = ir.Module(), ir.IntType(64)
    with lock:
        for body in bodies:
            function = ir.Function(
                module, ir.FunctionType(word, [word] * body.__code__.co_argcount), body.__name__
            )
            language.builder = ir.IRBuilder(function.append_basic_block())
            result = body(*[Value(argument, INT64) for argument in function.args])
            language.builder.ret(word(0) if result is None else result.code)
        engine = _compile(str(module))
    return [engine.get_function_address(body.__name__) for body in bodies], engine
