"""Max-plus and min-plus convolutions, which mix channels, and their gradients."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.windows import mixing_window
from ..common.checks import PaddingLike, PerAxis
from ..common.choices import DataFormat, NanPolicy
from ..common.dtypes import check_float_type
from ..engine.dask.chunks import checked_image
from ..engine.recipes import Recipe, recipe_for
from . import _calls


def _parse(
    name: str, x: ArrayLike, element: ArrayLike, *options: object
) -> tuple[Recipe, np.ndarray, np.ndarray]:
    x = checked_image("x", x)
    element = numbers("element", element)
    check_float_type("x", x.dtype.name, "to mix channels")
    window = mixing_window(x.shape, element.shape, *options)
    return recipe_for(name, window), x, checked_element(element, x.dtype, Convention.NUMPY)


def max_plus_conv(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """A dilation that mixes channels.

    `out[p, o] = max over taps t and channels c of x[p * stride + t * rate - pad, c] + element[t, c, o]`.

    Args:
        x: Floats, `[batch, *spatial, in]`. It may be a Dask array, as in `dilation`.
        element: Heights, `[*spatial, in, out]`, where `-inf` marks an absent tap; or bools, for a flat one.
            With spatial sizes of 1, this is the tropical dense layer.
        strides: The steps between windows: an integer, or one for each spatial axis.
        rates: The steps between taps, in the same form.
        padding: `"SAME"`, `"VALID"` or `(before, after)` pairs. Padding never wins.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: `"propagate"`, or `"omit"` to skip NaN.
        out: Receives the result.

    Returns:
        An array with the dtype of `x` and `out` channels. Of equal candidates, the first in the order of
        (tap, channel) wins and gets the gradient.

    Raises:
        InvalidArgumentError: If `x` is not of floats, the channels differ, or the window does not fit.

    Examples:
        >>> max_plus_conv([[[1.0, 5.0]]], [[[0.0, 9.0], [2.0, 0.0]]], data_format="NWC")
        array([[[ 7., 10.]]])
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.values(*parsed, None, out)


def max_plus_conv_grad_input(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `max_plus_conv` for `x`: each entry of the floats `grad` goes to the input that won.

    `grad` has the shape of the op's result. The other arguments and the errors are those of `max_plus_conv`,
    except that Dask arrays are refused.

    Examples:
        >>> pixel, dense = np.array([[[[1.0, 5.0]]]]), np.zeros((1, 1, 2, 1))
        >>> max_plus_conv_grad_input(pixel, dense, np.ones((1, 1, 1, 1)))[0, 0].tolist()
        [[0.0, 1.0]]
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, None, out)


def max_plus_conv_grad_element(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `max_plus_conv` for `element`, with its shape and the float dtype of `grad`.

    `grad` has the shape of the op's result. The other arguments and the errors are those of `max_plus_conv`,
    except that Dask arrays are refused.

    Examples:
        >>> pixel, dense = np.array([[[[1.0, 5.0]]]]), np.zeros((1, 1, 2, 1))
        >>> max_plus_conv_grad_element(pixel, dense, np.ones((1, 1, 1, 1)))[0, 0].tolist()
        [[0.0], [1.0]]
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, None, out, for_element=True)


def min_plus_conv(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """An erosion that mixes channels: the minimum of `x` minus the mirrored element. See `max_plus_conv`.

    Examples:
        >>> min_plus_conv([[[1.0, 5.0]]], [[[0.0, 9.0], [7.0, 0.0]]], data_format="NWC")
        array([[[-2., -8.]]])
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.values(*parsed, None, out)


def min_plus_conv_grad_input(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `min_plus_conv` for `x`: each entry of the floats `grad` goes to the input that won.

    `grad` has the shape of the op's result. The other arguments and the errors are those of `max_plus_conv`,
    except that Dask arrays are refused.

    Examples:
        >>> pixel, dense = np.array([[[[1.0, 5.0]]]]), np.zeros((1, 1, 2, 1))
        >>> min_plus_conv_grad_input(pixel, dense, np.ones((1, 1, 1, 1)))[0, 0].tolist()
        [[1.0, 0.0]]
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, None, out)


def min_plus_conv_grad_element(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `min_plus_conv` for `element`, with its shape and the float dtype of `grad`.

    `grad` has the shape of the op's result. The other arguments and the errors are those of `max_plus_conv`,
    except that Dask arrays are refused.

    Examples:
        >>> pixel, dense = np.array([[[[1.0, 5.0]]]]), np.zeros((1, 1, 2, 1))
        >>> min_plus_conv_grad_element(pixel, dense, np.ones((1, 1, 1, 1)))[0, 0].tolist()
        [[-1.0], [0.0]]
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, None, out, for_element=True)
