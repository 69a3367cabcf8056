"""`tf.nn`, with three functions on our kernels. They have its signatures, and the rules of `raw_ops`.

As in TensorFlow, NaN is skipped and a filter is always heights. `name` changes no result. Any other name
of this module is `tf.nn`'s own.
"""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from ..arguments.elements import Convention
from ..arguments.tensorflow import dilation_from_attrs, full_length, pooling_from_attrs
from ..common.checks import Indices, PerAxis, Shape, choice
from ..common.choices import ImageFormat, NamedPadding, VolumeFormat
from ..errors import InvalidArgumentError
from ..geometry.windows import Window
from ._calls import CALLS, bare
from ._operands import Operand
from ._tensors import TensorLike, as_image, as_tensor, holds_tensors, known_shape, without_autograph

__all__ = ["dilation2d", "erosion2d", "max_pool3d"]


def __getattr__(name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(tf.nn, name)


def __dir__() -> list[str]:
    return [name for name in dir(tf.nn) if not name.startswith("_")]


def _or_empty(
    op: str,
    x: tf.Tensor,
    heights: object,
    window_for: Callable[[Shape], Window],
    tensorflow_op: Callable[[], tf.Tensor],
) -> tf.Tensor:
    """Our result; or TensorFlow's empty one, which its op gives for some windows that do not fit."""
    shape = known_shape("input", x)
    try:
        window = window_for(shape)
        window.output_shape(shape)
    except InvalidArgumentError as refusal:
        try:
            window = window_for((None,) * len(shape))  # all else must be valid
            _, sizes, _ = window.split(shape)
            if any(size is not None and size < window.least_size(axis) for axis, size in enumerate(sizes)):
                return tensorflow_op()
        except (ValueError, tf.errors.InvalidArgumentError):
            pass
        raise refusal from None
    return bare(CALLS.run(op, window, Operand(x), heights))


def _morph(
    op: str,
    image: TensorLike,
    filters: TensorLike,
    strides: Indices,
    padding: str,
    data_format: str,
    rates: Indices,
) -> tf.Tensor:
    x = as_image("input", image, choice("data_format", data_format, ("NHWC",)))

    def tensorflow_op() -> tf.Tensor:
        heights = tf.cast(as_tensor("filters", filters), x.dtype)
        return getattr(tf.nn, f"{op}2d")(x, heights, strides, padding, data_format, rates)

    if holds_tensors(filters):
        filters = as_tensor("filters", filters)
        if not filters.shape.is_fully_defined():
            return tensorflow_op()
    heights, size = CALLS.element("filters", filters, Operand(x), Convention.TENSORFLOW)
    return _or_empty(
        op, x, heights, lambda shape: dilation_from_attrs(shape, size, strides, rates, padding), tensorflow_op
    )


@without_autograph
def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat,
    dilations: Indices,
    name: str | None = None,
) -> tf.Tensor:
    """Grayscale dilation: the maximum of `input + filters` in each window.

    Args:
        input: `[batch, height, width, channels]`, of any number type. Its sizes may be unknown.
        filters: Heights, `[height, width, channels]`. They are converted to a float input's dtype.
            If their sizes are known only at run time, TensorFlow's own op is used.
        strides: `[1, down, across, 1]`.
        padding: `"SAME"` or `"VALID"`.
        data_format: `"NHWC"`.
        dilations: The steps between taps, `[1, down, across, 1]`.
        name: Changes nothing.

    Returns:
        A tensor with the dtype of `input`. Unlike TensorFlow's, it has derivatives of every order.

    Raises:
        InvalidArgumentError: For a wrong rank, channels that differ, or a window that does not fit, unless
            TensorFlow gives an empty result for it.

    Examples:
        >>> x, ones = tf.constant([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None], [1, 1, 1, 1]
        >>> dilation2d(x, [[[0.0], [10.0]]], ones, "SAME", "NHWC", ones).numpy().squeeze().tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    return _morph("dilation", input, filters, strides, padding, data_format, dilations)


@without_autograph
def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat,
    dilations: Indices,
    name: str | None = None,
) -> tf.Tensor:
    """Grayscale erosion: the minimum of `value` minus the mirrored `filters`. See `dilation2d`."""
    return _morph("erosion", value, filters, strides, padding, data_format, dilations)


@without_autograph
def max_pool3d(
    input: TensorLike,
    ksize: PerAxis,
    strides: PerAxis,
    padding: NamedPadding,
    data_format: VolumeFormat = "NDHWC",
    name: str | None = None,
) -> tf.Tensor:
    """The maximum of each window of a volume. Its gradient goes to the window's first maximum.

    Args:
        input: Of rank 5 and any number type. Its sizes may be unknown.
        ksize: The window: an integer, or 1, 3 or 5 of them. It must be 1 on the batch and the channels.
        strides: The steps between windows, in the same form.
        padding: `"SAME"` or `"VALID"`.
        data_format: `"NDHWC"` or `"NCDHW"`.
        name: Changes nothing.

    Raises:
        InvalidArgumentError: For a wrong rank or length, or a window that does not fit, unless TensorFlow
            gives an empty result for it.

    Examples:
        >>> float(tf.squeeze(max_pool3d(tf.reshape(tf.range(8.0), (1, 2, 2, 2, 1)), 2, 2, "VALID")))
        7.0
    """
    layout = choice("data_format", data_format or "NDHWC", ("NDHWC", "NCDHW"))
    x = as_image("input", input, layout)
    ksize = full_length("ksize", ksize, layout)
    strides = full_length("strides", strides, layout)
    attrs = ksize, strides, padding, layout
    tensorflow_op = partial(tf.nn.max_pool3d, x, *attrs)
    return _or_empty("max_pool", x, None, lambda shape: pooling_from_attrs(3, shape, *attrs), tensorflow_op)
