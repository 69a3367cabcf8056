"""Slices as custom ops: `take` gathers, `put` scatters, and each is the other's transpose."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.checks import check_shape
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy import slices
from ..geometry.slices import SliceSpec
from ..runtime.caches import cached
from ._library import Sizes, attach, call, define, takes_own_ops
from ._tensors import as_numpy, from_numpy, torch_threads


@cached
def _decode(text: str) -> SliceSpec:
    return SliceSpec.parse(**json.loads(text))


@cached
def _encode(spec: SliceSpec) -> str:
    return json.dumps(spec.encode())


def _forwards(spec: SliceSpec, rank: int) -> tuple[list[int], tuple[Any, ...]]:
    """The axes to reverse, and then an index with positive steps. It holds no size for a trace to keep."""
    flips: list[int] = []
    index: list[Any] = []
    for entry in spec.expand((None,) * rank):
        if type(entry) is tuple and entry[2] < 0:
            flips.append(len(index) - index.count(None))
            entry = (*[None if bound is None else -1 - bound for bound in entry[:2]], -entry[2])
        index.append(slice(*entry) if type(entry) is tuple else entry)
    return flips, tuple(index)


def _reversed(x: Tensor, axes: list[int]) -> Tensor:
    return x.flip(axes) if axes else x.clone()


def _portable_take(x: Tensor, spec: SliceSpec) -> Tensor:
    part = spec.ascending(tuple(x.shape))
    return x[part.slices].flip(part.flips).reshape(part.result_shape).contiguous()


def _portable_put(value: Tensor, base: Tensor | None, spec: SliceSpec, shape: Sequence[int]) -> Tensor:
    part = spec.ascending(tuple(shape))
    result = value.new_zeros(shape) if base is None else base.clone(memory_format=torch.contiguous_format)
    result[part.slices] = value.reshape(part.lengths).flip(part.flips)
    return result


def _has_kernel(x: Tensor) -> bool:
    """Whether NumPy can view it. It lacks the 8-bit floats and half-precision complex numbers."""
    return x.is_cpu and x.dtype != torch.complex32 and not (x.is_floating_point() and x.itemsize == 1)


def _take(x: Tensor, text: str) -> Tensor:
    if not _has_kernel(x):
        return _portable_take(x, _decode(text))
    with torch_threads():
        return from_numpy(slices.take(as_numpy(x), _decode(text)))


def _put(value: Tensor, base: Tensor | None, text: str, shape: list[int]) -> Tensor:
    spec = _decode(text)
    check_shape("value", tuple(value.shape), spec.resolve(tuple(shape))[1], "the slice's")
    if not _has_kernel(value):
        return _portable_put(value, base, spec, shape)
    with torch_threads():
        if base is None:
            return from_numpy(slices.spread(tuple(shape), spec, as_numpy(value)))
        return from_numpy(slices.update(as_numpy(base), spec, as_numpy(value), broadcast=False))


take_op = define(
    "take(Tensor x, str spec) -> Tensor",
    _take,
    lambda x, text: x.new_empty(_decode(text).resolve(tuple(x.shape))[1]),
)
put_op = define(
    "put(Tensor value, Tensor? base, str spec, SymInt[] shape) -> Tensor",
    _put,
    lambda value, base, text, shape: value.new_empty(shape),
)


class _Take(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, text: str) -> Tensor:
        return take_op(x, text)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.shape = Sizes(inputs[0].shape)
        ctx.text = inputs[1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:  # type: ignore[override]
        return call(put_op, _Put, grad, None, ctx.text, ctx.shape), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return call(take_op, _Take, tangents[0], ctx.text)


class _Put(torch.autograd.Function):
    """`base` with `value` in the slice; no base means zeros."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, base: Tensor | None, text: str, shape: Sequence[int]) -> Tensor:
        return put_op(value, base, text, shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.has_base = inputs[1] is not None
        ctx.text = inputs[2]
        ctx.shape = Sizes(inputs[3])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:  # type: ignore[override]
        to_value = call(take_op, _Take, grad, ctx.text)
        to_base = None
        if ctx.has_base and ctx.needs_input_grad[1]:
            to_base = call(put_op, _Put, grad.new_zeros(()).expand(to_value.shape), grad, ctx.text, ctx.shape)
        return to_value, to_base, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return call(put_op, _Put, *tangents[:2], ctx.text, ctx.shape)


def _batched_take(info: Any, dims: Sequence[int | None], x: Tensor, text: str) -> Any:
    return take_op(mapped_first(torch, x, dims[0], info.batch_size), _encode(_decode(text).batched())), 0


def _batched_put(
    info: Any, dims: Sequence[int | None], value: Tensor, base: Tensor | None, text: str, shape: Sequence[int]
) -> Any:
    size = info.batch_size
    base = None if base is None else mapped_first(torch, base, dims[1], size)
    value = mapped_first(torch, value, dims[0], size)
    return put_op(value, base, _encode(_decode(text).batched()), [size, *shape]), 0


attach(take_op, _Take, _batched_take)
attach(put_op, _Put, _batched_put)


def take(x: Tensor, spec: SliceSpec) -> Tensor:
    if torch.jit.is_tracing():
        flips, index = _forwards(spec, x.ndim)
        return _reversed(x, flips)[index]
    return _portable_take(x, spec) if takes_own_ops() else call(take_op, _Take, x, _encode(spec))


def put(value: Tensor, base: Tensor, spec: SliceSpec, slice_shape: Sequence[int]) -> Tensor:
    """A copy of `base` with `value` in the slice, to which it broadcasts."""
    if torch.jit.is_tracing():  # it cannot record an op that takes sizes
        flips, index = _forwards(spec, base.ndim)
        result = _reversed(base, flips)
        result[index] = value
        return _reversed(result, flips)
    if takes_own_ops():
        return _portable_put(value.expand(slice_shape), base, spec, base.shape)
    return call(put_op, _Put, value.expand(slice_shape), base, _encode(spec), Sizes(base.shape))
