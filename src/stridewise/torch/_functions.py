"""The differentiable functions. `x` is channels-first unless `data_format` says otherwise."""

from typing import Literal, TypeAlias, Unpack, overload

from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments.distances import BatchSpacing
from ..arguments.keywords import ElementKeywords, PoolKeywords
from ..arguments.windows import WindowOptions
from ..common.checks import Indices, PaddingLike, PerAxis
from ..common.choices import DataFormat, Method, NanPolicy
from . import _calls

_Indexed: TypeAlias = tuple[Tensor, Tensor]  # values, and the indices of their winners
_Temperature: TypeAlias = float | Tensor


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
    """A slice of `x`, as a copy. Steps may be negative. See `stridewise.strided_slice`."""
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
    """A copy of `x` with `value` in the slice. See `stridewise.strided_slice_assign`."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _calls.update(x, value, broadcast, (begin, end, strides, *masks))


@overload
def max_pool(
    x: Tensor,
    ksize: PerAxis,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[PoolKeywords[_Temperature]],
) -> Tensor: ...
@overload
def max_pool(
    x: Tensor, ksize: PerAxis, *, return_indices: Literal[True], **options: Unpack[PoolKeywords[_Temperature]]
) -> _Indexed: ...
@overload
def max_pool(
    x: Tensor, ksize: PerAxis, *, return_indices: bool, **options: Unpack[PoolKeywords[_Temperature]]
) -> Tensor | _Indexed: ...
def max_pool(
    x: Tensor,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> Tensor | _Indexed:
    """The maximum of each window. See `stridewise.max_pool`, and `dilation` for what differs here."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return _calls.pool(x, ksize, options, temperature, return_indices)


@overload
def dilation(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> Tensor: ...
@overload
def dilation(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[ElementKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def dilation(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    return_indices: bool,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> Tensor | _Indexed: ...
def dilation(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> Tensor | _Indexed:
    """Grayscale dilation: the maximum of `x + element` in each window.

    It takes the arguments of `stridewise.dilation`, except `out`. Here `x` is `[batch, channels, *spatial]`
    by default, `temperature` may be a scalar tensor, and the element must hold floats or bools.
    Kornia's usual `torch.ones(3, 3)` is heights here, and adds 1; pass `kernel.bool()`.

    It has derivatives of every order, for `x`, `element` and `temperature`. The gradient of a hard maximum
    goes to its first winner.

    Examples:
        >>> import torch
        >>> x = torch.tensor([[1.0, 5, 2], [0, 3, 4]])[None, None]
        >>> dilation(x, [[0.0, 10.0]])[0, 0].tolist()
        [[15.0, 12.0, 2.0], [13.0, 14.0, 4.0]]
    """
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return _calls.morph("dilation", x, element, options, temperature, return_indices)


@overload
def erosion(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> Tensor: ...
@overload
def erosion(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    return_indices: Literal[True],
    **options: Unpack[ElementKeywords[_Temperature]],
) -> _Indexed: ...
@overload
def erosion(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    return_indices: bool,
    **options: Unpack[ElementKeywords[_Temperature]],
) -> Tensor | _Indexed: ...
def erosion(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
    return_indices: bool = False,
) -> Tensor | _Indexed:
    """Grayscale erosion: the minimum of `x` minus the mirrored element in each window. See `dilation`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return _calls.morph("erosion", x, element, options, temperature, return_indices)


def opening(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> Tensor:
    """An erosion and then a dilation, which removes small bright details. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return _calls.morph("opening", x, element, options, temperature)


def closing(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> Tensor:
    """A dilation and then an erosion, which fills small dark details. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return _calls.morph("closing", x, element, options, temperature)


def top_hat(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> Tensor:
    """The bright details, `x - opening(x)`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return _calls.morph("top_hat", x, element, options, temperature)


def black_hat(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> Tensor:
    """The dark details, `closing(x) - x`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return _calls.morph("black_hat", x, element, options, temperature)


def morphological_gradient(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    rates: PerAxis = 1,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
    temperature: _Temperature | None = None,
) -> Tensor:
    """The edges, `dilation(x) - erosion(x)`. See `dilation`."""
    options = WindowOptions(1, rates, "SAME", data_format, nan_policy)
    return _calls.morph("morphological_gradient", x, element, options, temperature)


def max_plus_conv(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> Tensor:
    """A dilation that mixes channels. See `stridewise.max_plus_conv`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return _calls.mix("dilation", x, element, options)


def min_plus_conv(
    x: Tensor,
    element: Tensor | ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> Tensor:
    """An erosion that mixes channels. See `stridewise.min_plus_conv`."""
    options = WindowOptions(strides, rates, padding, data_format, nan_policy)
    return _calls.mix("erosion", x, element, options)


def max_unpool(
    values: Tensor, indices: Tensor, size: PerAxis, *, data_format: DataFormat | None = None
) -> Tensor:
    """Put each of `values` back at its index, on zeros. See `stridewise.max_unpool`.

    Where indices repeat, only the value that stays gets a gradient. An index out of range is an error on the
    CPU, outside a trace; elsewhere it makes its sample NaN.
    """
    return _calls.unpool(values, indices, size, data_format)


def distance_transform(
    mask: Tensor,
    *,
    spacing: BatchSpacing | Tensor = 1,
    data_format: DataFormat | None = None,
    signed: bool = False,
) -> Tensor:
    """The Euclidean distance from each nonzero item to the nearest zero. It has no gradient.

    See `stridewise.distance_transform`. Here `spacing` may be a tensor. If it is traced or on a GPU, its
    values are not checked, and a sample whose spacing is not positive gives NaN.
    """
    return _calls.measure(mask, spacing, data_format, signed)


def reconstruction(
    seed: Tensor,
    mask: Tensor,
    *,
    method: Method = "dilation",
    footprint: Tensor | ArrayLike | None = None,
    data_format: DataFormat | None = None,
    nan_policy: NanPolicy = "propagate",
) -> Tensor:
    """Spread `seed` under `mask` until nothing changes. See `stridewise.reconstruction`.

    Each result is a copy of one item of `seed` or `mask`, and its gradient goes whole to that item; the
    backward pass keeps one index for each. Here a seed on the wrong side of its mask is clipped. NaN is a
    void whatever `nan_policy` says, and gets no gradient.
    """
    return _calls.reconstruct(seed, mask, method, footprint, data_format, nan_policy)
