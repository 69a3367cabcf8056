"""The differentiable functions. `x` is channels-last unless `data_format` says otherwise."""

from typing import Literal, TypeAlias, Unpack, overload

import tensorflow as tf
from numpy.typing import ArrayLike

from ..arguments.distances import BatchSpacing
from ..arguments.keywords import ElementKeywords, PoolKeywords
from ..arguments.windows import WindowOptions
from ..common.checks import PaddingLike, PerAxis
from ..common.choices import DataFormat, Method, NanPolicy
from . import _slices
from ._calls import CALLS, bare, static_where_known
from ._slices import Bounds
from ._tensors import TensorLike, without_autograph

_Indexed: TypeAlias = tuple[tf.Tensor, tf.Tensor]  # values, and the indices of their winners
_Temperature: TypeAlias = TensorLike


@without_autograph
def strided_slice(
    x: TensorLike,
    begin: Bounds,
    end: Bounds,
    strides: Bounds | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> tf.Tensor:
    """A slice of `x`, as a copy. Steps may be negative. See `stridewise.strided_slice`."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _slices.take(x, _slices.parse(begin, end, strides, masks))


@without_autograph
def strided_slice_update(
    x: TensorLike,
    begin: Bounds,
    end: Bounds,
    strides: Bounds | None,
    value: TensorLike,
    *,
    broadcast: bool = False,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> tf.Tensor:
    """A copy of `x` with `value` in the slice. See `stridewise.strided_slice_assign`."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _slices.update(x, value, broadcast, _slices.parse(begin, end, strides, masks))


@overload
def max_pool(
    x: TensorLike,
    ksize: PerAxis,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[PoolKeywords[_Temperature]],
) -> tf.Tensor: ...
@overload
def max_pool(
    x: TensorLike,
    ksize: PerAxis,
    *,
    return_indices: Literal[True],
    **options: Unpack[PoolKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def max_pool(
    x: TensorLike, ksize: PerAxis, *, return_indices: bool, **options: Unpack[PoolKeywords[_Temperature]]
) -> tf.Tensor | _Indexed: ...
@without_autograph
def max_pool(
    x: TensorLike,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> tf.Tensor | _Indexed:
    """The maximum of each window. See `stridewise.max_pool`, and `dilation` for what differs here."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return bare(CALLS.pool(x, ksize, options, temperature, return_indices))


@overload
def dilation(
    x: TensorLike,
    element: TensorLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> tf.Tensor: ...
@overload
def dilation(
    x: TensorLike,
    element: TensorLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[ElementKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def dilation(
    x: TensorLike,
    element: TensorLike,
    *,
    return_indices: bool,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> tf.Tensor | _Indexed: ...
@without_autograph
def dilation(
    x: TensorLike,
    element: TensorLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> tf.Tensor | _Indexed:
    """Grayscale dilation: the maximum of `x + element` in each window.

    It takes the arguments of `stridewise.dilation`, except `out`. Here `x` is `[batch, *spatial, channels]`
    by default, `temperature` may be a scalar tensor, and the element must hold floats or bools.

    It has derivatives of every order, for `x`, `element` and `temperature`. The gradient of a hard maximum
    goes to its first winner.

    Examples:
        >>> import tensorflow as tf
        >>> x = tf.constant([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> dilation(x, [[0.0, 10.0]]).numpy()[0, :, :, 0].tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return bare(CALLS.morph("dilation", x, element, options, temperature, return_indices))


@overload
def erosion(
    x: TensorLike,
    element: TensorLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> tf.Tensor: ...
@overload
def erosion(
    x: TensorLike,
    element: TensorLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[ElementKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def erosion(
    x: TensorLike,
    element: TensorLike,
    *,
    return_indices: bool,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> tf.Tensor | _Indexed: ...
@without_autograph
def erosion(
    x: TensorLike,
    element: TensorLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> tf.Tensor | _Indexed:
    """Grayscale erosion: the minimum of `x` minus the mirrored element in each window. See `dilation`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return bare(CALLS.morph("erosion", x, element, options, temperature, return_indices))


@without_autograph
def opening(
    x: TensorLike,
    element: TensorLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> tf.Tensor:
    """An erosion and then a dilation, which removes small bright details. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return bare(CALLS.morph("opening", x, element, options, temperature))


@without_autograph
def closing(
    x: TensorLike,
    element: TensorLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> tf.Tensor:
    """A dilation and then an erosion, which fills small dark details. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return bare(CALLS.morph("closing", x, element, options, temperature))


@without_autograph
def top_hat(
    x: TensorLike,
    element: TensorLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> tf.Tensor:
    """The bright details, `x - opening(x)`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return bare(CALLS.morph("top_hat", x, element, options, temperature))


@without_autograph
def black_hat(
    x: TensorLike,
    element: TensorLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> tf.Tensor:
    """The dark details, `closing(x) - x`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return bare(CALLS.morph("black_hat", x, element, options, temperature))


@without_autograph
def morphological_gradient(
    x: TensorLike,
    element: TensorLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> tf.Tensor:
    """The edges, `dilation(x) - erosion(x)`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return bare(CALLS.morph("morphological_gradient", x, element, options, temperature))


@without_autograph
def max_plus_conv(
    x: TensorLike,
    element: TensorLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> tf.Tensor:
    """A dilation that mixes channels. See `stridewise.max_plus_conv`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return bare(CALLS.mix("dilation", x, element, options))


@without_autograph
def min_plus_conv(
    x: TensorLike,
    element: TensorLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> tf.Tensor:
    """An erosion that mixes channels. See `stridewise.min_plus_conv`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return bare(CALLS.mix("erosion", x, element, options))


@without_autograph
def max_unpool(
    values: TensorLike, indices: TensorLike, size: PerAxis, *, data_format: DataFormat | None = None
) -> tf.Tensor:
    """Put each of `values` back at its index, on zeros. See `stridewise.max_unpool`.

    Where indices repeat, only the value that stays gets a gradient. An index out of range is an error, except
    under XLA, where it makes its sample NaN.
    """
    return bare(CALLS.unpool(values, indices, static_where_known(size), data_format))


@without_autograph
def distance_transform(
    mask: TensorLike,
    *,
    spacing: BatchSpacing | tf.Tensor = 1,
    data_format: DataFormat | None = None,
    signed: bool = False,
) -> tf.Tensor:
    """The Euclidean distance from each nonzero item to the nearest zero. It has no gradient.

    See `stridewise.distance_transform`. Here `spacing` may be a tensor. If it is traced, its values
    are not checked, and a sample whose spacing is not positive gives NaN.
    """
    return bare(CALLS.distances(mask, spacing, data_format, signed))


@without_autograph
def reconstruction(
    seed: TensorLike,
    mask: TensorLike,
    *,
    method: Method = "dilation",
    footprint: ArrayLike | None = None,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> tf.Tensor:
    """Spread `seed` under `mask` until nothing changes. See `stridewise.reconstruction`.

    Each result is a copy of one item of `seed` or `mask`, and its gradient goes whole to that item; the
    backward pass keeps one index for each. Here a seed on the wrong side of its mask is clipped. NaN is a
    void whatever `nan_policy` says, and gets no gradient. `footprint` must be static.
    """
    return bare(CALLS.reconstruct(seed, mask, method, footprint, data_format, nan_policy))


@without_autograph
def soft_skeleton(x: TensorLike, iterations: int, *, data_format: DataFormat | None = None) -> tf.Tensor:
    """The centre lines of probabilities in [0, 1], as in the clDice loss of Shit et al. (CVPR 2021).

    `x` holds floats. `iterations` says how often to erode; it is static, and should reach the thickest
    radius. Where values tie, the gradient goes to the first.
    """
    return bare(CALLS.skeleton(x, iterations, data_format))
