"""The engine's backend for tensors: our custom ops, or PyTorch's own for exporting."""

import numpy as np
from torch import Tensor

from ..dtypes import FLOATS
from ..engine.evaluate import evaluate
from ..engine.portable import FrameworkOps, PortableBackend, geometry_of
from ..engine.recipes import Recipe, recipe_for
from ..exporting import uses_framework_ops
from ..geometry.windows import Window
from ..kernels import portable
from . import _primitives
from ._devices import PORTABLE
from ._library import is_exporting_onnx, takes_own_ops
from ._tensors import TORCH, shape_of


class _CustomOps(PortableBackend):
    def fused(self, recipe: Recipe, x: Tensor, element: Tensor | None, dtype: np.dtype) -> Tensor | None:
        if len(recipe.steps) == 1 or dtype in FLOATS or element is None:
            return None
        text = _primitives.encode(recipe.steps[0]._replace(minimum=False))
        return _primitives.integer_composite(x, element.detach(), text, recipe.name)

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        return _primitives.search(x, element, window)[0]


_CUSTOM_OPS, _FRAMEWORK_OPS = _CustomOps(TORCH), FrameworkOps(TORCH)


def _backend() -> PortableBackend:
    """ONNX takes no gradients, and so the fewest ops."""
    return PORTABLE if is_exporting_onnx() else _FRAMEWORK_OPS if uses_framework_ops() else _CUSTOM_OPS


def _check_fits(window: Window, x: Tensor) -> None:
    """Now, and not inside an op, whose errors a tracer would wrap in its own."""
    if window.padding != "SAME":
        window.output_shape(shape_of(x))


def run(name: str, window: Window, x: Tensor, element: Tensor | None) -> Tensor:
    _check_fits(window, x)
    return evaluate(_backend(), recipe_for(name, window), x, element)


def pool_with_places(window: Window, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each window's maximum, and its flat position among the spatial axes."""
    _check_fits(window, x)
    if takes_own_ops():
        values, winners = PORTABLE.search_with_winners(x, None, window, PORTABLE.type_of(x))
        return values, portable.input_places(TORCH, winners, geometry_of(window, x.shape))[0]
    values, winners = _primitives.search(x, None, window, with_winners=True)
    return values, _primitives.places_op(winners, _primitives.encode(window), shape_of(x))
