"""`opaque`: marks a function from tensors and plain arguments to tensors as one step.

Dynamo and FX record it whole, and a tensor subclass handles it as it does PyTorch's own functions.
"""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import torch

from ..arguments.windows import WindowOptions
from ._modes import OPAQUE
from ._tensors import unwrapped

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_AS_THEY_ARE = frozenset(
    {torch.Tensor, torch.nn.Parameter, np.ndarray, WindowOptions, str, int, float, bool, tuple, type(None)}
)
# The numbers that may change in a compiled function, with the least value of each that needs no check.
_CHANGING = {"temperature": 0.0, "spacing": 1e-30}


def _overrides(value: object) -> bool:
    """Whether it is a subclass of tensor, or a stand-in for one, that wants to see the call."""
    return type(value) not in (torch.Tensor, torch.nn.Parameter) and hasattr(
        type(value), "__torch_function__"
    )


def _plain(value: object) -> object:
    """A subclass as a plain tensor. It has seen the call, and must not wrap what our kernels allocate."""
    if isinstance(value, torch.Tensor) and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return value.as_subclass(torch.Tensor) if _overrides(value) else value
    return value


def _is_ordinary(number: object, least: float) -> bool:
    return isinstance(number, int | float) and not isinstance(number, bool) and least <= number < 1e30


def _as_operand(value: object, least: float, like: torch.Tensor) -> object:
    """Numbers as a tensor that Dynamo makes from an input of its graph. Anything else is left to the checks.

    Other ways to make the tensor compile once for each value.
    """
    dtype = torch.float32 if like.device.type == "mps" else torch.float64
    if isinstance(value, int | float):
        return like.new_ones((), dtype=dtype) * value if _is_ordinary(value, least) else value
    if isinstance(value, tuple | list) and value and all(_is_ordinary(item, least) for item in value):
        return torch.stack([like.new_ones((), dtype=dtype) * item for item in value])
    return value


def opaque(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    name = f"{function.__module__}.{function.__name__}"
    OPAQUE[name] = function
    parameters = list(inspect.signature(function).parameters)
    changing = [(parameters.index(key), least) for key, least in _CHANGING.items() if key in parameters]

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        is_compiling = torch.compiler.is_dynamo_compiling()
        if not is_compiling and _AS_THEY_ARE.issuperset(map(type, arguments)):
            return function(*arguments, **options)
        given = [item if type(item) in _AS_THEY_ARE else unwrapped(item) for item in arguments]
        if is_compiling:
            from ._dynamo import call_unseen  # importing Dynamo takes seconds, so wait until it is there

            tensors = [item for item in given if isinstance(item, torch.Tensor)]
            if tensors:
                for index, least in changing:
                    given[index] = _as_operand(given[index], least, tensors[0])
            return call_unseen(name, *given, **options)
        special = [item for item in given if type(item) not in _AS_THEY_ARE and _overrides(item)]
        if special and torch.overrides.has_torch_function(special):
            # FX stores the options as a plain tuple.
            plain = [tuple(item) if isinstance(item, WindowOptions) else item for item in given]
            return torch.overrides.handle_torch_function(call, special, *plain, **options)  # type: ignore[arg-type]
        return function(*(map(_plain, given) if special else given), **options)  # type: ignore[arg-type]

    return call
