"""Max pooling, its gradient, and unpooling."""

from typing import Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import as_array, check_out, numbers
from ..arguments.keywords import PoolKeywords
from ..arguments.unpooling import check_indices, parse_unpooling
from ..arguments.windows import pooling_window
from ..common.checks import PaddingLike, PerAxis, choice, sizes
from ..common.choices import DataFormat, NanPolicy, Ties
from ..engine.dask.chunks import checked_image
from ..engine.numpy.indices import unpool
from ..engine.numpy.results import deliver
from ..engine.recipes import recipe_for
from ..errors import InvalidArgumentError
from . import _calls
from ._calls import Indexed


@overload
def max_pool(
    x: ArrayLike,
    ksize: PerAxis,
    *,
    return_indices: Literal[False] = False,
    out: np.ndarray | None = None,
    **options: Unpack[PoolKeywords[float]],
) -> np.ndarray: ...
@overload
def max_pool(
    x: ArrayLike,
    ksize: PerAxis,
    *,
    return_indices: Literal[True],
    out: np.ndarray | None = None,
    **options: Unpack[PoolKeywords[float]],
) -> Indexed: ...
@overload
def max_pool(
    x: ArrayLike,
    ksize: PerAxis,
    *,
    return_indices: bool,
    out: np.ndarray | None = None,
    **options: Unpack[PoolKeywords[float]],
) -> np.ndarray | Indexed: ...
def max_pool(
    x: ArrayLike,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: float | None = None,
    return_indices: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray | Indexed:
    """The maximum of each window.

    Args:
        x: `[batch, *spatial, channels]`, with 1 to 3 spatial axes: floats, integers or bools. It may be a
            Dask array, as in `dilation`.
        ksize: The window's taps: an integer, or one for each spatial axis.
        strides: The steps between windows, in the same form; by default `ksize`.
        rates: The steps between taps, in the same form.
        padding: `"VALID"`, `"SAME"`, or a `(before, after)` pair for each spatial axis. Padding never wins.
        data_format: The layout of `x`, such as `"NCHW"`. It must be given for one spatial axis.
        nan_policy: `"propagate"`, `"omit"` or `"keep"`, as in `dilation`.
        temperature: A number above 0 makes the maximum soft, as in `dilation`.
        return_indices: Also give each winner's flat position, for `max_unpool`.
        out: Receives the result.

    Returns:
        An array with the dtype and layout of `x`, or with `return_indices` a pair.

    Raises:
        InvalidArgumentError: For a wrong rank, a window that does not fit, or an unknown option.

    Examples:
        >>> x = np.array([[1.0, 5, 2], [0, 3, 4]])[None, :, :, None]
        >>> max_pool(x, 2, padding="SAME")[0, :, :, 0]
        array([[5., 4.]])
    """
    x = checked_image("x", x)
    window = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy)
    run = _calls.values_and_indices if return_indices else _calls.values
    return run(recipe_for("max_pool", window), x, None, temperature, out)


def max_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    ties: Ties = "first",
    temperature: float | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The gradient of `max_pool` for `x`.

    It goes to each window's first maximum, or with `ties="all"` to every input that equals the maximum.
    `grad` has the shape of the pool's result, and the gradient has the shape of `x` and the dtype of `grad`.
    The other arguments and the errors are those of `max_pool`; `ties="all"` takes no temperature.

    Examples:
        >>> x = np.array([[1.0, 3], [3, 0]])[None, :, :, None]
        >>> max_pool_grad(x, np.ones((1, 1, 1, 1)), 2)[0, :, :, 0]
        array([[0., 1.],
               [0., 0.]])
    """
    x = checked_image("x", x)
    window = pooling_window(x.shape, ksize, strides, rates, padding, data_format, nan_policy)
    if choice("ties", ties, ("first", "all")) == "all" and temperature is not None:
        raise InvalidArgumentError("ties='all' needs a hard maximum, so temperature must be None")
    return _calls.gradient(recipe_for("max_pool", window), x, None, grad, temperature, out, ties=ties)


def max_unpool(
    values: ArrayLike,
    indices: ArrayLike,
    size: PerAxis,
    *,
    data_format: DataFormat | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Put each of `values` back at its index, on zeros.

    Args:
        values: `[batch, *spatial, channels]`, such as a pool's result.
        indices: int32 or int64, of the same shape, as `return_indices=True` gives them: flat positions in
            the result's spatial axes. -1 is skipped. Where they repeat, the last in row-major order stays.
        size: The result's spatial sizes, or its whole shape.
        data_format: The layout, such as `"NCHW"`. It must be given for one spatial axis.
        out: Receives the result.

    Raises:
        InvalidArgumentError: If the shapes differ, or an index is out of range.

    Examples:
        >>> pooled, indices = max_pool([[[1, 5, 7, 2]]], 2, data_format="NCW", return_indices=True)
        >>> max_unpool(pooled, indices, 4, data_format="NCW")
        array([[[0, 5, 7, 0]]])
    """
    values = numbers("values", values)
    indices = as_array("indices", indices)
    spatial, channels_first = parse_unpooling(
        (values.shape, indices.shape), indices.dtype.name, size, data_format
    )
    spatial = sizes("size", spatial)
    check_indices(indices, spatial)
    result = unpool(values, indices, spatial, channels_first)
    check_out(out, result.shape, result.dtype)
    return deliver(result, out)
