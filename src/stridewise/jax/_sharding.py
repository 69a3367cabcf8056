"""Several devices: our ops treat each image alone, so a batch stays split as it came."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from ..common.dtypes import FLOATS
from ..engine.frameworks.portable import geometry_of
from ..engine.primitives.base import Binder, Primitive, Tensors
from ..engine.primitives.scatter_gather import Gather, Scatter
from ..engine.primitives.searches import WindowMax
from ..kernels import portable


def alike(*arrays: Array, like: Sequence[Array] = ()) -> list[Array]:
    """Inside `shard_map`, cast each array to vary over every mesh axis that any of them varies over.

    The transpose of this cast is what adds up the devices' gradients for a shared element.
    """
    varying = [jax.typeof(array).manual_axis_type.varying for array in (*arrays, *like)]
    if not any(varying):
        return list(arrays)
    missing = [tuple(sorted(frozenset().union(*varying) - axes)) for axes in varying]
    pairs = zip(arrays, missing, strict=False)  # those of `like` are cut off
    return [jax.lax.pcast(array, axes, to="varying") if axes else array for array, axes in pairs]


def by_shards(function: Callable[..., Any], images: Sequence[Array], shared: Sequence[Array] = ()) -> Any:
    """`function(*images, *shared)`, whose results have the images' batch.

    Where the arrays' types name their sharding, each device takes its part of the batch. Other axes are
    gathered first.
    """
    arrays = (*images, *shared)
    split = [array for array in arrays if any(jax.typeof(array).sharding.spec)]
    if not split:
        return function(*alike(*arrays))
    placed: Any = jax.typeof(split[0]) if isinstance(split[0], jax.core.Tracer) else split[0]
    mesh = placed.sharding.mesh
    by_batch = PartitionSpec(jax.typeof(images[0]).sharding.spec[0])
    specs = (by_batch,) * len(images) + (PartitionSpec(),) * len(shared)
    parts = [
        jax.sharding.reshard(array, NamedSharding(mesh, spec))
        for array, spec in zip(arrays, specs, strict=True)
    ]
    on_shard = jax.shard_map(
        lambda *shards: function(*alike(*shards)), mesh=mesh, in_specs=specs, out_specs=by_batch
    )
    return on_shard(*parts)


def by_images(function: Callable[..., Any], *images: Array) -> Any:
    """`function(*images)`, one image at a time. XLA can split such indexing, but not that of a flat batch."""
    results = jax.vmap(function)(*[image[:, None] for image in images])
    return jax.tree.map(lambda result: result[:, 0], results)


def _values_from_winners(
    primitive: WindowMax, binder: Binder, x: Array, element: Array | None = None
) -> Tensors:
    """The winners, and the values that are read at them."""
    fw = binder.framework
    geometry = geometry_of(fw, primitive.window, x.shape)._replace(batch=1)
    _, winners = primitive.portable(binder, x, element)

    def values_at(x: Array, winners: Array) -> Array:
        return portable.at_winners(fw, x, primitive.taps(element), winners, geometry)

    return [by_images(values_at, x, winners), winners]


def portable_by_images(primitive: Primitive, binder: Binder, *operands: Array, is_cpu: bool) -> Tensors:
    """A primitive's portable form. Scatter and gather index a flat batch, so they go image by image."""
    if is_cpu and isinstance(primitive, WindowMax) and primitive.with_winners and operands[0].dtype in FLOATS:
        return _values_from_winners(primitive, binder, *operands)  # or XLA would search twice
    if not isinstance(primitive, Scatter | Gather):
        return primitive.portable(binder, *operands)
    fw = binder.framework
    values, winners = operands
    geometry = primitive.geometry(binder)._replace(batch=1)
    if isinstance(primitive, Gather):
        gather = partial(portable.gather, fw, geometry=geometry, from_element=primitive.from_element)
        if primitive.from_element:
            return [by_images(partial(gather, values), winners)]
        return [by_images(gather, values, winners)]
    scatter = partial(portable.scatter, fw, geometry=geometry, element_channels=primitive.element_channels)
    if primitive.to_element:
        return [jax.vmap(scatter)(values.astype(fw.sum_type(values))[:, None], winners[:, None]).sum(0)]
    return [by_images(scatter, values, winners)]
