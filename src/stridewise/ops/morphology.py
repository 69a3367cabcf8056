"""Grayscale morphology and its gradients.

An element is `[*spatial, channels]`; with one channel or no channel axis, all channels share it.
Booleans are a flat footprint. Numbers are heights, and `-inf` marks a tap that is absent.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..dtypes import native
from ..errors import InvalidArgumentError
from ..geometry.arguments import PaddingLike, PerAxis
from ..geometry.windows import Window, element_window
from . import composites, windows
from .arrays import check_out, deliver, element_for, numbers


def checked_element(dtype: np.dtype, element: np.ndarray) -> np.ndarray:
    """`element_for`, and a refusal of integer masks, which could mean a footprint or heights."""
    if element.dtype.kind in "iu" and element.max() == 1 and element.min() >= 0:
        raise InvalidArgumentError(
            f"element has dtype {element.dtype} and holds only ones and zeros, which is ambiguous: pass "
            "element.astype(bool) for a flat footprint, or element.astype(float) for heights"
        )
    return element_for(native(dtype), element)


def _parse(
    x: Any, element: Any, *options: Any, minimum: bool = False
) -> tuple[np.ndarray, np.ndarray, Window]:
    x, element = numbers("x", x), numbers("element", element)
    window = element_window(x.shape, element.shape, *options, minimum=minimum)
    return x, checked_element(x.dtype, element), window


def _composite(
    name: str, x: Any, element: Any, rates: Any, data_format: Any, nan_policy: Any, out: Any
) -> np.ndarray:
    x, element, window = _parse(x, element, 1, rates, "SAME", data_format, nan_policy)
    check_out(out, x.shape, x.dtype)
    return deliver(composites.compose_on_arrays(name, x, element, window), out)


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
    return windows.forward(*_parse(x, element, strides, rates, padding, data_format, nan_policy), out)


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
    x, element, window = _parse(x, element, strides, rates, padding, data_format, nan_policy)
    return windows.input_gradient(x, element, grad, window, out)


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
    x, element, window = _parse(x, element, strides, rates, padding, data_format, nan_policy)
    return windows.element_gradient(x, element, grad, window, out)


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
    return windows.forward(
        *_parse(x, element, strides, rates, padding, data_format, nan_policy, minimum=True), out
    )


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
    x, element, window = _parse(x, element, strides, rates, padding, data_format, nan_policy, minimum=True)
    return windows.input_gradient(x, element, grad, window, out)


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
    x, element, window = _parse(x, element, strides, rates, padding, data_format, nan_policy, minimum=True)
    return windows.element_gradient(x, element, grad, window, out)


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
    return _composite("opening", x, element, rates, data_format, nan_policy, out)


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
    return _composite("closing", x, element, rates, data_format, nan_policy, out)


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
    return _composite("top_hat", x, element, rates, data_format, nan_policy, out)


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
    return _composite("black_hat", x, element, rates, data_format, nan_policy, out)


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
    return _composite("morphological_gradient", x, element, rates, data_format, nan_policy, out)
