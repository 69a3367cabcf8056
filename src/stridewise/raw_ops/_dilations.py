"""Dilation and its two gradients."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import gradient_for, numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.tensorflow import dilation_from_attrs
from ..common.checks import Indices
from ..common.choices import NamedPadding, NanPolicy
from ..engine.numpy.gradients import PreparedGradient
from ..engine.numpy.prepared import Call, prepare_for_shape
from ..engine.recipes import recipe_for
from ..geometry.windows import Window
from ..runtime.caches import memoised


def _parse(
    heights: np.ndarray, attrs: tuple[object, ...], shape: tuple[int, ...], dtype: np.dtype
) -> tuple[np.ndarray, Window]:
    """The heights and the window. `attrs` are the strides, the rates, the padding and the NaN policy."""
    window = dilation_from_attrs(shape, heights.shape, *attrs)
    return checked_element(heights, dtype, Convention.TENSORFLOW, "filter"), window


@memoised
def _dilation(heights: np.ndarray, *attrs: object, shape: tuple[int, ...], dtype: np.dtype) -> Call:
    heights, window = _parse(heights, attrs, shape, dtype)
    return prepare_for_shape(recipe_for("dilation", window), heights, shape, dtype)


@memoised
def _gradient(
    heights: np.ndarray, *attrs: object, shape: tuple[int, ...], dtype: np.dtype, for_element: bool
) -> PreparedGradient:
    heights, window = _parse(heights, attrs, shape, dtype)
    return PreparedGradient(window.resolve(shape), heights, dtype, for_element=for_element)


def Dilation2D(
    *,
    input: ArrayLike,
    filter: ArrayLike,
    strides: Indices,
    rates: Indices,
    padding: NamedPadding,
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """Grayscale dilation of `[batch, height, width, channels]` by `[height, width, channels]`.

    Args:
        input: Of any number type.
        filter: Heights, with the channels of `input`. They are added to it, and are not mirrored.
        strides: The steps between windows, `[1, down, across, 1]`.
        rates: The steps between taps, in the same form.
        padding: `"SAME"` or `"VALID"`. Padding never wins.
        nan_policy: By default NaN is skipped, as in TensorFlow. See `stridewise.dilation` for the others.
        out: Receives the result.
        name: Changes nothing.

    Raises:
        InvalidArgumentError: For a wrong rank or length, channels that differ, or a window that does not fit.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> window = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
        >>> Dilation2D(input=x, filter=[[[0.0], [10.0]]], **window).squeeze()
        array([[15., 12.,  2.],
               [13., 14.,  4.]])
    """
    x = numbers("input", input)
    heights = numbers("filter", filter)
    return _dilation(heights, strides, rates, padding, nan_policy, shape=x.shape, dtype=x.dtype)(x, out)


def Dilation2DBackpropInput(
    *,
    input: ArrayLike,
    filter: ArrayLike,
    out_backprop: ArrayLike,
    strides: Indices,
    rates: Indices,
    padding: NamedPadding,
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `Dilation2D` for its input.

    `out_backprop` has the shape of the dilation, and each entry goes to the input that won its window.
    The other arguments and the errors are those of `Dilation2D`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> window = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
        >>> flat, ones = np.zeros((1, 2, 1)), np.ones_like(x)
        >>> Dilation2DBackpropInput(input=x, filter=flat, out_backprop=ones, **window).squeeze()
        array([[0., 2., 1.],
               [0., 1., 2.]])
    """
    x = numbers("input", input)
    heights = numbers("filter", filter)
    call = _gradient(
        heights, strides, rates, padding, nan_policy, shape=x.shape, dtype=x.dtype, for_element=False
    )
    return call(x, gradient_for(x, "out_backprop", out_backprop, call.geometry.output_shape), out)


def Dilation2DBackpropFilter(
    *,
    input: ArrayLike,
    filter: ArrayLike,
    out_backprop: ArrayLike,
    strides: Indices,
    rates: Indices,
    padding: NamedPadding,
    nan_policy: NanPolicy = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `Dilation2D` for its filter.

    `out_backprop` has the shape of the dilation, and each entry goes to the tap that won its window.
    The other arguments and the errors are those of `Dilation2D`.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> window = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
        >>> flat, ones = np.zeros((1, 2, 1)), np.ones_like(x)
        >>> Dilation2DBackpropFilter(input=x, filter=flat, out_backprop=ones, **window).squeeze()
        array([3., 3.])
    """
    x = numbers("input", input)
    heights = numbers("filter", filter)
    call = _gradient(
        heights, strides, rates, padding, nan_policy, shape=x.shape, dtype=x.dtype, for_element=True
    )
    return call(x, gradient_for(x, "out_backprop", out_backprop, call.geometry.output_shape), out)
