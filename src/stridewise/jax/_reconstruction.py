"""Reconstruction as a JAX primitive. Its derivative picks the tangents at its sources."""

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

from ..common.dtypes import FLOATS
from ..engine.frameworks.vmap import mapped_first
from ..engine.numpy.reconstruction import reconstruct_volumes, source_type
from ..geometry.spreads import Spread
from ..kernels import portable
from ..runtime.exporting import uses_framework_ops
from ._framework import JAX
from ._lowering import define
from ._primitives import unchanging
from ._sharding import by_images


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


def reconstruct(seed: Array, mask: Array, spread: Spread) -> Array:
    """Reconstruct channels-first images."""
    if uses_framework_ops():
        index_type = jax.dtypes.canonicalize_dtype(source_type(seed.shape))
        return portable.differentiable_reconstruction(JAX, seed, mask, spread, seed.ndim - 2, index_type)
    return _reconstruction_p.bind(seed, mask, spread=spread, rank=seed.ndim - 2, index_type=None)[0]
