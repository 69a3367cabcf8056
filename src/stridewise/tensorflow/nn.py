"""Three functions of `tf.nn`, with its signatures and the rules of `stridewise.raw_ops`.

As in TensorFlow, NaN is skipped and a filter is always heights. `name` changes no result.
"""

import tensorflow as tf

from ..arguments.elements import Convention
from ..arguments.tensorflow import dilation_from_attrs, full_length, pooling_from_attrs
from ..checks import Indices, PerAxis, choice
from ..choices import ImageFormat, NamedPadding, VolumeFormat
from ._backend import run
from ._calls import as_element
from ._tensors import TensorLike, as_image, as_written, known_shape

__all__ = ["dilation2d", "erosion2d", "max_pool3d"]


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
    heights = as_element("filters", filters, x, Convention.TENSORFLOW)
    window = dilation_from_attrs(
        known_shape("input", x), known_shape("filters", heights), strides, rates, padding
    )
    return run(op, window, x, heights)


@as_written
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
        strides: `[1, down, across, 1]`.
        padding: `"SAME"` or `"VALID"`.
        data_format: `"NHWC"`.
        dilations: The steps between taps, `[1, down, across, 1]`.
        name: Changes nothing.

    Returns:
        A tensor with the dtype of `input`. Unlike TensorFlow's, it has derivatives of every order.

    Raises:
        InvalidArgumentError: For a wrong rank, channels that differ, or a window that does not fit.

    Examples:
        >>> x, ones = tf.constant([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None], [1, 1, 1, 1]
        >>> dilation2d(x, [[[0.0], [10.0]]], ones, "SAME", "NHWC", ones).numpy().squeeze().tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    return _morph("dilation", input, filters, strides, padding, data_format, dilations)


@as_written
def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Indices,
    padding: NamedPadding,
    data_format: ImageFormat,
    dilations: Indices,
    name: str | None = None,
) -> tf.Tensor:
    """Grayscale erosion: the minimum of `value` less the mirrored `filters`. See `dilation2d`.

    Examples:
        >>> x, ones = tf.constant([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None], [1, 1, 1, 1]
        >>> erosion2d(x, [[[10.0], [0.0]]], ones, "SAME", "NHWC", ones).numpy().squeeze().tolist()
        [[-5.0, -8.0, 2.0], [-7.0, -6.0, 4.0]]
    """
    return _morph("erosion", value, filters, strides, padding, data_format, dilations)


@as_written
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
        InvalidArgumentError: For a wrong rank or length, or a window that does not fit.

    Examples:
        >>> float(tf.squeeze(max_pool3d(tf.reshape(tf.range(8.0), (1, 2, 2, 2, 1)), 2, 2, "VALID")))
        7.0
    """
    layout = choice("data_format", data_format or "NDHWC", ("NDHWC", "NCDHW"))
    x = as_image("input", input, layout)
    ksize, strides = full_length("ksize", ksize, layout), full_length("strides", strides, layout)
    return run(
        "max_pool", pooling_from_attrs(3, known_shape("input", x), ksize, strides, padding, layout), x, None
    )
