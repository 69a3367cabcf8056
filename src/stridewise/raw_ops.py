"""The names and keywords of `tf.raw_ops`, on NumPy arrays.

As in TensorFlow, NaN is skipped, a filter is always heights, and `name` changes no result.
"""

import numpy as np
from numpy.typing import ArrayLike

from .arguments.arrays import as_array, exactly, gradient_for, numbers
from .arguments.elements import Convention, checked_element
from .arguments.tensorflow import dilation_from_attrs, pooling_from_attrs
from .checks import Indices, check_shape, choice, sizes
from .dtypes import native
from .engine import slices
from .engine.gradients import Winners, element_gradient, input_gradient, tied_gradient
from .engine.numpy import compute
from .engine.recipes import recipe_for
from .geometry.slices import SliceSpec
from .geometry.windows import Geometry, Window

__all__ = [
    "Dilation2D",
    "Dilation2DBackpropFilter",
    "Dilation2DBackpropInput",
    "MaxPool",
    "MaxPool3D",
    "MaxPool3DGrad",
    "MaxPool3DGradGrad",
    "MaxPoolGrad",
    "MaxPoolGradGrad",
    "ResourceStridedSliceAssign",
    "StridedSlice",
    "StridedSliceGrad",
    "TensorStridedSliceUpdate",
]


def _pooled(x: np.ndarray, orig_output: ArrayLike, window: Window) -> Geometry:
    geometry = window.resolve(x.shape)
    check_shape(
        "orig_output", numbers("orig_output", orig_output).shape, geometry.output_shape, "the output's"
    )
    return geometry


def _dilated(
    input: ArrayLike, filter: ArrayLike, strides: Indices, rates: Indices, padding: str, nan_policy: str
) -> tuple[np.ndarray, np.ndarray, Window]:
    x, heights = numbers("input", input), numbers("filter", filter)
    window = dilation_from_attrs(x.shape, heights.shape, strides, rates, padding, nan_policy)
    return x, checked_element(heights, x.dtype, Convention.TENSORFLOW, "filter"), window


def StridedSlice(
    *,
    input: ArrayLike,
    begin: Indices,
    end: Indices,
    strides: Indices,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """A slice of `input`, as a new array."""
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return slices.take(as_array("input", input), spec, out)


def StridedSliceGrad(
    *,
    shape: Indices,
    begin: Indices,
    end: Indices,
    strides: Indices,
    dy: ArrayLike,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """An array of `shape` that holds `dy` where the slice selects, and zero elsewhere."""
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return slices.spread(sizes("shape", shape), spec, as_array("dy", dy), out)


def ResourceStridedSliceAssign(
    *,
    ref: np.ndarray,
    begin: Indices,
    end: Indices,
    strides: Indices,
    value: ArrayLike,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    broadcast: bool = False,
    name: str | None = None,
) -> None:
    """Write `value` to a slice of `ref`, in place."""
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    slices.assign(ref, spec, value, broadcast)


def TensorStridedSliceUpdate(
    *,
    input: ArrayLike,
    begin: Indices,
    end: Indices,
    strides: Indices,
    value: ArrayLike,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    broadcast: bool = False,
    out: np.ndarray | None = None,
    name: str | None = None,
) -> np.ndarray:
    """A copy of `input` with `value` in the slice."""
    spec = SliceSpec.parse(
        begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    )
    return slices.update(as_array("input", input), spec, value, broadcast, out)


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
