"""Max pooling that also gives the index of each maximum, and the gradients that take those indices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arguments.arrays import as_array, check_out, gradient_for, numbers
from ..arguments.tensorflow import index_type, pooling_from_attrs
from ..common.checks import Indices
from ..common.choices import NamedPadding, NanPolicy
from ..common.dtypes import native
from ..engine.numpy.argmax import gather_by_argmax, pool_with_argmax, scatter_by_argmax
from ..engine.numpy.results import deliver


class PoolWithArgmax(NamedTuple):
    output: np.ndarray
    argmax: np.ndarray


def MaxPoolWithArgmax(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    Targmax: DTypeLike = np.int64,
    include_batch_in_index: bool = False,
    nan_policy: NanPolicy = "omit",
    name: str | None = None,
) -> PoolWithArgmax:
    """`MaxPool` of `[batch, height, width, channels]`, and the index of each window's first maximum.

    Gives `(output, argmax)`. The item at `[b, y, x, c]` has the index `(y * width + x) * channels + c`,
    or with `include_batch_in_index`, `((b * height + y) * width + x) * channels + c`. A window with no
    candidate has -1. `Targmax` is int32 or int64, and must hold every index.

    The other arguments and the errors are those of `MaxPool`.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, :, :, None]
        >>> window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
        >>> [part.item() for part in MaxPoolWithArgmax(input=x, **window)]
        [5.0, 1]
    """
    x = numbers("input", input)
    dtype = index_type("Targmax", Targmax)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, "NHWC", None, nan_policy)
    return PoolWithArgmax(*pool_with_argmax(x, window, include_batch_in_index, dtype))


def MaxPoolGradWithArgmax(
    *,
    input: ArrayLike,
    grad: ArrayLike,
    argmax: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    include_batch_in_index: bool = False,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPoolWithArgmax`: each entry of `grad` is added at its index in `argmax`.

    Only the shape of `input` counts. An index of -1 is skipped; any other outside its image is an error.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, :, :, None]
        >>> window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
        >>> MaxPoolGradWithArgmax(input=x, grad=[[[[7.0]]]], argmax=[[[[1]]]], **window).squeeze()
        array([[0., 7.],
               [0., 0.]])
    """
    x = numbers("input", input)
    geometry = pooling_from_attrs(2, x.shape, ksize, strides, padding, "NHWC").resolve(x.shape)
    grad = gradient_for(x, "grad", grad, geometry.output_shape)
    check_out(out, x.shape, native(grad.dtype))
    return deliver(scatter_by_argmax(grad, as_array("argmax", argmax), geometry, include_batch_in_index), out)


def MaxPoolGradGradWithArgmax(
    *,
    input: ArrayLike,
    grad: ArrayLike,
    argmax: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: NamedPadding,
    include_batch_in_index: bool = False,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The entries of `grad`, which is shaped like `input`, at the indices in `argmax`; 0 for -1.

    The other arguments and the errors are those of `MaxPoolGradWithArgmax`.

    Examples:
        >>> x = np.array([[1.0, 5], [0, 3]])[None, :, :, None]
        >>> window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
        >>> MaxPoolGradGradWithArgmax(input=x, grad=-x, argmax=[[[[1]]]], **window).item()
        -5.0
    """
    x = numbers("input", input)
    geometry = pooling_from_attrs(2, x.shape, ksize, strides, padding, "NHWC").resolve(x.shape)
    grad = gradient_for(x, "grad", grad, x.shape, "the input's")
    check_out(out, geometry.output_shape, native(grad.dtype))
    return deliver(gather_by_argmax(grad, as_array("argmax", argmax), geometry, include_batch_in_index), out)
