"""`opaque`: marks a function from tensors and plain arguments to tensors as one step.

Dynamo and FX record it whole, and a tensor subclass handles it as it does PyTorch's own functions.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from ._library import OPAQUE
from ._tensors import unwrapped

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _overrides(value: object) -> bool:
    """Whether it is a subclass of tensor, or a stand-in for one, that wants to see the call."""
    return type(value) not in (torch.Tensor, torch.nn.Parameter) and hasattr(
        type(value), "__torch_function__"
    )


def _plain(value: object) -> object:
    """Once it has seen the call, a subclass must not wrap what our kernels allocate: those would be views."""
    if isinstance(value, torch.Tensor) and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return value.as_subclass(torch.Tensor) if _overrides(value) else value
    return value


def opaque(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    name = f"{function.__module__}.{function.__name__}"
    OPAQUE[name] = function

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        arguments = tuple([unwrapped(argument) for argument in arguments])  # type: ignore[assignment]
        if torch.compiler.is_dynamo_compiling():
            from ._dynamo import call_unseen  # importing Dynamo takes seconds, so wait until it is there

            return call_unseen(name, *arguments, **options)
        special = [argument for argument in arguments if _overrides(argument)]
        if special and torch.overrides.has_torch_function(special):
            return torch.overrides.handle_torch_function(call, special, *arguments, **options)
        return function(*(map(_plain, arguments) if special else arguments), **options)

    return call
