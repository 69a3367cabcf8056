"""The soft search as custom ops. Its values and gradients have kernels; PyTorch derives the rest itself.

The operands are the image, the element (any scalar, for a pool) and the temperature. Only they are saved.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..common.checks import check_dtype, check_shape
from ..common.dtypes import check_float_type
from ..engine.frameworks.vmap import Folding, mapped_first
from ..engine.frameworks.windows import check_element, check_outputs, decode, encode
from ..geometry.windows import Window
from . import _devices
from ._library import attach, call, define, is_forward_mode, one_by_one
from ._tensors import empty, memory_order, type_name


def _portable(x: Tensor, element: Tensor, temperature: Tensor, text: str) -> Tensor:
    window = decode(text)
    return _devices.PORTABLE.soft_formula(x, None if window.pooling else element, window, temperature)


def _portable_gradients(*tensors: Tensor, text: str) -> tuple[Tensor, ...]:
    """The operands' gradients, from the operands and then the result's gradient."""
    return torch.func.vjp(partial(_portable, text=text), *tensors[:3])[1](tensors[3])


def _has_kernel(x: Tensor) -> bool:
    return _devices.device_for(x) is not _devices.Portable


def _on_device(x: Tensor, element: Tensor, temperature: Tensor, window: Window) -> Any:
    check_float_type("x", type_name(x), "with a temperature")
    check_dtype("element", type_name(element), type_name(x))
    check_shape("temperature", tuple(temperature.shape), (), "a scalar's")
    if not window.pooling:
        check_element(element.shape, window, x.shape)
    return _devices.device_for(x)(window, x.shape, x)


def _values(x: Tensor, element: Tensor, temperature: Tensor, text: str) -> Tensor:
    window = decode(text)
    device = _on_device(x, element, temperature, window)
    return device.soft_max(x, None if window.pooling else element, temperature)


def _fake_values(x: Tensor, element: Tensor, temperature: Tensor, text: str) -> Tensor:
    return empty(decode(text).output_shape(tuple(x.shape)), x, x.dtype, memory_order(x, decode(text)))


def _gradients(
    x: Tensor, element: Tensor, temperature: Tensor, grad: Tensor, text: str
) -> tuple[Tensor, ...]:
    window = decode(text)
    taps = None if window.pooling else element
    check_outputs(window, x.shape, grad)
    device = _on_device(x, element, temperature, window)
    to_input, sums, total = device.soft_gradients(x, taps, temperature, grad)
    to_element = torch.zeros_like(element) if taps is None else sums.reshape(element.shape).to(element.dtype)
    return to_input, to_element.contiguous(), total.to(temperature.dtype)


def _fake_gradients(
    x: Tensor, element: Tensor, temperature: Tensor, grad: Tensor, text: str
) -> tuple[Tensor, ...]:
    to_input = empty(x.shape, x, x.dtype, memory_order(x, decode(text)))
    return to_input, element.new_empty(element.shape), temperature.new_empty(())


_OPERANDS = "Tensor x, Tensor element, Tensor temperature"
values_op = define(f"soft_max({_OPERANDS}, str window) -> Tensor", _values, _fake_values)
gradients_op = define(
    f"soft_gradients({_OPERANDS}, Tensor grad, str window) -> (Tensor, Tensor, Tensor)",
    _gradients,
    _fake_gradients,
)


class _SavesInputs(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        *tensors, ctx.text = inputs
        ctx.save_for_backward(*tensors)


class _Values(_SavesInputs):
    @staticmethod
    def forward(x: Tensor, element: Tensor, temperature: Tensor, text: str) -> Tensor:
        return values_op(x, element, temperature, text)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:  # type: ignore[override]
        tensors = *ctx.saved_tensors, grad
        if is_forward_mode() or not _has_kernel(tensors[0]):
            return *_portable_gradients(*tensors, text=ctx.text), None
        return *call(gradients_op, _Gradients, *tensors, ctx.text), None


class _Gradients(_SavesInputs):
    @staticmethod
    def forward(x: Tensor, element: Tensor, temperature: Tensor, grad: Tensor, text: str) -> Any:
        return gradients_op(x, element, temperature, grad, text)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        pull_back = torch.func.vjp(partial(_portable_gradients, text=ctx.text), *ctx.saved_tensors)[1]
        return *pull_back(grads), None


def _batched_values(
    info: Any, dims: Sequence[int | None], x: Tensor, element: Tensor, temperature: Tensor, text: str
) -> Any:
    if dims[2] is not None:
        return one_by_one(values_op, info, dims, x, element, temperature, text)
    shape = mapped_first(torch, x, dims[0], 1).shape[1:]
    fold = Folding(torch, info.batch_size, dims, decode(text), shape, dims[1] is not None)
    return fold.unfold(values_op(*fold.operands(x, element), temperature, text)), 0


attach(values_op, _Values, _batched_values)
attach(gradients_op, _Gradients, partial(one_by_one, gradients_op))


def soft_search(x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
    if element is None:
        element = x.new_zeros(())
    elif element.dtype == torch.bool:
        element = torch.where(element, 0, -math.inf).to(x.dtype)
    if is_forward_mode():
        return _portable(x, element, temperature, encode(window))
    return call(values_op, _Values, x, element, temperature, encode(window))
