"""Distances and reconstruction in JAX. A reconstruction's derivative picks the tangents at its sources."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad

from ..dtypes import FLOAT32, FLOATS
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy.distances import batched_distances
from ..engine.numpy.reconstruction import reconstruct_volumes, source_type
from ..exporting import uses_framework_ops
from ..geometry.spreads import Spread
from ..kernels import portable
from ._framework import JAX
from ._lowering import define
from ._primitives import unchanging
from ._sharding import by_images, by_shards

Row = tuple[float, ...]


def _distance_kernel(
    results: list[np.ndarray], mask: np.ndarray, table: np.ndarray | None = None, *, row: Row, **options: bool
) -> None:
    """The spacing is an operand; or one static `row`, which JAX then cannot round to float32."""
    batched_distances(mask, np.array([row]) if table is None else table, out=results[0], **options)


def _portable_distances(mask: Array, table: Array | None = None, *, row: Row, **options: bool) -> list[Array]:
    return [portable.distances(JAX, mask, np.array([row]) if table is None else table, **options)]


def _batched_distances(size: int, dims: Sequence[int | None], *arrays: Array, **params: Any) -> list[Array]:
    mask, *tables = [mapped_first(jnp, x, dim, size) for x, dim in zip(arrays, dims)]
    operands = [mask, *[jnp.broadcast_to(table, (*mask.shape[:2], table.shape[-1])) for table in tables]]
    (result,) = _distance_p.bind(*[jax.lax.collapse(x, 0, 2) for x in operands], **params)
    return [result.reshape(mask.shape)]


_distance_p: Primitive = define(
    "distance_transform",
    lambda mask, *table, **params: [ShapedArray(mask.shape, FLOAT32)],
    _distance_kernel,
    _portable_distances,
    _batched_distances,
)


def _batched_reconstruction(
    size: int, dims: Sequence[int | None], *arrays: Array, **params: Any
) -> list[Array]:
    """The primitive counts its axes from the end, so any may come before."""
    return _reconstruction_p.bind(
        *[mapped_first(jnp, x, dim, size) for x, dim in zip(arrays, dims)], **params
    )


def _reconstruction_shapes(
    seed: Array, mask: Array, *, spread: Spread, rank: int, index_type: np.dtype | None
) -> list[ShapedArray]:
    return [ShapedArray(seed.shape, dtype) for dtype in (seed.dtype, index_type) if dtype is not None]


def _reconstruction_jvp(
    primals: Sequence[Array],
    tangents: Sequence[Array],
    *,
    spread: Spread,
    rank: int,
    index_type: np.dtype | None,
) -> tuple[list[Array], list[Array | ad.Zero]]:
    if primals[0].dtype not in FLOATS:
        results = _reconstruction_p.bind(*primals, spread=spread, rank=rank, index_type=index_type)
        return results, list(map(unchanging, results))
    index = jax.dtypes.canonicalize_dtype(source_type(primals[0].shape)) if index_type is None else index_type
    values, sources = _reconstruction_p.bind(*primals, spread=spread, rank=rank, index_type=index)
    of_seed, of_mask = map(ad.instantiate_zeros, tangents)
    change = by_images(partial(portable.from_sources, JAX, rank=rank, void=0), of_seed, of_mask, sources)
    if index_type is None:
        return [values], [change]
    return [values, sources], [change, unchanging(sources)]


_reconstruction_p: Primitive = define(
    "reconstruction",
    _reconstruction_shapes,
    lambda results, seed, mask, spread, rank, index_type: reconstruct_volumes(
        seed, mask, spread, rank, *results
    ),
    lambda seed, mask, **params: list(portable.reconstruction(JAX, seed, mask, **params)),
    _batched_reconstruction,
)
ad.primitive_jvps[_reconstruction_p] = _reconstruction_jvp


def distances(mask: Array, spacing: np.ndarray | Array, channels_first: bool, signed: bool) -> Array:
    function = _portable_distances if uses_framework_ops() else _distance_p.bind
    mask = jax.lax.stop_gradient(mask)

    def on_shard(*operands: Array, row: Row = ()) -> Array:
        return function(*operands, row=row, channels_first=channels_first, signed=signed)[0]

    if spacing.shape[0] != 1:
        return by_shards(on_shard, [mask, jnp.asarray(spacing)])
    if isinstance(spacing, np.ndarray):
        return by_shards(partial(on_shard, row=tuple(spacing[0].tolist())), [mask])
    return by_shards(on_shard, [mask], [spacing])


def reconstruct(seed: Array, mask: Array, spread: Spread) -> Array:
    """Reconstruct channels-first images."""
    if uses_framework_ops():
        index_type = jax.dtypes.canonicalize_dtype(source_type(seed.shape))
        return portable.differentiable_reconstruction(JAX, seed, mask, spread, seed.ndim - 2, index_type)
    return _reconstruction_p.bind(seed, mask, spread=spread, rank=seed.ndim - 2, index_type=None)[0]
