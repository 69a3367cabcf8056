"""A call of a library's function, and the conditions under which our result is the library's own.

These conditions are shared among the libraries. They need only NumPy, so declining loads nothing.
"""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..runtime.lazy import import_late

_NAMES = ["bool", "f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))]
_CODES = {np.dtype(name).char for name in _NAMES}
WHOLE_IN_A_DOUBLE = 2**53

Fact = TypeVar("Fact")
Test = Callable[[object], bool]  # of one argument


class Form:
    """What is memoised for all the calls of a function that differ only in their image's sizes and values."""

    def __init__(self) -> None:
        self.calls = 0
        self.reason: str | None = None  # to decline them all
        self.open_conditions: list[Condition] | None = None  # those left to each call, once it is decided
        self.facts: dict[Callable[..., object], Any] = {}


class Call:
    """A function's arguments by name, defaults included. The first is the image."""

    def __init__(self, name: str, given: dict[str, Any], form: Form) -> None:
        self.name = name
        self.given = given
        self.form = form
        self.image = next(iter(given.values()))
        self._range: tuple[float, float] | None = None

    def get(self, name: str, default: object = None) -> Any:
        return self.given.get(name, default)

    def range(self) -> tuple[float, float]:
        """The image's lowest and highest value, which are NaN if it holds any."""
        if self._range is None:
            self._range = self.image.min().item(), self.image.max().item()
        return self._range


class Condition(NamedTuple):
    reason: str  # to decline, which the report gives if the condition does not hold
    holds: Callable[[Call], bool]
    is_by_form: bool = False  # it is decided once for each `Form`, before the other conditions


def by_form(reason: str, holds: Callable[[Call], bool]) -> Condition:
    return Condition(reason, holds, is_by_form=True)


def memoised_by_form(function: Callable[[Call], Fact]) -> Callable[[Call], Fact]:
    @functools.wraps(function)
    def look_up(call: Call) -> Fact:
        if function not in call.form.facts:
            call.form.facts[function] = function(call)
        return call.form.facts[function]

    return look_up


@functools.cache
def ndimage() -> ModuleType:
    return import_late("stridewise.ndimage")


def is_integer(value: object) -> bool:
    """Whether it is an integer with room to spare. The library's arithmetic may wrap on narrower ones."""
    return isinstance(value, int | np.int64 | np.int32) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.float32 | np.bool_) and value == value


def is_flag(value: object) -> bool:
    return isinstance(value, int | np.integer | np.bool_) and value in (0, 1)


def is_plain_type(dtype: np.dtype) -> bool:
    """Whether both sides treat it alike. The libraries keep metadata and `longlong` in some results only."""
    return dtype.char in _CODES and dtype.isnative and dtype.metadata is None


def is_array(value: object) -> bool:
    """Whether it is a plain array with items."""
    return type(value) is np.ndarray and value.ndim > 0 and value.size > 0 and is_plain_type(value.dtype)


def is_array_or_list(value: object) -> bool:
    try:
        return is_array(np.asarray(value) if isinstance(value, list | tuple) else value)
    except ValueError:  # its rows differ in length
        return False


def one_or_each(test: Test) -> Test:
    """A test for an argument that is one value, or one for each axis."""

    def holds(value: object) -> bool:
        is_listed = isinstance(value, list | tuple) or (type(value) is np.ndarray and value.ndim == 1)
        return all(map(test, value)) if is_listed else test(value)  # type: ignore[call-overload]

    return holds


def anything(value: object) -> bool:
    return True


def optional(test: Test) -> Test:
    return lambda value: value is None or test(value)


def has_nan(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and math.isnan(array.max())


def _fits_a_double(call: Call) -> bool:
    if call.image.dtype.kind == "f" or call.image.itemsize < 8:
        return True
    return max(map(abs, call.range())) <= WHOLE_IN_A_DOUBLE


def _has_plain_bools(call: Call) -> bool:
    """Pillow stores True as 255. A function that copies items keeps that byte, where we give 1."""
    return call.image.dtype.kind != "b" or call.image.view(np.uint8).max() <= 1


PLAIN_BOOLS = Condition("bools whose bytes are not 0 and 1", _has_plain_bools)
NO_NAN = Condition("NaN", lambda call: not has_nan(call.image))
FITS_A_DOUBLE = Condition("64-bit integers past 2**53", _fits_a_double)
UP_TO_THREE_AXES = by_form("more than three axes", lambda call: call.image.ndim <= 3)
NO_FLOATS = by_form("labels that are floats", lambda call: call.image.dtype.kind != "f")
