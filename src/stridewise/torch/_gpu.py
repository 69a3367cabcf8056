"""The primitives that have Triton kernels. Each function fills the results; all tensors are contiguous."""

import contextlib
import importlib.util
import warnings
from collections.abc import Callable
from functools import cache
from types import ModuleType

import torch
from torch import Tensor

from ..engine.primitives.base import Primitive, Tensors
from ..engine.primitives.distances import Distances
from ..engine.primitives.scatter_gather import Gather, Scatter
from ..engine.primitives.searches import WindowMax
from ..engine.primitives.soft import SoftGradients, SoftMax
from ..runtime.lazy import import_late


@cache
def _kernels() -> ModuleType:
    return import_late("stridewise.kernels.gpu")


@cache
def has_triton(device: torch.device) -> bool:
    """Whether Triton serves a device.

    ROCm calls its cards CUDA too, and Triton supports none older than Ampere.
    """
    is_supported = torch.version.hip is None and torch.cuda.get_device_capability(device) >= (8, 0)
    if not is_supported or importlib.util.find_spec("triton") is None:
        return False
    try:
        import_late("triton").runtime.driver.active.get_current_target()
    except Exception as error:  # it builds its driver here, with a C compiler that may be missing
        warnings.warn(f"Triton cannot start, so PyTorch's slower ops serve {device}: {error}", stacklevel=2)
        return False
    return True


def on_device_of(tensor: Tensor) -> contextlib.AbstractContextManager[object]:
    is_current = not tensor.is_cuda or tensor.device.index == torch.cuda.current_device()
    return contextlib.nullcontext() if is_current else torch.cuda.device(tensor.device)


def _window_max(primitive: WindowMax, results: Tensors, x: Tensor, element: Tensor | None) -> None:
    _kernels().window_max(x, primitive.taps(element), primitive.window.resolve(x.shape), *results)


def _scatter(primitive: Scatter, results: Tensors, grad: Tensor, winners: Tensor) -> None:
    geometry = primitive.window.resolve(primitive.input_shape)
    if primitive.to_element:
        sums = _kernels().scatter_element(grad, winners, geometry, primitive.element_channels)
        results[0].set_(sums.reshape(primitive.result_shape))  # a copy would be one more launch
    else:
        _kernels().scatter_input(grad, winners, geometry, results[0])


def _gather(primitive: Gather, results: Tensors, source: Tensor, winners: Tensor) -> None:
    kernel = _kernels().gather_element if primitive.from_element else _kernels().gather_input
    kernel(source, winners, primitive.window.resolve(primitive.input_shape), results[0])


def _soft_max(primitive: SoftMax, results: Tensors, x: Tensor, element: Tensor, temperature: Tensor) -> None:
    _kernels().soft_max(
        x, primitive.taps(element), temperature, primitive.window.resolve(x.shape), results[0]
    )


def _soft_gradients(primitive: SoftGradients, results: Tensors, *operands: Tensor) -> None:
    x, element, temperature, grad = operands
    to_input, to_element, to_temperature = results
    geometry = primitive.window.resolve(x.shape)
    sums, total = _kernels().soft_gradients(x, primitive.taps(element), temperature, grad, geometry, to_input)
    to_temperature.copy_(total)
    if primitive.window.pooling:
        to_element.zero_()
    else:
        to_element.copy_(sums.reshape(element.shape))


def _distances(primitive: Distances, results: Tensors, mask: Tensor, spacing: Tensor) -> None:
    _kernels().distances(mask != 0, spacing.double(), primitive.channels_first, primitive.signed, results[0])


_KERNELS: dict[type[Primitive], Callable[..., None]] = {
    WindowMax: _window_max,
    Scatter: _scatter,
    Gather: _gather,
    SoftMax: _soft_max,
    SoftGradients: _soft_gradients,
    Distances: _distances,
}


def kernel_for(primitive: Primitive) -> Callable[..., None] | None:
    if isinstance(primitive, Gather) and primitive.window.mixing:
        return None  # only forward mode and second derivatives need it
    return _KERNELS.get(type(primitive))
