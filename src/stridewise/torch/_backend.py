"""The engine's backend for tensors: our custom ops, or PyTorch's own for exporting."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.frameworks.windows import encode
from ..engine.recipes import Recipe
from ..geometry.windows import MIRRORED, Window
from ..runtime.exporting import uses_framework_ops
from . import _primitives
from ._library import is_differentiated, is_exporting_onnx, is_recorded, run
from ._soft import soft_search
from ._tensors import TORCH

_FEW_TAPS = 27  # a larger box is pooled one axis at a time


class _CustomOps(PortableBackend):
    def at_once(self, recipe: Recipe, x: Tensor, element: Tensor | None, dtype: np.dtype) -> Tensor | None:
        if len(recipe.steps) == 1:
            return None
        if dtype in FLOATS and (not x.is_cpu or is_recorded() or is_differentiated(x, element)):
            return None
        text = encode(recipe.steps[0]._replace(minimum=False))
        heights = None if element is None else element.detach()
        return run(_primitives.composite_op, x.detach(), heights, text, recipe.name)

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        return _primitives.search(x, element, window)[0]

    def search_with_places(self, x: Tensor, element: Tensor | None, window: Window) -> tuple[Tensor, Tensor]:
        if torch.jit.is_tracing():  # it cannot record an op that takes sizes
            return _FRAMEWORK_OPS.search_with_places(x, element, window)
        values, winners = _primitives.search(x, element, window, with_winners=True)
        places = _primitives.places_op(winners, encode(window), x.shape)
        return values, places.masked_fill(winners + 1 == 0, -1)  # all bits set is "none"

    def soft_search(self, x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
        return soft_search(x, element, window, temperature)


def own_pool(x: Tensor, rank: int, *options: object, **more: object) -> Any:
    return getattr(torch.nn.functional, f"max_pool{rank}d")(x, *options, **more)


def _onnx_padding(window: Window, x: Tensor) -> tuple[list[tuple[int, int]], bool]:
    """The amounts for each spatial axis, and whether they hold whatever the input's sizes are."""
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
    if not (is_fixed and all(a == b <= taps // 2 for (a, b), taps in zip(pairs, window.size))):
        image = TORCH.pad(image, pairs, -math.inf)
        padding = [0] * window.rank
    if window.rank == 1 or math.prod(window.size) <= _FEW_TAPS:
        return own_pool(image, window.rank, window.size, window.strides, padding, window.rates)
    for index in range(window.rank):
        settings = zip((window.size, window.strides, padding, window.rates), (1, 1, 0, 1))
        options = [
            [own[axis] if axis == index else idle for axis in range(window.rank)] for own, idle in settings
        ]
        image = own_pool(image, window.rank, *options)
    return image


class _Onnx(PortableBackend):
    """ONNX takes no gradients and has its own rules for NaN and infinities, so it gets the fewest ops."""

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        if not (window.pooling and window.propagate_nan and dtype in FLOATS):
            return super().search(x, element, window, dtype)
        image = x if window.channels_first else x.movedim(-1, 1)
        first = window._replace(channels_first=True)
        result = -_onnx_pool(-image, first) if window.minimum else _onnx_pool(image, first)
        return result if window.channels_first else result.movedim(1, -1)


_CUSTOM_OPS = _CustomOps(TORCH)
_FRAMEWORK_OPS = FrameworkOps(TORCH)
_ONNX = _Onnx(TORCH._replace(either=lambda test, quick, general: quick()))


def backend() -> PortableBackend:
    if is_exporting_onnx():
        return _ONNX
    return _FRAMEWORK_OPS if uses_framework_ops() else _CUSTOM_OPS
