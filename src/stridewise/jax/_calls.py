"""From a public call's arguments to the backend: the checks."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from ..arguments.arrays import exactly, numbers
from ..arguments.distances import Spacing, parse_spacing
from ..arguments.elements import Convention, check_element_type, checked_element
from ..arguments.reconstruction import batched_axes, is_by_erosion, spread_in_volumes
from ..arguments.temperatures import (
    check_soft,
    check_temperature_tensor,
    parse_temperature,
    temperature_for,
    temperature_type,
)
from ..arguments.unpooling import check_indices, parse_unpooling
from ..arguments.windows import WindowOptions, element_window, mixing_window, pooling_window, spatial_axes
from ..checks import PerAxis, check_dtype, integer
from ..dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    WINDOW_TYPES,
    check_float_type,
    check_window_type,
    rounded,
)
from ..engine.frameworks.skeletons import soft_skeleton
from ..engine.numpy.results import contiguous
from ..errors import InvalidArgumentError
from ..geometry.slices import SliceSpec, check_value_shape
from ..kernels import portable
from . import _propagation
from ._backend import Result, backend, run
from ._framework import JAX
from ._primitives import HostHeights
from ._sharding import by_images, by_shards


def _unwrapped(value: ArrayLike) -> ArrayLike:
    """The array inside a variable of Keras or Flax. Through NumPy it would lose its gradient."""
    return (
        value.__jax_array__() if hasattr(value, "__jax_array__") and not isinstance(value, Array) else value
    )


def _image(x: ArrayLike, name: str = "x") -> Array:
    if not isinstance(x := _unwrapped(x), Array):
        x = jnp.asarray(contiguous(numbers(name, x)))
    if x.dtype not in WINDOW_TYPES:
        check_window_type(name, x.dtype.name)
    return x


def _element(element: Array | np.ndarray, dtype: np.dtype) -> Array | HostHeights:
    """Heights from the host are checked and rounded there, as the NumPy API does it."""
    check_element_type(element.dtype.name, Convention.TRACED)
    if isinstance(element, Array) and dtype in FLOATS:
        return element if element.dtype == BOOL else element.astype(dtype)
    if isinstance(element, jax.core.Tracer):
        return element
    checked = checked_element(np.asarray(element), dtype, Convention.TRACED)
    if isinstance(element, Array):
        return element
    if (
        checked.dtype == FLOAT64
        and dtype not in FLOATS
        and not np.array_equal(rounded(checked, FLOAT32), checked)
    ):
        return HostHeights(checked.tobytes(), checked.shape)
    return jnp.asarray(checked)


def _temperature(temperature: ArrayLike | None, x: Array, return_indices: bool) -> Array | None:
    if temperature is None:
        return None
    check_soft(x.dtype.name, return_indices)
    if not isinstance(temperature := _unwrapped(temperature), Array):
        return jnp.asarray(temperature_for(temperature, x.dtype))
    check_temperature_tensor(temperature.shape, temperature.dtype.name)
    if not isinstance(temperature, jax.core.Tracer):
        parse_temperature(temperature.item())
    return temperature.reshape(()).astype(temperature_type(x.dtype))


def _array(element: ArrayLike) -> Array | np.ndarray:
    return element if isinstance(element := _unwrapped(element), Array) else numbers("element", element)


def pool(
    x: ArrayLike, ksize: PerAxis, options: WindowOptions, temperature: ArrayLike | None, return_indices: bool
) -> Result:
    x = _image(x)
    window = pooling_window(x.shape, ksize, *options)
    return run("max_pool", window, x, None, _temperature(temperature, x, return_indices), return_indices)


def morph(
    name: str,
    x: ArrayLike,
    element: ArrayLike,
    options: WindowOptions,
    temperature: ArrayLike | None,
    return_indices: bool = False,
) -> Result:
    x, element = _image(x), _array(element)
    window = element_window(x.shape, element.shape, *options)
    taps = _element(element[..., None] if element.ndim == window.rank else element, x.dtype)
    return run(name, window, x, taps, _temperature(temperature, x, return_indices), return_indices)


def mix(name: str, x: ArrayLike, element: ArrayLike, options: WindowOptions) -> Array:
    x, element = _image(x), _array(element)
    check_float_type("x", x.dtype.name, "to mix channels")
    window = mixing_window(x.shape, element.shape, *options)
    return run(name, window, x, _element(element.reshape(*window.size, -1), x.dtype))


def unpool(values: ArrayLike, indices: ArrayLike, size: PerAxis, data_format: str | None) -> Array:
    values, places = _image(values, "values"), _image(indices, "indices")
    spatial, channels_first = parse_unpooling(
        (values.shape, places.shape), places.dtype.name, size, data_format
    )
    if not isinstance(indices, jax.core.Tracer):
        check_indices(np.asarray(indices), spatial)
    one = partial(portable.unpool, JAX, size=spatial, channels_first=channels_first)
    return by_shards(partial(by_images, one), [values, places])


def skeleton(x: ArrayLike, iterations: int, data_format: str | None) -> Array:
    x, count = _image(x), integer("iterations", iterations, least=0)
    check_float_type("x", x.dtype.name, "for a skeleton")
    box = pooling_window(x.shape, 3, 1, 1, "SAME", data_format, "propagate")
    function = partial(soft_skeleton, backend(), jax.nn.relu, box=box, iterations=count)
    return by_shards(function, [x], [jnp.arange(-1, 2)])


def measure(mask: ArrayLike, spacing: Spacing, data_format: str | None) -> Array:
    mask = _image(mask, "mask")
    axes = spatial_axes("mask", mask.shape, data_format)
    return by_shards(partial(_propagation.measure, spacings=parse_spacing("spacing", spacing, axes)), [mask])


def reconstruct(
    seed: ArrayLike,
    mask: ArrayLike,
    method: str,
    footprint: ArrayLike | None,
    data_format: str | None,
    nan_policy: str,
) -> Array:
    seed, mask = _image(seed, "seed"), _image(mask, "mask")
    axes = batched_axes((seed.shape, mask.shape), (seed.dtype.name, mask.dtype.name), data_format, nan_policy)
    if isinstance(footprint, jax.core.Tracer):
        raise InvalidArgumentError("footprint is traced; it must be static, such as a NumPy array")
    spread, channels = (
        spread_in_volumes(len(axes), is_by_erosion(method), footprint),
        1 if axes[0] == 2 else -1,
    )
    images = [jnp.moveaxis(image, channels, 1) for image in (seed, mask)]
    return jnp.moveaxis(by_shards(partial(_propagation.reconstruct, spread=spread), images), 1, channels)


def take(x: Array, spec: SliceSpec) -> Array:
    x = jnp.asarray(x)
    part = spec.ascending(x.shape)
    return jnp.flip(x[part.slices], part.flips).reshape(part.result_shape)


def update(x: Array, value: ArrayLike, broadcast: bool, spec: SliceSpec) -> Array:
    x = jnp.asarray(x)
    part = spec.ascending(x.shape)
    value = jnp.asarray(value if hasattr(value, "dtype") else exactly("value", value, x.dtype))
    check_dtype("value", value.dtype.name, x.dtype.name)
    check_value_shape(value.shape, part.result_shape, broadcast)
    return x.at[part.slices].set(
        jnp.flip(jnp.broadcast_to(value, part.result_shape).reshape(part.lengths), part.flips)
    )
