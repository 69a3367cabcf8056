"""Grayscale morphology and its gradients.

An element is `[*spatial, channels]`; with one channel or no channel axis, all channels share it.
Booleans are a flat footprint. Numbers are heights, and `-inf` marks a tap that is absent.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import gradient_for, numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.windows import element_window
from ..checks import PaddingLike, PerAxis
from ..engine.gradients import element_gradient, input_gradient
from ..engine.numpy import compute
from ..engine.recipes import Recipe, recipe_for
from ..geometry.windows import Geometry


def _parse(
    name: str,
    x: ArrayLike,
    element: ArrayLike,
    strides: PerAxis,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> tuple[Recipe, np.ndarray, np.ndarray]:
    x, element = numbers("x", x), numbers("element", element)
    window = element_window(x.shape, element.shape, strides, rates, padding, data_format, nan_policy)
    return recipe_for(name, window), x, checked_element(element, x.dtype, Convention.NUMPY)


def _with_gradient(
    recipe: Recipe, x: np.ndarray, element: np.ndarray, grad: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Geometry]:
    geometry = recipe.steps[0].resolve(x.shape)
    return x, element, gradient_for(x, "grad", grad, geometry.output_shape), geometry


def dilation(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`, with no mirroring.

    >>> dilation([[[0, 5, 0]]], [1, 0, 2], data_format="NCW")
    array([[[7, 5, 6]]])
    """
    return compute(*_parse("dilation", x, element, strides, rates, padding, data_format, nan_policy), out)


def dilation_grad_input(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `dilation` for `x`: each entry of `grad` goes to the input that won its window."""
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return input_gradient(*_with_gradient(*parsed, grad), out)


def dilation_grad_element(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `dilation` for `element`, with the element's shape and the dtype of `grad`."""
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return element_gradient(*_with_gradient(*parsed, grad), out)


def erosion(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`.

    >>> erosion([[[7, 5, 6]]], [1, 0, 2], data_format="NCW")
    array([[[4, 5, 3]]])
    """
    return compute(*_parse("erosion", x, element, strides, rates, padding, data_format, nan_policy), out)


def erosion_grad_input(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `erosion` for `x`: each entry of `grad` goes to the input that won its window."""
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return input_gradient(*_with_gradient(*parsed, grad), out)


def erosion_grad_element(
    x: ArrayLike,
    element: ArrayLike,
    grad: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `erosion` for `element`, with the element's shape and the dtype of `grad`."""
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return element_gradient(*_with_gradient(*parsed, grad), out)


def opening(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Erosion, then dilation: removes bright details that the element does not fit into.

    >>> opening([[[0, 4, 0, 9, 9, 0]]], [True, True], data_format="NCW")
    array([[[0, 0, 0, 9, 9, 0]]])
    """
    return compute(*_parse("opening", x, element, 1, rates, "SAME", data_format, nan_policy), out)


def closing(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Dilation, then erosion: fills dark details that the element does not fit into."""
    return compute(*_parse("closing", x, element, 1, rates, "SAME", data_format, nan_policy), out)


def top_hat(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`x - opening(x)`: the bright details."""
    return compute(*_parse("top_hat", x, element, 1, rates, "SAME", data_format, nan_policy), out)


def black_hat(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`closing(x) - x`: the dark details."""
    return compute(*_parse("black_hat", x, element, 1, rates, "SAME", data_format, nan_policy), out)


def morphological_gradient(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`dilation(x) - erosion(x)`: the edges."""
    return compute(
        *_parse("morphological_gradient", x, element, 1, rates, "SAME", data_format, nan_policy), out
    )
