"""From a public call's arguments to the backend. Dynamo does not look inside these functions."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments.arrays import exactly, numbers
from ..arguments.distances import Spacing, parse_spacing
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.reconstruction import batched_axes, check_footprint_shape, is_by_erosion
from ..arguments.temperatures import check_soft, check_temperature_tensor, temperature_for, temperature_type
from ..arguments.unpooling import check_indices, parse_unpooling
from ..arguments.windows import (
    WindowOptions,
    element_window,
    mixing_window,
    pooling_window,
    spatial_axes,
    torch_pooling_window,
)
from ..checks import Indices, PerAxis, check_dtype, integer
from ..dtypes import as_dtype, check_float_type, check_window_type, native
from ..engine.frameworks.skeletons import soft_skeleton
from ..errors import InvalidArgumentError
from ..geometry.slices import SliceSpec, check_value_shape
from ..kernels import portable
from . import _propagation, _slices
from ._backend import Result, backend, own_pool, run
from ._library import is_visible, takes_own_ops
from ._opaque import opaque
from ._tensors import (
    TORCH,
    as_numpy,
    check_tensor,
    from_numpy,
    has_window_type,
    numpy_type,
    shape_of,
    torch_type,
    type_name,
)

# begin, end, strides and the five masks
SliceArguments = tuple[Indices, Indices, Indices | None, int, int, int, int, int]
# kernel_size, stride, padding, dilation and ceil_mode
PoolOptions = tuple[PerAxis, PerAxis | None, PerAxis | str, PerAxis, bool]
Temperature = float | Tensor | None


def _check_image(x: Tensor, name: str = "x") -> None:
    check_tensor(name, x)
    if not has_window_type(x):
        check_window_type(name, type_name(x))


def check_volume(name: str, x: Tensor) -> None:
    check_tensor(name, x)
    if x.ndim not in (4, 5) or not x.is_floating_point():
        raise InvalidArgumentError(
            f"{name} has shape {tuple(x.shape)} and dtype {x.dtype}; it must be floats of shape "
            "[batch, channels, H, W] or [batch, channels, D, H, W]"
        )


def _on_device_of(x: Tensor, array: np.ndarray) -> Tensor:
    return from_numpy(np.array(array, native(array.dtype), order="C")).to(x.device)


def _element_tensor(element: Tensor | ArrayLike, x: Tensor) -> Tensor:
    """Heights that are not yet a tensor are rounded as the NumPy API rounds them."""
    if not isinstance(element, Tensor):
        return _on_device_of(
            x, checked_element(numbers("element", element), numpy_type(x.dtype), Convention.TRACED)
        )
    check_tensor("element", element, x)
    if element.dtype == x.dtype and x.is_floating_point():
        return element
    check_element_type(type_name(element), Convention.TRACED)
    return element.to(x.dtype) if x.is_floating_point() and element.is_floating_point() else element


def _temperature(temperature: Temperature, x: Tensor, return_indices: bool) -> Tensor | None:
    if temperature is None:
        return None
    check_soft(type_name(x), return_indices)
    dtype = torch_type(temperature_type(numpy_type(x.dtype)))
    if not isinstance(temperature, Tensor):
        return x.new_full((), float(temperature_for(temperature, numpy_type(x.dtype))), dtype=dtype)
    check_temperature_tensor(shape_of(temperature), type_name(temperature))
    return temperature.reshape(()).to(x.device, dtype)


@opaque
def pool(
    x: Tensor, ksize: PerAxis, options: WindowOptions, temperature: Temperature, return_indices: bool
) -> Result:
    _check_image(x)
    window = pooling_window(shape_of(x), ksize, *options, channels_first=True)
    return run("max_pool", window, x, None, _temperature(temperature, x, return_indices), return_indices)


@opaque
def morph(
    name: str,
    x: Tensor,
    element: Tensor | ArrayLike,
    options: WindowOptions,
    temperature: Temperature,
    return_indices: bool = False,
) -> Result:
    _check_image(x)
    element = _element_tensor(element, x)
    window = element_window(shape_of(x), shape_of(element), *options, channels_first=True)
    taps = element[..., None] if element.ndim == window.rank else element
    return run(name, window, x, taps, _temperature(temperature, x, return_indices), return_indices)


@opaque
def mix(name: str, x: Tensor, element: Tensor | ArrayLike, options: WindowOptions) -> Tensor:
    _check_image(x)
    check_float_type("x", type_name(x), "to mix channels")
    element = _element_tensor(element, x)
    window = mixing_window(shape_of(x), shape_of(element), *options, channels_first=True)
    return run(name, window, x, element.flatten(-2))


def _has_batch_axis(x: Tensor, rank: int) -> bool:
    _check_image(x)
    if x.ndim not in (rank + 1, rank + 2):
        raise InvalidArgumentError(
            f"x has shape {tuple(x.shape)}; it must have an optional batch axis, channels and {rank} "
            "spatial axes"
        )
    return x.ndim == rank + 2


@opaque
def layer(
    name: str, rank: int, x: Tensor, element: Tensor, options: WindowOptions, temperature: Temperature
) -> Tensor:
    """The call of a layer, whose input needs no batch axis."""
    batch = x if _has_batch_axis(x, rank) else x[None]
    mixes = element.ndim == rank + 2
    result = (
        mix(name, batch, element, options) if mixes else morph(name, batch, element, options, temperature)
    )
    return result if batch is x else result[0]


@opaque
def pool_layer(
    rank: int, x: Tensor, options: PoolOptions, temperature: Temperature, return_indices: bool
) -> Result:
    """What is recorded for other runtimes is PyTorch's own pool, wherever that has these options."""
    batch, window = x if _has_batch_axis(x, rank) else x[None], torch_pooling_window(rank, *options)
    is_plain = temperature is None and not isinstance(options[2], str) and x.is_floating_point()
    if is_plain and (torch.jit.is_tracing() or takes_own_ops()):
        return own_pool(x, rank, *options[:4], ceil_mode=options[4], return_indices=return_indices)
    result = run(
        "max_pool", window, batch, None, _temperature(temperature, x, return_indices), return_indices
    )
    if batch is x:
        return result
    return (result[0][0], result[1][0]) if return_indices else result[0]


@opaque
def unpool(values: Tensor, indices: Tensor | ArrayLike, size: PerAxis, data_format: str | None) -> Tensor:
    _check_image(values, "values")
    if not isinstance(indices, Tensor):
        indices = _on_device_of(values, numbers("indices", indices))
    check_tensor("indices", indices, values)
    shapes = shape_of(values), shape_of(indices)
    spatial, channels_first = parse_unpooling(
        shapes, type_name(indices), size, data_format, channels_first=True
    )
    if is_visible(indices):
        check_indices(as_numpy(indices), spatial)
    return portable.unpool(TORCH, values, indices, spatial, channels_first)


@opaque
def skeleton(x: Tensor, iterations: int) -> Tensor:
    check_volume("x", x)
    box = pooling_window(shape_of(x), 3, 1, 1, "SAME", None, "propagate", channels_first=True)
    offsets = torch.arange(-1, 2, device=x.device)
    return soft_skeleton(backend(), torch.relu, x, offsets, box, integer("iterations", iterations, least=0))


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
        value = _on_device_of(x, exactly("value", value, as_dtype(type_name(x))))
    check_tensor("value", value, x)
    check_dtype("value", type_name(value), type_name(x))
    shape = spec.resolve(shape_of(x))[1]
    check_value_shape(shape_of(value), shape, broadcast)
    return _slices.put(value, x, spec, shape)
