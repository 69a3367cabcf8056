"""Several devices: our ops treat each image alone, so a batch stays split as it came."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec


def alike(*arrays: Array, like: Sequence[Array] = ()) -> list[Array]:
    """Inside `shard_map`: each, varying over every mesh axis that any does.

    The transpose of this cast is what adds up the devices' gradients for a shared element.
    """
    own = [jax.typeof(array).manual_axis_type.varying for array in (*arrays, *like)]
    missing = [tuple(sorted(frozenset().union(*own) - axes)) for axes in own]
    return [
        jax.lax.pcast(array, axes, to="varying") if axes else array for array, axes in zip(arrays, missing)
    ]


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
    parts = [jax.sharding.reshard(array, NamedSharding(mesh, spec)) for array, spec in zip(arrays, specs)]
    on_shard = jax.shard_map(
        lambda *own: function(*alike(*own)), mesh=mesh, in_specs=specs, out_specs=by_batch
    )
    return on_shard(*parts)


def by_images(function: Callable[..., Any], *images: Array) -> Any:
    """`function(*images)`, one image at a time. XLA can split such indexing, but not that of a flat batch."""
    results = jax.vmap(function)(*[image[:, None] for image in images])
    return jax.tree.map(lambda result: result[:, 0], results)
