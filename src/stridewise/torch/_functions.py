"""The differentiable functions. `x` is channels-first unless `data_format` says otherwise."""

from numpy.typing import ArrayLike
from torch import Tensor

from ..checks import Indices, PaddingLike, PerAxis
from . import _calls


def strided_slice(
    x: Tensor,
    begin: Indices,
    end: Indices,
    strides: Indices | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """A slice of `x`, as a copy. Steps may be negative."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.take(x, (begin, end, strides, *masks))


def strided_slice_update(
    x: Tensor,
    begin: Indices,
    end: Indices,
    strides: Indices | None,
    value: Tensor | ArrayLike,
    *,
    broadcast: bool = False,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """A copy of `x` with `value` in the slice. It must have the slice's shape, unless `broadcast`."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.update(x, value, broadcast, (begin, end, strides, *masks))


def max_pool(
    x: Tensor,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """The maximum of each window. `strides` defaults to `ksize`, and padding never wins."""
    return _calls.pool(x, ksize, strides, rates, padding, data_format, nan_policy)


def dilation(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """`out[p] = max over taps t of x[p * stride + t * rate - pad] + element[t]`."""
    return _calls.morph("dilation", x, element, strides, rates, padding, data_format, nan_policy)


def erosion(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """`out[p] = min over taps t of x[p * stride + t * rate - pad] - element[k - 1 - t]`."""
    return _calls.morph("erosion", x, element, strides, rates, padding, data_format, nan_policy)


def opening(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """Erosion, then dilation: removes bright details that the element does not fit into."""
    return _calls.morph("opening", x, element, 1, rates, "SAME", data_format, nan_policy)


def closing(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """Dilation, then erosion: fills dark details that the element does not fit into."""
    return _calls.morph("closing", x, element, 1, rates, "SAME", data_format, nan_policy)


def top_hat(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """`x - opening(x)`: the bright details."""
    return _calls.morph("top_hat", x, element, 1, rates, "SAME", data_format, nan_policy)


def black_hat(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """`closing(x) - x`: the dark details."""
    return _calls.morph("black_hat", x, element, 1, rates, "SAME", data_format, nan_policy)


def morphological_gradient(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Tensor:
    """`dilation(x) - erosion(x)`: the edges."""
    return _calls.morph("morphological_gradient", x, element, 1, rates, "SAME", data_format, nan_policy)
