"""Runs a primitive on tensors: on our CPU kernels, on our GPU kernels, or in PyTorch's own ops.

An image's memory may be channels-first or channels-last whatever its shape, and results keep that order.
"""

import dataclasses
import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..arguments.elements import Convention, checked_element
from ..common.checks import Shape
from ..engine.primitives.base import Binder, Primitive, Spec, Tensors, checked_results
from ..engine.primitives.distances import Distances
from ..engine.primitives.reconstruction import Reconstruction
from ..engine.primitives.scatter_gather import ReadsWinners, WinnerIndices
from ..engine.primitives.slices import Put, Take
from ..engine.primitives.windowed import Search, Windowed
from ..kernels import cpu
from ..runtime.caches import cached
from ..runtime.pages import HUGE_PAGE_BYTES
from . import _gpu, _slices
from ._tensors import as_numpy, from_numpy, memory_of, memory_order, numpy_type, torch_threads, torch_type

Order = tuple[int, ...] | None  # an image's axes from outermost to innermost, or None if it is contiguous
_SHAPE_ATTRS = ("input_shape", "result_shape")


class Device(Enum):
    CPU = auto()
    GPU = auto()
    PORTABLE = auto()


def _order_of(primitive: Primitive, operands: Tensors) -> Order:
    """The order that results take: that of the winners, where there are any, or else of the image."""
    if not isinstance(primitive, Windowed) or type(primitive) is WinnerIndices:
        return None
    reference = operands[-1] if isinstance(primitive, ReadsWinners) else operands[0]
    return memory_order(reference, primitive.window) if reference.ndim == primitive.window.rank + 2 else None


def _permuted(shape: Shape, order: Order) -> Shape:
    """An image's shape in memory. Other operands have fewer axes, and keep theirs."""
    return tuple([shape[axis] for axis in order]) if order and len(shape) == len(order) else shape


def _in_memory_order(tensor: Tensor, order: Order) -> Tensor:
    return (tensor.permute(order) if order and tensor.ndim == len(order) else tensor).contiguous()


def _empty(spec: Spec, like: Tensor, order: Order) -> Tensor:
    dtype = torch_type(spec.dtype)
    if order and len(spec.shape) == len(order):
        return torch.empty_permuted(spec.shape, order, dtype=dtype, device=like.device)
    return like.new_empty(spec.shape, dtype=dtype)


def empty_results(primitive: Primitive, operands: Tensors) -> Tensors:
    """Tensors like the results, for sizes that may be symbolic."""
    if isinstance(primitive, (Take, Put)):
        return [operands[0].new_empty(_slices.result_shape(primitive, operands[0]))]
    specs: Tensors = [None if x is None else Spec(tuple(x.shape), numpy_type(x.dtype)) for x in operands]
    order = _order_of(primitive, operands)
    return [_empty(result, operands[0], order) for result in primitive.results(*specs)]


class Plan(NamedTuple):
    results: list[Spec]
    order: Order
    in_memory: Primitive  # the primitive for axes in memory order, which is how kernels see them


@cached
def _plan(primitive: Primitive, order: Order, *operands: tuple[Shape, torch.dtype] | None) -> Plan:
    specs = [operand and (operand[0], numpy_type(operand[1])) for operand in operands]
    results = checked_results(primitive, *specs)
    if not (order and isinstance(primitive, Windowed)):
        return Plan(results, order, primitive)
    window = primitive.window._replace(channels_first=not primitive.window.channels_first)
    shapes = {name: _permuted(attr, order) for name, attr in vars(primitive).items() if name in _SHAPE_ATTRS}
    return Plan(results, order, dataclasses.replace(primitive, window=window, **shapes))


def compute(binder: Binder, primitive: Primitive, operands: Tensors) -> Tensors:
    """The kernel of every op."""
    types = [None if x is None else (x.shape, x.dtype) for x in operands]
    if isinstance(primitive, (Take, Put)):
        checked_results(primitive, *types)
        return [_slices.compute(primitive, operands)]
    plan = _plan(primitive, _order_of(primitive, operands), *types)
    # The first tensor's dtype chooses the device. A mask may have any, so the spacing goes first.
    device = device_for(*(operands[::-1] if type(primitive) is Distances else operands))
    if device is Device.CPU:
        return _on_cpu(plan, operands)
    results = [_empty(result, operands[0], plan.order) for result in plan.results]
    if device is Device.GPU and (kernel := _gpu.kernel_for(primitive)):
        tensors = [None if x is None else _in_memory_order(x, plan.order) for x in (*results, *operands)]
        with _gpu.on_device_of(operands[0]):
            kernel(plan.in_memory, tensors[: len(results)], *tensors[len(results) :])
        return results
    found = _in_framework_ops(binder, primitive, operands)
    return [result.copy_(values) for result, values in zip(results, found, strict=True)]


def _on_cpu(plan: Plan, operands: Tensors) -> Tensors:
    """A large result comes from our allocator, in reused memory or in huge pages. It cannot be resized."""
    specs, order, primitive = plan
    results, outputs = [], []
    for spec in specs:
        shape = _permuted(spec.shape, order) if order else spec.shape
        count = math.prod(shape)
        is_internal = spec is not specs[0]  # such as winners, which nobody resizes
        if count * spec.dtype.itemsize < HUGE_PAGE_BYTES and not (is_internal and cpu.is_reused(count)):
            result = _empty(spec, operands[0], order)
            array = memory_of(result, shape, spec.dtype)
        else:
            array = cpu.allocate(shape, spec.dtype)
            axes = np.argsort(order) if order and array.ndim == len(order) else range(array.ndim)
            result = from_numpy(array.transpose(axes))
        results.append(result)
        outputs.append(array)
    inputs: Tensors = [None if x is None else as_numpy(_in_memory_order(x, order)) for x in operands]
    primitive.check_values(*inputs)
    with torch_threads():
        primitive.on_host(outputs, *inputs)
    return results


def _in_framework_ops(binder: Binder, primitive: Primitive, operands: Tensors) -> Tensors:
    """The portable form. Some wait for the device, to read values, which a CUDA graph cannot do."""
    x = operands[0]
    may_wait = not (x.is_cuda and torch.cuda.is_current_stream_capturing())
    if isinstance(primitive, Reconstruction):
        seed, mask, footprint = operands
        if footprint is not None:
            return primitive.portable(binder, seed, mask, as_numpy(footprint))
    if isinstance(primitive, Search) and may_wait and not x.is_floating_point():
        element = operands[1]
        if element is not None and element.is_floating_point():
            checked_element(as_numpy(element), numpy_type(x.dtype), Convention.TRACED)
    return primitive.portable(binder._replace(may_loop=may_wait), *operands)


def device_for(tensor: Tensor, *others: Tensor | None) -> Device:
    if tensor.is_cpu:
        return Device.CPU
    has_kernel = tensor.is_cuda and tensor.is_floating_point() and _gpu.has_triton(tensor.device)
    has_items = all(other is None or other.numel() for other in (tensor, *others))
    return Device.GPU if has_kernel and has_items else Device.PORTABLE
