"""Slices of tensors. Unlike the other primitives, they take any dtype and any strides."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.checks import Shape
from ..engine.primitives.base import Tensors
from ..engine.primitives.slices import Put, Take
from ..geometry.slices import SliceSpec
from ._tensors import as_numpy, from_numpy, torch_threads


def _with_positive_steps(spec: SliceSpec, rank: int) -> tuple[list[int], tuple[Any, ...]]:
    """The axes to reverse, and then an index with positive steps. It holds no size for a trace to keep."""
    flips: list[int] = []
    index: list[Any] = []
    for entry in spec.expand((None,) * rank):
        if not isinstance(entry, tuple):
            index.append(entry)
            continue
        start, stop, step = entry
        if step < 0:
            flips.append(len(index) - index.count(None))
            start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        index.append(slice(start, stop, abs(step)))
    return flips, tuple(index)


def _reversed(x: Tensor, axes: list[int]) -> Tensor:
    return x.flip(axes) if axes else x.clone()


def portable_take(x: Tensor, spec: SliceSpec) -> Tensor:
    part = spec.ascending(tuple(x.shape))
    return x[part.slices].flip(part.flips).reshape(part.result_shape).contiguous()


def portable_put(value: Tensor, base: Tensor | None, spec: SliceSpec, shape: Sequence[int]) -> Tensor:
    part = spec.ascending(tuple(shape))
    result = value.new_zeros(shape) if base is None else base.clone(memory_format=torch.contiguous_format)
    result[part.slices] = value.reshape(part.lengths).flip(part.flips)
    return result


def _has_kernel(x: Tensor) -> bool:
    """Whether NumPy can view it. It lacks the 8-bit floats and half-precision complex numbers."""
    return x.is_cpu and x.dtype != torch.complex32 and not (x.is_floating_point() and x.itemsize == 1)


def result_shape(primitive: Take | Put, x: Tensor) -> Shape:
    if isinstance(primitive, Put):
        return primitive.input_shape
    _, shape = primitive.spec.resolve(tuple(x.shape))
    return shape


def compute(primitive: Take | Put, operands: Tensors) -> Tensor:
    if _has_kernel(operands[0]):
        arrays: Tensors = [None if x is None else as_numpy(x) for x in operands]
        with torch_threads():
            return from_numpy(primitive.computed(None, *arrays))
    if isinstance(primitive, Take):
        return portable_take(operands[0], primitive.spec)
    value, base = operands
    return portable_put(value, base, primitive.spec, primitive.input_shape)


def traced_take(x: Tensor, spec: SliceSpec) -> Tensor:
    """A slice for `jit.trace`, which cannot record an op that takes sizes."""
    flips, index = _with_positive_steps(spec, x.ndim)
    return _reversed(x, flips)[index]


def traced_put(value: Tensor, base: Tensor, spec: SliceSpec) -> Tensor:
    flips, index = _with_positive_steps(spec, base.ndim)
    result = _reversed(base, flips)
    result[index] = value
    return _reversed(result, flips)
