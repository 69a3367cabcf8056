"""Runs the primitives on tensors: on our CPU kernels, on our GPU kernels, or in PyTorch's own ops.

Tensors here are channels-first in shape. Their memory may be channels-last, and results keep that.
"""

import contextlib
import importlib.util
import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..dtypes import BFLOAT16, narrow
from ..geometry.windows import Geometry, Window
from ..kernels import cpu, portable
from ..kernels.cpu import threads
from ..ops.arrays import allocate, element_for

_HUGE_PAGE_BYTES = 2**22
WINNER_TYPES = {"uint8": torch.uint8, "int16": torch.int16, "int32": torch.int32}


def _limits(x: Tensor) -> tuple[Any, Any]:
    if x.is_floating_point():
        return -math.inf, math.inf
    return (0, 1) if x.dtype == torch.bool else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)


def _where(condition: Tensor, a: Any, b: Tensor) -> Tensor:
    if isinstance(a, Tensor) and a.dtype == torch.bool:  # ONNX Runtime cannot select among bools
        return (condition & a) | (~condition & b)
    return torch.where(condition, a, b)


TORCH = portable.Framework(
    where=_where,
    cast=lambda x, dtype: x.to(dtype),
    pad=lambda x, pairs: torch.nn.functional.pad(x, [amount for pair in pairs[::-1] for amount in pair]),
    arange=lambda count, like: torch.arange(count, device=like.device),
    full=lambda shape, value, like: like.new_full(shape, value),
    limits=_limits,
    widen=lambda x: x.to(torch.promote_types(x.dtype, torch.float32)),
    maximum=torch.sym_max,
)


def as_numpy(tensor: Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def from_numpy(array: np.ndarray) -> Tensor:
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).detach()
    return torch.from_numpy(array)


def torch_threads() -> contextlib.AbstractContextManager[None]:
    return threads.limited_to(torch.get_num_threads())


def is_channels_last(x: Tensor) -> bool:
    return not x.is_contiguous() and x.stride(1) == 1 and x.shape[1] > 1


def empty(shape: tuple[Any, ...], like: Tensor, dtype: torch.dtype, channels_last: bool) -> Tensor:
    if not channels_last:
        return like.new_empty(shape, dtype=dtype)
    return torch.empty_permuted(shape, [0, *range(2, len(shape)), 1], dtype=dtype, device=like.device)


def geometry_of(window: Window, shape: Any) -> Geometry:
    shape = tuple(shape)
    return window.resolve(shape) if all(type(size) is int for size in shape) else window.layout(shape)


class _Kernels:
    """One call's tensors, as a kernel module wants them: contiguous in the layout of `leader`."""

    def __init__(self, window: Window, shape: Any, leader: Tensor) -> None:
        self._leader, self._last = leader, is_channels_last(leader)
        self._shape = tuple(shape)
        if self._last:
            window, shape = window._replace(channels_first=False), (shape[0], *shape[2:], shape[1])
        self._geometry = window.resolve(tuple(shape))

    module: Any

    def _scope(self) -> contextlib.AbstractContextManager[Any]:
        raise NotImplementedError

    def _unwrap(self, tensor: Tensor) -> Any:
        return tensor

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return empty(shape, self._leader, dtype, self._last)

    def _element(self, element: Tensor, x: Any) -> Any:
        return self._unwrap(element.contiguous())

    def _image(self, tensor: Tensor) -> Any:
        return self._unwrap((tensor.movedim(1, -1) if self._last else tensor).contiguous())

    def window_max(
        self, x: Tensor, element: Tensor | None, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]:
        geometry, image = self._geometry, self._image(x)
        shape = (geometry.batch, geometry.channels, *[axis.out for axis in geometry.axes])
        heights = None if element is None else self._element(element, image)
        values = self._empty(shape, x.dtype)
        winners = self._empty(shape, WINNER_TYPES[geometry.window.winner_type]) if with_winners else None
        with self._scope():
            self.module.window_max(
                image,
                heights,
                geometry,
                self._image(values),
                None if winners is None else self._image(winners),
            )
        return values, winners

    def _route(
        self, kernel: Callable[..., None], source: Any, winners: Tensor, shape: Any, dtype: torch.dtype
    ) -> Tensor:
        result = self._empty(tuple(shape), dtype)
        with self._scope():
            kernel(source, self._image(winners), self._geometry, self._image(result))
        return result

    def gather(self, source: Tensor, winners: Tensor, from_element: bool) -> Tensor:
        if from_element:
            return self._route(
                self.module.gather_element,
                self._unwrap(source.contiguous()),
                winners,
                winners.shape,
                source.dtype,
            )
        return self._route(
            self.module.gather_input, self._image(source), winners, winners.shape, source.dtype
        )

    def scatter(self, grad: Tensor, winners: Tensor, element_channels: int | None) -> Any:
        if element_channels is None:
            return self._route(self.module.scatter_input, self._image(grad), winners, self._shape, grad.dtype)
        with self._scope():
            sums = self.module.scatter_element(
                self._image(grad), self._image(winners), self._geometry, element_channels
            )
        return sums.reshape(*self._geometry.window.size, element_channels)


class Cpu(_Kernels):
    module = cpu

    def _scope(self) -> contextlib.AbstractContextManager[Any]:
        return torch_threads()

    def _unwrap(self, tensor: Tensor) -> np.ndarray:
        return as_numpy(tensor)

    def _element(self, element: Tensor, x: np.ndarray) -> np.ndarray:
        return element_for(x.dtype, as_numpy(element))

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        if math.prod(shape) * dtype.itemsize < _HUGE_PAGE_BYTES:
            return super()._empty(shape, dtype)
        # NumPy asks for huge pages, which are five times as fast to fill for the first time.
        numpy_type = as_numpy(torch.empty(0, dtype=dtype, device="cpu")).dtype
        if self._last:
            return from_numpy(np.moveaxis(allocate((shape[0], *shape[2:], shape[1]), numpy_type), -1, 1))
        return from_numpy(allocate(shape, numpy_type))

    def scatter(self, grad: Tensor, winners: Tensor, element_channels: int | None) -> Tensor:
        result = super().scatter(grad, winners, element_channels)
        if element_channels is None:
            return result
        return from_numpy(np.ascontiguousarray(narrow(result, as_numpy(grad).dtype)))


class Gpu(_Kernels):
    @property
    def module(self) -> Any:  # type: ignore[override]
        return _gpu_kernels()

    def _scope(self) -> contextlib.AbstractContextManager[Any]:
        device = self._leader.device
        is_current = device.type != "cuda" or device.index == torch.cuda.current_device()
        return contextlib.nullcontext() if is_current else torch.cuda.device(device)


class Portable:
    def __init__(self, window: Window, shape: Any, leader: Tensor) -> None:
        self._geometry, self._last = geometry_of(window, shape), is_channels_last(leader)

    def _laid_out(self, result: Tensor, dtype: torch.dtype) -> Tensor:
        return empty(result.shape, result, dtype, self._last).copy_(result)

    def window_max(
        self, x: Tensor, element: Tensor | None, with_winners: bool
    ) -> tuple[Tensor, Tensor | None]:
        if x.dtype in (torch.uint16, torch.uint32):  # PyTorch can hardly compute with these
            values, winners = portable.window_max(TORCH, x.long(), element, self._geometry)
            values = values.clamp(*_limits(x))
        else:
            values, winners = portable.window_max(TORCH, x, element, self._geometry)
        winner_type = WINNER_TYPES[self._geometry.window.winner_type]
        return self._laid_out(values, x.dtype), self._laid_out(winners, winner_type) if with_winners else None

    def gather(self, source: Tensor, winners: Tensor, from_element: bool) -> Tensor:
        return self._laid_out(
            portable.gather(TORCH, source, winners, self._geometry, from_element), source.dtype
        )

    def scatter(self, grad: Tensor, winners: Tensor, element_channels: int | None) -> Tensor:
        geometry, to_input = self._geometry, element_channels is None
        shape: Any = geometry.input_shape if to_input else (*geometry.window.size, element_channels)
        terms = TORCH.widen(grad) if to_input or grad.device.type == "mps" else grad.double()
        sums = terms.new_zeros(math.prod(shape))
        if sums.numel():
            places, found = portable.flat_places(TORCH, winners, geometry, element_channels)
            sign = -1 if geometry.window.minimum and not to_input else 1
            sums.index_add_(0, places.flatten(), torch.where(found, terms, 0).flatten(), alpha=sign)
        return (
            self._laid_out(sums.view(shape), grad.dtype)
            if to_input
            else sums.view(shape).to(grad.dtype, copy=True)
        )


@cache
def _gpu_kernels() -> Any:
    return importlib.import_module("stridewise.kernels.gpu")


@cache
def _runs_gpu_kernels(device: torch.device) -> bool:
    """ROCm calls its cards CUDA too, and Triton cannot compile for those older than Volta."""
    is_supported = torch.version.hip is None and torch.cuda.get_device_capability(device) >= (7, 0)
    if not is_supported or importlib.util.find_spec("triton") is None:
        return False
    try:
        importlib.import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:  # it builds its driver here, with a C compiler that may be missing
        warnings.warn(f"Triton cannot start, so PyTorch's slower ops serve {device}: {error}", stacklevel=2)
        return False
    return True


def backend_for(tensor: Tensor, *others: Tensor) -> type[Cpu | Gpu | Portable]:
    if tensor.is_cpu:
        return Cpu
    has_kernel = tensor.is_cuda and tensor.is_floating_point() and _runs_gpu_kernels(tensor.device)
    return Gpu if has_kernel and all(other.numel() for other in (tensor, *others)) else Portable
