"""JAX's ops for the portable path."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ..common.dtypes import FLOATS
from ..kernels import portable
from ._sharding import alike


def _scalar(value: Any, dtype: np.dtype) -> ArrayLike:
    """A number of a dtype. It passes through NumPy, which holds every 64-bit integer, unless symbolic."""
    return jnp.asarray(value, dtype) if jax.export.is_symbolic_dim(value) else np.array(value, dtype)


def _repeat(
    condition: Callable[[portable.State], jax.Array],
    advance: Callable[[portable.State], portable.State],
    state: portable.State,
) -> portable.State:
    """Run a loop. Its state must keep its type, which inside `shard_map` includes the varying axes."""
    return jax.lax.while_loop(condition, advance, tuple(alike(*state)))


def _derived_as(quick: portable.Formula, formula: portable.Formula, operands: portable.Operands) -> jax.Array:
    function = jax.custom_jvp(quick)
    function.defjvp(lambda primals, tangents: jax.jvp(formula, primals, tangents))
    return function(*operands)


def _extreme(x: jax.Array, axis: int, minimum: bool) -> jax.Array:
    """On the CPU, XLA's reduction of a large array drops NaN."""
    best = x.min(axis) if minimum else x.max(axis)
    return jnp.where(jnp.isnan(x).any(axis), jnp.nan, best) if x.dtype in FLOATS else best


def _through_idle_loop(x: jax.Array) -> jax.Array:
    """`x`, from a loop with no iterations. XLA cannot know that, and fuses nothing across a loop."""
    start = jax.lax.optimization_barrier(False), x
    return jax.lax.while_loop(lambda state: state[0], lambda state: (False, ~state[1]), start)[1]


def _stored(x: jax.Array) -> jax.Array:
    """On the CPU, XLA removes barriers before it fuses. Elsewhere a loop would wait for the device."""
    return jax.lax.platform_dependent(x, cpu=_through_idle_loop, default=jax.lax.optimization_barrier)


JAX = portable.Framework(
    type_of=lambda x: x.dtype,
    cast=lambda x, dtype: x.astype(dtype),
    where=jnp.where,
    pad=lambda x, pairs, value: jnp.pad(x, pairs, constant_values=_scalar(value, x.dtype)),
    arange=lambda count, like: jnp.arange(count),
    full=lambda shape, value, like: jnp.full(shape, _scalar(value, like.dtype)),
    add_at=lambda sums, indices, terms: sums.at[indices].add(terms),
    max_at=lambda best, indices, values: best.at[indices].max(values),
    sum_type=lambda like: jax.dtypes.canonicalize_dtype(np.float64),
    take=lambda x, indices, axis: jnp.take(x, indices, axis, mode="clip"),
    concatenate=jnp.concatenate,
    sqrt=jnp.sqrt,
    exp=jnp.exp,
    log=jnp.log,
    repeat=_repeat,
    detach=jax.lax.stop_gradient,
    maximum=jax.core.max_dim,
    larger=jnp.maximum,
    smaller=jnp.minimum,
    extreme=_extreme,
    expand=jnp.expand_dims,
    derived_as=_derived_as,
    stored=_stored,
)
