"""The engine's backend for tensors: our custom ops, or PyTorch's own for exporting."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.primitives.scatter_gather import WinnerIndices
from ..engine.primitives.searches import WindowMax, composite_for
from ..engine.primitives.soft import SoftMax
from ..engine.recipes import Recipe
from ..geometry.windows import MIRRORED, Window
from ..runtime.exporting import uses_framework_ops
from ._binder import bind, run
from ._modes import is_differentiated, is_exporting_onnx, is_recorded
from ._tensors import TORCH

_FEW_TAPS = 27  # a larger box is pooled one axis at a time


def _search(primitive: WindowMax, x: Tensor, element: Tensor | None) -> Sequence[Tensor]:
    if x.is_floating_point():
        return bind(primitive, x, element)
    return run(primitive, x, None if element is None else element.detach())


class _CustomOps(PortableBackend):
    def fused(self, recipe: Recipe, x: Tensor, element: Tensor | None, dtype: np.dtype) -> Tensor | None:
        if len(recipe.steps) == 1:
            return None
        if dtype in FLOATS and (not x.is_cpu or is_recorded() or is_differentiated(x, element)):
            return None
        heights = None if element is None else element.detach()
        return run(composite_for(recipe), x.detach(), heights)[0]

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        return _search(WindowMax(window, False), x, element)[0]

    def search_with_indices(self, x: Tensor, element: Tensor | None, window: Window) -> tuple[Tensor, Tensor]:
        if torch.jit.is_tracing():  # it cannot record an op that takes sizes
            return _FRAMEWORK_OPS.search_with_indices(x, element, window)
        values, winners = _search(WindowMax(window, True), x, element)
        return values, run(WinnerIndices(window, tuple(x.shape)), winners)[0]

    def soft_search(self, x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
        if element is None:
            element = x.new_zeros(())
        elif element.dtype == torch.bool:
            element = torch.where(element, 0, -math.inf).to(x.dtype)
        return bind(SoftMax(window), x, element, temperature)[0]


def native_pool(x: Tensor, rank: int, *options: object, **more: object) -> Any:
    return getattr(torch.nn.functional, f"max_pool{rank}d")(x, *options, **more)


def _onnx_padding(window: Window, x: Tensor) -> tuple[list[tuple[int, int]], bool]:
    """The padding of each spatial axis, and whether it is the same for inputs of any size."""
    axes = range(window.rank)
    if window.padding not in ("SAME", MIRRORED):
        return [window.given_padding(index) for index in axes], True
    if max(window.strides) == 1:
        return [window.reach(index) for index in axes], True
    geometry = window.layout(x.shape, TORCH.maximum)
    return [(axis.before, TORCH.maximum(axis.after, 0)) for axis in geometry.axes], False


def _onnx_pool(image: Tensor, window: Window) -> Tensor:
    """The maximum of a box, of a channels-first image."""
    pairs, is_fixed = _onnx_padding(window, image)
    padding = [before for before, _ in pairs]
    pool_can_pad = is_fixed and all(
        before == after and before <= taps // 2
        for (before, after), taps in zip(pairs, window.size, strict=True)
    )
    if not pool_can_pad:
        image = TORCH.pad(image, pairs, -math.inf)
        padding = [0] * window.rank
    if window.rank == 1 or math.prod(window.size) <= _FEW_TAPS:
        return native_pool(image, window.rank, window.size, window.strides, padding, window.rates)
    for index in range(window.rank):
        settings = zip((window.size, window.strides, padding, window.rates), (1, 1, 0, 1), strict=True)
        options = [
            [given[axis] if axis == index else neutral for axis in range(window.rank)]
            for given, neutral in settings
        ]
        image = native_pool(image, window.rank, *options)
    return image


class _Onnx(PortableBackend):
    """ONNX takes no gradients and has its own rules for NaN and infinities, so it gets the fewest ops."""

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        if not (window.pooling and window.propagate_nan and dtype in FLOATS):
            return super().search(x, element, window, dtype)
        image = x if window.channels_first else x.movedim(-1, 1)
        pool = window._replace(channels_first=True)
        result = -_onnx_pool(-image, pool) if window.minimum else _onnx_pool(image, pool)
        return result if window.channels_first else result.movedim(1, -1)


_CUSTOM_OPS = _CustomOps(TORCH)
_FRAMEWORK_OPS = FrameworkOps(TORCH)
_ONNX = _Onnx(TORCH._replace(either=lambda test, quick, general: quick()))


def backend() -> PortableBackend:
    if is_exporting_onnx():
        return _ONNX
    return _FRAMEWORK_OPS if uses_framework_ops() else _CUSTOM_OPS
