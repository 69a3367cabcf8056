"""Max pooling and its gradient."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import gradient_for, numbers
from ..arguments.windows import pooling_window
from ..checks import PaddingLike, PerAxis, choice
from ..engine.gradients import input_gradient, tied_gradient
from ..engine.numpy import compute
from ..engine.recipes import recipe_for


def max_pool(
    x: ArrayLike,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The maximum of each window. `strides` defaults to `ksize`, and padding never wins.

    >>> max_pool([[[-1], [-2], [-3]]], 2, padding="SAME", data_format="NWC").ravel()
    array([-1, -3])
    """
    x = numbers("x", x)
    window = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy)
    return compute(recipe_for("max_pool", window), x, None, out)


def max_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    ties: str = "first",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `max_pool` for `x`. It goes to each window's first maximum, or to `ties="all"` of them.

    >>> max_pool_grad([[[1.0, 3.0, 3.0]]], [[[1.0]]], 3, data_format="NCW")
    array([[[0., 1., 0.]]])
    """
    x = numbers("x", x)
    geometry = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy).resolve(
        x.shape
    )
    grad = gradient_for(x, "grad", grad, geometry.output_shape)
    if choice("ties", ties, ("first", "all")) == "all":
        return tied_gradient(x, None, grad, geometry, out)
    return input_gradient(x, None, grad, geometry, out)
