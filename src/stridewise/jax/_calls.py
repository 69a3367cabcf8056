"""JAX's adapter for the shared calls, and its slices."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from ..arguments.arrays import exactly, numbers
from ..arguments.reconstruction import check_footprint_shape, spread_in_volumes
from ..common.checks import Shape, check_dtype
from ..common.dtypes import FLOAT32, FLOAT64, FLOATS, WINDOW_TYPES, check_window_type, rounded
from ..engine.frameworks.calls import Adapter, Calls, Given, Result
from ..engine.frameworks.portable import PortableBackend
from ..engine.numpy.reconstruction import source_type
from ..engine.numpy.results import contiguous
from ..engine.primitives.base import Primitive, Tensors
from ..engine.primitives.distances import Distances
from ..engine.primitives.reconstruction import Reconstruction
from ..engine.recipes import Recipe
from ..errors import InvalidArgumentError
from ..geometry.slices import SliceSpec, check_value_shape
from ..kernels import portable
from ..runtime.exporting import uses_framework_ops
from ._backend import backend
from ._binder import BINDER, Static, bind
from ._framework import JAX
from ._sharding import by_images, by_shards


@cache
def _name_of(dtype: np.dtype) -> str:
    """Cached, since NumPy computes `dtype.name` in Python on each access."""
    return dtype.name


class _Jax(Adapter):
    framework = JAX

    def tensor(self, name: str, value: Given) -> Array | None:
        if isinstance(value, Array):
            return value
        # A variable of Keras or Flax would lose its gradient through NumPy.
        inside = value.__jax_array__() if hasattr(value, "__jax_array__") else None
        return inside if isinstance(inside, Array) else None

    def image(self, name: str, value: Given, data_format: str | None) -> Array:
        x = self.tensor(name, value)
        if x is None:
            x = jnp.asarray(contiguous(numbers(name, value)))
        if x.dtype not in WINDOW_TYPES:
            check_window_type(name, x.dtype.name)
        return x

    def constant(self, array: np.ndarray, like: Array) -> Array:
        return jnp.asarray(contiguous(array))

    def heights(self, array: np.ndarray, like: Array) -> Array | np.ndarray:
        """The heights as a JAX array, unless that could round them."""
        is_for_integers = array.dtype == FLOAT64 and like.dtype not in FLOATS
        if is_for_integers and not np.array_equal(rounded(array, FLOAT32), array):
            return array
        return jnp.asarray(array)

    def visible(self, tensor: Array) -> np.ndarray | None:
        return None if isinstance(tensor, jax.core.Tracer) else np.asarray(tensor)

    def type_name(self, x: Array) -> str:
        return _name_of(x.dtype)

    def backend(self, x: Array) -> PortableBackend:
        return backend()

    def relu(self, x: Array) -> Array:
        return jax.nn.relu(x)

    def moveaxis(self, x: Array, source: int, destination: int) -> Array:
        return jnp.moveaxis(x, source, destination)

    def over_batch(
        self, function: Callable[..., Result], images: Sequence[Array], shared: Sequence[Array] = ()
    ) -> Result:
        return by_shards(function, images, shared)

    def run(
        self,
        recipe: Recipe,
        x: Array,
        element: Array | np.ndarray | None,
        temperature: Array | None,
        with_indices: bool,
    ) -> Result:
        is_portable = uses_framework_ops()
        operands = {"element": element, "temperature": temperature}
        traced = {name: operand for name, operand in operands.items() if isinstance(operand, Array)}
        run = partial(super().run, recipe, with_indices=with_indices)

        def on_shard(x: Array, *shared: Array) -> Result:
            function = partial(run, **operands | dict(zip(traced, shared, strict=True)))
            return by_images(function, x) if is_portable else function(x)

        return by_shards(on_shard, [x], list(traced.values()))

    def unpooled(self, values: Array, indices: Array, size: Shape, channels_first: bool) -> Array:
        one_image = partial(super().unpooled, size=size, channels_first=channels_first)
        return by_shards(partial(by_images, one_image), [values, indices])

    def apply(self, primitive: Primitive, *operands: Array | np.ndarray) -> Tensors:
        return primitive.portable(BINDER, *operands) if uses_framework_ops() else bind(primitive, *operands)

    def distances(self, primitive: Distances, mask: Array, spacing: np.ndarray | Array) -> Array:
        apply = partial(self.apply, primitive)
        if spacing.shape[0] != 1:
            return by_shards(apply, [mask, jnp.asarray(spacing)])[0]
        if isinstance(spacing, np.ndarray):
            return by_shards(lambda mask: apply(mask, spacing.view(Static)), [mask])[0]
        return by_shards(apply, [mask], [spacing])[0]

    def reconstruction(self, seed: Array, mask: Array, footprint: Given, by_erosion: bool) -> Array:
        if isinstance(footprint, jax.core.Tracer):
            raise InvalidArgumentError("footprint is traced; it must be static, such as a NumPy array")
        rank = seed.ndim - 2
        if footprint is not None:
            footprint = numbers("footprint", footprint) != 0
            check_footprint_shape(footprint.shape, rank)

        def on_shard(seed: Array, mask: Array) -> Array:
            index_type = jax.dtypes.canonicalize_dtype(source_type(seed.shape))
            if uses_framework_ops():
                spread = spread_in_volumes(rank, by_erosion, footprint)
                return portable.differentiable_reconstruction(JAX, seed, mask, spread, rank, index_type)
            taps = None if footprint is None else footprint.view(Static)
            return bind(Reconstruction(rank, by_erosion, False, index_type), seed, mask, taps)[0]

        return by_shards(on_shard, [seed, mask])


CALLS = Calls(_Jax())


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
    value = jnp.broadcast_to(value, part.result_shape).reshape(part.lengths)
    return x.at[part.slices].set(jnp.flip(value, part.flips))
