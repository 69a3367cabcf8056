"""Makes a primitive that lowers to our kernels on the CPU, and to JAX's own ops on any other device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from ..exporting import TRACE_CONTEXTS
from ..memory import prefer_huge_pages

TRACE_CONTEXTS.append(partial(jax.make_user_context(default_value=False), True))


def _call_kernel(kernel: Callable[..., None], results: list[ShapedArray], *arrays: Array) -> list[Array]:
    """Run `kernel(results, *arrays)` on XLA's own buffers, with no copy."""

    def callback(context: Any, outputs: Any, *inputs: Any) -> None:
        kernel([prefer_huge_pages(np.asarray(output)) for output in outputs], *map(np.asarray, inputs))

    return buffer_callback(callback, [jax.ShapeDtypeStruct(r.shape, r.dtype) for r in results])(*arrays)


def _has_kernel(arrays: Sequence[Array]) -> bool:
    return all(array.size for array in arrays)  # an empty buffer has no address


def define(
    name: str,
    shapes: Callable[..., list[ShapedArray]],
    kernel: Callable[..., None],
    fallback: Callable[..., list[Array]],
    batched: Callable[..., list[Array]],
) -> Primitive:
    """Every primitive here returns a list."""
    primitive = Primitive(f"stridewise_{name}")
    primitive.multiple_results = True
    primitive.def_impl(partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(shapes)

    def on_cpu(*arrays: Any, **params: Any) -> list[Array]:
        if not _has_kernel(arrays):
            return fallback(*arrays, **params)
        return _call_kernel(partial(kernel, **params), shapes(*arrays, **params), *arrays)

    def batching_rule(arrays: Any, dims: Sequence[int | None], **params: Any) -> Any:
        size = next(array.shape[dim] for array, dim in zip(arrays, dims) if dim is not None)
        results = batched(size, dims, *arrays, **params)
        return results, [0] * len(results)

    mlir.register_lowering(primitive, mlir.lower_fun(fallback))
    mlir.register_lowering(primitive, mlir.lower_fun(on_cpu), platform="cpu")
    batching.primitive_batchers[primitive] = batching_rule
    return primitive
