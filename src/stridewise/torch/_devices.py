"""Runs the primitives on tensors: on our CPU kernels, on our GPU kernels, or in PyTorch's own ops.

A tensor's memory may be channels-first or channels-last whatever its shape, and results keep that.
"""

import contextlib
import importlib.util
import math
import warnings
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..arguments.elements import Convention, checked_element
from ..arguments.temperatures import parse_temperature
from ..common.checks import Shape
from ..common.dtypes import rounded
from ..engine.evaluate import evaluate
from ..engine.frameworks.portable import PortableBackend
from ..engine.numpy.prepared import compute
from ..engine.recipes import recipe_for
from ..geometry.windows import Geometry, Window
from ..kernels import cpu, portable
from ..runtime.caches import cached
from ..runtime.pages import HUGE_PAGE_BYTES
from ._tensors import (
    TORCH,
    as_numpy,
    empty,
    from_numpy,
    memory_order,
    numpy_type,
    torch_threads,
)

PORTABLE = PortableBackend(TORCH)


def winner_type(window: Window) -> torch.dtype:
    return getattr(torch, window.winner_type)


def _permuted(shape: Shape, order: tuple[int, ...] | None) -> Shape:
    return tuple([shape[axis] for axis in order]) if order else shape


@cached
def _resolved(window: Window, shape: Shape, order: tuple[int, ...] | None) -> tuple[Geometry, Shape]:
    """The geometry of a tensor as it lies in memory, and the shape of its result."""
    in_memory = window._replace(channels_first=not window.channels_first) if order else window
    return in_memory.resolve(_permuted(shape, order)), window.output_shape(shape)


class _Device:
    """One call's window, input shape, and the tensor whose device and order in memory the results take."""

    def __init__(self, window: Window, shape: Shape, leader: Tensor) -> None:
        self._window = window
        self._shape = tuple(shape)
        self._leader = leader
        self._order = memory_order(leader, window)

    def _empty(self, shape: Shape, dtype: torch.dtype) -> Tensor:
        return empty(shape, self._leader, dtype, self._order)


class _Kernels(_Device):
    """A device with kernels of ours. They take contiguous arrays, so they see tensors as they lie."""

    def __init__(self, window: Window, shape: Shape, leader: Tensor) -> None:
        super().__init__(window, shape, leader)
        self._geometry, self._output_shape = _resolved(window, self._shape, self._order)

    @property
    def _module(self) -> ModuleType:
        raise NotImplementedError

    def _scope(self) -> contextlib.AbstractContextManager[object]:
        raise NotImplementedError

    def _unwrap(self, tensor: Tensor) -> Tensor | np.ndarray:
        return tensor

    def _element(self, element: Tensor, x: Tensor) -> Tensor | np.ndarray:
        return element.contiguous()

    def _empty_winners(self, shape: Shape) -> Tensor:
        return self._empty(shape, winner_type(self._window))

    def _temperature(self, temperature: Tensor) -> Tensor | float:
        return temperature

    def _image(self, tensor: Tensor) -> Tensor | np.ndarray:
        return self._unwrap((tensor.permute(self._order) if self._order else tensor).contiguous())

    def window_max(
        self, x: Tensor, element: Tensor | None, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]:
        geometry, shape = self._geometry, self._output_shape
        heights = None if element is None else self._element(element, x)
        values = self._empty(shape, x.dtype)
        winners = self._empty_winners(shape) if with_winners else None
        results = self._image(values), None if winners is None else self._image(winners)
        with self._scope():
            self._module.window_max(self._image(x), heights, geometry, *results)
        return values, winners

    def _soft_operands(self, x: Tensor, element: Tensor | None, temperature: Tensor) -> tuple[object, ...]:
        return (
            self._image(x),
            None if element is None else self._element(element, x),
            self._temperature(temperature),
        )

    def soft_max(self, x: Tensor, element: Tensor | None, temperature: Tensor) -> Tensor:
        self._geometry.check_searchable()
        values = self._empty(self._output_shape, x.dtype)
        with self._scope():
            self._module.soft_max(
                *self._soft_operands(x, element, temperature), self._geometry, self._image(values)
            )
        return values

    def soft_gradients(
        self, x: Tensor, element: Tensor | None, temperature: Tensor, grad: Tensor
    ) -> tuple[Tensor, ...]:
        """The gradients for the input, and in float64 for the element and the temperature."""
        to_input = self._empty(self._shape, x.dtype)
        operands = self._soft_operands(x, element, temperature)
        with self._scope():
            sums = self._module.soft_gradients(
                *operands, self._image(grad), self._geometry, self._image(to_input)
            )
        return to_input, *map(torch.as_tensor, sums)

    def _route(
        self, kernel: Callable[..., None], source: Tensor | np.ndarray, winners: Tensor, result: Tensor
    ) -> Tensor:
        with self._scope():
            kernel(source, self._image(winners), self._geometry, self._image(result))
        return result

    def gather(self, source: Tensor, winners: Tensor, from_element: bool) -> Tensor:
        result = self._empty(tuple(winners.shape), source.dtype)
        if from_element:
            return self._route(
                self._module.gather_element, self._unwrap(source.contiguous()), winners, result
            )
        return self._route(self._module.gather_input, self._image(source), winners, result)

    def scatter(self, grad: Tensor, winners: Tensor, element_channels: int | None) -> Tensor:
        if element_channels is None:
            result = self._empty(self._shape, grad.dtype)
            return self._route(self._module.scatter_input, self._image(grad), winners, result)
        with self._scope():
            sums = self._module.scatter_element(
                self._image(grad), self._image(winners), self._geometry, element_channels
            )
        sums = sums.reshape(*self._window.size, element_channels)
        if isinstance(sums, np.ndarray):
            return from_numpy(np.ascontiguousarray(rounded(sums, numpy_type(grad.dtype))))
        return sums


def _checked_heights(element: Tensor, x: Tensor) -> np.ndarray:
    return checked_element(as_numpy(element), numpy_type(x.dtype), Convention.TRACED)


class Cpu(_Kernels):
    _module = cpu

    def _scope(self) -> contextlib.AbstractContextManager[object]:
        return torch_threads()

    def _unwrap(self, tensor: Tensor) -> np.ndarray:
        return as_numpy(tensor)

    def _element(self, element: Tensor, x: Tensor) -> np.ndarray:
        return _checked_heights(element, x)

    def _temperature(self, temperature: Tensor) -> float:
        return parse_temperature(temperature.item())

    def _from_our_allocator(self, shape: Shape, dtype: np.dtype) -> Tensor:
        """An empty tensor in memory that is reused, or else in huge pages. It cannot be resized."""
        array = cpu.allocate(_permuted(shape, self._order), dtype)
        return from_numpy(array.transpose(np.argsort(self._order)) if self._order else array)

    def _empty(self, shape: Shape, dtype: torch.dtype) -> Tensor:
        if math.prod(shape) * dtype.itemsize < HUGE_PAGE_BYTES:
            return empty(shape, self._leader, dtype, self._order)
        return self._from_our_allocator(shape, numpy_type(dtype))

    def _empty_winners(self, shape: Shape) -> Tensor:
        if not cpu.is_reused(math.prod(shape)):
            return super()._empty_winners(shape)
        return self._from_our_allocator(shape, np.dtype(self._window.winner_type))

    def composite(self, name: str, x: Tensor, element: Tensor | None) -> Tensor:
        recipe = recipe_for(name, self._geometry.window)
        result = self._empty(self._shape, x.dtype)
        heights = None if element is None else self._element(element, x)
        image, out = (cast(np.ndarray, self._image(tensor)) for tensor in (x, result))
        with self._scope():
            compute(recipe, image, heights, out)
        return result


class Gpu(_Kernels):
    @property
    def _module(self) -> ModuleType:
        return gpu_kernels()

    def _scope(self) -> contextlib.AbstractContextManager[object]:
        device = self._leader.device
        is_current = device.type != "cuda" or device.index == torch.cuda.current_device()
        return contextlib.nullcontext() if is_current else torch.cuda.device(device)

    def gather(self, source: Tensor, winners: Tensor, from_element: bool) -> Tensor:
        if self._window.mixing:  # only forward mode and second derivatives need it
            return Portable(self._window, self._shape, self._leader).gather(source, winners, from_element)
        return super().gather(source, winners, from_element)


class Portable(_Device):
    def _laid_out(self, result: Tensor, dtype: torch.dtype) -> Tensor:
        return self._empty(result.shape, dtype).copy_(result)

    @staticmethod
    def _check_whole(x: Tensor, element: Tensor | None) -> None:
        """Refuse fractional heights on integers. This waits for the device, which a CUDA graph cannot."""
        if element is not None and element.is_floating_point() and not x.is_floating_point():  # noqa: SIM102
            if not (x.is_cuda and torch.cuda.is_current_stream_capturing()):
                _checked_heights(element, x)

    def window_max(
        self, x: Tensor, element: Tensor | None, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]:
        self._check_whole(x, element)
        operands = x, element, self._window, numpy_type(x.dtype)
        if not with_winners:
            return self._laid_out(PORTABLE.search(*operands), x.dtype), None
        values, winners = PORTABLE.search_with_winners(*operands)
        return self._laid_out(values, x.dtype), self._laid_out(winners, winner_type(self._window))

    def soft_max(self, x: Tensor, element: Tensor | None, temperature: Tensor) -> Tensor:
        return self._laid_out(PORTABLE.soft_search(x, element, self._window, temperature), x.dtype)

    def gather(self, source: Tensor, winners: Tensor, from_element: bool) -> Tensor:
        geometry = self._window.resolve(self._shape)
        return self._laid_out(portable.gather(TORCH, source, winners, geometry, from_element), source.dtype)

    def scatter(self, grad: Tensor, winners: Tensor, element_channels: int | None) -> Tensor:
        sums = portable.scatter(TORCH, grad, winners, self._window.resolve(self._shape), element_channels)
        return self._laid_out(sums, grad.dtype) if element_channels is None else sums.clone()

    def composite(self, name: str, x: Tensor, element: Tensor | None) -> Tensor:
        self._check_whole(x, element)
        return self._laid_out(evaluate(PORTABLE, recipe_for(name, self._window), x, element), x.dtype)


@cache
def gpu_kernels() -> ModuleType:
    return importlib.import_module("stridewise.kernels.gpu")


@cache
def _runs_gpu_kernels(device: torch.device) -> bool:
    """Whether Triton serves a device.

    ROCm calls its cards CUDA too, and Triton supports none older than Ampere.
    """
    is_supported = torch.version.hip is None and torch.cuda.get_device_capability(device) >= (8, 0)
    if not is_supported or importlib.util.find_spec("triton") is None:
        return False
    try:
        importlib.import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:  # it builds its driver here, with a C compiler that may be missing
        warnings.warn(f"Triton cannot start, so PyTorch's slower ops serve {device}: {error}", stacklevel=2)
        return False
    return True


def device_for(tensor: Tensor, *others: Tensor) -> type[Cpu | Gpu | Portable]:
    if tensor.is_cpu:
        return Cpu
    has_kernel = tensor.is_cuda and tensor.is_floating_point() and _runs_gpu_kernels(tensor.device)
    return Gpu if has_kernel and all(other.numel() for other in (tensor, *others)) else Portable
