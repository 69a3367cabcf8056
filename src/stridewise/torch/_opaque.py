"""`opaque`: marks a function from tensors and plain arguments to tensors as one step for Dynamo."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from ._library import OPAQUE
from ._tensors import unwrapped

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def opaque(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    name = f"{function.__module__}.{function.__name__}"
    OPAQUE[name] = function

    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        arguments = tuple([unwrapped(argument) for argument in arguments])  # type: ignore[assignment]
        if torch.compiler.is_dynamo_compiling():
            from ._dynamo import call_unseen  # importing Dynamo takes seconds, so wait until it is there

            return call_unseen(name, *arguments, **options)
        return function(*arguments, **options)

    return call
