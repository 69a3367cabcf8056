"""The soft search in JAX. Its values and its gradients have kernels; JAX derives the rest from its own ops.

The operands are the image, the element (any scalar, for a pool) and the temperature.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad

from ..common.dtypes import BOOL, rounded
from ..geometry.windows import Window
from ..kernels import cpu
from ._framework import PORTABLE
from ._lowering import define, one_by_one
from ._primitives import batched_search, check_limits
from ._sharding import alike


def _lean_values(x: Array, element: Array, temperature: Array, *, window: Window) -> list[Array]:
    return [PORTABLE.soft_search(x, None if window.pooling else element, window, temperature)]


def _values(x: Array, element: Array, temperature: Array, *, window: Window) -> list[Array]:
    return [PORTABLE.soft_formula(x, None if window.pooling else element, window, temperature)]


def _tangent(*arrays: Array, window: Window) -> list[Array]:
    """The result's tangent, from the operands and then a tangent for each."""
    return jax.jvp(partial(_values, window=window), arrays[:3], arrays[3:])[1]


def _gradients(*arrays: Array, window: Window) -> list[Array]:
    """The operands' gradients, from the operands and then the result's gradient."""
    return list(jax.vjp(partial(_values, window=window), *arrays[:3])[1]([arrays[3]]))


def _values_kernel(
    results: list[np.ndarray], x: np.ndarray, element: np.ndarray, temperature: np.ndarray, *, window: Window
) -> None:
    cpu.soft_max(
        x, None if window.pooling else element, float(temperature), window.resolve(x.shape), *results
    )


def _gradients_kernel(results: list[np.ndarray], *arrays: np.ndarray, window: Window) -> None:
    x, element, temperature, grad = arrays
    to_input, to_element, to_temperature = results
    sums, to_temperature[...] = cpu.soft_gradients(
        x, None if window.pooling else element, float(temperature), grad, window.resolve(x.shape), to_input
    )
    to_element[...] = 0 if window.pooling else rounded(sums, element.dtype).reshape(element.shape)


def _result(x: Array, *others: Array, window: Window) -> list[ShapedArray]:
    return [ShapedArray(window.output_shape(x.shape), x.dtype)]


def _batched_values(size: int, dims: Sequence[int | None], *arrays: Array, window: Window) -> list[Array]:
    bind = partial(_values_p.bind, window=window)
    if dims[2] is not None:
        return one_by_one(bind, dims, arrays)
    return batched_search(lambda x, element: bind(x, element, arrays[2]), window, size, dims, arrays[:2])


_values_p: Primitive = define("soft_max", _result, _values_kernel, _lean_values, _batched_values)
_tangent_p = define(
    "soft_tangent",
    _result,
    None,
    _tangent,
    lambda size, dims, *arrays, window: jax.vmap(partial(_tangent, window=window), tuple(dims))(*arrays),
)
_gradients_p: Primitive = define(
    "soft_gradients",
    lambda *arrays, window: list(arrays[:3]),
    _gradients_kernel,
    _gradients,
    lambda size, dims, *arrays, window: one_by_one(partial(_gradients_p.bind, window=window), dims, arrays),
)


def _values_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, window: Window
) -> tuple[list[Array], list[Array]]:
    changes = _tangent_p.bind(*primals, *map(ad.instantiate_zeros, tangents), window=window)
    return _values_p.bind(*primals, window=window), changes


def _tangent_transpose(cotangents: Sequence[Array], *arrays: Array, window: Window) -> list[Array | None]:
    gradients = _gradients_p.bind(*arrays[:3], ad.instantiate_zeros(cotangents[0]), window=window)
    wanted = map(ad.is_undefined_primal, arrays[3:])
    return [None, None, None, *[own if is_wanted else None for own, is_wanted in zip(gradients, wanted)]]


def _derived_by_jax(
    function: Callable[..., list[Array]],
    primals: Sequence[Array],
    tangents: Sequence[Array],
    *,
    window: Window,
) -> tuple[list[Array], list[Array]]:
    return jax.jvp(
        partial(function, window=window), tuple(primals), tuple(map(ad.instantiate_zeros, tangents))
    )


ad.primitive_jvps[_values_p] = _values_jvp
ad.primitive_transposes[_tangent_p] = _tangent_transpose
ad.primitive_jvps[_tangent_p] = partial(_derived_by_jax, _tangent)
ad.primitive_jvps[_gradients_p] = partial(_derived_by_jax, _gradients)


def soft_search(x: Array, element: Array | None, window: Window, temperature: Array) -> Array:
    check_limits(window, x, True)
    if element is None:
        element = jnp.zeros((), x.dtype)
    elif element.dtype == BOOL:
        element = jnp.where(element, 0, -jnp.inf).astype(x.dtype)
    return _values_p.bind(*alike(x, element, temperature), window=window)[0]
