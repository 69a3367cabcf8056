"""The differentiable functions. `x` is channels-last unless `data_format` says otherwise.

Slices are XLA's own, since it fuses them into their neighbours.
"""

import jax
from numpy.typing import ArrayLike

from ..checks import Indices, PaddingLike, PerAxis
from ..geometry.slices import SliceSpec
from . import _calls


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
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.take(x, SliceSpec.parse(begin, end, strides, *masks))


def strided_slice_update(
    x: jax.Array,
    begin: Indices,
    end: Indices,
    strides: Indices | None,
    value: ArrayLike,
    *,
    broadcast: bool = False,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """A copy of `x` with `value` in the slice. It must have the slice's shape, unless `broadcast`."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.update(x, value, broadcast, SliceSpec.parse(begin, end, strides, *masks))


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
    return _calls.pool(x, ksize, strides, rates, padding, data_format, nan_policy)


def dilation(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`."""
    return _calls.morph("dilation", x, element, strides, rates, padding, data_format, nan_policy)


def erosion(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`."""
    return _calls.morph("erosion", x, element, strides, rates, padding, data_format, nan_policy)


def opening(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """Erosion, then dilation: removes bright details that the element does not fit into."""
    return _calls.morph("opening", x, element, 1, rates, "SAME", data_format, nan_policy)


def closing(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """Dilation, then erosion: fills dark details that the element does not fit into."""
    return _calls.morph("closing", x, element, 1, rates, "SAME", data_format, nan_policy)


def top_hat(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`x - opening(x)`: the bright details."""
    return _calls.morph("top_hat", x, element, 1, rates, "SAME", data_format, nan_policy)


def black_hat(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`closing(x) - x`: the dark details."""
    return _calls.morph("black_hat", x, element, 1, rates, "SAME", data_format, nan_policy)


def morphological_gradient(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> jax.Array:
    """`dilation(x) - erosion(x)`: the edges."""
    return _calls.morph("morphological_gradient", x, element, 1, rates, "SAME", data_format, nan_policy)
