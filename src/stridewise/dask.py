"""Pooling, dilation, erosion and their gradients on Dask arrays, with the arguments of the NumPy API.

For any chunking the results have the bits of those in memory; an element's gradient agrees to rounding.
"""

import numpy as np
from numpy.typing import ArrayLike

from .arguments.arrays import check_gradient, numbers
from .arguments.elements import Convention, checked_element
from .arguments.windows import element_window, pooling_window
from .checks import PaddingLike, PerAxis, choice
from .choices import DataFormat, NanPolicy, Ties
from .engine.dask.backend import DASK, lazy_element_gradient, lazy_input_gradient
from .engine.dask.chunks import DaskArray, checked_dask, is_dask
from .engine.evaluate import evaluate
from .engine.recipes import Recipe, recipe_for
from .errors import _import_extra
from .geometry.windows import Geometry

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

_array = _import_extra("dask.array", "dask")


def _lazy(name: str, value: object) -> DaskArray:
    return checked_dask(name, value if is_dask(value) else _array.from_array(numbers(name, value)))


def _parse(
    name: str,
    x: DaskArray,
    element: ArrayLike,
    strides: PerAxis,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> tuple[Recipe, DaskArray, np.ndarray]:
    x, element = _lazy("x", x), numbers("element", element)
    window = element_window(x.shape, element.shape, strides, rates, padding, data_format, nan_policy)
    return recipe_for(name, window), x, checked_element(element, x.dtype, Convention.NUMPY)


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
    """`sw.max_pool`, chunk by chunk.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> max_pool(x, 2, padding="SAME").compute()[0, :, :, 0].tolist()
        [[5.0, 4.0]]
    """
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
    """`sw.max_pool_grad`, with the chunks of `x`.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> max_pool_grad(x, np.ones((1, 1, 1, 1)), 2).compute()[0, :, :, 0].tolist()
        [[0.0, 1.0, 0.0], [0.0, 0.0, 0.0]]
    """
    x = _lazy("x", x)
    geometry = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy).resolve(
        x.shape
    )
    return lazy_input_gradient(
        x, None, _gradient(grad, geometry), geometry, choice("ties", ties, ("first", "all"))
    )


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
    """`sw.dilation`, chunk by chunk.

    The arguments and errors are that function's, and they are checked before anything is computed.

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
    """`sw.dilation_grad_input`, with the chunks of `x`.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> dilation_grad_input(x, [[0.0, 0.0]], da.ones_like(x)).compute()[0, :, :, 0].tolist()
        [[0.0, 2.0, 1.0], [0.0, 1.0, 2.0]]
    """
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
    """`sw.dilation_grad_element`, as a Dask array of one chunk.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> dilation_grad_element(x, [[0.0, 0.0]], da.ones_like(x)).compute().tolist()
        [[3.0, 3.0]]
    """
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
    """`sw.erosion`, chunk by chunk.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> erosion(x, [[10.0, 0.0]]).compute()[0, :, :, 0].tolist()
        [[-5.0, -8.0, 2.0], [-7.0, -6.0, 4.0]]
    """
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
    """`sw.erosion_grad_input`, with the chunks of `x`.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> erosion_grad_input(x, [[0.0, 0.0]], da.ones_like(x)).compute()[0, :, :, 0].tolist()
        [[1.0, 0.0, 2.0], [1.0, 1.0, 1.0]]
    """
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
    """`sw.erosion_grad_element`, as a Dask array of one chunk.

    The arguments and errors are that function's, and they are checked before anything is computed.

    Examples:
        >>> import dask.array as da
        >>> x = da.from_array(np.array([[1.0, 5, 2], [0, 3, 4]]), chunks=1)[None, :, :, None]
        >>> erosion_grad_element(x, [[0.0, 0.0]], da.ones_like(x)).compute().tolist()
        [[-1.0, -5.0]]
    """
    parsed = _parse("erosion", x, element, strides, rates, padding, data_format, nan_policy)
    return lazy_element_gradient(*_with_gradient(*parsed, grad))
