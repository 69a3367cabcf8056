"""The engine's backend for JAX: our primitives, or JAX's own ops for exporting."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..dtypes import FLOATS
from ..engine.evaluate import evaluate, evaluate_with_places
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.recipes import Recipe, recipe_for
from ..engine.soft import softened
from ..exporting import uses_framework_ops
from ..geometry.windows import Window
from ..kernels import portable
from ._framework import JAX
from ._primitives import HostHeights, on_integers, search
from ._sharding import by_images, by_shards
from ._soft import soft_search

# Values; or, with `return_indices`, values and indices. Callers know which they asked for.
Result = Any


class _Primitives(PortableBackend):
    def fused(
        self, recipe: Recipe, x: Array, element: Array | HostHeights | None, dtype: np.dtype
    ) -> Array | None:
        return None if dtype in FLOATS else on_integers(recipe, x, element)

    def search(self, x: Array, element: Array | HostHeights | None, window: Window, dtype: np.dtype) -> Array:
        assert not isinstance(element, HostHeights)  # those are for integers, which are fused
        return search(x, element, window)[0]

    def search_with_places(self, x: Array, element: Array | None, window: Window) -> tuple[Array, Array]:
        if x.dtype not in FLOATS:
            return _FRAMEWORK_OPS.search_with_places(x, element, window)
        values, winners = search(x, element, window, with_winners=True)
        places, found = portable.input_places(JAX, winners, self.geometry(window, x))
        return values, jnp.where(found, places, -1)

    def soft_search(self, x: Array, element: Array | None, window: Window, temperature: Array) -> Array:
        return soft_search(x, element, window, temperature)


_PRIMITIVES, _FRAMEWORK_OPS = _Primitives(JAX), FrameworkOps(JAX)


def backend() -> PortableBackend:
    return _FRAMEWORK_OPS if uses_framework_ops() else _PRIMITIVES


def run(
    name: str,
    window: Window,
    x: Array,
    element: Array | HostHeights | None,
    temperature: Array | None = None,
    return_indices: bool = False,
) -> Result:
    recipe, is_portable = recipe_for(name, window), uses_framework_ops()
    taps: Any = (
        element.array() if isinstance(element, HostHeights) and (is_portable or return_indices) else element
    )
    given = {
        key: own for key, own in {"taps": taps, "temperature": temperature}.items() if isinstance(own, Array)
    }

    def compute(x: Array, taps: Any = taps, temperature: Array | None = None) -> Result:
        if return_indices:
            return evaluate_with_places(backend(), recipe, x, taps)
        return evaluate(softened(backend(), temperature), recipe, x, taps)

    def on_shard(x: Array, *shared: Array) -> Result:
        function: Any = partial(compute, **dict(zip(given, shared)))
        return by_images(function, x) if is_portable else function(x)

    return by_shards(on_shard, [x], list(given.values()))
