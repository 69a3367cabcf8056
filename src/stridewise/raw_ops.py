"""The names and keywords of `tf.raw_ops`, on NumPy arrays.

As in TensorFlow, NaN is skipped, a filter is always heights, and `name` changes no result.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .dtypes import BOOL, native
from .errors import InvalidArgumentError
from .geometry.arguments import Indices, check_shape, choice, sizes
from .geometry.attrs import dilation_from_attrs, pooling_from_attrs
from .geometry.slices import SliceSpec
from .geometry.windows import Window
from .ops import slicing, windows
from .ops.arrays import as_array, element_for, exactly, gradient_for, numbers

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


def _pooled(rank: int, orig_input: Any, orig_output: Any, *attrs: Any) -> tuple[np.ndarray, Window]:
    x = numbers("orig_input", orig_input)
    window = pooling_from_attrs(rank, x.shape, *attrs)
    check_shape(
        "orig_output", numbers("orig_output", orig_output).shape, window.output_shape(x.shape), "the output's"
    )
    return x, window


def _dilated(input: Any, filter: Any, *attrs: Any) -> tuple[np.ndarray, np.ndarray, Window]:
    x, heights = numbers("input", input), numbers("filter", filter)
    window = dilation_from_attrs(x.shape, heights.shape, *attrs)
    if heights.dtype == BOOL:
        raise InvalidArgumentError(
            "filter has dtype bool; it must hold heights (sw.dilation takes footprints)"
        )
    return x, element_for(native(x.dtype), heights, "filter"), window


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
    return slicing.take(as_array("input", input), spec, out)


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
    return slicing.spread(sizes("shape", shape), spec, as_array("dy", dy), out)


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
    slicing.assign(ref, spec, value, broadcast)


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
    return slicing.update(as_array("input", input), spec, value, broadcast, out)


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
    return windows.forward(x, None, window, out)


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
    """Pays each window's first maximum."""
    x, window = _pooled(
        2,
        orig_input,
        orig_output,
        ksize,
        strides,
        padding,
        data_format,
        () if explicit_paddings is None else explicit_paddings,
        nan_policy,
    )
    return windows.input_gradient(x, None, grad, window, out)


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
    x, window = _pooled(2, orig_input, orig_output, ksize, strides, padding, data_format, None, nan_policy)
    return windows.Search(x, None, window).gather(
        gradient_for(x, "grad", grad, x.shape, "the input's"), out=out
    )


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
    return windows.forward(x, None, window, out)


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
    """Pays each window's first maximum; `ties="all"` pays every input that equals `orig_output`."""
    x, window = _pooled(3, orig_input, orig_output, ksize, strides, padding, data_format, None, nan_policy)
    if choice("ties", ties, ("first", "all")) == "all":
        return windows.tied_gradient(
            x, exactly("orig_output", orig_output, native(x.dtype)), grad, window, out
        )
    return windows.input_gradient(x, None, grad, window, out)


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
    x, window = _pooled(3, orig_input, orig_output, ksize, strides, padding, data_format, None, nan_policy)
    return windows.Search(x, None, window).gather(
        gradient_for(x, "grad", grad, x.shape, "the input's"), out=out
    )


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
    return windows.forward(*_dilated(input, filter, strides, rates, padding, nan_policy), out)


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
    return windows.input_gradient(x, heights, out_backprop, window, out, "out_backprop")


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
    return windows.element_gradient(x, heights, out_backprop, window, out, "out_backprop")
