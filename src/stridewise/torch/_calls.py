"""The calls that Dynamo and FX record whole.

Pickled FX graphs call these functions by name and position, with options as plain tuples, so neither the
names nor the order of the arguments may change.
"""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments.arrays import exactly
from ..arguments.distances import BatchSpacing
from ..arguments.windows import WindowOptions, torch_pooling_window
from ..common.checks import Indices, PerAxis, check_dtype
from ..common.dtypes import as_dtype
from ..engine.frameworks.calls import Calls, Result
from ..engine.primitives.slices import Put, Take
from ..errors import InvalidArgumentError
from ..geometry.slices import SliceSpec, check_value_shape
from . import _slices
from ._adapter import PYTORCH
from ._backend import native_pool
from ._binder import bind
from ._modes import takes_native_ops
from ._opaque import opaque, opaque_with_symbolic_sizes
from ._tensors import check_tensor, shape_of, type_name

# begin, end, strides and the five masks
SliceArguments = tuple[Indices, Indices, Indices | None, int, int, int, int, int]
# kernel_size, stride, padding, dilation and ceil_mode
PoolOptions = tuple[PerAxis, PerAxis | None, PerAxis | str, PerAxis, bool]
Temperature = float | Tensor | None

_CALLS = Calls(PYTORCH)


@opaque
def pool(
    x: Tensor, ksize: PerAxis, options: WindowOptions, temperature: Temperature, return_indices: bool
) -> Result:
    return _CALLS.pool(x, ksize, WindowOptions(*options), temperature, return_indices)


@opaque
def morph(
    name: str,
    x: Tensor,
    element: Tensor | ArrayLike,
    options: WindowOptions,
    temperature: Temperature,
    return_indices: bool = False,
) -> Result:
    return _CALLS.morph(name, x, element, WindowOptions(*options), temperature, return_indices)


@opaque
def mix(name: str, x: Tensor, element: Tensor | ArrayLike, options: WindowOptions) -> Tensor:
    return _CALLS.mix(name, x, element, WindowOptions(*options))


def _as_batch(x: Tensor, rank: int) -> Tensor:
    """A layer's input with a batch axis, which it may lack."""
    PYTORCH.image("x", x, None)
    if x.ndim not in (rank + 1, rank + 2):
        raise InvalidArgumentError(
            f"x has shape {tuple(x.shape)}; it must have an optional batch axis, channels and {rank} "
            "spatial axes"
        )
    return x if x.ndim == rank + 2 else x[None]


@opaque
def layer(
    name: str, rank: int, x: Tensor, element: Tensor, options: WindowOptions, temperature: Temperature
) -> Tensor:
    batch = _as_batch(x, rank)
    if element.ndim == rank + 2:
        result = _CALLS.mix(name, batch, element, WindowOptions(*options))
    else:
        result = _CALLS.morph(name, batch, element, WindowOptions(*options), temperature)
    return result if batch is x else result[0]


@opaque
def pool_layer(
    rank: int, x: Tensor, options: PoolOptions, temperature: Temperature, return_indices: bool
) -> Result:
    """A pool with PyTorch's arguments. A trace or an export records PyTorch's own pool where it can."""
    kernel_size, stride, padding, dilation, ceil_mode = options
    batch = _as_batch(x, rank)
    window = torch_pooling_window(rank, *options)
    is_plain = temperature is None and not isinstance(padding, str) and x.is_floating_point()
    if is_plain and (torch.jit.is_tracing() or takes_native_ops()):
        placement = kernel_size, stride, padding, dilation
        return native_pool(x, rank, *placement, ceil_mode=ceil_mode, return_indices=return_indices)
    result = _CALLS.run("max_pool", window, batch, None, temperature, return_indices)
    if batch is x:
        return result
    if return_indices:
        values, indices = result
        return values[0], indices[0]
    return result[0]


@opaque_with_symbolic_sizes
def unpool(values: Tensor, indices: Tensor | ArrayLike, size: PerAxis, data_format: str | None) -> Tensor:
    return _CALLS.unpool(values, indices, size, data_format)


@opaque
def skeleton(x: Tensor, iterations: int, data_format: str | None = None) -> Tensor:
    return _CALLS.skeleton(x, iterations, data_format)


@opaque
def measure(
    mask: Tensor, spacing: BatchSpacing | Tensor, data_format: str | None, signed: bool = False
) -> Tensor:
    """The distance transform, under the name that stored graphs call it by."""
    return _CALLS.distances(mask, spacing, data_format, signed)


@opaque
def reconstruct(
    seed: Tensor,
    mask: Tensor,
    method: str,
    footprint: Tensor | ArrayLike | None,
    data_format: str | None,
    nan_policy: str,
) -> Tensor:
    return _CALLS.reconstruct(seed, mask, method, footprint, data_format, nan_policy)


@opaque
def take(x: Tensor, arguments: SliceArguments) -> Tensor:
    check_tensor("x", x)
    spec = SliceSpec.parse(*arguments)
    spec.expand(shape_of(x))
    if torch.jit.is_tracing():
        return _slices.traced_take(x, spec)
    return _slices.portable_take(x, spec) if takes_native_ops() else bind(Take(spec), x)[0]


@opaque
def update(x: Tensor, value: Tensor | ArrayLike, broadcast: bool, arguments: SliceArguments) -> Tensor:
    check_tensor("x", x)
    spec = SliceSpec.parse(*arguments)
    if not isinstance(value, Tensor):
        value = PYTORCH.constant(exactly("value", value, as_dtype(type_name(x))), x)
    check_tensor("value", value, x)
    check_dtype("value", type_name(value), type_name(x))
    _, shape = spec.resolve(shape_of(x))
    check_value_shape(shape_of(value), shape, broadcast)
    if torch.jit.is_tracing():
        return _slices.traced_put(value, x, spec)
    if takes_native_ops():
        return _slices.portable_put(value.expand(shape), x, spec, x.shape)
    return bind(Put(spec, tuple(x.shape)), value.expand(shape), x)[0]
