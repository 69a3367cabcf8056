"""From a public call's arguments to the backend. Dynamo does not look inside these functions."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments.arrays import exactly, numbers
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.windows import element_window, pooling_window, torch_pooling_window
from ..checks import Indices, PaddingLike, PerAxis, check_dtype
from ..dtypes import check_window_type, native
from ..geometry.slices import SliceSpec, check_value_shape
from . import _slices
from ._backend import pool_with_places, run
from ._opaque import opaque
from ._tensors import NUMPY_TYPES, check_tensor, from_numpy, shape_of, type_name

# begin, end, strides and the five masks
SliceArguments = tuple[Indices, Indices, Indices | None, int, int, int, int, int]


def _check_image(x: Tensor) -> None:
    check_tensor("x", x)
    if x.dtype not in NUMPY_TYPES:
        check_window_type("x", type_name(x))


def _on_device_of(x: Tensor, array: np.ndarray) -> Tensor:
    return from_numpy(np.array(array, native(array.dtype), order="C")).to(x.device)


def _element_tensor(element: Tensor | ArrayLike, x: Tensor) -> Tensor:
    """Heights that are not yet a tensor are rounded as the NumPy API rounds them."""
    if not isinstance(element, Tensor):
        return _on_device_of(
            x, checked_element(numbers("element", element), NUMPY_TYPES[x.dtype], Convention.TRACED)
        )
    check_tensor("element", element, x)
    if element.dtype == x.dtype and x.is_floating_point():
        return element
    check_element_type(type_name(element), Convention.TRACED)
    return element.to(x.dtype) if x.is_floating_point() and element.is_floating_point() else element


@opaque
def pool(
    x: Tensor,
    ksize: PerAxis,
    strides: PerAxis | None,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> Tensor:
    _check_image(x)
    window = pooling_window(
        shape_of(x), ksize, strides, rates, padding, data_format, nan_policy, channels_first=True
    )
    return run("max_pool", window, x, None)


@opaque
def pool_like_torch(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis | str,
    dilation: PerAxis,
    ceil_mode: bool,
    return_indices: bool,
) -> tuple[Tensor, ...]:
    _check_image(x)
    window = torch_pooling_window(x.ndim - 2, kernel_size, stride, padding, dilation, ceil_mode)
    return pool_with_places(window, x) if return_indices else (run("max_pool", window, x, None),)


@opaque
def morph(
    name: str,
    x: Tensor,
    element: Tensor | ArrayLike,
    strides: PerAxis,
    rates: PerAxis,
    padding: PaddingLike,
    data_format: str | None,
    nan_policy: str,
) -> Tensor:
    _check_image(x)
    element = _element_tensor(element, x)
    window = element_window(
        shape_of(x), shape_of(element), strides, rates, padding, data_format, nan_policy, channels_first=True
    )
    return run(name, window, x, element[..., None] if element.ndim == window.rank else element)


@opaque
def take(x: Tensor, arguments: SliceArguments) -> Tensor:
    check_tensor("x", x)
    spec = SliceSpec.parse(*arguments)
    spec.expand(shape_of(x))
    return _slices.take(x, spec)


@opaque
def update(x: Tensor, value: Tensor | ArrayLike, broadcast: bool, arguments: SliceArguments) -> Tensor:
    check_tensor("x", x)
    spec = SliceSpec.parse(*arguments)
    if not isinstance(value, Tensor):
        value = _on_device_of(x, exactly("value", value, np.dtype(type_name(x))))
    check_tensor("value", value, x)
    check_dtype("value", type_name(value), type_name(x))
    shape = spec.resolve(shape_of(x))[1]
    check_value_shape(shape_of(value), shape, broadcast)
    return _slices.put(value.expand(shape), x, spec)
