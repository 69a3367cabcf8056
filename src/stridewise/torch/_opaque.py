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
from ._modes import OPAQUE, Opaque
from ._tensors import unwrapped

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_PLAIN_TYPES = frozenset(
    {torch.Tensor, torch.nn.Parameter, np.ndarray, WindowOptions, str, int, float, bool, tuple, type(None)}
)
# The numbers that may change in a compiled function, with the least value of each that needs no check.
_CHANGING = {"temperature": 0.0, "spacing": 1e-30}


def _overrides(value: object) -> bool:
    """Whether it is a subclass of tensor, or a proxy for one, that overrides `__torch_function__`."""
    return type(value) not in (torch.Tensor, torch.nn.Parameter) and hasattr(
        type(value), "__torch_function__"
    )


def _plain(value: object) -> object:
    """A subclass as a plain tensor. It has seen the call, and must not wrap what our kernels allocate."""
    if isinstance(value, torch.Tensor) and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return value.as_subclass(torch.Tensor) if _overrides(value) else value
    return value


def _is_in_range(number: object, least: float) -> bool:
    return isinstance(number, int | float) and not isinstance(number, bool) and least <= number < 1e30


def _as_operand(value: object, least: float, like: torch.Tensor) -> object:
    """Numbers as a tensor that Dynamo makes from an input of its graph. Anything else is left to the checks.

    Other ways to make the tensor compile once for each value.
    """
    dtype = torch.float32 if like.device.type == "mps" else torch.float64
    if isinstance(value, int | float):
        return like.new_ones((), dtype=dtype) * value if _is_in_range(value, least) else value
    if isinstance(value, tuple | list) and value and all(_is_in_range(item, least) for item in value):
        return torch.stack([like.new_ones((), dtype=dtype) * item for item in value])
    return value


def opaque(
    function: Callable[Arguments, Result], keeps_symbolic_sizes: bool = False
) -> Callable[Arguments, Result]:
    name = f"{function.__module__}.{function.__name__}"
    OPAQUE[name] = Opaque(function, keeps_symbolic_sizes)
    parameters = list(inspect.signature(function).parameters)
    changing = [(parameters.index(key), least) for key, least in _CHANGING.items() if key in parameters]

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        is_compiling = torch.compiler.is_dynamo_compiling()
        if not is_compiling and _PLAIN_TYPES.issuperset(map(type, arguments)):
            return function(*arguments, **options)
        given = [item if type(item) in _PLAIN_TYPES else unwrapped(item) for item in arguments]
        if is_compiling:
            from ._dynamo import call_untraced  # importing Dynamo takes seconds, so do it only when compiling

            tensors = [item for item in given if isinstance(item, torch.Tensor)]
            if tensors:
                for index, least in changing:
                    given[index] = _as_operand(given[index], least, tensors[0])
            return call_untraced(name, *given, **options)
        special = [item for item in given if type(item) not in _PLAIN_TYPES and _overrides(item)]
        if special and torch.overrides.has_torch_function(special):
            # FX stores the options as a plain tuple.
            plain = [tuple(item) if isinstance(item, WindowOptions) else item for item in given]
            return torch.overrides.handle_torch_function(call, special, *plain, **options)  # type: ignore[arg-type]
        return function(*(map(_plain, given) if special else given), **options)  # type: ignore[arg-type]

    return call


def opaque_with_symbolic_sizes(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`opaque`, for a function whose integer arguments may stay symbolic. Those of a window may not."""
    return opaque(function, keeps_symbolic_sizes=True)
