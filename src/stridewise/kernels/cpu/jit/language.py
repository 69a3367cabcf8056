"""The small language that CPU kernels are written in.

A kernel is a Python function that runs once, to emit LLVM code. Python's own `if` and `for`
therefore specialise and unroll; `when` and `loop` are the branches and loops that stay.
A `Value` is a scalar or a vector, and Python numbers and scalars broadcast over a vector's lanes.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from ....common.dtypes import BOOL, FLOAT32, FLOAT64, INT64, INT128
from .target import target

# Set by `tracing`, under the lock of `kernels`, while a kernel is traced.
builder: Any = None
stop_flag: Any = None  # points to a word that is set when the call is interrupted

POINTER = ir.PointerType()
OUT_OF_BOUNDS = 1


def llvm_type(dtype: np.dtype, lanes: int = 1) -> Any:
    """LLVM's type for a dtype. Half floats are carried as their bits: see `numbers`."""
    scalar = {FLOAT32: ir.FloatType(), FLOAT64: ir.DoubleType()}.get(dtype) or ir.IntType(8 * dtype.itemsize)
    return ir.VectorType(scalar, lanes) if lanes > 1 else scalar


def _suffix(value: "Value") -> str:
    """How an intrinsic's name spells a type."""
    scalar = f"{'f' if value.is_float else 'i'}{8 * value.dtype.itemsize}"
    return f"v{value.lanes}{scalar}" if value.lanes > 1 else scalar


def _intrinsic(name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=signature), arguments)


def _arithmetic(integer: str, floating: str = "") -> Callable[["Value", "Operand"], "Value"]:
    def emit(self: "Value", other: "Operand") -> "Value":
        a, b = _match(self, other)
        return Value(getattr(builder, floating if a.is_float else integer)(a.code, b.code), a.dtype)

    return emit


def _comparison(symbol: str) -> Callable[["Value", "Operand"], "Value"]:
    def emit(self: "Value", other: "Operand") -> "Value":
        a, b = _match(self, other)
        of_integers = builder.icmp_signed if a.is_signed else builder.icmp_unsigned
        compare = builder.fcmp_ordered if a.is_float else of_integers
        return Value(compare(symbol, a.code, b.code), BOOL)

    return emit


class Value:
    """A number known when the kernel runs. A comparison with NaN is false; `//` rounds to zero."""

    def __init__(self, code: Any, dtype: np.dtype) -> None:
        self._code = code
        self.dtype = dtype
        self.lanes: int = getattr(code.type, "count", 1)
        self.is_float = dtype in (FLOAT32, FLOAT64)
        self.is_signed = dtype.kind == "i" or dtype == INT128

    @property
    def code(self) -> Any:
        return self._code

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("", "fdiv")
    __floordiv__ = _arithmetic("sdiv")
    __mod__ = _arithmetic("srem")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __rsub__(self, other: "Operand") -> "Value":
        return _match(other, self)[0] - self

    def __invert__(self) -> "Value":
        return Value(builder.not_(self.code), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("this value is not known until the kernel runs: use when() or select()")

    def is_nan(self) -> "Value":
        return ~self.equals(self)

    def in_range(self, stop: "Operand") -> "Value":
        """`0 <= self < stop`, in one comparison."""
        return Value(builder.icmp_unsigned("<", self.code, _match(self, stop)[1].code), BOOL)

    def any(self) -> "Value":
        bits = builder.bitcast(self.code, ir.IntType(self.lanes))
        return Value(builder.icmp_unsigned("!=", bits, bits.type(0)), BOOL)

    def mask(self, dtype: np.dtype) -> "Value":
        """A condition as integers: all bits set where it holds, and none elsewhere."""
        return Value(builder.sext(self.code, llvm_type(dtype, self.lanes)), dtype)

    def bits(self) -> "Value":
        """A condition's lanes as the bits of a word, from the lowest up."""
        return Value(builder.zext(builder.bitcast(self.code, ir.IntType(self.lanes)), ir.IntType(64)), INT64)

    def trailing_zeros(self) -> "Value":
        """The position of the lowest set bit, in a word that is not zero."""
        return Value(builder.cttz(self.code, ir.IntType(1)(1)), INT64)

    def highest_bit(self) -> "Value":
        """The position of the highest set bit, in a word that is not zero."""
        return 63 - Value(builder.ctlz(self.code, ir.IntType(1)(1)), INT64)

    def count_bits(self) -> "Value":
        return Value(builder.ctpop(self.code), INT64)

    def sqrt(self) -> "Value":
        return Value(_intrinsic(f"sqrt.{_suffix(self)}", self.code.type, self.code), self.dtype)

    def times_plus(self, factor: "Operand", term: "Operand") -> "Value":
        """`self * factor + term`, in one instruction and with one rounding, where the processor can."""
        codes = [self.code, _match(self, factor)[1].code, _match(self, term)[1].code]
        return Value(_intrinsic(f"fmuladd.{_suffix(self)}", codes[0].type, *codes), self.dtype)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits, as another type of the same size."""
        dtype = np.dtype(dtype)
        return Value(builder.bitcast(self.code, llvm_type(dtype, self.lanes)), dtype)

    def astype(self, dtype: DTypeLike) -> "Value":
        """Extend or truncate, from float to float or from integer to integer."""
        dtype = np.dtype(dtype)
        if dtype.itemsize > self.dtype.itemsize:
            extend = builder.sext if self.is_signed else builder.zext
            cast = builder.fpext if self.is_float else extend
        else:
            cast = builder.fptrunc if self.is_float else builder.trunc
        return Value(cast(self.code, llvm_type(dtype, self.lanes)), dtype)

    def convert(self, dtype: np.dtype) -> "Value":
        """`astype`, or between a float and a signed integer that holds it. Fractions are cut off."""
        if self.is_float == (dtype in (FLOAT32, FLOAT64)):
            return self.astype(dtype)
        cast = builder.fptosi if self.is_float else builder.sitofp
        return Value(cast(self.code, llvm_type(dtype, self.lanes)), dtype)

    def lane(self, index: int) -> "Value":
        return Value(builder.extract_element(self.code, ir.IntType(32)(index)), self.dtype)

    def splat(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        code = self.code
        empty = ir.Constant(ir.VectorType(code.type, lanes), ir.Undefined)
        first = Value(builder.insert_element(empty, code, ir.IntType(32)(0)), self.dtype)
        return shuffle(first, first, [0] * lanes)


class Variable(Value):
    """A value that loops and branches can change. It lives in a register."""

    def __init__(self, initial: "Operand") -> None:
        initial = as_value(initial)
        code = initial.code
        super().__init__(code, initial.dtype)
        with builder.goto_entry_block():
            self._slot = builder.alloca(code.type)
        builder.store(code, self._slot)

    @property
    def code(self) -> Any:
        return builder.load(self._slot, typ=self._code.type)

    def now(self) -> Value:
        """What it holds at this point, whatever is set later."""
        return Value(self.code, self.dtype)

    def set(self, value: "Operand") -> None:
        builder.store(_match(self, value)[1].code, self._slot)


Operand = Value | float  # Python's numbers become constants


def constant(number: float, dtype: np.dtype = INT64, lanes: int = 1) -> Value:
    return Value(ir.Constant(llvm_type(dtype), number), dtype).splat(lanes)


def packed(scalars: list[Value]) -> Value:
    """A vector with these scalars in its lanes."""
    code = ir.Constant(llvm_type(scalars[0].dtype, len(scalars)), ir.Undefined)
    for index, scalar in enumerate(scalars):
        code = builder.insert_element(code, scalar.code, ir.IntType(32)(index))
    return Value(code, scalars[0].dtype)


def lane_numbers(lanes: int, dtype: np.dtype) -> Value:
    """0, 1, 2, ... in the lanes of a vector."""
    return Value(ir.Constant(llvm_type(dtype, lanes), list(range(lanes)) if lanes > 1 else 0), dtype)


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else constant(operand)


def _match(a: Operand, b: Operand) -> tuple[Value, Value]:
    if not isinstance(a, Value):
        a = constant(a, b.dtype if isinstance(b, Value) else INT64)
    if not isinstance(b, Value):
        b = constant(b, a.dtype)
    lanes = max(a.lanes, b.lanes)
    return a.splat(lanes), b.splat(lanes)


def select(condition: Value, a: Operand, b: Operand) -> Value:
    a, b = (side.splat(max(side.lanes, condition.lanes)) for side in _match(a, b))
    return Value(builder.select(condition.code, a.code, b.code), a.dtype)


def larger(a: Operand, b: Operand) -> Value:
    """The larger of two, or `b` if either is NaN: one instruction on x86."""
    a, b = _match(a, b)
    return select(a > b, a, b)


def smaller(a: Operand, b: Operand) -> Value:
    a, b = _match(a, b)
    return select(a < b, a, b)


def shuffle(a: Value, b: Value, picks: list[int]) -> Value:
    """Lanes picked from `a` followed by `b`."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return Value(builder.shuffle_vector(a.code, b.code, mask), a.dtype)


def reduced(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """The lanes combined into a scalar. Their number is a power of two."""
    while (half := vector.lanes // 2) > 1:
        low, high = (shuffle(vector, vector, list(range(first, first + half))) for first in (0, half))
        vector = combine(low, high)
    return combine(vector.lane(0), vector.lane(1))


class Array:
    """A flat run of items, at any alignment. With bounds checking on, every access is checked here."""

    def __init__(self, pointer: Any, dtype: np.dtype, size: Value | None, offset: Operand = 0) -> None:
        self._pointer = pointer
        self.dtype = dtype
        self._size = size
        self._offset = offset
        self._stored = np.dtype(np.uint8) if dtype == BOOL else dtype

    def at(self, index: Operand) -> "Array":
        """The same memory, counted from `index`."""
        index = as_value(index)
        pointer = builder.gep(self._pointer, [index.code], source_etype=llvm_type(self._stored))
        offset = index + self._offset if target().bounds_check else 0
        return Array(pointer, self.dtype, self._size, offset)

    def _address(self, index: Operand, lanes: int) -> Any:
        item = self.at(index)
        if target().bounds_check and self._size is not None:
            offset = as_value(item._offset)
            outside = (offset < 0) | (offset + lanes > self._size)
            with builder.if_then(outside.code, likely=False):
                builder.ret(ir.IntType(32)(OUT_OF_BOUNDS))
        return item._pointer

    def load(self, index: Operand, lanes: int = 1) -> Value:
        code = builder.load(self._address(index, lanes), align=1, typ=llvm_type(self._stored, lanes))
        return self._loaded(code)

    def _loaded(self, code: ir.Value) -> Value:
        """A true bool may be any byte but 0: Pillow's are 255. A kernel sees only 0 and 1."""
        value = Value(code, self._stored)
        return smaller(value, 1) if self.dtype == BOOL else value

    def store(self, index: Operand, value: Operand) -> None:
        value = value if isinstance(value, Value) else constant(value, self._stored)
        builder.store(value.code, self._address(index, value.lanes), align=1)

    def _masked(self, index: Value, mask: Value) -> tuple[ir.Value, str]:
        """The address of the first lane, or for a vector `index` of every lane; and the name of its type."""
        if target().bounds_check and self._size is not None:
            indices = index.astype(INT64) if index.lanes > 1 else index + lane_numbers(mask.lanes, INT64)
            with builder.if_then((mask & ~(indices + self._offset).in_range(self._size)).any().code):
                builder.ret(ir.IntType(32)(OUT_OF_BOUNDS))
        address = builder.gep(self._pointer, [index.code], source_etype=llvm_type(self._stored))
        if index.lanes == 1:
            return address, "p0"
        address.type = ir.VectorType(POINTER, index.lanes)
        return address, f"v{index.lanes}p0"

    def load_where(self, index: Value, mask: Value, other: Value) -> Value:
        """Load from `index` on, or at a vector of indices. Masked-off lanes read nothing, and get `other`."""
        address, pointer = self._masked(index, mask)
        other = other.splat(mask.lanes)
        name = f"masked.{'load' if index.lanes == 1 else 'gather'}.{_suffix(other)}.{pointer}"
        code = _intrinsic(name, other.code.type, address, ir.IntType(32)(1), mask.code, other.code)
        return self._loaded(code)

    def store_where(self, index: Value, mask: Value, value: Value) -> None:
        address, pointer = self._masked(index, mask)
        name = f"masked.{'store' if index.lanes == 1 else 'scatter'}.{_suffix(value)}.{pointer}"
        _intrinsic(name, ir.VoidType(), value.code, address, ir.IntType(32)(1), mask.code)

    def stream(self, index: Operand, value: Value) -> None:
        """Store past the caches, which saves reading the old bytes. It must be aligned; end with `fence`."""
        size = min(value.lanes * self._stored.itemsize, 64)
        store = builder.store(value.code, self._address(index, value.lanes), align=size)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    def put(self, index: Operand, value: Value, streams: Value | None) -> None:
        """`stream` if the condition is given and holds, and otherwise `store`."""
        if streams is None:
            return self.store(index, value)
        with when(streams):
            self.stream(index, value)
        with when(~streams):
            self.store(index, value)

    def add_atomically(self, index: Operand, amount: int) -> Value:
        """Add to an item that other threads change too. It gives the item as it was."""
        term = constant(amount, self._stored).code
        return Value(builder.atomic_rmw("add", self._address(index, 1), term, "seq_cst"), self._stored)

    def to_alignment(self, size: int) -> Value:
        """The bytes from here to the next multiple of `size`, a power of two."""
        return (0 - Value(builder.ptrtoint(self._pointer, ir.IntType(64)), INT64)) & (size - 1)

    def unless(self, condition: Value, other: "Array") -> "Array":
        """This array, or `other` if the condition holds."""
        assert self._size is not None and other._size is not None
        size = select(condition, other._size, self._size)
        offset = select(condition, other._offset, self._offset)
        return Array(builder.select(condition.code, other._pointer, self._pointer), self.dtype, size, offset)

    __getitem__ = load
    __setitem__ = store

    def prefetch(self, index: Operand) -> None:
        """Ask for a cache line. A hint, so any address will do."""
        word = ir.IntType(32)
        _intrinsic("prefetch.p0", ir.VoidType(), self.at(index)._pointer, word(0), word(2), word(1))


class Argument(Array):
    """An array that a kernel was called on. Its sizes can be read, so that one plan can serve many shapes."""

    def __init__(self, pointer: ir.Value, dtype: np.dtype, rank: Value, sizes: Array) -> None:
        self.rank = rank
        self._sizes = sizes
        super().__init__(pointer, dtype, self.items(0, rank) if target().bounds_check else as_value(0))

    def items(self, start: Operand, stop: Operand) -> Value:
        """The product of the sizes of the axes from `start` to `stop`. Those before axis 0 count as 1."""
        product = Variable(1)
        for axis in loop(larger(start, 0), stop):
            product.set(product * self._sizes[axis])
        return product.now()

    def size(self, axis: Value) -> Value:
        return self.items(axis, axis + 1)


def words_at(address: Value) -> Array:
    """Memory that is no kernel's argument, so its bounds cannot be checked."""
    return Array(builder.inttoptr(address.code, POINTER), INT64, None)


def call(address: Value, *arguments: Operand) -> Value:
    """Call a C function whose arguments and result are all words."""
    word = ir.IntType(64)
    function = builder.inttoptr(address.code, ir.FunctionType(word, [word] * len(arguments)).as_pointer())
    return Value(builder.call(function, [as_value(argument).code for argument in arguments]), INT64)


def fence() -> None:
    """Make streamed stores visible to other threads."""
    builder.fence("seq_cst")


@contextlib.contextmanager
def when(condition: Value, *, likely: bool | None = None) -> Iterator[None]:
    with builder.if_then(condition.code, likely=likely):
        yield


def stop_if_interrupted() -> None:
    """Leave the kernel after Ctrl-C. Every task starts with this, so only long loops need it."""
    flag = builder.load_atomic(stop_flag, "monotonic", 8, typ=ir.IntType(64))
    with builder.if_then(builder.icmp_unsigned("!=", flag, flag.type(0)), likely=False):
        builder.ret(ir.IntType(32)(0))


@contextlib.contextmanager
def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    """`while`, when the kernel runs."""
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)


def loop(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
    """`range`, when the kernel runs. The step is positive."""
    counter = Variable(start)
    with as_long_as(lambda: counter < stop):
        index = counter.now()
        yield index
        counter.set(index + step)


def unrolled(start: Operand, stop: Operand, times: int) -> Iterator[Value]:
    """`loop`, with `times` copies of the body between tests."""
    rest = Variable(start)
    if times > 1:
        for index in loop(start, stop - (times - 1), times):
            for step in range(times):
                yield index + step
            rest.set(index + times)
    yield from loop(rest, stop)


def cover(count: Value, lanes: int) -> Iterator[tuple[Value, int]]:
    """Positions and lane counts that cover `count` items and never pass their end.

    The last vector steps back over items already visited, so the body must be repeatable.
    """
    wider = None
    for width in sorted({lanes, min(lanes, 4), 1}, reverse=True):
        with when((count >= width) if wider is None else (count >= width) & (count < wider)):
            last = count - width
            for index in loop(0, count, width):
                yield smaller(index, last), width
        wider = width


def partition(count: Value, lanes: int) -> Iterator[tuple[Value, int]]:
    """`cover`, for a body that must see each item once: whole vectors, and then single items."""
    whole = count & -lanes
    for index in loop(0, whole, lanes):
        yield index, lanes
    for index in loop(whole, count):
        yield index, 1
