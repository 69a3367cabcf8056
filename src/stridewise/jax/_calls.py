"""From a public call's arguments to the primitives: the checks, and the engine's backend for JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from ..arguments.arrays import exactly, numbers
from ..arguments.distances import Spacing, parse_spacing
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.reconstruction import batched_axes, is_by_erosion, spread_in_volumes
from ..arguments.windows import element_window, pooling_window, spatial_axes
from ..checks import PaddingLike, PerAxis, check_dtype
from ..dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, WINDOW_TYPES, check_window_type, rounded
from ..engine.evaluate import evaluate
from ..engine.portable import FrameworkOps, PortableBackend
from ..engine.recipes import Recipe, recipe_for
from ..engine.results import contiguous
from ..errors import InvalidArgumentError
from ..exporting import uses_framework_ops
from ..geometry.slices import SliceSpec, check_value_shape
from ..geometry.windows import Window
from . import _propagation
from ._primitives import JAX, HostHeights, on_integers, search


class _Primitives(PortableBackend):
    def fused(
        self, recipe: Recipe, x: Array, element: Array | HostHeights | None, dtype: np.dtype
    ) -> Array | None:
        return None if dtype in FLOATS else on_integers(recipe, x, element)

    def search(self, x: Array, element: Array | HostHeights | None, window: Window, dtype: np.dtype) -> Array:
        assert not isinstance(element, HostHeights)  # those are for integers, which are fused
        return search(x, element, window)[0]


_PRIMITIVES, _FRAMEWORK_OPS = _Primitives(JAX), FrameworkOps(JAX)


def _run(name: str, window: Window, x: Array, element: Array | HostHeights | None) -> Array:
    if not uses_framework_ops():
        return evaluate(_PRIMITIVES, recipe_for(name, window), x, element)
    heights = element.array() if isinstance(element, HostHeights) else element
    return evaluate(_FRAMEWORK_OPS, recipe_for(name, window), x, heights)


def _unwrapped(value: ArrayLike) -> ArrayLike:
    """The array inside a variable of Keras or Flax. Through NumPy it would lose its gradient."""
    return (
        value.__jax_array__() if hasattr(value, "__jax_array__") and not isinstance(value, Array) else value
    )


def _image(x: ArrayLike, name: str = "x") -> Array:
    if not isinstance(x := _unwrapped(x), Array):
        x = jnp.asarray(contiguous(numbers(name, x)))
    if x.dtype not in WINDOW_TYPES:
        check_window_type(name, x.dtype.name)
    return x


def _element(element: Array | np.ndarray, dtype: np.dtype) -> Array | HostHeights:
    """Heights from the host are checked and rounded there, as the NumPy API does it."""
    check_element_type(element.dtype.name, Convention.TRACED)
    if isinstance(element, Array) and dtype in FLOATS:
        return element if element.dtype == BOOL else element.astype(dtype)
    if isinstance(element, jax.core.Tracer):
        return element
    checked = checked_element(np.asarray(element), dtype, Convention.TRACED)
    if isinstance(element, Array):
        return element
    if (
        checked.dtype == FLOAT64
        and dtype not in FLOATS
        and not np.array_equal(rounded(checked, FLOAT32), checked)
    ):
        return HostHeights(checked.tobytes(), checked.shape)
    return jnp.asarray(checked)


def pool(
    x: ArrayLike,
    ksize: PerAxis,
    strides: PerAxis | None,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> Array:
    x = _image(x)
    window = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy)
    return _run("max_pool", window, x, None)


def morph(
    name: str,
    x: ArrayLike,
    element: ArrayLike,
    strides: PerAxis,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> Array:
    x, element = _image(x), _unwrapped(element)
    element = element if isinstance(element, Array) else numbers("element", element)
    window = element_window(x.shape, element.shape, strides, rates, padding, data_format, nan_policy)
    taps = _element(element[..., None] if element.ndim == window.rank else element, x.dtype)
    return _run(name, window, x, taps)


def measure(mask: ArrayLike, spacing: Spacing, data_format: str | None) -> Array:
    mask = _image(mask, "mask")
    axes = spatial_axes("mask", mask.shape, data_format)
    return _propagation.measure(mask, parse_spacing("spacing", spacing, axes))


def reconstruct(
    seed: ArrayLike,
    mask: ArrayLike,
    method: str,
    footprint: ArrayLike | None,
    data_format: str | None,
    nan_policy: str,
) -> Array:
    seed, mask = _image(seed, "seed"), _image(mask, "mask")
    axes = batched_axes((seed.shape, mask.shape), (seed.dtype.name, mask.dtype.name), data_format, nan_policy)
    if isinstance(footprint, jax.core.Tracer):
        raise InvalidArgumentError("footprint is traced; it must be static, such as a NumPy array")
    spread, channels = (
        spread_in_volumes(len(axes), is_by_erosion(method), footprint),
        1 if axes[0] == 2 else -1,
    )
    result = _propagation.reconstruct(
        jnp.moveaxis(seed, channels, 1), jnp.moveaxis(mask, channels, 1), spread
    )
    return jnp.moveaxis(result, 1, channels)


def take(x: Array, spec: SliceSpec) -> Array:
    x = jnp.asarray(x)
    part = spec.ascending(x.shape)
    return jnp.flip(x[part.slices], part.flips).reshape(part.result_shape)


def update(x: Array, value: ArrayLike, broadcast: bool, spec: SliceSpec) -> Array:
    x = jnp.asarray(x)
    part = spec.ascending(x.shape)
    value = jnp.asarray(value if hasattr(value, "dtype") else exactly("value", value, x.dtype))
    check_dtype("value", value.dtype.name, x.dtype.name)
    check_value_shape(value.shape, part.result_shape, broadcast)
    return x.at[part.slices].set(
        jnp.flip(jnp.broadcast_to(value, part.result_shape).reshape(part.lengths), part.flips)
    )
