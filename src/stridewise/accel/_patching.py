"""Wraps a library's function so that each call is served or declined, and puts the wrapper in place."""

import functools
import importlib
import inspect
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..errors import InvalidArgumentError
from ..runtime.caches import once
from ._conditions import Call, Condition
from ._usage import SMALL, tally_for

Function = Callable[..., Any]

# About what it takes to import our kernels, and to load or compile those of one kind of work.
_LOADING_SECONDS = 0.2
_NOT_REPAID = "loading our kernels would not be repaid yet"

# For each kind of work: the seconds of the calls that we could have served.
_missed: defaultdict[str, float] = defaultdict(float)


class Service(NamedTuple):
    """When and how we serve one function, by our `ndimage` function of the same name."""

    kind: str  # functions of one kind share their kernels
    conditions: tuple[Condition, ...]  # in the order that they are tried; each may rely on the earlier ones
    least_seconds: Callable[[Call], float]  # a low estimate of the library's time
    least_items: int = 4096  # the library is about as fast on fewer
    returns_output: bool = True  # whether a call that is given an array to fill also returns it
    # If true, the library's own module keeps the original, so that its other small calls pay for no wrapper.
    is_helper: bool = False


class _Patch:
    """One function of a library, and its wrapper."""

    def __init__(self, package: str, original: Function, service: Service) -> None:
        self.original = original
        self.service = service
        self.min_items: float = math.inf
        self.waits_until_repaid = True
        self._tally = tally_for(f"{package}.{original.__name__}")
        self.wrapper = self._wrapped()
        if service.is_helper:
            self.wrapper.__module__ = package  # where pickle will find it

    def _wrapped(self) -> Function:
        original, tally = self.original, self._tally

        @functools.wraps(original)
        def wrapper(*arguments: object, **options: object) -> object:
            if not (arguments and type(arguments[0]) is np.ndarray and arguments[0].size < self.min_items):
                return self._serve_or_decline(arguments, options)
            start = perf_counter()
            result = original(*arguments, **options)
            tally.declined_seconds += perf_counter() - start
            tally.small += 1
            return result

        return wrapper

    @once
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.original)

    def _reason_to_decline(self, call: Call) -> str | None:
        if type(call.image) is np.ndarray and call.image.size < self.min_items:
            return SMALL
        for condition in self.service.conditions:
            if not condition.holds(call):
                return condition.otherwise
        if not self.waits_until_repaid or _missed[self.service.kind] >= _LOADING_SECONDS:
            return None
        at_stake = _missed[self.service.kind] + self.service.least_seconds(call)
        return _NOT_REPAID if at_stake < _LOADING_SECONDS else None

    def _serve(self, call: Call) -> object:
        _missed[self.service.kind] = math.inf
        result = getattr(importlib.import_module("stridewise.ndimage"), call.name)(**call.given)
        is_filled = isinstance(call.given.get("output"), np.ndarray)
        return None if is_filled and not self.service.returns_output else result

    def _serve_or_decline(self, arguments: tuple[object, ...], options: dict[str, object]) -> object:
        start = perf_counter()
        try:
            bound = self._signature.bind(*arguments, **options)
        except TypeError:
            reason: str | None = "arguments that do not fit the signature"
        else:
            call = Call(self.original.__name__, bound.arguments)
            reason = self._reason_to_decline(call)
        if reason is None:
            try:
                result = self._serve(call)
            except InvalidArgumentError:
                # Our checks have written nothing. Any other error is a fault of ours, and must surface.
                reason = "arguments that we refuse"
            else:
                self._tally.add_served(perf_counter() - start)
                return result
        try:
            return self.original(*arguments, **options)
        finally:
            seconds = perf_counter() - start
            self._tally.add_declined(reason, seconds)
            if reason == _NOT_REPAID:
                _missed[self.service.kind] += seconds


# By their originals. They outlive `restore`, so that a wrapper that someone still holds stays the only one.
_patches: dict[Function, _Patch] = {}


def _rebind(replacements: Mapping[int, Function], spared: Callable[[str, Function], bool]) -> None:
    """In every module, replace each function whose id is listed, unless it is `spared` there."""
    for module_name, module in list(sys.modules.items()):
        if not issubclass(type(module), ModuleType):
            continue
        names = object.__getattribute__(module, "__dict__")  # a lazy module must not notice
        if replacements.keys().isdisjoint(map(id, list(names.values()))):
            continue
        for name, value in list(names.items()):
            if id(value) in replacements and not spared(module_name, value):
                names[name] = replacements[id(value)]


def patch(module: str, package: str, services: Mapping[str, Service], min_items: int | None) -> None:
    """Wrap those functions of `module` that have a service. Users know them under `package`."""
    replacements = {}
    for name, service in services.items():
        original = getattr(sys.modules[module], name, None)  # a lazy package imports it here
        if original is None:
            continue
        if original not in _patches:
            _patches[original] = _Patch(package, original, service)
        own = _patches[original]
        own.min_items = service.least_items if min_items is None else min_items
        own.waits_until_repaid = min_items is None
        replacements[id(original)] = own.wrapper
    _rebind(
        replacements,
        lambda home, function: _patches[function].service.is_helper and home == function.__module__,
    )


def restore() -> None:
    for own in _patches.values():
        own.min_items = math.inf
    _rebind({id(own.wrapper): own.original for own in _patches.values()}, lambda home, function: False)
