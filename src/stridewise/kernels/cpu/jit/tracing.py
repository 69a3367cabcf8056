"""Runs a kernel's Python function, which emits its LLVM code."""

import contextlib
import ctypes
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, cast

import numpy as np
from llvmlite import ir

from ....common.dtypes import INT64
from . import language
from .language import POINTER, Argument, Array, Value, when, words_at

Arrays = tuple[np.ndarray | None, ...]

# A kernel is handed the tuple of its arrays, and reads them through NumPy's C ABI. That saves microseconds.
TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_FIELDS = object.__basicsize__
_DATA, _RANK, _SIZES, _FLAGS = 0, 1, 2, 6  # counted in words
_C_CONTIGUOUS = 1  # a bit of the flags
_SHARED_WORDS = 16
STOP_WORD = _SHARED_WORDS - 1
Shared = ctypes.c_int64 * _SHARED_WORDS  # the next task, and on another cache line the flag to stop


class Scratch:
    def __init__(self, dtype: np.dtype, size: int) -> None:
        self.dtype = dtype
        self.size = size


def scratch(dtype: np.dtype, size: int) -> Array:
    """A plan's leaf for uninitialised memory that each thread has to itself."""
    return cast(Array, Scratch(dtype, size))


def table(values: np.ndarray) -> Array:
    """A plan's leaf for numbers that the kernel reads."""
    return cast(Array, np.ascontiguousarray(values))


def _open_array(address: Value, dtype: np.dtype) -> Argument:
    """The NumPy array at `address`, which must be contiguous."""
    fields = words_at(address + _ARRAY_FIELDS)
    with when((fields[_FLAGS] & _C_CONTIGUOUS).equals(0), likely=False):
        language.builder.ret(ir.IntType(32)(language.OUT_OF_BOUNDS))
    pointer = language.builder.inttoptr(fields[_DATA].code, POINTER)
    return Argument(pointer, dtype, fields[_RANK] & 0xFF, words_at(fields[_SIZES]))


@contextlib.contextmanager
def _emitting(function: ir.Function) -> Iterator[ir.IRBuilder]:
    """Point the language at a function. A signal handler may trace a kernel in the middle of another."""
    outer = language.builder, language.stop_flag
    try:
        language.builder = ir.IRBuilder(function.append_basic_block())
        yield language.builder
    finally:
        language.builder, language.stop_flag = outer


def trace_kernel(body: Callable[..., None], variant: Hashable, plan: tuple, arrays: Arrays) -> str:
    """A module with the function `kernel`, which claims tasks and runs `body` on each."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), [POINTER] * 4), "kernel")
    function.attributes.add("nounwind")
    with _emitting(function) as builder:
        _emit_kernel(builder, body, variant, plan, arrays)
    return str(module)


def _emit_kernel(
    builder: ir.IRBuilder, body: Callable[..., None], variant: Hashable, plan: tuple, arrays: Arrays
) -> None:
    function = builder.function
    plan_words, array_words, scratch_memory, shared = function.args
    word = ir.IntType(64)
    unshared = builder.alloca(ir.ArrayType(word, _SHARED_WORDS))  # for a call on one thread
    builder.store(unshared.allocated_type(None), unshared)
    is_alone = builder.icmp_unsigned("==", shared, POINTER(None))
    next_task = builder.select(is_alone, builder.bitcast(unshared, POINTER), shared)
    language.stop_flag = builder.gep(next_task, [word(STOP_WORD)], source_etype=word)

    def read(pointer: Any) -> Iterator[Value]:
        for index in itertools.count():
            yield Value(builder.load(builder.gep(pointer, [word(index)], source_etype=word), typ=word), INT64)

    def unpack(node: Any, words: Iterator[Value]) -> Any:
        if isinstance(node, tuple):
            return getattr(node, "_make", tuple)([unpack(child, words) for child in node])
        if isinstance(node, np.ndarray):
            return _open_array(next(words), node.dtype)
        if isinstance(node, Scratch):
            pointer = builder.gep(scratch_memory, [next(words).code], source_etype=ir.IntType(8))
            return Array(pointer, node.dtype, next(words))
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


def trace_functions(bodies: list[Callable[..., Value | None]]) -> str:
    """A module of C functions whose arguments and result are all words."""
    module = ir.Module()
    word = ir.IntType(64)
    for body in bodies:
        function = ir.Function(
            module, ir.FunctionType(word, [word] * body.__code__.co_argcount), body.__name__
        )
        with _emitting(function) as builder:
            result = body(*[Value(argument, INT64) for argument in function.args])
            builder.ret(word(0) if result is None else result.code)
    return str(module)
