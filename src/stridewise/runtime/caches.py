"""Caches that are bounded in bytes, and the decorators that keep results in them."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar, cast

import numpy as np

from .forking import hold_across_fork

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., object])

_PLAN_BYTES = 2**25
_ENTRY_BYTES = 2**12  # allows for the tuples and integers of one cache entry
_MAX_KEY_BYTES = 2**19
# Types whose equal values are interchangeable, and so can be keys.
_EXACT = (np.dtype, np.number, np.str_, range)
_PLAIN = frozenset({int, str, type(None)})
_NUMBERS = frozenset({int, float})

lock = threading.RLock()
hold_across_fork(lock)


def _bytes_in(items: tuple) -> int:
    """The size of the arrays, strings and objects with an `nbytes`, also in tuples. All else is small."""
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


class _Recent(dict[Hashable, T]):
    """The values that were used lately. Looking up one of those runs no Python."""

    def __init__(self, earlier: dict[Hashable, T]) -> None:
        self._earlier = earlier

    def __missing__(self, key: Hashable) -> T | None:
        with lock:
            if (value := self._earlier.pop(key, None)) is not None:
                self[key] = value
            return value


class Cache(Generic[T]):
    """Keeps values up to a budget of bytes, and first drops those not used lately. Threads may share one."""

    def __init__(self, budget: int = _PLAN_BYTES) -> None:
        self._budget = budget
        self.nbytes = 0
        self._sizes: dict[Hashable, int] = {}
        self._earlier: OrderedDict[Hashable, T] = OrderedDict()
        self._recent = _Recent(self._earlier)
        self.get: Callable[[Hashable], T | None] = self._recent.__getitem__

    def keep(self, key: Hashable, value: T) -> T:
        """Store `value` and return it. One that would push out most of the others is not stored."""
        items = value if isinstance(value, tuple) else (value,)
        size = _ENTRY_BYTES + _bytes_in(
            (key, *[(*item,) if isinstance(item, tuple) else item for item in items])
        )
        with lock:
            if 2 * size <= self._budget:
                self._shrink_to(self._budget - size)
                self.nbytes += size - self._sizes.get(key, 0)
                self._sizes[key] = size
                self._recent.pop(key, None)
                self._earlier[key] = value  # a second use makes it recent
                if len(self._earlier) < len(self._recent):
                    self._age()
        return value

    def clear(self) -> None:
        with lock:
            self._shrink_to(0)

    def _age(self) -> None:
        """Move the recent values among the earlier ones, which are dropped first."""
        self._earlier.update(self._recent)
        self._recent.clear()

    def _shrink_to(self, budget: int) -> None:
        while self.nbytes > budget and (self._earlier or self._recent):
            if not self._earlier:
                self._age()
            key, _ = self._earlier.popitem(last=False)
            self.nbytes -= self._sizes.pop(key, 0)


# Parsed arguments, geometry and kernel plans all share this one budget.
# Each result is boxed in a tuple, since it may be None.
PLANS: Cache[tuple] = Cache()


def cached(function: Function) -> Function:
    """Keep the results of a function of hashable, positional arguments in `PLANS`."""

    @functools.wraps(function)
    def look_up(*arguments: Hashable) -> object:
        entry = PLANS.get(key := (function, arguments)) or PLANS.keep(key, (function(*arguments),))
        return entry[0]

    return cast(Function, look_up)


def array_key(array: np.ndarray) -> Hashable | None:
    """A key that is equal for arrays with the same contents, or None if it would be too large."""
    if array.dtype.kind == "b" and 2**10 < array.size <= 8 * _MAX_KEY_BYTES:
        return array.dtype, array.shape, np.packbits(array).tobytes()
    if array.nbytes > _MAX_KEY_BYTES or array.dtype.hasobject:
        return None
    return array.dtype, array.shape, array.tobytes()


class cached_property(Generic[T]):
    """A property that is worked out on first use. Python 3.11's takes a lock, which `fork` can strand."""

    def __init__(self, function: Callable[..., T]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value


def _key_of(argument: object) -> object:
    """A key that is equal only for arguments that mean the same, or None if there is no such key."""
    if type(argument) is tuple or type(argument) is list:
        if _PLAIN.issuperset(map(type, argument)):
            return tuple(argument)
        kinds = tuple(map(type, argument))
        return (kinds, tuple(argument)) if _NUMBERS.issuperset(kinds) else None
    if isinstance(argument, _EXACT):
        return type(argument), (argument if argument == argument else "nan")
    return array_key(argument) if type(argument) is np.ndarray else None


def memoised(parse: Function) -> Function:
    """`cached`, for a function of users' arguments, in which a small call would spend most of its time.

    Positional arguments go by exact types, since 1.0 and True equal 1 but may be refused, and arrays go by
    their contents. A call with one that cannot be compared so is made afresh. Keywords are for our own
    values, and only need to be hashable. The result must not share memory with an argument.
    """

    @functools.wraps(parse)
    def look_up(*arguments: object, **options: Hashable) -> object:
        parts: list[object] = [parse, *options.items()]
        for argument in arguments:
            kind = type(argument)
            if kind in _PLAIN:
                parts.append(argument)
            elif kind is float or kind is bool:
                parts.append((kind, argument if argument == argument else "nan"))
            elif (part := _key_of(argument)) is not None:
                parts.append(part)
            else:
                return parse(*arguments, **options)
        key = tuple(parts)
        entry = PLANS.get(key) or PLANS.keep(key, (parse(*arguments, **options),))
        return entry[0]

    return cast(Function, look_up)
