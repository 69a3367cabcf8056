"""The engine's backend for tensors: our custom ops, or PyTorch's own for exporting."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..dtypes import FLOATS
from ..engine.evaluate import evaluate, evaluate_with_places
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.recipes import Recipe, recipe_for
from ..engine.soft import softened
from ..exporting import uses_framework_ops
from ..geometry.windows import Window
from . import _primitives
from ._library import is_exporting_onnx
from ._soft import soft_search
from ._tensors import TORCH, shape_of
from ._windows import encode

# Values; or, with `return_indices`, values and indices. Callers know which they asked for.
Result = Any


class _CustomOps(PortableBackend):
    def fused(self, recipe: Recipe, x: Tensor, element: Tensor | None, dtype: np.dtype) -> Tensor | None:
        if len(recipe.steps) == 1 or dtype in FLOATS or element is None:
            return None
        text = encode(recipe.steps[0]._replace(minimum=False))
        return _primitives.integer_composite(x, element.detach(), text, recipe.name)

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


class _Onnx(PortableBackend):
    """ONNX takes no gradients, and so the fewest ops. It has one for a pool."""

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        if not (window.pooling and window.propagate_nan and dtype in FLOATS):
            return super().search(x, element, window, dtype)
        is_uniform = window.padding != "SAME" or max(window.strides) == 1  # whatever the input's sizes
        if is_uniform:
            pairs = [
                window.reach(i) if window.padding == "SAME" else window.given_padding(i)
                for i in range(window.rank)
            ]
        else:
            pairs = [
                (axis.before, TORCH.maximum(axis.after, 0))
                for axis in window.layout(x.shape, TORCH.maximum).axes
            ]
        image, padding = x if window.channels_first else x.movedim(-1, 1), [before for before, _ in pairs]
        if not (is_uniform and all(a == b <= taps // 2 for (a, b), taps in zip(pairs, window.size))):
            amounts = [amount for pair in pairs[::-1] for amount in pair]
            image, padding = torch.nn.functional.pad(image, amounts, value=-math.inf), [0] * window.rank
        result = own_pool(image, window.rank, window.size, window.strides, padding, window.rates)
        return result if window.channels_first else result.movedim(1, -1)


_CUSTOM_OPS, _FRAMEWORK_OPS, _ONNX = _CustomOps(TORCH), FrameworkOps(TORCH), _Onnx(TORCH)


def backend() -> PortableBackend:
    return _ONNX if is_exporting_onnx() else _FRAMEWORK_OPS if uses_framework_ops() else _CUSTOM_OPS


def run(
    name: str,
    window: Window,
    x: Tensor,
    element: Tensor | None,
    temperature: Tensor | None = None,
    return_indices: bool = False,
) -> Result:
    if window.padding != "SAME":  # refuses now, and not inside an op, whose errors a tracer would wrap
        window.output_shape(shape_of(x))
    if return_indices:
        return evaluate_with_places(backend(), recipe_for(name, window), x, element)
    return evaluate(softened(backend(), temperature), recipe_for(name, window), x, element)
