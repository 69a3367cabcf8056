"""Grayscale morphology and its gradients.

An element is `[*spatial, channels]`; with one channel or no channel axis, all channels share it.
Booleans are a flat footprint. Numbers are heights, and `-inf` marks a tap that is absent.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import numbers
from ..arguments.elements import Convention, checked_element
from ..arguments.windows import element_window
from ..checks import PaddingLike, PerAxis
from ..engine.recipes import Recipe, recipe_for
from . import _calls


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


def dilation(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    return_indices: bool = False,
    out: np.ndarray | None = None,
) -> _calls.Result:
    """`out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`, with no mirroring.

    With a `temperature` t above 0, the maximum is soft: `t * log(sum(exp(value / t)))`, and every tap gets
    a gradient. With `return_indices`, the result is a pair, whose second has each winner's flat position in
    the spatial axes of `x`, or -1 for none; `max_unpool` takes them.

    >>> dilation([[[0, 5, 0]]], [1, 0, 2], data_format="NCW")
    array([[[7, 5, 6]]])
    """
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.values(*parsed, temperature, out, return_indices)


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
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `dilation` for `x`: each entry of `grad` goes to the input that won its window."""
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
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `dilation` for `element`, with the element's shape and the dtype of `grad`."""
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, temperature, out, for_element=True)


def erosion(
    x: ArrayLike,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    return_indices: bool = False,
    out: np.ndarray | None = None,
) -> _calls.Result:
    """`out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`.

    >>> erosion([[[7, 5, 6]]], [1, 0, 2], data_format="NCW")
    array([[[4, 5, 3]]])
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.values(*parsed, temperature, out, return_indices)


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
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `erosion` for `x`: each entry of `grad` goes to the input that won its window."""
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
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `erosion` for `element`, with the element's shape and the dtype of `grad`."""
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return _calls.gradient(*parsed, grad, temperature, out, for_element=True)


def opening(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Erosion, then dilation: removes bright details that the element does not fit into.

    >>> opening([[[0, 4, 0, 9, 9, 0]]], [True, True], data_format="NCW")
    array([[[0, 0, 0, 9, 9, 0]]])
    """
    parsed = _parse("opening", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def closing(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Dilation, then erosion: fills dark details that the element does not fit into."""
    parsed = _parse("closing", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def top_hat(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`x - opening(x)`: the bright details."""
    parsed = _parse("top_hat", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def black_hat(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`closing(x) - x`: the dark details."""
    parsed = _parse("black_hat", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)


def morphological_gradient(
    x: ArrayLike,
    element: ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`dilation(x) - erosion(x)`: the edges."""
    parsed = _parse("morphological_gradient", x, element, 1, rates, "SAME", data_format, nan_policy)
    return _calls.values(*parsed, temperature, out)
