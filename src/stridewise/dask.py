"""Pooling, dilation, erosion and their gradients on Dask arrays.

Each function has the arguments and errors of its namesake in the NumPy API, apart from `temperature`,
`return_indices` and `out`. They are checked before anything is computed.
For any chunking the results have the bits of those in memory; an element's gradient agrees to rounding.
"""

import numpy as np
from numpy.typing import ArrayLike

from .arguments.arrays import check_gradient, numbers
from .arguments.windows import pooling_window
from .common.checks import PaddingLike, PerAxis, choice
from .common.choices import DataFormat, NanPolicy, Ties
from .engine.dask.backend import DASK, lazy_element_gradient, lazy_input_gradient
from .engine.dask.chunks import DaskArray, checked_dask, is_dask
from .engine.evaluate import evaluate
from .engine.parsing import parse_morphology
from .engine.recipes import Recipe, recipe_for
from .geometry.windows import Geometry
from .runtime.lazy import import_extra

__all__ = [
    "dilation",
    "dilation_grad_element",
    "dilation_grad_input",
    "erosion",
    "erosion_grad_element",
    "erosion_grad_input",
    "max_pool",
    "max_pool_grad",
]

_array = import_extra("dask.array", "dask")


def _lazy(name: str, value: object) -> DaskArray:
    return checked_dask(name, value if is_dask(value) else _array.from_array(numbers(name, value)))


def _parse(
    name: str, x: DaskArray, element: ArrayLike, *options: object
) -> tuple[Recipe, DaskArray, np.ndarray]:
    x = _lazy("x", x)
    recipe, element = parse_morphology(name, x.shape, x.dtype, element, *options)
    return recipe, x, element


def _gradient(grad: DaskArray, geometry: Geometry) -> DaskArray:
    grad = _lazy("grad", grad)
    check_gradient("grad", grad.shape, grad.dtype, geometry.output_shape, "the output's")
    return grad


def _with_gradient(
    recipe: Recipe, x: DaskArray, element: np.ndarray, grad: DaskArray
) -> tuple[DaskArray, np.ndarray, DaskArray, Geometry]:
    geometry = recipe.steps[0].resolve(x.shape)
    return x, element, _gradient(grad, geometry), geometry


def max_pool(
    x: DaskArray,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """The maximum of each window, chunk by chunk. See `stridewise.max_pool`."""
    x = _lazy("x", x)
    window = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy)
    return evaluate(DASK, recipe_for("max_pool", window), x, None)


def max_pool_grad(
    x: DaskArray,
    grad: DaskArray,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    ties: Ties = "first",
) -> DaskArray:
    """The gradient of `max_pool`, with the chunks of `x`. See `stridewise.max_pool_grad`."""
    x = _lazy("x", x)
    window = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy)
    geometry = window.resolve(x.shape)
    grad = _gradient(grad, geometry)
    return lazy_input_gradient(x, None, grad, geometry, choice("ties", ties, ("first", "all")))


def dilation(
    x: DaskArray,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """Grayscale dilation, chunk by chunk. See `stridewise.dilation`.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> dilation(x, [[0.0, 10.0]]).compute()[0, :, :, 0].tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    return evaluate(DASK, *_parse("dilation", x, element, strides, rates, padding, data_format, nan_policy))


def dilation_grad_input(
    x: DaskArray,
    element: ArrayLike,
    grad: DaskArray,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """The gradient of `dilation` for `x`, with its chunks. See `stridewise.dilation_grad_input`."""
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return lazy_input_gradient(*_with_gradient(*parsed, grad))


def dilation_grad_element(
    x: DaskArray,
    element: ArrayLike,
    grad: DaskArray,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """The gradient of `dilation` for `element`, in one chunk. See `stridewise.dilation_grad_element`."""
    parsed = _parse("dilation", x, element, strides, rates, padding, data_format, nan_policy)
    return lazy_element_gradient(*_with_gradient(*parsed, grad))


def erosion(
    x: DaskArray,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """Grayscale erosion, chunk by chunk. See `stridewise.erosion`."""
    return evaluate(DASK, *_parse("erosion", x, element, strides, rates, padding, data_format, nan_policy))


def erosion_grad_input(
    x: DaskArray,
    element: ArrayLike,
    grad: DaskArray,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """The gradient of `erosion` for `x`, with its chunks. See `stridewise.erosion_grad_input`."""
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return lazy_input_gradient(*_with_gradient(*parsed, grad))


def erosion_grad_element(
    x: DaskArray,
    element: ArrayLike,
    grad: DaskArray,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> DaskArray:
    """The gradient of `erosion` for `element`, in one chunk. See `stridewise.erosion_grad_element`."""
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return lazy_element_gradient(*_with_gradient(*parsed, grad))
