"""Serves or declines each call of a library's function."""

import inspect
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from types import FunctionType
from typing import NamedTuple

import numpy as np

from ..errors import InvalidArgumentError, NoExecutableMemoryError
from ..runtime.lazy import import_late
from . import _in_place
from ._conditions import KNOWN_TYPE, PLAIN, Call, Condition, Test
from ._usage import tally_for

# About what it takes to import our kernels, and to load or compile those of one kind of work.
_LOADING_SECONDS = 0.2
_NOT_REPAID = "loading our kernels would not be repaid yet"

# For each kind of work: the seconds of the calls that we could have served.
_missed: defaultdict[str, float] = defaultdict(float)


class Service(NamedTuple):
    """When and how we serve one function, by our `ndimage` function of the same name."""

    kind: str  # functions of one kind share their kernels
    arguments: Mapping[str, Test]  # those after the image that we take, and in what form
    conditions: tuple[Condition, ...]  # in the order that they are tried; each may rely on the earlier ones
    least_seconds: Callable[[Call], float]  # a low estimate of the library's time
    least_items: int = 4096  # the library is about as fast on fewer
    returns_output: bool = True  # whether a call that is given an array to fill also returns it


class _Patch:
    """One function of a library, and the code that takes the place of its own."""

    def __init__(self, package: str, function: FunctionType, service: Service, names: Iterable[str]) -> None:
        """`names` are those of the functions that we serve beside it."""
        self._function = function
        self._service = service
        self._name = function.__code__.co_name
        self._parameters = inspect.signature(function).parameters
        self._original = _in_place.positional_copy(function)
        self._original_code = function.__code__
        self._trampoline = _in_place.trampoline(function.__code__, self._call)
        self._callees = [name for name in names if name in function.__code__.co_names]
        self._conditions = (
            PLAIN,
            KNOWN_TYPE,
            Condition("an argument in a form that we do not take", self._takes_arguments),
            Condition("someone has replaced a function that it calls", self._has_its_own_callees),
            *service.conditions,
        )
        self._tally = tally_for(f"{package}.{self._name}")
        self._min_items = service.least_items
        self._waits_until_repaid = True

    def apply(self, min_items: int | None) -> None:
        self._min_items = self._service.least_items if min_items is None else min_items
        self._waits_until_repaid = min_items is None
        self._function.__code__ = self._trampoline

    def remove(self) -> None:
        if self._function.__code__ is self._trampoline:  # or someone else has replaced it since
            self._function.__code__ = self._original_code

    def _call(self, *arguments: object) -> object:
        image = arguments[0]
        start = perf_counter()
        is_small = type(image) is np.ndarray and image.size < self._min_items
        reason, result = ("a small array", None) if is_small else self._try_to_serve(arguments)
        if not reason:
            self._tally.add_served(perf_counter() - start)
            return result
        try:
            return self._original(*arguments)
        finally:
            seconds = perf_counter() - start
            self._tally.add_declined(reason, seconds)
            if reason is _NOT_REPAID:
                _missed[self._service.kind] += seconds

    def _try_to_serve(self, arguments: tuple[object, ...]) -> tuple[str, object]:
        """The reason to decline, or else an empty one and the result."""
        if sys.is_finalizing():  # nothing can be imported any more
            return "Python is exiting", None
        given = {
            name: value
            for (name, parameter), value in zip(self._parameters.items(), arguments, strict=True)
            if name in self._service.arguments or value is not parameter.default
        }
        call = Call(self._name, given)
        if reason := self._reason_to_decline(call):
            return reason, None
        # Any other error than these is a fault of ours, and must surface.
        try:
            return "", self._serve(call)
        except InvalidArgumentError:  # our checks have written nothing
            return "arguments that we refuse", None
        except NoExecutableMemoryError:
            return "this process may not make memory executable", None

    def _reason_to_decline(self, call: Call) -> str | None:
        service = self._service
        for condition in self._conditions:
            if not condition.holds(call):
                return condition.otherwise
        if not self._waits_until_repaid or _missed[service.kind] >= _LOADING_SECONDS:
            return None
        at_stake = _missed[service.kind] + service.least_seconds(call)
        return _NOT_REPAID if at_stake < _LOADING_SECONDS else None

    def _takes_arguments(self, call: Call) -> bool:
        tests = self._service.arguments
        _, *others = call.given.items()
        return all(name in tests and tests[name](value) for name, value in others)

    def _has_its_own_callees(self, call: Call) -> bool:
        callees = map(self._function.__globals__.get, self._callees)
        return all(type(callee) is FunctionType and callee in _patches for callee in callees)

    def _serve(self, call: Call) -> object:
        _missed[self._service.kind] = math.inf
        result = getattr(import_late("stridewise.ndimage"), call.name)(**call.given)
        is_filled = isinstance(call.given.get("output"), np.ndarray)
        return None if is_filled and not self._service.returns_output else result


_patches: dict[FunctionType, _Patch] = {}


def patch(
    modules: Iterable[str], package: str, services: Mapping[str, Service], min_items: int | None
) -> None:
    """Patch those functions of `modules` that have a service. Users know them under `package`."""
    for name, service in services.items():
        for function in _in_place.find_own(name, modules, package.partition(".")[0]):
            if function not in _patches:
                _patches[function] = _Patch(package, function, service, services)
            _patches[function].apply(min_items)


def restore() -> None:
    while _patches:
        _patches.popitem()[1].remove()
