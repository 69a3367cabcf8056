"""Makes a primitive that lowers to our kernels on the CPU, and to JAX's own ops on any other device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla
from jax.sharding import PartitionSpec

from ..runtime.exporting import TRACE_CONTEXTS
from ..runtime.pages import prefer_huge_pages
from ._sharding import alike

TRACE_CONTEXTS.append(partial(jax.make_user_context(default_value=False), True))


def _call_kernel(kernel: Callable[..., None], results: list[ShapedArray], *arrays: Array) -> list[Array]:
    """Run `kernel(results, *arrays)` on XLA's own buffers, with no copy."""

    def callback(context: Any, outputs: Any, *inputs: Any) -> None:
        kernel([prefer_huge_pages(np.asarray(output)) for output in outputs], *map(np.asarray, inputs))

    return buffer_callback(callback, [jax.ShapeDtypeStruct(r.shape, r.dtype) for r in results])(*arrays)


def _has_kernel(arrays: Sequence[Array]) -> bool:
    return all(array.size for array in arrays)  # an empty buffer has no address


def _may_call_back(context: mlir.LoweringRuleContext) -> bool:
    """Whether our kernels can serve.

    An export cannot hold a callback, and XLA cannot split one among devices: it would gather all.
    """
    axes: Any = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):  # inside `shard_map`
        is_whole = all(size == 1 or name in axes.manual_axes for name, size in axes.mesh.shape.items())
    else:
        is_whole = getattr(axes, "num_devices", 1) == 1
    return is_whole and not context.module_context.lowering_parameters.for_export


def one_by_one(
    bind: Callable[..., list[Array]], dims: Sequence[int | None], arrays: Sequence[Array]
) -> list[Array]:
    """A batching rule for what cannot be folded into a real axis."""
    mapped = [None if dim is None else jnp.moveaxis(array, dim, 0) for array, dim in zip(arrays, dims)]
    return jax.lax.map(lambda own: bind(*[a if b is None else b for a, b in zip(arrays, own)]), mapped)


def define(
    name: str,
    shapes: Callable[..., list[ShapedArray]],
    kernel: Callable[..., None] | None,
    fallback: Callable[..., list[Array]],
    batched: Callable[..., list[Array]],
) -> Primitive:
    """A new primitive, which returns a list of results."""
    primitive = Primitive(f"stridewise_{name}")
    primitive.multiple_results = True
    primitive.def_impl(partial(xla.apply_primitive, primitive))

    @primitive.def_abstract_eval
    def typed(first: ShapedArray, *others: ShapedArray, **params: Any) -> list[ShapedArray]:
        """Results vary over the devices as the operands do, which `by_shards` has made alike."""
        whole = first.sharding.update(spec=PartitionSpec())
        results = shapes(first, *others, **params)
        return [first.update(shape=r.shape, dtype=r.dtype, weak_type=False, sharding=whole) for r in results]

    def on_cpu(*arrays: Any, **params: Any) -> list[Array]:
        if kernel is None or not _has_kernel(arrays):
            return fallback(*arrays, **params)
        return _call_kernel(partial(kernel, **params), shapes(*arrays, **params), *arrays)

    def lower(on_kernels: bool, context: mlir.LoweringRuleContext, *values: Any, **params: Any) -> Any:
        function = on_cpu if on_kernels and _may_call_back(context) else fallback
        rule = mlir.lower_fun(lambda *arrays: alike(*function(*arrays, **params), like=arrays))
        return rule(context, *values)

    def batching_rule(arrays: Any, dims: Sequence[int | None], **params: Any) -> Any:
        size = next(array.shape[dim] for array, dim in zip(arrays, dims) if dim is not None)
        results = batched(size, dims, *arrays, **params)
        return results, [0] * len(results)

    mlir.register_lowering(primitive, partial(lower, False))
    mlir.register_lowering(primitive, partial(lower, True), platform="cpu")
    batching.primitive_batchers[primitive] = batching_rule
    return primitive
