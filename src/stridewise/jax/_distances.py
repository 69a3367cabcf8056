"""The distance transform as a JAX primitive."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive

from ..common.dtypes import FLOAT32
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy.distances import batched_distances
from ..kernels import portable
from ..runtime.exporting import uses_framework_ops
from ._framework import JAX
from ._lowering import define
from ._sharding import by_shards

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
