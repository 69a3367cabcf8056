"""Dilation and its two gradients."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import gradient_for, numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.tensorflow import dilation_from_attrs
from ..checks import Indices
from ..engine.gradients import element_gradient, input_gradient
from ..engine.numpy import compute
from ..engine.recipes import recipe_for
from ..geometry.windows import Window


def _dilated(
    input: ArrayLike, filter: ArrayLike, strides: Indices, rates: Indices, padding: str, nan_policy: str
) -> tuple[np.ndarray, np.ndarray, Window]:
    x, heights = numbers("input", input), numbers("filter", filter)
    window = dilation_from_attrs(x.shape, heights.shape, strides, rates, padding, nan_policy)
    return x, checked_element(heights, x.dtype, Convention.TENSORFLOW, "filter"), window


def Dilation2D(
    *,
    input: ArrayLike,
    filter: ArrayLike,
    strides: Indices,
    rates: Indices,
    padding: str,
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """Grayscale dilation of `[batch, height, width, channels]` by `[height, width, channels]`."""
    x, heights, window = _dilated(input, filter, strides, rates, padding, nan_policy)
    return compute(recipe_for("dilation", window), x, heights, out)


def Dilation2DBackpropInput(
    *,
    input: ArrayLike,
    filter: ArrayLike,
    out_backprop: ArrayLike,
    strides: Indices,
    rates: Indices,
    padding: str,
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `Dilation2D` for its input."""
    x, heights, window = _dilated(input, filter, strides, rates, padding, nan_policy)
    geometry = window.resolve(x.shape)
    grad = gradient_for(x, "out_backprop", out_backprop, geometry.output_shape)
    return input_gradient(x, heights, grad, geometry, out)


def Dilation2DBackpropFilter(
    *,
    input: ArrayLike,
    filter: ArrayLike,
    out_backprop: ArrayLike,
    strides: Indices,
    rates: Indices,
    padding: str,
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `Dilation2D` for its filter."""
    x, heights, window = _dilated(input, filter, strides, rates, padding, nan_policy)
    geometry = window.resolve(x.shape)
    grad = gradient_for(x, "out_backprop", out_backprop, geometry.output_shape)
    return element_gradient(x, heights, grad, geometry, out)
