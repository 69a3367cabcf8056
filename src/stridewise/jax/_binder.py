"""Makes a JAX primitive of any record. It lowers to our kernels on the CPU, and elsewhere to JAX's own ops.

No file stores these primitives, since an export holds only JAX's own ops. So they need no table.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.experimental.buffer_callback import buffer_callback
from jax.extend import core
from jax.interpreters import ad, batching, mlir, xla
from jax.sharding import PartitionSpec

from ..common.dtypes import FLOATS
from ..engine.primitives.base import (
    Binder,
    Call,
    Differentiable,
    Linear,
    Mapping,
    Primitive,
    Spec,
    Tensors,
    WithTangent,
    checked_results,
)
from ..runtime.pages import prefer_huge_pages
from ._compat import may_call_back
from ._framework import JAX
from ._sharding import alike, by_images, portable_by_images

_STATIC_SIZE_TYPES = frozenset({int})  # other sizes are symbolic


class Static(np.ndarray):
    """Marks a small operand that is passed as a static parameter, so that JAX cannot round it to 32 bits."""


class Bound(NamedTuple):
    """The one parameter of our primitives: a record, and its operands that are absent or static."""

    primitive: Any  # of the class that the primitive was defined for
    untraced: tuple[tuple[int, tuple[tuple[int, ...], np.dtype, bytes] | None], ...]  # with their positions

    def operands(self, traced: Sequence[object], kind: type[np.ndarray] = Static) -> list[Any]:
        operands = list(traced)
        for position, contents in self.untraced:
            operands.insert(position, contents and kind(*contents))
        return operands

    def for_each_operand(self, entries: Sequence[object]) -> list[Any]:
        """An entry for each operand, from one for each that is traced. The others get None."""
        filled = list(entries)
        for position, _ in self.untraced:
            filled.insert(position, None)
        return filled


def bind(primitive: Primitive, *operands: Array | np.ndarray | None) -> list[Array]:
    traced = []
    untraced: list[tuple[int, Any]] = []
    for position, operand in enumerate(operands):
        if operand is None:
            untraced.append((position, None))
        elif type(operand) is Static:
            untraced.append((position, (operand.shape, operand.dtype, operand.tobytes())))
        else:
            traced.append(operand)
    kind: type = type(primitive)
    return defined(kind).bind(*traced, bound=Bound(primitive, tuple(untraced)))


def _vjp(function: Callable[..., Tensors], operands: Tensors, grads: Tensors) -> Tensors:
    return list(jax.vjp(function, *operands)[1](list(grads)))


BINDER = Binder(JAX, jnp.broadcast_to, bind, _vjp, by_images)


def _results(primitive: Primitive, operands: Tensors) -> list[Spec]:
    """Operands of known sizes are checked here, while tracing, and not inside a callback."""
    types = [None if operand is None else (operand.shape, operand.dtype) for operand in operands]
    if all(_STATIC_SIZE_TYPES.issuperset(map(type, shape)) for shape, _ in filter(None, types)):
        return checked_results(primitive, *types)
    return primitive.results(*operands)


def _typed(*traced: ShapedArray, bound: Bound) -> list[ShapedArray]:
    """The results' types. They vary over the devices as the operands do, which `by_shards` has made alike."""
    first = traced[0]
    whole = first.sharding.update(spec=PartitionSpec())
    return [
        first.update(shape=result.shape, dtype=result.dtype, weak_type=False, sharding=whole)
        for result in _results(bound.primitive, bound.operands(traced))
    ]


def _on_kernel(bound: Bound, results: Sequence[Spec], traced: Sequence[Array]) -> list[Array]:
    """Run the host kernel on XLA's own buffers, with no copy."""

    def callback(context: object, outputs: Sequence[object], *inputs: object) -> None:
        arrays = [prefer_huge_pages(np.asarray(output)) for output in outputs]
        bound.primitive.on_host(arrays, *bound.operands(list(map(np.asarray, inputs)), np.ndarray))

    return buffer_callback(callback, [jax.ShapeDtypeStruct(*result) for result in results])(*traced)


def _has_kernel(primitive: Primitive, traced: Sequence[Array]) -> bool:
    has_addresses = all(array.size for array in traced)  # an empty buffer has none
    return has_addresses and type(primitive).on_host is not Primitive.on_host


def _lowered(is_cpu: bool, context: mlir.LoweringRuleContext, *values: object, bound: Bound) -> Any:
    def run(*traced: Array) -> list[Array]:
        operands = bound.operands(traced, np.ndarray)
        results = _results(bound.primitive, operands)
        if is_cpu and may_call_back(context) and _has_kernel(bound.primitive, traced):
            return alike(*_on_kernel(bound, results, traced), like=traced)
        found = portable_by_images(bound.primitive, BINDER, *operands, is_cpu=is_cpu)
        typed = [array.astype(result.dtype) for array, result in zip(found, results, strict=True)]
        return alike(*typed, like=traced)

    return mlir.lower_fun(run)(context, *values)


def _batched(
    traced: Sequence[Array], dims: Sequence[int | None], *, bound: Bound
) -> tuple[Tensors, list[int]]:
    operands = bound.operands(traced)
    dims = bound.for_each_operand(dims)
    mapped = {position: dim for position, dim in enumerate(dims) if dim is not None}

    def looped() -> Tensors:
        entries = {position: jnp.moveaxis(operands[position], dim, 0) for position, dim in mapped.items()}
        fixed = dict(enumerate(operands))
        return jax.lax.map(lambda entry: bind(bound.primitive, *(fixed | entry).values()), entries)

    size = next(operands[position].shape[dim] for position, dim in mapped.items())
    results = bound.primitive.batched(Mapping(BINDER, size, dims, jnp.moveaxis, looped), *operands)
    return results, [0] * len(results)


def _zero_tangents(results: Sequence[Array]) -> list[ad.Zero]:
    return [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]


def _jvp(primals: Sequence[Array], tangents: Tensors, *, bound: Bound) -> tuple[Tensors, Tensors]:
    primitive = bound.primitive
    operands = bound.operands(primals)
    changes = bound.for_each_operand(
        [
            None if type(tangent) is ad.Zero or primal.dtype not in FLOATS else tangent
            for primal, tangent in zip(primals, tangents, strict=True)
        ]
    )
    moving = [position for position, change in enumerate(changes) if change is not None]
    if not (moving and isinstance(primitive, Differentiable) and primals[0].dtype in FLOATS):
        results = bind(primitive, *operands)
        return results, _zero_tangents(results)
    if not isinstance(primitive, WithTangent):
        formula = primitive.formula_of(BINDER, operands, moving)
        return jax.jvp(formula, [operands[i] for i in moving], [changes[i] for i in moving])
    saving: Any = primitive.for_derivative()
    results = bind(saving, *operands)
    wanted = [change is not None for change in changes]
    call = Call(BINDER, saving.saved(operands, results), lambda position: operands[position].shape, wanted)
    results = results if saving == primitive else results[:-1]  # the last was only to be saved
    return results, [saving.tangent(call, *changes), *_zero_tangents(results[1:])]


def _transposed(cotangents: Tensors, *traced: Any, bound: Bound) -> Tensors:
    """The rule of a `Linear` record, which is linear in its first operand."""
    first, *others = bound.operands(traced)
    transpose = bound.primitive.transposed(first.aval.shape)
    return [*bind(transpose, ad.instantiate_zeros(cotangents[0]), *others), *[None] * (len(traced) - 1)]


@cache
def defined(kind: type[Primitive]) -> core.Primitive:
    """JAX's primitive for a class of records."""
    primitive = core.Primitive(f"stridewise_{kind.__name__}")
    primitive.multiple_results = True
    primitive.def_impl(partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(_typed)
    mlir.register_lowering(primitive, partial(_lowered, False))
    mlir.register_lowering(primitive, partial(_lowered, True), platform="cpu")
    batching.primitive_batchers[primitive] = _batched
    ad.primitive_jvps[primitive] = _jvp
    if issubclass(kind, Linear):
        ad.primitive_transposes[primitive] = _transposed
    return primitive
