"""Allocates results, and keeps the memory of large ones that were freed: fresh pages cost as much as a copy.

It is a NumPy allocator (NEP 49) that only our own allocations use. So a result is an ordinary array that
owns its data, and its memory comes back only when NumPy frees it, after every view and tensor has gone.
NumPy frees arrays while exceptions are raised and while Python exits, so these functions are compiled, and
not callbacks. It calls them under the GIL, which also makes them safe across threads and `fork`.
"""

import contextvars
import ctypes
import os
import sysconfig
from functools import cache, partial

import numpy as np

from ...errors import InvalidArgumentError
from ...runtime.memory import check_size
from .jit import language as kl
from .jit.foreign import address_of, capsule_pointer, numpy_api, python_api
from .jit.kernels import functions, lock
from .jit.language import Array, Operand, Value, Variable

_DEFAULT_LIMIT = 2**28
_MIN_BYTES = 2**20
_MAX_BLOCKS = 64
_ALIGNMENT = 64
# The words of the state. Addresses differ from process to process, so they are here and not in the code:
# those of NumPy's own allocator, and two of the C library. After them come the kept blocks, oldest first.
_LIMIT, _NUMPY_CONTEXT, _NUMPY_MALLOC, _NUMPY_FREE, _MEMMOVE, _MEMSET, _KEPT_BYTES, _COUNT, _BLOCKS = range(9)
# The words before a block: its size, and the address that NumPy's own allocator gave.
_CAPACITY = -1
_SOURCE = -2
_SET_HANDLER, _DEFAULT_HANDLER = 304, 306  # indices in NumPy's table of C functions
_CAPSULE_NAME = b"mem_handler"
# Ask the build: a free-threaded Python turns its GIL on for the time of some imports.
_HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")


class _Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *[(name, ctypes.c_uint64) for name in ("context", "malloc", "calloc", "realloc", "free")],
    )


def _release(state: Array, block: Value) -> None:
    header = kl.words_at(block)
    kl.call(state[_NUMPY_FREE], state[_NUMPY_CONTEXT], header[_SOURCE], header[_CAPACITY] + 2 * _ALIGNMENT)


def _take(state: Array, index: Operand) -> Value:
    block = state[_BLOCKS + index]
    state[_COUNT] = state[_COUNT] - 1
    state[_KEPT_BYTES] = state[_KEPT_BYTES] - kl.words_at(block)[_CAPACITY]
    for later in kl.loop(index, state[_COUNT]):
        state[_BLOCKS + later] = state[_BLOCKS + later + 1]
    return block


def _shrink(state: Array, limit: Operand) -> None:
    for _ in kl.loop(0, state[_COUNT]):
        with kl.when((state[_KEPT_BYTES] > limit) | (state[_COUNT] > _MAX_BLOCKS)):
            _release(state, _take(state, 0))


def stridewise_malloc(context: Value, size: Value) -> Value:
    state = kl.words_at(context)
    block = Variable(0)
    newest_fit = Variable(-1)
    for index in kl.loop(0, state[_COUNT]):
        spare = kl.words_at(state[_BLOCKS + index])[_CAPACITY] - size
        newest_fit.set(kl.select(spare.in_range(size // 8 + 1), index, newest_fit))
    with kl.when(newest_fit >= 0):
        block.set(_take(state, newest_fit))
    for _ in kl.loop(0, 2):  # if there is no memory, give back what is kept and try again
        with kl.when(block.equals(0)):
            source = kl.call(state[_NUMPY_MALLOC], state[_NUMPY_CONTEXT], size + 2 * _ALIGNMENT)
            with kl.when(source.equals(0)):
                _shrink(state, 0)
            with kl.when(~source.equals(0)):
                block.set((source + 2 * _ALIGNMENT) & -_ALIGNMENT)
                kl.words_at(block)[_CAPACITY] = size
                kl.words_at(block)[_SOURCE] = source
    return block


def stridewise_free(context: Value, block: Value, _: Value) -> None:
    state = kl.words_at(context)
    with kl.when(~block.equals(0)):
        capacity = kl.words_at(block)[_CAPACITY]
        is_kept = (capacity >= _MIN_BYTES) & (capacity <= state[_LIMIT])
        with kl.when(is_kept):
            state[_BLOCKS + state[_COUNT]] = block
            state[_COUNT], state[_KEPT_BYTES] = state[_COUNT] + 1, state[_KEPT_BYTES] + capacity
            _shrink(state, state[_LIMIT])
        with kl.when(~is_kept):
            _release(state, block)


def stridewise_calloc(context: Value, count: Value, itemsize: Value) -> Value:
    block = stridewise_malloc(context, count * itemsize)
    with kl.when(~block.equals(0)):
        kl.call(kl.words_at(context)[_MEMSET], block, 0, count * itemsize)
    return block


def stridewise_realloc(context: Value, old: Value, size: Value) -> Value:
    block = stridewise_malloc(context, size)
    with kl.when(~block.equals(0) & ~old.equals(0)):
        kl.call(kl.words_at(context)[_MEMMOVE], block, old, kl.smaller(size, kl.words_at(old)[_CAPACITY]))
        stridewise_free(context, old, size)
    return block


def stridewise_empty(context: Value) -> None:
    _shrink(kl.words_at(context), 0)


class _Pool:
    def __init__(self, limit: int) -> None:
        default = capsule_pointer(
            ctypes.py_object.from_address(numpy_api(_DEFAULT_HANDLER)).value, _CAPSULE_NAME
        )
        self._code = functions(
            [stridewise_malloc, stridewise_calloc, stridewise_realloc, stridewise_free, stridewise_empty]
        )
        *handlers, empty = self._code.addresses
        numpy_handler = _Handler.from_address(default)
        libc = [address_of(ctypes.memmove), address_of(ctypes.memset)]
        words = ctypes.c_int64 * (_BLOCKS + _MAX_BLOCKS + 1)
        self.state = words()
        self.state[:_KEPT_BYTES] = [
            limit,
            numpy_handler.context,
            numpy_handler.malloc,
            numpy_handler.free,
            *libc,
        ]
        self.empty = partial(ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(empty), self.state)
        self._name = ctypes.create_string_buffer(_CAPSULE_NAME)
        self._handler = _Handler(b"stridewise", 1, ctypes.addressof(self.state), *handlers)
        new_capsule = python_api("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
        # NumPy's allocator is a context variable. It is ours in this context, and in no other.
        self.context = contextvars.Context()
        set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(numpy_api(_SET_HANDLER))
        self.context.run(set_handler, new_capsule(ctypes.byref(self._handler), self._name, None))
        python_api("Py_IncRef", ctypes.c_int, ctypes.py_object)(self)  # arrays can outlive this module


_pool: _Pool | None = None


@cache
def _limit() -> int:
    text = os.environ.get("STRIDEWISE_CACHE_BYTES") or str(_DEFAULT_LIMIT)
    if not text.strip().isdecimal():
        raise InvalidArgumentError(
            f"STRIDEWISE_CACHE_BYTES must be a whole number of bytes, from 0 up; got {text!r}"
        )
    return min(int(text), 2**62) if _HAS_GIL else 0


def is_reused(size: int) -> bool:
    """Whether an array of this many bytes may get memory that was in use before."""
    return size >= _MIN_BYTES and size <= _limit()


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An uninitialised array in C order. A large one is aligned, so that TensorFlow need not copy it."""
    global _pool
    if check_size(shape, dtype) < _MIN_BYTES or not _limit() or dtype.hasobject:
        return np.empty(shape, dtype)
    if _pool is None:
        with lock:
            _pool = _pool or _Pool(_limit())
    return _pool.context.copy().run(np.empty, shape, dtype)


def kept_bytes() -> int:
    return _pool.state[_KEPT_BYTES] if _pool else 0


def release_kept() -> None:
    if _pool:
        _pool.empty()
