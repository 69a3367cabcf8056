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
from ..engine.numpy.distances import distances
from ..engine.numpy.reconstruction import reconstruct_volumes, source_type
from ..exporting import uses_framework_ops
from ..geometry.metrics import Spacings
from ..geometry.spreads import Spread
from ..kernels import portable
from ._framework import JAX
from ._lowering import define
from ._primitives import unchanging
from ._sharding import by_images


def _batched(
    primitive: Primitive, size: int, dims: Sequence[int | None], *arrays: Array, **params: Any
) -> Any:
    """Both primitives count their axes from the end, so any may come before."""
    return primitive.bind(*[mapped_first(jnp, x, dim, size) for x, dim in zip(arrays, dims)], **params)


def _distance_kernel(results: list[np.ndarray], mask: np.ndarray, *, spacings: Spacings) -> None:
    from_the_start = tuple((axis % mask.ndim, spacing) for axis, spacing in spacings)
    distances(mask, from_the_start, FLOAT32, results[0])


_distance_p: Primitive = define(
    "distance_transform",
    lambda mask, spacings: [ShapedArray(mask.shape, FLOAT32)],
    _distance_kernel,
    lambda mask, spacings: [portable.distances(JAX, mask, spacings)],
    lambda *arguments, **params: _batched(_distance_p, *arguments, **params),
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
    count = 1 + (index_type is not None)
    return [values, sources][:count], [change, unchanging(sources)][:count]


_reconstruction_p: Primitive = define(
    "reconstruction",
    _reconstruction_shapes,
    lambda results, seed, mask, spread, rank, index_type: reconstruct_volumes(
        seed, mask, spread, rank, *results
    ),
    lambda seed, mask, **params: list(portable.reconstruction(JAX, seed, mask, **params)),
    lambda *arguments, **params: _batched(_reconstruction_p, *arguments, **params),
)
ad.primitive_jvps[_reconstruction_p] = _reconstruction_jvp


def measure(mask: Array, spacings: Spacings) -> Array:
    if uses_framework_ops():
        return portable.distances(JAX, jax.lax.stop_gradient(mask), spacings)
    from_the_end = tuple((axis - mask.ndim, spacing) for axis, spacing in spacings)
    return _distance_p.bind(jax.lax.stop_gradient(mask), spacings=from_the_end)[0]


def reconstruct(seed: Array, mask: Array, spread: Spread) -> Array:
    """Channels first."""
    if uses_framework_ops():
        index_type = jax.dtypes.canonicalize_dtype(source_type(seed.shape))
        return portable.differentiable_reconstruction(JAX, seed, mask, spread, seed.ndim - 2, index_type)
    return _reconstruction_p.bind(seed, mask, spread=spread, rank=seed.ndim - 2, index_type=None)[0]
