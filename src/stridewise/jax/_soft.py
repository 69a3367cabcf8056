"""The soft search in JAX, which finds a gradient only by transposing a tangent.

So the tangent is a primitive too. It has no kernel, but its transpose does.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from ..common.dtypes import BOOL
from ..engine.primitives.base import Binder, Call, Differentiable, Mapping, Tensors, WithTangent
from ..engine.primitives.soft import SoftGradients, SoftMax
from ..engine.primitives.windowed import Search
from ..geometry.windows import Window
from ._binder import Bound, bind, defined
from ._sharding import alike


class SoftMaxWithTangent(SoftMax, WithTangent):
    def tangent(self, call: Call, *tangents: Array | None) -> Array:
        pairs = zip(call.saved, tangents, strict=True)
        changes = [jnp.zeros_like(operand) if tangent is None else tangent for operand, tangent in pairs]
        return bind(SoftTangent(self.window), *call.saved, *changes)[0]


class SoftTangent(Search, Differentiable):
    """The tangent of `SoftMax`, from its three operands and then their tangents."""

    operands = (*SoftMax.operands, "of_x", "of_element", "of_temperature")

    def portable(self, binder: Binder, *operands: Array) -> Tensors:
        primals, tangents = operands[:3], operands[3:]
        _, result_tangents = jax.jvp(partial(SoftMax(self.window).formula, binder), primals, tangents)
        return result_tangents

    def batched(self, vmap: Mapping, *operands: Array) -> Tensors:
        return jax.vmap(partial(self.portable, vmap.binder), tuple(vmap.dims))(*operands)


def _transposed(cotangents: Tensors, *operands: Array, bound: Bound) -> Tensors:
    grad = ad.instantiate_zeros(cotangents[0])
    primals, tangents = operands[:3], operands[3:]
    gradients = bind(SoftGradients(bound.primitive.window), *primals, grad)
    pairs = zip(gradients, tangents, strict=True)
    to_tangents = [found if ad.is_undefined_primal(tangent) else None for found, tangent in pairs]
    return [*[None] * len(primals), *to_tangents]


ad.primitive_transposes[defined(SoftTangent)] = _transposed


def soft_search(x: Array, element: Array | None, window: Window, temperature: Array) -> Array:
    if element is None:
        element = jnp.zeros((), x.dtype)
    elif element.dtype == BOOL:
        element = jnp.where(element, 0, -jnp.inf).astype(x.dtype)
    return bind(SoftMaxWithTangent(window), *alike(x, element, temperature))[0]
