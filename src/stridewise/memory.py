"""Memory: the limit on an array's size, huge pages, and caches that are bounded in bytes."""

import ctypes
import functools
import math
import mmap
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar, cast

import numpy as np
import psutil

from .errors import InvalidArgumentError

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., object])

HUGE_PAGE_BYTES = 2**22  # the size from which NumPy asks for huge pages
_MACHINE_BYTES = psutil.virtual_memory().total
_PLAN_BYTES = 2**25
_ENTRY_BYTES = 2**12  # allows for the tuples and integers of one cache entry
_MAX_KEY_BYTES = 2**19
_EXACT = (np.dtype, np.number, np.str_, range)  # equal ones of one type mean the same
_PLAIN = frozenset({int, str, type(None)})


def check_size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """The bytes of an array, which must fit in memory."""
    size = math.prod(shape) * dtype.itemsize
    if size > _MACHINE_BYTES or (
        size == 0 and math.prod(filter(None, shape)) * max(dtype.itemsize, 1) >= 2**63
    ):
        raise InvalidArgumentError(
            f"an array of shape {shape} and dtype {dtype} is needed; it must fit this machine's "
            f"{_MACHINE_BYTES / 2**30:.0f} GiB of memory"
        )
    return size


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def prefer_huge_pages(array: np.ndarray) -> np.ndarray:
    """For another library's memory, which is then several times as fast to fill. A hint, for Linux."""
    if sys.platform == "linux" and array.nbytes >= HUGE_PAGE_BYTES:
        skipped = -array.ctypes.data % mmap.PAGESIZE
        start, length = ctypes.c_void_p(array.ctypes.data + skipped), ctypes.c_size_t(array.nbytes - skipped)
        _libc().madvise(start, length, mmap.MADV_HUGEPAGE)
    return array


def is_resident(array: np.ndarray) -> bool:
    """Whether a large array's pages exist yet, to judge by its middle. Taken for granted except on Linux."""
    if sys.platform != "linux":
        return True
    page, state = (array.ctypes.data + array.nbytes // 2) & -mmap.PAGESIZE, ctypes.c_uint8()
    return (
        _libc().mincore(ctypes.c_void_p(page), ctypes.c_size_t(1), ctypes.byref(state)) == 0
        and state.value & 1 > 0
    )


_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _bytes_in(items: tuple) -> int:
    """Of arrays, strings and objects with an `nbytes`, also in plain tuples. Other items count as small."""
    total = 0
    for item in items:
        kind = type(item)
        if kind is tuple:
            total += _bytes_in(item)
        elif kind is bytes or kind is str:
            total += len(item)
        elif kind is not int and not isinstance(item, type):
            total += getattr(item, "nbytes", 0)
    return total


class Cache(Generic[T]):
    """Keeps values up to a budget of bytes, and drops the oldest first. Threads may share one."""

    def __init__(self, budget: int = _PLAN_BYTES) -> None:
        self._budget, self.nbytes = budget, 0
        self._values: dict[Hashable, T] = {}
        self._oldest_first: deque[tuple[Hashable, int]] = deque()
        self.get = self._values.get

    def keep(self, key: Hashable, value: T) -> T:
        """Returns `value`. One that would push out most of the others is not kept."""
        size = _ENTRY_BYTES + _bytes_in((key, *value) if isinstance(value, tuple) else (key, value))
        with _lock:
            if 2 * size <= self._budget:
                self._oldest_first.append((key, size))
                self._values[key] = value
                self.nbytes += size
                if self.nbytes > self._budget:
                    self._shrink_to(self._budget)
        return value

    def clear(self) -> None:
        with _lock:
            self._shrink_to(0)

    def _shrink_to(self, budget: int) -> None:
        while self._oldest_first and self.nbytes > budget:
            key, size = self._oldest_first.popleft()
            self._values.pop(key, None)
            self.nbytes -= size


# Parsed arguments, geometry and kernel plans all share this one budget.
PLANS: Cache[object] = Cache()


def cached(function: Function) -> Function:
    """Keep the results of a function of hashable, positional arguments in `PLANS`."""

    @functools.wraps(function)
    def look_up(*arguments: Hashable) -> object:
        result = PLANS.get(key := (function, arguments))
        return PLANS.keep(key, function(*arguments)) if result is None else result

    return cast(Function, look_up)


def array_key(array: np.ndarray) -> Hashable | None:
    """Equal for arrays with the same contents. None if that would take too many bytes."""
    if array.dtype.kind == "b" and 2**10 < array.size <= 8 * _MAX_KEY_BYTES:
        return array.dtype, array.shape, np.packbits(array).tobytes()
    if array.nbytes > _MAX_KEY_BYTES or array.dtype.hasobject:
        return None
    return array.dtype, array.shape, array.tobytes()


class once(Generic[T]):
    """A property that is worked out on first use. Python 3.11's own takes a lock, which `fork` can strand."""

    def __init__(self, function: Callable[..., T]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value


def remembered(parse: Function) -> Function:
    """`cached`, for a parser of users' arguments. Small calls would otherwise spend most of their time in it.

    It goes by exact types, since 1.0 and True equal 1 but may be refused. Calls with an argument that it
    cannot compare so are parsed afresh. The result must not share memory with an argument.
    """

    @functools.wraps(parse)
    def parse_once(*arguments: object, **options: Hashable) -> object:
        key: list[object] = [parse, *options.items()]
        for argument in arguments:
            kind = type(argument)
            if kind in _PLAIN:
                key.append(argument)
            elif (kind is tuple or kind is list) and _PLAIN.issuperset(map(type, argument)):  # type: ignore[call-overload]
                key.append(tuple(argument))  # type: ignore[arg-type]
            elif kind is float or isinstance(argument, _EXACT):
                key.append((kind, argument))
            elif type(argument) is np.ndarray and (contents := array_key(argument)):
                key.append(contents)
            else:
                return parse(*arguments, **options)
        result = PLANS.get(frozen := tuple(key))
        return PLANS.keep(frozen, parse(*arguments, **options)) if result is None else result

    return cast(Function, parse_once)
