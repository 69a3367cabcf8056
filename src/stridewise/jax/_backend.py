"""The engine's backends for JAX: our primitives, or JAX's own ops for exporting."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.recipes import Recipe
from ..geometry.windows import Window
from ..kernels import portable
from ..runtime.exporting import uses_framework_ops
from ._framework import JAX
from ._primitives import HostHeights, Steps, search, whole
from ._soft import soft_search


class _Primitives(Steps):
    def at_once(
        self, recipe: Recipe, x: Array, element: Array | HostHeights | None, dtype: np.dtype
    ) -> Array | None:
        return None if dtype in FLOATS and len(recipe.steps) == 1 else whole(recipe, x, element)

    def search_with_places(self, x: Array, element: Array | None, window: Window) -> tuple[Array, Array]:
        if x.dtype not in FLOATS:
            return _FRAMEWORK_OPS.search_with_places(x, element, window)
        values, winners = search(x, element, window, with_winners=True)
        places, found = portable.input_places(JAX, winners, self.geometry(window, x))
        return values, jnp.where(found, places, -1)

    def soft_search(self, x: Array, element: Array | None, window: Window, temperature: Array) -> Array:
        return soft_search(x, element, window, temperature)


_PRIMITIVES = _Primitives(JAX)
_FRAMEWORK_OPS = FrameworkOps(JAX)


def backend() -> PortableBackend:
    return _FRAMEWORK_OPS if uses_framework_ops() else _PRIMITIVES
