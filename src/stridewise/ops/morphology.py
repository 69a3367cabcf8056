"""Grayscale morphology and its gradients.

An element is `[*spatial, channels]`; with one channel or no channel axis, all channels share it.
Booleans are a flat footprint. Numbers are heights, and `-inf` marks a tap that is absent.
"""

from typing import Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.keywords import ElementKeywords
from ..arguments.windows import element_window
from ..common.checks import PaddingLike, PerAxis
from ..common.choices import DataFormat, NanPolicy
from ..engine.dask.chunks import checked_image
from ..engine.recipes import Recipe, recipe_for
from . import _calls
from ._calls import Indexed


def _parse(
    name: str, x: ArrayLike, element: ArrayLike, *options: object
) -> tuple[Recipe, np.ndarray, np.ndarray]:
    x = checked_image("x", x)
    element = numbers("element", element)
    window = element_window(x.shape, element.shape, *options)
    return recipe_for(name, window), x, checked_element(element, x.dtype, Convention.NUMPY)


@overload
def dilation(
    x: ArrayLike,
    element: ArrayLike,
    *,
    return_indices: Literal[False] = False,
    out: np.ndarray | None = None,
    **options: Unpack[ElementKeywords[float]],
) -> np.ndarray: ...
@overload
def dilation(
    x: ArrayLike,
    element: ArrayLike,
    *,
    return_indices: Literal[True],
    out: np.ndarray | None = None,
    **options: Unpack[ElementKeywords[float]],
) -> Indexed: ...
@overload
def dilation(
    x: ArrayLike,
    element: ArrayLike,
    *,
    return_indices: bool,
    out: np.ndarray | None = None,
    **options: Unpack[ElementKeywords[float]],
) -> np.ndarray | Indexed: ...
def dilation(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    return_indices: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray | Indexed:
    """Grayscale dilation: `out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`.

    As in TensorFlow, the element is not mirrored. Of equal candidates the first, in row-major order, wins.

    Args:
        x: `[batch, *spatial, channels]`, with 1 to 3 spatial axes: floats, integers or bools. For a Dask
            array the result is lazy, and `return_indices`, `out` and a `temperature` above 0 are refused.
        element: `[*spatial, channels]`; with one channel or no channel axis, all channels share it.
            Bools are a flat footprint. Numbers are heights, and `-inf` marks an absent tap.
        strides: The steps between windows: an integer, or one for each spatial axis.
        rates: The steps between taps, in the same form.
        padding: `"SAME"`, `"VALID"`, or a `(before, after)` pair for each spatial axis. Padding never wins.
        data_format: The layout of `x`, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: With `"propagate"` a window that holds NaN gives NaN. `"omit"` skips NaN. `"keep"`
            skips it too, and leaves NaN where it was; that needs a stride of 1 and SAME padding.
        temperature: A number t above 0 makes the maximum of floats soft, `t * log(sum(exp(value / t)))`,
            so that every tap gets a gradient. At 0 it is the hard maximum.
        return_indices: Also give each winner's flat position in the spatial axes of `x`, or -1 for none.
            `max_unpool` takes them.
        out: Receives the result, and may overlap `x`.

    Returns:
        An array with the dtype and layout of `x`, or with `return_indices` a pair. Under SAME padding an
            axis of n items gives `ceil(n / stride)`. Integers saturate.

    Raises:
        InvalidArgumentError: For a wrong rank, channels that differ, a window that does not fit, an unknown
            option, or an element of integer ones and zeros, which could be heights or a footprint.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> dilation(x, [[0.0, 10.0]])[0, :, :, 0]
        array([[15., 12.,  2.],
               [13., 14.,  4.]])
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    run = _calls.values_and_indices if return_indices else _calls.values
    return run(*parsed, temperature, out)


def dilation_grad_input(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `dilation` for `x`: each entry of `grad` goes to the input that won its window.

    `grad` has the shape of the op's result, and the gradient has the shape of `x` and the dtype of `grad`.
    The other arguments and the errors are those of `dilation`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> dilation_grad_input(x, [[0.0, 0.0]], np.ones_like(x))[0, :, :, 0]
        array([[0., 2., 1.],
               [0., 1., 2.]])
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, temperature, out)


def dilation_grad_element(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `dilation` for `element`, with the element's shape and the dtype of `grad`.

    Each tap gets the sum of `grad` over the windows that it won.
    The arguments and errors are those of `dilation_grad_input`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> dilation_grad_element(x, [[0.0, 0.0]], np.ones_like(x))
        array([[3., 3.]])
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, temperature, out, for_element=True)


@overload
def erosion(
    x: ArrayLike,
    element: ArrayLike,
    *,
    return_indices: Literal[False] = False,
    out: np.ndarray | None = None,
    **options: Unpack[ElementKeywords[float]],
) -> np.ndarray: ...
@overload
def erosion(
    x: ArrayLike,
    element: ArrayLike,
    *,
    return_indices: Literal[True],
    out: np.ndarray | None = None,
    **options: Unpack[ElementKeywords[float]],
) -> Indexed: ...
@overload
def erosion(
    x: ArrayLike,
    element: ArrayLike,
    *,
    return_indices: bool,
    out: np.ndarray | None = None,
    **options: Unpack[ElementKeywords[float]],
) -> np.ndarray | Indexed: ...
def erosion(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    return_indices: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray | Indexed:
    """Grayscale erosion: `out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`.

    As in TensorFlow, the element of k taps is mirrored. The arguments and errors are those of `dilation`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> erosion(x, [[10.0, 0.0]])[0, :, :, 0]
        array([[-5., -8.,  2.],
               [-7., -6.,  4.]])
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    run = _calls.values_and_indices if return_indices else _calls.values
    return run(*parsed, temperature, out)


def erosion_grad_input(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `erosion` for `x`: each entry of `grad` goes to the input that won its window.

    `grad` has the shape of the op's result, and the gradient has the shape of `x` and the dtype of `grad`.
    The other arguments and the errors are those of `dilation`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> erosion_grad_input(x, [[0.0, 0.0]], np.ones_like(x))[0, :, :, 0]
        array([[1., 0., 2.],
               [1., 1., 1.]])
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, temperature, out)


def erosion_grad_element(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `erosion` for `element`, with the element's shape and the dtype of `grad`.

    Each tap gets the sum of `grad` over the windows that it won, negated.
    The arguments and errors are those of `dilation_grad_input`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> erosion_grad_element(x, [[0.0, 0.0]], np.ones_like(x))
        array([[-1., -5.]])
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, temperature, out, for_element=True)


def opening(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Erosion, then dilation: removes bright details that the element does not fit into.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> x = np.array([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> opening(x, np.ones((1, 3), bool))[0, :, :, 0]
        array([[0, 0, 0, 9, 9],
               [7, 7, 1, 7, 7]])
    """
    parsed = _parse("opening", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def closing(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Dilation, then erosion: fills dark details that the element does not fit into.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> x = np.array([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> closing(x, np.ones((1, 3), bool))[0, :, :, 0]
        array([[4, 4, 4, 9, 9],
               [7, 7, 7, 7, 7]])
    """
    parsed = _parse("closing", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def top_hat(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The bright details, `x - opening(x)`.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> x = np.array([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> top_hat(x, np.ones((1, 3), bool))[0, :, :, 0]
        array([[0, 4, 0, 0, 0],
               [0, 0, 0, 0, 0]])
    """
    parsed = _parse("top_hat", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def black_hat(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The dark details, `closing(x) - x`.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> x = np.array([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> black_hat(x, np.ones((1, 3), bool))[0, :, :, 0]
        array([[4, 0, 4, 0, 0],
               [0, 0, 6, 0, 0]])
    """
    parsed = _parse("black_hat", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def morphological_gradient(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The edges, `dilation(x) - erosion(x)`.

    The result has the shape and dtype of `x`. The arguments and errors are those of `dilation`.

    Examples:
        >>> x = np.array([[0, 4, 0, 9, 9], [7, 7, 1, 7, 7]])[None, :, :, None]
        >>> morphological_gradient(x, np.ones((1, 3), bool))[0, :, :, 0]
        array([[4, 4, 9, 9, 0],
               [0, 6, 6, 6, 0]])
    """
    parsed = _parse("morphological_gradient", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)
