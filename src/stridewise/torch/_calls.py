"""From a public call's arguments to the backend. Dynamo does not look inside these functions."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments.arrays import exactly, numbers
from ..arguments.distances import Spacing, parse_spacing
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.reconstruction import batched_axes, check_footprint_shape, is_by_erosion
from ..arguments.windows import element_window, pooling_window, spatial_axes, torch_pooling_window
from ..checks import Indices, PaddingLike, PerAxis, check_dtype
from ..dtypes import check_window_type, native
from ..geometry.slices import SliceSpec, check_value_shape
from . import _propagation, _slices
from ._backend import pool_with_places, run
from ._opaque import opaque
from ._tensors import NUMPY_TYPES, check_tensor, from_numpy, shape_of, type_name

# begin, end, strides and the five masks
SliceArguments = tuple[Indices, Indices, Indices | None, int, int, int, int, int]


def _check_image(x: Tensor, name: str = "x") -> None:
    check_tensor(name, x)
    if x.dtype not in NUMPY_TYPES:
        check_window_type(name, type_name(x))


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
def measure(mask: Tensor, spacing: Spacing, data_format: str | None) -> Tensor:
    _check_image(mask, "mask")
    axes = spatial_axes("mask", shape_of(mask), data_format, channels_first=True)
    return _propagation.measure(mask, parse_spacing("spacing", spacing, axes))


@opaque
def reconstruct(
    seed: Tensor,
    mask: Tensor,
    method: str,
    footprint: Tensor | ArrayLike | None,
    data_format: str | None,
    nan_policy: str,
) -> Tensor:
    _check_image(seed, "seed")
    check_tensor("mask", mask, seed)
    shapes, dtypes = (shape_of(seed), shape_of(mask)), (type_name(seed), type_name(mask))
    axes, by_erosion = (
        batched_axes(shapes, dtypes, data_format, nan_policy, channels_first=True),
        is_by_erosion(method),
    )
    if footprint is not None:
        if not isinstance(footprint, Tensor):
            footprint = from_numpy(np.array(numbers("footprint", footprint) != 0))
        check_footprint_shape(shape_of(footprint), len(axes))
        footprint = footprint.detach()
    if axes[0] == 2:
        return _propagation.reconstruct(seed, mask, footprint, by_erosion)
    return _propagation.reconstruct(seed.movedim(-1, 1), mask.movedim(-1, 1), footprint, by_erosion).movedim(
        1, -1
    )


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
