"""What PyTorch is doing with a call: recording it, transforming it, or only running it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..runtime.exporting import uses_framework_ops
from ._compat import count_dispatch_modes, is_forward_mode, is_in_transform, is_profiling


class Opaque(NamedTuple):
    """A function that Dynamo must call without tracing into it."""

    function: Callable[..., Any]
    keeps_symbolic_sizes: bool  # otherwise symbolic integers among its arguments become constants


OPAQUE: dict[str, Opaque] = {}  # by qualified name
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def is_recorded() -> bool:
    """Whether the call goes into a program that may be stored, and trained later."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def is_exporting_onnx() -> bool:
    return is_recorded() and torch.onnx.is_in_onnx_export()


def takes_native_ops() -> bool:
    """Whether a call must use only PyTorch's own ops."""
    return uses_framework_ops() or is_exporting_onnx()


def is_visible(tensor: Tensor) -> bool:
    """Whether its values can be read now: it is a plain CPU tensor, outside any trace or transform."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return tensor.is_cpu and type(tensor) is Tensor and not is_in_transform() and not is_traced


def is_differentiated(*tensors: Tensor | None) -> bool:
    """Whether a derivative may be asked for, in any mode.

    Not under `jit.trace`: it could not save an `autograd.Function`, and the bare op has a backward pass.
    """
    may_be_asked = is_in_transform() or is_forward_mode()
    if not may_be_asked and torch.is_grad_enabled():
        may_be_asked = any([tensor.requires_grad for tensor in tensors if tensor is not None])  # noqa: C419
    return may_be_asked and not torch.jit.is_tracing()


def is_plain_call(tensors: Sequence[Tensor | None]) -> bool:
    """Whether the dispatcher has nothing to add: the tensors are ordinary, and no mode or tracer is on."""
    if count_dispatch_modes() or is_in_transform() or is_profiling():
        return False
    if torch.overrides.has_torch_function(tensors) or torch.jit.is_tracing():
        return False
    try:
        for tensor in tensors:
            if tensor is not None and not (
                type(tensor) in _PLAIN_TYPES and tensor.is_cpu and tensor.data_ptr()
            ):
                return False
    except RuntimeError:  # a batch of gradients has no memory of its own
        return False
    return True
