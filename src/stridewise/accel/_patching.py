"""Serves or declines each call of a library's function."""

import inspect
import math
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from types import FunctionType
from typing import NamedTuple

import numpy as np

from ..errors import InvalidArgumentError, NoExecutableMemoryError
from ..runtime.caches import memoised
from . import _in_place, _loading
from ._conditions import Call, Condition, Form, Test, is_plain_type, ndimage
from ._usage import SERVED, count

_SMALL = "a small array"
_NOT_AMORTISED = "loading our kernels would not pay yet"
_SMALL_ITEMS = 4096  # on fewer, deciding and planning cost as much as the library's whole call
_CALLS_FOR_A_LOOP = 8  # of one form, after which its small calls are worth a plan
# Arguments that have the image's size. A call with one has a form of its own.
_IMAGES = frozenset({"output", "out", "mask", "markers", "distances", "indices"})


def call_our_version(call: Call) -> object:
    return getattr(ndimage(), call.name)(**call.given)


class Service(NamedTuple):
    """When and how we serve one function."""

    kind: str  # functions of one kind share their kernels
    arguments: Mapping[str, Test]  # those after the image that we take, and in what form
    conditions: tuple[Condition, ...]  # in the order that they are tried; each may rely on the earlier ones
    seconds: Callable[[Call], float]  # a low estimate of the library's time
    run: Callable[[Call], object] = call_our_version
    least_items: int = _SMALL_ITEMS  # even in a loop, the library is about as fast on fewer


class _Nesting(threading.local):
    """The call that this thread is in. The library's functions call each other, and ours may call theirs."""

    is_counted = False  # an outer call takes the time of those that are declined
    declines_all = False
    served_seconds = 0.0


_nesting = _Nesting()


@memoised
def _shared_form(name: str, dtype: np.dtype, rank: int, *arguments: object) -> Form:
    return Form()


class _Patch:
    """One function of a library, and the trampoline that replaces its code."""

    def __init__(self, package: str, function: FunctionType, service: Service, names: Iterable[str]) -> None:
        """`names` are those of the functions that we serve beside it."""
        self._function = function
        self._service = service
        self._name = function.__code__.co_name
        self._full_name = f"{package}.{self._name}"
        self._library = package.partition(".")[0]
        self._body = _in_place.positional_copy(function)
        self._original = _in_place.called_from_its_module(self._body)
        self._original_code = function.__code__
        self._trampoline = _in_place.trampoline(function.__code__, self._call)
        self._callees = [name for name in names if name in function.__code__.co_names]
        parameters = list(inspect.signature(function).parameters.values())
        self._names = [parameter.name for parameter in parameters]
        self._image_positions = [index for index, name in enumerate(self._names[1:], 1) if name in _IMAGES]
        self._unknown = [parameter for parameter in parameters[1:] if parameter.name not in service.arguments]
        self._min_items: int | None = None
        self._least_items = service.least_items
        self._checked_callees: list[object] = []

    def apply(self, min_items: int | None) -> None:
        self._min_items = min_items
        self._least_items = self._service.least_items if min_items is None else min_items
        self._function.__code__ = self._trampoline

    def remove(self) -> None:
        if self._function.__code__ is self._trampoline:  # or someone else has replaced it since
            self._function.__code__ = self._original_code

    def _call(self, *arguments: object) -> object:
        nesting = _nesting
        if nesting.declines_all:
            return self._body(*arguments)
        start = perf_counter()
        image = arguments[0]
        is_tiny = type(image) is np.ndarray and image.size < self._least_items
        reason, result = (_SMALL, None) if is_tiny else self._try_to_serve(arguments)
        if reason == SERVED:
            seconds = perf_counter() - start
            nesting.served_seconds += seconds
            count(self._full_name, SERVED, seconds)
            return result
        if nesting.is_counted:
            return self._original(*arguments)
        is_missed = reason is _NOT_AMORTISED
        nesting.served_seconds = 0.0
        try:
            nesting.is_counted = True
            nesting.declines_all = is_missed or reason is _SMALL
            return self._original(*arguments)
        finally:
            nesting.is_counted = nesting.declines_all = False
            seconds = perf_counter() - start - nesting.served_seconds
            count(self._full_name, reason, seconds)
            if is_missed:
                _loading.missed[self._service.kind] += seconds

    def _try_to_serve(self, arguments: tuple[object, ...]) -> tuple[str, object]:
        """The reason to decline, or else `SERVED` and the result."""
        image = arguments[0]
        service = self._service
        if type(image) is not np.ndarray:
            return "an image that is no plain ndarray", None
        is_asked_for = self._min_items is not None
        if sys.is_finalizing():  # nothing can be imported any more
            return "Python is exiting", None
        is_small = image.size < _SMALL_ITEMS and not is_asked_for
        is_amortised = is_asked_for or _loading.is_amortised(service.kind, 0)
        if is_small and not is_amortised:
            return _NOT_AMORTISED, None
        if not is_plain_type(image.dtype):
            return f"an image of dtype {image.dtype}{' with metadata' if image.dtype.metadata else ''}", None
        form = self._form_of(image, arguments)
        form.calls += 1
        if is_small and form.calls < _CALLS_FOR_A_LOOP:
            return _SMALL, None
        call = Call(self._name, dict(zip(self._names, arguments, strict=True)), form)
        if reason := self._reason_to_decline(call):
            return reason, None
        if not (is_amortised or _loading.is_amortised(service.kind, service.seconds(call))):
            return _NOT_AMORTISED, None
        return self._serve(call)

    def _form_of(self, image: np.ndarray, arguments: tuple[object, ...]) -> Form:
        for position in self._image_positions:
            if arguments[position] is not None:
                return Form()
        return _shared_form(self._full_name, image.dtype, image.ndim, *arguments[1:])

    def _reason_to_decline(self, call: Call) -> str | None:
        if not (call.image.size and call.image.ndim):
            return "an image with no items or no axes"
        for parameter in self._unknown:
            if call.given.pop(parameter.name) is not parameter.default:
                return f"the argument {parameter.name}"
        callees = list(map(self._function.__globals__.get, self._callees))
        if callees != self._checked_callees:
            for name, callee in zip(self._callees, callees, strict=True):
                if _in_place.beneath_library_decorators(callee, self._library) not in _patches:
                    return f"someone has replaced {name}, which it calls"
            self._checked_callees = callees
        form = call.form
        if form.open_conditions is None:
            form.reason = self._reason_in_the_form(call)
            form.open_conditions = [rule for rule in self._service.conditions if not rule.is_by_form]
        if form.reason:
            return form.reason
        for condition in form.open_conditions:
            if not condition.holds(call):
                return condition.reason
        return None

    def _reason_in_the_form(self, call: Call) -> str | None:
        _, *others = call.given.items()
        for name, value in others:
            if not self._service.arguments[name](value):
                return f"a value of {name} that we do not take"
        by_form = (rule for rule in self._service.conditions if rule.is_by_form)
        return next((rule.reason for rule in by_form if not rule.holds(call)), None)

    def _serve(self, call: Call) -> tuple[str, object]:
        _loading.missed[self._service.kind] = math.inf
        # Any other error than these is a fault of ours, and must surface.
        try:
            _nesting.declines_all = True
            return SERVED, self._service.run(call)
        except InvalidArgumentError:  # our checks have written nothing
            return "arguments that we refuse", None
        except NoExecutableMemoryError:
            return "this process may not make memory executable", None
        finally:
            _nesting.declines_all = False


_patches: dict[FunctionType, _Patch] = {}


def patch_function(
    function: FunctionType, package: str, services: Mapping[str, Service], min_items: int | None
) -> None:
    """Patch a function whose name has one of the services. Users know it under `package`."""
    if function not in _patches:
        _patches[function] = _Patch(package, function, services[function.__name__], services)
    _patches[function].apply(min_items)


def patch(
    modules: Iterable[str], package: str, services: Mapping[str, Service], min_items: int | None
) -> None:
    """Patch those functions of `modules` that have a service."""
    for name in services:
        for function in _in_place.find_original(name, modules, package.partition(".")[0]):
            patch_function(function, package, services, min_items)


def restore() -> None:
    while _patches:
        _patches.popitem()[1].remove()
