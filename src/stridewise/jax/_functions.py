"""The differentiable functions. `x` is channels-last unless `data_format` says otherwise.

Slices are XLA's own, since it fuses them into their neighbours.
"""

import jax
from numpy.typing import ArrayLike

from ..arguments.distances import BatchSpacing
from ..arguments.windows import WindowOptions
from ..checks import Indices, PaddingLike, PerAxis
from ..choices import DataFormat, Method, NanPolicy
from ..engine.frameworks.calls import Result
from ..geometry.slices import SliceSpec
from . import _calls
from ._calls import CALLS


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
    """A slice of `x`, as a copy. Steps may be negative.

    The arguments and errors are those of `stridewise.strided_slice`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])
        >>> strided_slice(x, [1, 2], [2, 0], [1, -1]).tolist()
        [[4.0, 3.0]]
    """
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
    """A copy of `x` with `value` in the slice. It must have the slice's shape, unless `broadcast`.

    The other arguments and the errors are those of `stridewise.strided_slice`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])
        >>> strided_slice_update(x, [1, 0], [2, 3], [1, 2], [[7.0, 8.0]]).tolist()
        [[1.0, 5.0, 2.0], [7.0, 3.0, 8.0]]
    """
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.update(x, value, broadcast, SliceSpec.parse(begin, end, strides, *masks))


def max_pool(
    x: jax.Array,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
    return_indices: bool = False,
) -> Result:
    """The maximum of each window of `ksize` taps: an integer, or one for each spatial axis.

    `strides` defaults to `ksize`. The other arguments and the errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> max_pool(x, 2, padding="SAME")[0, :, :, 0].tolist()
        [[5.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.pool(x, ksize, options, temperature, return_indices)


def dilation(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
    return_indices: bool = False,
) -> Result:
    """Grayscale dilation: `out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`.

    It has derivatives of every order, for `x`, `element` and `temperature`. The gradient of a hard maximum
    goes to its first winner.

    Args:
        x: `[batch, *spatial, channels]`, with 1 to 3 spatial axes.
        element: `[*spatial, channels]`; with one channel or no channel axis, all channels share it.
            Bools are a flat footprint. Floats are heights, and `-inf` marks an absent tap.
        strides: The steps between windows: an integer, or one for each spatial axis.
        rates: The steps between taps, in the same form.
        padding: `"SAME"`, `"VALID"`, or a `(before, after)` pair for each spatial axis. It never wins.
        data_format: The layout of `x`, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: `"propagate"`, `"omit"` or `"keep"`, as in `stridewise.dilation`.
        temperature: A number or a scalar array t above 0 makes the maximum soft,
            `t * log(sum(exp(value / t)))`, so that every tap gets a gradient.
        return_indices: Also give each winner's flat position in the spatial axes of `x`, or -1 for none.
            `max_unpool` takes them.

    Returns:
        The dilation, with the dtype and layout of `x`; or with `return_indices` a pair.

    Raises:
        InvalidArgumentError: For a wrong rank, channels that differ, an element of integers, a window that
            does not fit, or an unknown option.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> dilation(x, [[0.0, 10.0]])[0, :, :, 0].tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.morph("dilation", x, element, options, temperature, return_indices)


def erosion(
    x: jax.Array,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
    return_indices: bool = False,
) -> Result:
    """`out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`.

    The element of k taps is mirrored. The arguments and errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> erosion(x, [[10.0, 0.0]])[0, :, :, 0].tolist()
        [[-5.0, -8.0, 2.0], [-7.0, -6.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.morph("erosion", x, element, options, temperature, return_indices)


def opening(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
) -> jax.Array:
    """Erosion, then dilation: removes bright details that the element does not fit into.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0.0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> opening(x, [[True, True, True]])[0, :, :, 0].tolist()
        [[0.0, 0.0, 0.0, 9.0, 9.0], [7.0, 7.0, 1.0, 7.0, 7.0]]
    """
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("opening", x, element, options, temperature)


def closing(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
) -> jax.Array:
    """Dilation, then erosion: fills dark details that the element does not fit into.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0.0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> closing(x, [[True, True, True]])[0, :, :, 0].tolist()
        [[4.0, 4.0, 4.0, 9.0, 9.0], [7.0, 7.0, 7.0, 7.0, 7.0]]
    """
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("closing", x, element, options, temperature)


def top_hat(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
) -> jax.Array:
    """`x - opening(x)`: the bright details.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0.0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> top_hat(x, [[True, True, True]])[0, :, :, 0].tolist()
        [[0.0, 4.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0]]
    """
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("top_hat", x, element, options, temperature)


def black_hat(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
) -> jax.Array:
    """`closing(x) - x`: the dark details.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0.0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> black_hat(x, [[True, True, True]])[0, :, :, 0].tolist()
        [[4.0, 0.0, 4.0, 0.0, 0.0], [0.0, 0.0, 6.0, 0.0, 0.0]]
    """
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return CALLS.morph("black_hat", x, element, options, temperature)


def morphological_gradient(
    x: jax.Array,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: ArrayLike | None = None,
) -> jax.Array:
    """`dilation(x) - erosion(x)`: the edges.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0.0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> morphological_gradient(x, [[True, True, True]])[0, :, :, 0].tolist()
        [[4.0, 4.0, 9.0, 9.0, 0.0], [0.0, 6.0, 6.0, 6.0, 0.0]]
    """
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
    """`out[p, o] = max over taps t and channels c of x[p * stride + t * rate - pad, c] + element[t, c, o]`.

    Args:
        x: Floats, `[batch, *spatial, in]`.
        element: Heights, `[*spatial, in, out]`, where `-inf` marks an absent tap; or bools, for a flat one.
            With spatial sizes of 1, this is the tropical dense layer.
        strides: The steps between windows: an integer, or one for each spatial axis.
        rates: The steps between taps, in the same form.
        padding: `"SAME"`, `"VALID"` or `(before, after)` pairs. Padding never wins.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: `"propagate"`, or `"omit"` to skip NaN.

    Returns:
        An array with the dtype of `x` and `out` channels. Of equal candidates, the first in the order of
        (tap, channel) wins and gets the gradient.

    Raises:
        InvalidArgumentError: If `x` is not of floats, the channels differ, or the window does not fit.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> max_plus_conv(x, [[[[0.0]], [[10.0]]]])[0, :, :, 0].tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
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
    """`max_plus_conv` with a minimum, of `x` less the element, whose taps are mirrored as in `erosion`.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> min_plus_conv(x, [[[[10.0]], [[0.0]]]])[0, :, :, 0].tolist()
        [[-5.0, -8.0, 2.0], [-7.0, -6.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return CALLS.mix("erosion", x, element, options)


def max_unpool(
    values: jax.Array, indices: jax.Array, size: PerAxis, *, data_format: DataFormat | None = None
) -> jax.Array:
    """Put each of `values` back at its index, on zeros.

    Where indices repeat, the last in row-major order stays, and it alone gets a gradient.

    Args:
        values: `[batch, *spatial, channels]`, such as a pool's result.
        indices: Integers of the same shape, as `return_indices=True` gives them. -1 is skipped.
            Outside a trace, any other out of range is an error; inside one it is skipped too.
        size: The result's spatial sizes, or its whole shape.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.

    Raises:
        InvalidArgumentError: If the shapes differ, or an index is out of range.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> max_unpool(*max_pool(x, 2, return_indices=True), (2, 3))[0, :, :, 0].tolist()
        [[0.0, 5.0, 0.0], [0.0, 0.0, 0.0]]
    """
    return CALLS.unpool(values, indices, size, data_format)


def distance_transform(
    mask: jax.Array,
    *,
    spacing: BatchSpacing | jax.Array = 1,
    data_format: DataFormat | None = None,
    signed: bool = False,
) -> jax.Array:
    """The exact Euclidean distance from each nonzero item to the nearest zero, over the spatial axes.

    Args:
        mask: `[batch, *spatial, channels]`, of any number type or bool. The border is not a zero.
        spacing: The distance between neighbours: one positive number, one for each spatial axis, or
            `[batch, rank]` with a row for each sample. It may be a tensor, and gets no gradient. Where its
            values cannot be looked at, a row that is not positive gives NaN.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        signed: Give each zero minus its distance to the nearest nonzero item. An image of zeros is `-inf`.

    Returns:
        float32, with the shape and device of `mask`, and `inf` in an image with no zero. It has no gradient.

    Raises:
        InvalidArgumentError: For a wrong rank, or a spacing that is not positive.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0, 1], [1, 1]])[None, :, :, None]
        >>> distance_transform(x, spacing=(4, 3))[0, :, :, 0].tolist()
        [[0.0, 3.0], [4.0, 5.0]]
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
    """Spread `seed` under `mask` until nothing changes, in each image and channel.

    Each result is a copy of one item of `seed` or `mask`, and its gradient goes whole to that item. The
    backward pass keeps one index for each.

    Args:
        seed: `[batch, *spatial, channels]`. Where it is above `mask`, it is clipped.
        mask: The ceiling, with the shape and dtype of `seed`.
        method: With `"erosion"`, low values spread, and `mask` is a floor.
        footprint: The neighbours that a value spreads to, about its middle: nonzero taps on the spatial
            axes, of odd sizes. By default they are all that touch, diagonally too. It is static.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: Changes nothing. NaN is always a void: nothing passes it, it stays NaN, and it gets no
            gradient.

    Raises:
        InvalidArgumentError: If the shapes or dtypes differ, or the footprint has an even size.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[5.0, 7, 0, 9], [0, 3, 0, 9]])[None, :, :, None]
        >>> reconstruction(x - 4, x)[0, :, :, 0].tolist()
        [[3.0, 3.0, 0.0, 5.0], [0.0, 3.0, 0.0, 5.0]]
    """
    return CALLS.reconstruct(seed, mask, method, footprint, data_format, nan_policy)


def soft_skeleton(x: jax.Array, iterations: int, *, data_format: DataFormat | None = None) -> jax.Array:
    """The centre lines of probabilities in [0, 1], as in the clDice loss of Shit et al. (CVPR 2021).

    Args:
        x: Floats, `[batch, *spatial, channels]`.
        iterations: How often to erode. It should reach the thickest radius, and is static.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.

    Returns:
        An array like `x`. Where values tie, the gradient goes to the first.

    Raises:
        InvalidArgumentError: If `x` is not of floats, or `iterations` is negative.

    Examples:
        >>> import jax.numpy as jnp
        >>> x = jnp.array([[0.0] * 5, [1.0] * 5, [1.0] * 5, [1.0] * 5, [0.0] * 5])[None, :, :, None]
        >>> soft_skeleton(x, 2)[0, :, 2, 0].tolist()
        [0.0, 0.0, 1.0, 0.0, 0.0]
    """
    return CALLS.skeleton(x, iterations, data_format)
