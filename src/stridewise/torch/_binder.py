"""Makes each record an op that every part of PyTorch understands.

That takes a `torch.library` op, for tracers and stored programs, and an `autograd.Function`, since only
that has forward mode and works under `torch.func`. A plain eager call skips what it does not need.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..engine.primitives.base import Binder, Call, Differentiable, Mapping, Primitive, Tensors, WithTangent
from ..engine.primitives.soft import SoftGradients
from . import _devices
from ._compat import is_forward_mode, plain_apply
from ._modes import is_differentiated, is_plain_call
from ._ops import OPS, Op
from ._tensors import TORCH

Context = Any  # autograd's `ctx`, which takes any attribute
_library = torch.library.Library("stridewise", "DEF")


def run(primitive: Primitive, *operands: Tensor | None) -> Tensors:
    """The results, with no derivative. A plain call skips the dispatcher, which is slow for small tensors."""
    if is_plain_call(operands):
        return _devices.compute(BINDER, primitive, operands)
    row, op, mixing_op = _REGISTERED[type(primitive)]
    is_mixing = row.has_mixing_twin and primitive.window.mixing  # type: ignore[attr-defined]
    results = (mixing_op if is_mixing else op)(*operands, *row.attrs_of(primitive))
    return _results(row, results)


def bind(primitive: Primitive, *operands: Tensor | None) -> Tensors:
    """The results, through the record's rules if a derivative may be wanted."""
    if not (is_differentiated(*operands) and isinstance(primitive, Differentiable)):
        return run(primitive, *operands)
    if not isinstance(primitive, WithTangent) and is_forward_mode():
        return primitive.formula(BINDER, *operands)
    apply = _apply_plainly if is_plain_call(operands) else _Rules.apply
    return apply(primitive.for_derivative(), *operands)


def _bind_in_rules(primitive: Primitive, *operands: Tensor) -> Tensors:
    """The portable form of soft gradients needs autograd, which is off inside an op's kernel."""
    if type(primitive) is SoftGradients and _devices.device_for(operands[0]) is _devices.Device.PORTABLE:
        return primitive.portable(BINDER, *operands)
    return bind(primitive, *operands)


def _vjp(function: Callable[..., Tensors], operands: Tensors, grads: Tensors) -> Tensors:
    results, pull_back, *_ = torch.func.vjp(lambda *primals: list(function(*primals)), *operands)
    pairs = zip(results, grads, strict=False)  # a formula leaves out the results that are not floats
    return pull_back([torch.zeros_like(result) if grad is None else grad for result, grad in pairs])


BINDER = Binder(TORCH, Tensor.expand, _bind_in_rules, _vjp)
WITHOUT_RULES = BINDER._replace(bind=run)


def _save_context(ctx: Context, primitive: Any, operands: Tensors, results: Tensors) -> None:
    ctx.primitive = primitive
    ctx.shapes = [None if operand is None else operand.shape for operand in operands]
    ctx.result_count = len(results)
    ctx.set_materialize_grads(False)
    saved = primitive.saved(operands, results)
    ctx.save_for_backward(*saved)
    ctx.save_for_forward(*saved)


def _gradients(ctx: Context, wanted: Sequence[bool], grads: Tensors) -> Tensors:
    if grads[0] is None and all(grad is None for grad in grads):
        return [None] * len(wanted)
    return ctx.primitive.gradients(Call(BINDER, ctx.saved_tensors, ctx.shapes.__getitem__, wanted), *grads)


class _Rules(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(primitive: Primitive, *operands: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(run(primitive, *operands))

    @staticmethod
    def setup_context(ctx: Context, inputs: Tensors, output: Tensors) -> None:
        _save_context(ctx, inputs[0], inputs[1:], output)

    @staticmethod
    def backward(ctx: Context, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_gradients(ctx, ctx.needs_input_grad[1:], grads)

    @staticmethod
    def jvp(ctx: Context, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = [tangent is not None for tangent in tangents[1:]]
        call = Call(BINDER, ctx.saved_tensors, ctx.shapes.__getitem__, wanted)
        return ctx.primitive.tangent(call, *tangents[1:]), *[None] * (ctx.result_count - 1)


_apply_plainly = plain_apply(_Rules)


def _results(row: Op, outputs: Tensor | tuple[Tensor, ...]) -> Tensors:
    """An op's outputs as a record's results, without the placeholder for an optional one."""
    if isinstance(outputs, Tensor):
        return [outputs]
    has_placeholder = row.optional_type and outputs[-1].ndim != outputs[0].ndim
    return outputs[:-1] if has_placeholder else outputs


def _outputs(row: Op, results: Tensors) -> Tensor | tuple[Tensor, ...]:
    """A record's results as an op's outputs."""
    if len(results) > 1:
        return tuple(results)
    (result,) = results
    return (result, result.new_empty((0,), dtype=row.optional_type)) if row.optional_type else result


def _kernel(row: Op, *arguments: object) -> object:
    return _outputs(row, _devices.compute(BINDER, *row.read(arguments)))


def _fake(row: Op, *arguments: object) -> object:
    return _outputs(row, _devices.empty_results(*row.read(arguments)))


def _batched(row: Op, info: Any, dims: Sequence[int | None], *arguments: object) -> tuple[object, object]:
    primitive, operands = row.read(arguments)
    dims = dims[: len(operands)]

    def entry(index: int) -> Tensors:
        pairs = zip(operands, dims, strict=True)
        return run(primitive, *[x if dim is None else x.select(dim, index) for x, dim in pairs])

    def looped() -> Tensors:
        return list(map(torch.stack, zip(*map(entry, range(info.batch_size)), strict=True)))

    vmap = Mapping(WITHOUT_RULES, info.batch_size, dims, torch.movedim, looped)
    results = primitive.batched(vmap, *operands)
    has_placeholder = row.optional_type and len(results) == 1
    out_dims = (0, None) if has_placeholder else 0
    return _outputs(row, results), out_dims


def _attach_backward(row: Op, op: Any) -> None:
    """Register a backward pass on the op itself: an exported program holds no `autograd.Function`."""

    def setup_context(ctx: Context, inputs: Tensors, output: Tensor | tuple[Tensor, ...]) -> None:
        _save_context(ctx, *row.read(inputs), _results(row, output))

    def backward(ctx: Context, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        count = len(ctx.shapes)
        wanted = ctx.needs_input_grad
        return *_gradients(ctx, wanted[:count], grads), *[None] * (len(wanted) - count)

    torch.library.register_autograd(op, backward, setup_context=setup_context, lib=_library)


def define(
    schema: str,
    kernel: Callable[..., object],
    fake: Callable[..., object],
    batched: Callable[..., object],
    waits: bool = False,
) -> Callable[..., Any]:
    tags = [torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag]
    name = _library.define(schema, tags=[*tags, torch.Tag.cudagraph_unsafe] if waits else tags)
    op = getattr(torch.ops.stridewise, name).default
    _library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=_library)
    torch.library.register_vmap(op, batched, lib=_library)
    return op


def register(row: Op, prefix: str = "") -> Callable[..., Any]:
    op = define(
        prefix + row.schema, partial(_kernel, row), partial(_fake, row), partial(_batched, row), row.waits
    )
    if issubclass(row.kind, Differentiable) and not row.is_detached:
        _attach_backward(row, op)
    return op


_REGISTERED: dict[type[Primitive], tuple[Op, Any, Any]] = {
    row.kind: (row, register(row), register(row, "mixing_") if row.has_mixing_twin else None) for row in OPS
}
