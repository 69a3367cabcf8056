"""The differentiable functions. `x` is channels-last unless `data_format` says otherwise.

Slices are XLA's own, since it fuses them into their neighbours.
"""

from typing import Literal, TypeAlias, Unpack, overload

import jax
from numpy.typing import ArrayLike

from ..arguments.distances import BatchSpacing
from ..arguments.keywords import ElementKeywords, PoolKeywords
from ..arguments.windows import WindowOptions
from ..common.checks import Indices, PaddingLike, PerAxis
from ..common.choices import DataFormat, Method, NanPolicy
from ..geometry.slices import SliceSpec
from . import _calls
from ._calls import CALLS

_Indexed: TypeAlias = tuple[jax.Array, jax.Array]  # values, and the indices of their winners
_Temperature: TypeAlias = ArrayLike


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
    """A slice of `x`, as a copy. Steps may be negative. See `stridewise.strided_slice`."""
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
    """A copy of `x` with `value` in the slice. See `stridewise.strided_slice_assign`."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.update(x, value, broadcast, SliceSpec.parse(begin, end, strides, *masks))


@overload
def max_pool(
    x: jax.Array,
    ksize: PerAxis,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[PoolKeywords[_Temperature]],
) -> jax.Array: ...
@overload
def max_pool(
    x: jax.Array,
    ksize: PerAxis,
    *,
    return_indices: Literal[True],
    **options: Unpack[PoolKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def max_pool(
    x: jax.Array, ksize: PerAxis, *, return_indices: bool, **options: Unpack[PoolKeywords[_Temperature]]
) -> jax.Array | _Indexed: ...
def max_pool(
    x: jax.Array,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> jax.Array | _Indexed:
    """The maximum of each window. See `stridewise.max_pool`, and `dilation` for what differs here."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.pool(x, ksize, options, temperature, return_indices)


@overload
def dilation(
    x: jax.Array,
    element: ArrayLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> jax.Array: ...
@overload
def dilation(
    x: jax.Array,
    element: ArrayLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[ElementKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def dilation(
    x: jax.Array,
    element: ArrayLike,
    *,
    return_indices: bool,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> jax.Array | _Indexed: ...
def dilation(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> jax.Array | _Indexed:
    """Grayscale dilation: the maximum of `x + element` in each window.

    It takes the arguments of `stridewise.dilation`, except `out`. Here `x` is `[batch, *spatial, channels]`
    by default, `temperature` may be a scalar tensor, and the element must hold floats or bools.

    It has derivatives of every order, for `x`, `element` and `temperature`. The gradient of a hard maximum
    goes to its first winner.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> dilation(x, [[0.0, 10.0]])[0, :, :, 0].tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.morph("dilation", x, element, options, temperature, return_indices)


@overload
def erosion(
    x: jax.Array,
    element: ArrayLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> jax.Array: ...
@overload
def erosion(
    x: jax.Array,
    element: ArrayLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[ElementKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def erosion(
    x: jax.Array,
    element: ArrayLike,
    *,
    return_indices: bool,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> jax.Array | _Indexed: ...
def erosion(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> jax.Array | _Indexed:
    """Grayscale erosion: the minimum of `x` minus the mirrored element in each window. See `dilation`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.morph("erosion", x, element, options, temperature, return_indices)


def opening(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> jax.Array:
    """An erosion and then a dilation, which removes small bright details. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("opening", x, element, options, temperature)


def closing(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> jax.Array:
    """A dilation and then an erosion, which fills small dark details. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("closing", x, element, options, temperature)


def top_hat(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> jax.Array:
    """The bright details, `x - opening(x)`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("top_hat", x, element, options, temperature)


def black_hat(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> jax.Array:
    """The dark details, `closing(x) - x`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("black_hat", x, element, options, temperature)


def morphological_gradient(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> jax.Array:
    """The edges, `dilation(x) - erosion(x)`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("morphological_gradient", x, element, options, temperature)


def max_plus_conv(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> jax.Array:
    """A dilation that mixes channels. See `stridewise.max_plus_conv`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.mix("dilation", x, element, options)


def min_plus_conv(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> jax.Array:
    """An erosion that mixes channels. See `stridewise.min_plus_conv`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.mix("erosion", x, element, options)


def max_unpool(
    values: jax.Array, indices: jax.Array, size: PerAxis, *, data_format: DataFormat | None = None
) -> jax.Array:
    """Put each of `values` back at its index, on zeros. See `stridewise.max_unpool`.

    Where indices repeat, only the value that stays gets a gradient. An index out of range is an error outside
    a trace; inside one it makes its sample NaN.
    """
    return CALLS.unpool(values, indices, size, data_format)


def distance_transform(
    mask: jax.Array,
    *,
    spacing: BatchSpacing | jax.Array = 1,
    data_format: DataFormat | None = None,
    signed: bool = False,
) -> jax.Array:
    """The Euclidean distance from each nonzero item to the nearest zero. It has no gradient.

    See `stridewise.distance_transform`. Here `spacing` may be a tensor. If it is traced, its values
    are not checked, and a sample whose spacing is not positive gives NaN.
    """
    return CALLS.distances(mask, spacing, data_format, signed)


def reconstruction(
    seed: jax.Array,
    mask: jax.Array,
    *,
    method: Method = "dilation",
    footprint: ArrayLike | None = None,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> jax.Array:
    """Spread `seed` under `mask` until nothing changes. See `stridewise.reconstruction`.

    Each result is a copy of one item of `seed` or `mask`, and its gradient goes whole to that item; the
    backward pass keeps one index for each. Here a seed on the wrong side of its mask is clipped. NaN is a
    void whatever `nan_policy` says, and gets no gradient. `footprint` must be static.
    """
    return CALLS.reconstruct(seed, mask, method, footprint, data_format, nan_policy)


def soft_skeleton(x: jax.Array, iterations: int, *, data_format: DataFormat | None = None) -> jax.Array:
    """The centre lines of probabilities in [0, 1], as in the clDice loss of Shit et al. (CVPR 2021).

    `x` holds floats. `iterations` says how often to erode; it is static, and should reach the thickest
    radius. Where values tie, the gradient goes to the first.
    """
    return CALLS.skeleton(x, iterations, data_format)
