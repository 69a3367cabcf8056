"""The engine's backends for JAX: our primitives, or JAX's own ops for exporting."""

from functools import partial

import jax
import numpy as np
from jax import Array

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.primitives.scatter_gather import WinnerIndices
from ..engine.primitives.searches import WindowMax, composite_for
from ..engine.recipes import Recipe
from ..geometry.windows import Window
from ..runtime.exporting import add_trace_context, uses_framework_ops
from ._binder import BINDER, Static, bind
from ._framework import JAX
from ._soft import soft_search

add_trace_context(partial(jax.make_user_context(default_value=False), True))


class _Primitives(PortableBackend):
    def fused(
        self, recipe: Recipe, x: Array, element: Array | np.ndarray | None, dtype: np.dtype
    ) -> Array | None:
        if dtype in FLOATS and len(recipe.steps) == 1:
            return None
        heights = element.view(Static) if isinstance(element, np.ndarray) else element
        return bind(composite_for(recipe), x, heights)[0]

    def search(self, x: Array, element: Array | None, window: Window, dtype: np.dtype) -> Array:
        return bind(WindowMax(window, False), x, element)[0]

    def search_with_indices(self, x: Array, element: Array | None, window: Window) -> tuple[Array, Array]:
        if x.dtype not in FLOATS:
            return _FRAMEWORK_OPS.search_with_indices(x, element, window)
        values, winners = bind(WindowMax(window, True), x, element)
        return values, WinnerIndices(window, x.shape).portable(BINDER, winners)[0]  # which XLA fuses

    def soft_search(self, x: Array, element: Array | None, window: Window, temperature: Array) -> Array:
        return soft_search(x, element, window, temperature)


_PRIMITIVES = _Primitives(JAX)
_FRAMEWORK_OPS = FrameworkOps(JAX)


def backend() -> PortableBackend:
    return _FRAMEWORK_OPS if uses_framework_ops() else _PRIMITIVES
