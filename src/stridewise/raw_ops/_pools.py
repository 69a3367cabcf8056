"""Max pooling and its derivatives."""

import numpy as np
from numpy.typing import ArrayLike

from ..arguments.arrays import exactly, gradient_for, numbers
from ..arguments.tensorflow import pooling_from_attrs
from ..checks import Indices, check_shape, choice
from ..dtypes import native
from ..engine.gradients import Winners, input_gradient, tied_gradient
from ..engine.numpy import compute
from ..engine.recipes import recipe_for
from ..geometry.windows import Geometry, Window


def _pooled(x: np.ndarray, orig_output: ArrayLike, window: Window) -> Geometry:
    geometry = window.resolve(x.shape)
    check_shape(
        "orig_output", numbers("orig_output", orig_output).shape, geometry.output_shape, "the output's"
    )
    return geometry


def MaxPool(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    explicit_paddings: Indices | None = (),
    data_format: str = "NHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """2-D max pooling."""
    x = numbers("input", input)
    window = pooling_from_attrs(
        2,
        x.shape,
        ksize,
        strides,
        padding,
        data_format,
        () if explicit_paddings is None else explicit_paddings,
        nan_policy,
    )
    return compute(recipe_for("max_pool", window), x, None, out)


def MaxPoolGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    explicit_paddings: Indices | None = (),
    data_format: str = "NHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPool`, which goes to each window's first maximum."""
    x, amounts = numbers("orig_input", orig_input), () if explicit_paddings is None else explicit_paddings
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, amounts, nan_policy)
    geometry = _pooled(x, orig_output, window)
    grad = gradient_for(x, "grad", grad, geometry.output_shape)
    return input_gradient(x, None, grad, geometry, out)


def MaxPoolGradGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """For each window, the entry of `grad` at its first maximum."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    _pooled(x, orig_output, window)
    return Winners(x, None, window).gather(gradient_for(x, "grad", grad, x.shape, "the input's"), out=out)


def MaxPoolV2(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """`MaxPool`, with "SAME" or "VALID" padding. In a graph, its `ksize` and `strides` are tensors."""
    x = numbers("input", input)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    return compute(recipe_for("max_pool", window), x, None, out)


def MaxPoolGradV2(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPoolV2`: each entry of `grad` goes to its window's first maximum."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    geometry = _pooled(x, orig_output, window)
    return input_gradient(x, None, gradient_for(x, "grad", grad, geometry.output_shape), geometry, out)


def MaxPoolGradGradV2(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """For each window of `MaxPoolV2`, the entry of `grad` (shaped like the input) at its first maximum."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(2, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    _pooled(x, orig_output, window)
    return Winners(x, None, window).gather(gradient_for(x, "grad", grad, x.shape, "the input's"), out=out)


def MaxPool3D(
    *,
    input: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NDHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """3-D max pooling."""
    x = numbers("input", input)
    window = pooling_from_attrs(3, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    return compute(recipe_for("max_pool", window), x, None, out)


def MaxPool3DGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NDHWC",
    nan_policy: str = "omit",
    ties: str = "first",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """The gradient of `MaxPool3D`, to each window's first maximum or to all that equal `orig_output`."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(3, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    geometry = _pooled(x, orig_output, window)
    grad = gradient_for(x, "grad", grad, geometry.output_shape)
    if choice("ties", ties, ("first", "all")) == "all":
        return tied_gradient(x, exactly("orig_output", orig_output, native(x.dtype)), grad, geometry, out)
    return input_gradient(x, None, grad, geometry, out)


def MaxPool3DGradGrad(
    *,
    orig_input: ArrayLike,
    orig_output: ArrayLike,
    grad: ArrayLike,
    ksize: Indices,
    strides: Indices,
    padding: str,
    data_format: str = "NDHWC",
    nan_policy: str = "omit",
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """For each window, the entry of `grad` at its first maximum."""
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(3, x.shape, ksize, strides, padding, data_format, None, nan_policy)
    _pooled(x, orig_output, window)
    return Winners(x, None, window).gather(gradient_for(x, "grad", grad, x.shape, "the input's"), out=out)
