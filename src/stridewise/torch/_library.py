"""What it takes to make a function a custom op that every part of PyTorch understands."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ..runtime.exporting import uses_framework_ops

_library = torch.library.Library("stridewise", "DEF")
# The functions that Dynamo must call without looking inside, by name.
OPAQUE: dict[str, Callable[..., Any]] = {}
_KERNELS: dict[Callable[..., Any], Callable[..., Any]] = {}  # by their ops
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class Sizes(tuple):
    """A shape that `torch.func` passes on whole.

    It would take a plain tuple apart, and miscount the arguments.
    """


def is_recorded() -> bool:
    """Whether the call goes into a program that may be stored, and trained later."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def is_exporting_onnx() -> bool:
    return is_recorded() and torch.onnx.is_in_onnx_export()


def takes_own_ops() -> bool:
    """Whether a call must use none but PyTorch's own."""
    return uses_framework_ops() or is_exporting_onnx()


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any], *, waits: bool = False) -> Any:
    """A new op. One that `waits` for the host on a GPU is kept out of CUDA graphs."""
    tags = [torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag]
    if waits:
        tags.append(torch.Tag.cudagraph_unsafe)
    name = _library.define(schema, tags=tags)
    _library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"stridewise::{name}", fake, lib=_library)
    op = getattr(torch.ops.stridewise, name).default
    _KERNELS[op] = kernel
    return op


def register_batching(op: Any, batched: Callable[..., Any]) -> None:
    torch.library.register_vmap(op, batched, lib=_library)


def attach(op: Any, rules: Any, batched: Callable[..., Any]) -> None:
    """Give a bare op, as an exported program holds it, the backward pass of its `autograd.Function`."""
    torch.library.register_autograd(op, rules.backward, setup_context=rules.setup_context, lib=_library)
    register_batching(op, batched)


def is_visible(tensor: torch.Tensor) -> bool:
    """Whether its values can be looked at: in no trace or transform, and with no wait for a device."""
    is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
    is_plain = type(tensor) is torch.Tensor and not torch._C._are_functorch_transforms_active()
    return tensor.is_cpu and is_plain and not is_recorded


def is_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def one_by_one(op: Callable[..., Any], info: Any, dims: Sequence[int | None], *arguments: Any) -> Any:
    """A batching rule for what cannot be folded into a real axis."""
    results = [
        op(*[own.select(dim, entry) if type(dim) is int else own for own, dim in zip(arguments, dims)])
        for entry in range(info.batch_size)
    ]
    if isinstance(results[0], torch.Tensor):
        return torch.stack(results), 0
    return tuple(map(torch.stack, zip(*results))), (0,) * len(results[0])


def is_differentiated(*tensors: torch.Tensor | None) -> bool:
    """Whether a derivative may be asked for, in any mode.

    Not under `jit.trace`: it could not save an `autograd.Function`, and the bare op has a backward pass.
    """
    if torch.jit.is_tracing():
        return False
    if torch._C._are_functorch_transforms_active() or is_forward_mode():
        return True
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def is_plain_call(arguments: Sequence[object]) -> bool:
    """Whether the dispatcher has nothing to add: the tensors are ordinary, and nothing is watching."""
    for argument in arguments:
        if isinstance(argument, torch.Tensor) and not (
            type(argument) in _PLAIN_TYPES
            and argument.is_cpu
            and torch._C._has_storage(argument)
            and not argument._is_zerotensor()
        ):
            return False
    return not (
        torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._autograd._profiler_enabled()
    )


def run(op: Any, *arguments: Any) -> Any:
    """Call an op whose result needs no derivative. A small call would spend half its time in dispatching."""
    return (_KERNELS[op] if is_plain_call(arguments) else op)(*arguments)


def apply(rules: Any, *arguments: Any) -> Any:
    """`rules.apply`, without its slow binding of arguments where only `torch.func` would need that."""
    if is_plain_call(arguments):
        return super(torch.autograd.Function, rules).apply(*arguments)  # type: ignore[misc]
    return rules.apply(*arguments)


def call(op: Any, rules: Any, *arguments: Any) -> Any:
    """Run an op, through its rules if a derivative may be wanted.

    Only an `autograd.Function` has forward mode and works under `torch.func`, but it costs more.
    """
    if is_differentiated(*[argument for argument in arguments if isinstance(argument, torch.Tensor)]):
        return apply(rules, *arguments)
    return run(op, *arguments)
