"""The differentiable functions. `x` is channels-last unless `data_format` says otherwise.

Slices are XLA's own, since it fuses them into their neighbours.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from ..dtypes import BOOL, FLOATS
from ..geometry.arguments import Indices, PaddingLike, PerAxis
from ..geometry.slices import SliceSpec, check_value_shape
from ..geometry.windows import element_window, pooling_window
from ..kernels import portable
from ..ops import composites
from ..ops.arrays import check_dtype, contiguous, element_for, exactly, numbers
from ..ops.windows import check_tensor_types
from ._primitives import JAX, search


def _array(name: str, value: Any) -> jax.Array:
    return value if isinstance(value, jax.Array) else jnp.asarray(contiguous(numbers(name, value)))


def _pool(x: Any, *options: Any) -> jax.Array:
    x = _array("x", x)
    check_tensor_types(x.dtype.name, None)
    return search(x, None, pooling_window(x.shape, *options))[0]


def _morph(name: str, x: Any, given: Any, *options: Any) -> jax.Array:
    x, element = _array("x", x), _array("element", given)
    check_tensor_types(x.dtype.name, element.dtype.name)
    window = element_window(x.shape, element.shape, *options, minimum=name == "erosion")
    if x.dtype in FLOATS:
        element = element if element.dtype == BOOL else element.astype(x.dtype)
    elif not isinstance(given, jax.core.Tracer):
        element_for(x.dtype, numbers("element", given))
    if element.ndim == window.rank:
        element = element[..., None]
    if name not in composites.NAMES:
        return search(x, element, window)[0]
    if x.dtype not in FLOATS:
        return search(x, element, window, name=name)[0]
    return composites.compose(
        name,
        x,
        composites.windows_of(name, window),
        lambda image, window: search(image, element, window)[0],
        partial(portable.difference, JAX),
    )


def _slice(x: Any, *spec: Any) -> jax.Array:
    x = jnp.asarray(x)
    part = SliceSpec.parse(*spec).ascending(x.shape)
    return jnp.flip(x[part.slices], part.flips).reshape(part.result_shape)


def _update(x: Any, value: Any, broadcast: bool, *spec: Any) -> jax.Array:
    x = jnp.asarray(x)
    part = SliceSpec.parse(*spec).ascending(x.shape)
    value = jnp.asarray(value if hasattr(value, "dtype") else exactly("value", value, x.dtype))
    check_dtype("value", value.dtype.name, x.dtype.name)
    check_value_shape(value.shape, part.result_shape, broadcast)
    return x.at[part.slices].set(
        jnp.flip(jnp.broadcast_to(value, part.result_shape).reshape(part.lengths), part.flips)
    )


def strided_slice(
    x: jax.Array,
    begin: Indices,
    end: Indices,
    strides: Indices | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """A slice of `x`, as a copy. Steps may be negative."""
    return _slice(
        x, begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )


def strided_slice_update(
    x: jax.Array,
    begin: Indices,
    end: Indices,
    strides: Indices | None,
    value: Any,
    *,
    broadcast: bool = False,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """A copy of `x` with `value` in the slice. It must have the slice's shape, unless `broadcast`."""
    return _update(
        x,
        value,
        broadcast,
        begin,
        end,
        strides,
        begin_mask,
        end_mask,
        ellipsis_mask,
        new_axis_mask,
        shrink_axis_mask,
    )


def max_pool(
    x: jax.Array,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """The maximum of each window. `strides` defaults to `ksize`, and padding never wins."""
    return _pool(x, ksize, strides, rates, padding, data_format, nan_policy)


def dilation(
    x: jax.Array,
    element: Any,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`."""
    return _morph("dilation", x, element, strides, rates, padding, data_format, nan_policy)


def erosion(
    x: jax.Array,
    element: Any,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`."""
    return _morph("erosion", x, element, strides, rates, padding, data_format, nan_policy)


def opening(
    x: jax.Array,
    element: Any,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """Erosion, then dilation: removes bright details that the element does not fit into."""
    return _morph("opening", x, element, 1, rates, "SAME", data_format, nan_policy)


def closing(
    x: jax.Array,
    element: Any,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """Dilation, then erosion: fills dark details that the element does not fit into."""
    return _morph("closing", x, element, 1, rates, "SAME", data_format, nan_policy)


def top_hat(
    x: jax.Array,
    element: Any,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`x - opening(x)`: the bright details."""
    return _morph("top_hat", x, element, 1, rates, "SAME", data_format, nan_policy)


def black_hat(
    x: jax.Array,
    element: Any,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`closing(x) - x`: the dark details."""
    return _morph("black_hat", x, element, 1, rates, "SAME", data_format, nan_policy)


def morphological_gradient(
    x: jax.Array,
    element: Any,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`dilation(x) - erosion(x)`: the edges."""
    return _morph("morphological_gradient", x, element, 1, rates, "SAME", data_format, nan_policy)
