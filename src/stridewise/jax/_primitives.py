"""The window primitives in JAX. Every derivative of every window op is written here, once.

The search's derivative is a gather at its winners, and gather and scatter transpose each other.
On the CPU they lower to our kernels, and on any other device to JAX's own ops.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from ..dtypes import FLOATS, limits, narrow
from ..geometry.arguments import Shape
from ..geometry.windows import Window
from ..kernels import cpu, portable
from ..kernels.cpu.pages import prefer_huge_pages
from ..ops import composites
from ..ops.arrays import element_for
from ..ops.batching import Folding, mapped_first

JAX = portable.Framework(
    where=jnp.where,
    cast=lambda x, dtype: x.astype(dtype),
    pad=jnp.pad,
    arange=lambda count, like: jnp.arange(count),
    full=lambda shape, value, like: jnp.full(shape, np.array(value, like.dtype)),
    limits=lambda x: limits(x.dtype),
    widen=lambda x: x.astype(jnp.promote_types(x.dtype, jnp.float32)),
    maximum=max,
)


def _call_kernel(kernel: Callable[..., None], results: list[Any], *arrays: Any) -> list[Any]:
    """Run `kernel(results, *arrays)` on XLA's own buffers, with no copy."""

    def callback(context: Any, outputs: Any, *inputs: Any) -> None:
        kernel([prefer_huge_pages(np.asarray(output)) for output in outputs], *map(np.asarray, inputs))

    return buffer_callback(callback, [jax.ShapeDtypeStruct(r.shape, r.dtype) for r in results])(*arrays)


def _has_kernel(arrays: Any) -> bool:
    return all(array.size for array in arrays)  # an empty buffer has no address


def _define(name: str, shapes: Any, kernel: Any, fallback: Any, batched: Any) -> Primitive:
    """Every primitive here returns a list."""
    primitive = Primitive(f"stridewise_{name}")
    primitive.multiple_results = True
    primitive.def_impl(partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(shapes)

    def on_cpu(*arrays: Any, **params: Any) -> list[Any]:
        if not _has_kernel(arrays):
            return fallback(*arrays, **params)
        return _call_kernel(partial(kernel, **params), shapes(*arrays, **params), *arrays)

    def batching_rule(arrays: Any, dims: Any, **params: Any) -> Any:
        size = next(array.shape[dim] for array, dim in zip(arrays, dims) if dim is not None)
        results = batched(size, dims, *arrays, **params)
        return results, [0] * len(results)

    mlir.register_lowering(primitive, mlir.lower_fun(fallback))
    mlir.register_lowering(primitive, mlir.lower_fun(on_cpu), platform="cpu")
    batching.primitive_batchers[primitive] = batching_rule
    return primitive


# The search: of x, by an element or None. `name` is a composite of integers, which runs as one op.


def _search_shapes(
    x: Any, element: Any = None, *, window: Window, with_winners: bool, name: str | None
) -> list[Any]:
    shape = window.output_shape(x.shape)
    return [
        ShapedArray(shape, dtype) for dtype in (x.dtype, np.dtype(window.winner_type))[: 1 + with_winners]
    ]


def _search_kernel(
    results: Any, x: Any, element: Any = None, *, window: Window, with_winners: bool, name: str | None
) -> None:
    element = None if element is None else element_for(x.dtype, element)
    if name is None:
        cpu.window_max(x, element, window.resolve(x.shape), *results)
    else:
        results[0][...] = composites.compose_on_arrays(name, x, element, window)


def _search_fallback(
    x: Any, element: Any = None, *, window: Window, with_winners: bool, name: str | None
) -> list[Any]:
    def step(image: Any, window: Window) -> tuple[Any, Any]:
        return portable.window_max(JAX, image, element, window.resolve(image.shape))

    if name is None:
        values, winners = step(x, window)
        return [values, winners.astype(window.winner_type)][: 1 + with_winners]
    widest = jax.dtypes.canonicalize_dtype(np.int64)
    wide = x.astype(widest) if x.dtype.itemsize < widest.itemsize else x
    windows, subtract = composites.windows_of(name, window), partial(portable.difference, JAX)
    result = composites.compose(name, wide, windows, lambda *arguments: step(*arguments)[0], subtract)
    return [result if wide is x else result.clip(*limits(x.dtype)).astype(x.dtype)]


def _search_batched(size: int, dims: Any, x: Any, element: Any = None, **params: Any) -> list[Any]:
    shape = mapped_first(jnp, x, dims[0], size).shape[1:]
    fold = Folding(jnp, size, dims, params["window"], shape, element is not None and dims[1] is not None)
    return [fold.unfold(result) for result in search(*fold.operands(x, element), **params)]


def _search_jvp(primals: Any, tangents: Any, *, window: Window, with_winners: bool, name: str | None) -> Any:
    def unchanging(result: Any) -> Any:
        return ad.Zero(jax.typeof(result).to_tangent_aval())

    x, element = primals[0], primals[1] if len(primals) > 1 else None
    if x.dtype not in FLOATS:
        results = search(x, element, window, with_winners, name)
        return results, [unchanging(result) for result in results]
    values, winners = search(x, element, window, with_winners=True)
    changes = [
        gather(tangent, winners, x.shape, primals[1].shape[-1] if position else None, window)
        for position, tangent in enumerate(tangents)
        if type(tangent) is not ad.Zero and primals[position].dtype in FLOATS
    ]
    change = sum(changes[1:], changes[0]) if changes else unchanging(values)
    return [values, winners][: 1 + with_winners], [change, unchanging(winners)][: 1 + with_winners]


# Scatter and gather: `shape` is the input's; `channels` are the element's, or None for the input.


def _source_shape(window: Window, shape: Shape, channels: int | None) -> Shape:
    return shape if channels is None else (*window.size, channels)


def _scatter_kernel(
    results: Any, grad: Any, winners: Any, *, window: Window, shape: Shape, channels: int | None
) -> None:
    (result,), geometry = results, window.resolve(shape)
    if channels is None:
        cpu.scatter_input(grad, winners, geometry, result)
    else:
        result[...] = narrow(cpu.scatter_element(grad, winners, geometry, channels), grad.dtype).reshape(
            result.shape
        )


def _scatter_fallback(
    grad: Any, winners: Any, *, window: Window, shape: Shape, channels: int | None
) -> list[Any]:
    terms, shape_out = JAX.widen(grad), _source_shape(window, shape, channels)
    sums = jnp.zeros(math.prod(shape_out), terms.dtype)
    if sums.size:
        places, found = portable.flat_places(JAX, winners, window.resolve(shape), channels)
        sums = sums.at[places].add(jnp.where(found, -terms if channels and window.minimum else terms, 0))
    return [sums.reshape(shape_out).astype(grad.dtype)]


def _gather_kernel(
    results: Any, source: Any, winners: Any, *, window: Window, shape: Shape, channels: int | None
) -> None:
    (cpu.gather_input if channels is None else cpu.gather_element)(
        source, winners, window.resolve(shape), *results
    )


def _gather_fallback(
    source: Any, winners: Any, *, window: Window, shape: Shape, channels: int | None
) -> list[Any]:
    return [portable.gather(JAX, source, winners, window.resolve(shape), channels is not None)]


def _scatter_batched(
    size: int, dims: Any, grad: Any, winners: Any, *, window: Window, shape: Shape, channels: Any
) -> list[Any]:
    fold = Folding(jnp, size, dims, window, shape, channels is not None)
    return [fold.scatter(partial(scatter, window=window), grad, winners, channels)]


def _gather_batched(
    size: int, dims: Any, source: Any, winners: Any, *, window: Window, shape: Shape, channels: Any
) -> list[Any]:
    fold = Folding(jnp, size, dims, window, shape, channels is not None)
    folded_channels = None if channels is None else size * window.split(shape)[2]
    return [fold.gather(partial(gather, channels=folded_channels, window=window), source, winners)]


_search_p = _define("window_max", _search_shapes, _search_kernel, _search_fallback, _search_batched)
_scatter_p = _define(
    "scatter",
    lambda grad, winners, **params: [ShapedArray(_source_shape(**params), grad.dtype)],
    _scatter_kernel,
    _scatter_fallback,
    _scatter_batched,
)
_gather_p = _define(
    "gather",
    lambda source, winners, **params: [ShapedArray(winners.shape, source.dtype)],
    _gather_kernel,
    _gather_fallback,
    _gather_batched,
)


def _linear(primitive: Primitive, transpose: Primitive) -> None:
    """Linear in its first operand; the second is the winners."""

    def jvp_rule(primals: Any, tangents: Any, **params: Any) -> Any:
        return primitive.bind(*primals, **params), primitive.bind(
            ad.instantiate_zeros(tangents[0]), primals[1], **params
        )

    def transpose_rule(cotangents: Any, operand: Any, winners: Any, **params: Any) -> Any:
        return *transpose.bind(ad.instantiate_zeros(cotangents[0]), winners, **params), None

    ad.primitive_jvps[primitive] = jvp_rule
    ad.primitive_transposes[primitive] = transpose_rule


ad.primitive_jvps[_search_p] = _search_jvp
_linear(_scatter_p, _gather_p)
_linear(_gather_p, _scatter_p)


def search(
    x: Any, element: Any, window: Window, with_winners: bool = False, name: str | None = None
) -> list[Any]:
    geometry = window.resolve(x.shape)
    if with_winners:
        geometry.check_searchable()
    return _search_p.bind(
        *([x] if element is None else [x, element]), window=window, with_winners=with_winners, name=name
    )


def scatter(grad: Any, winners: Any, shape: Shape, channels: int | None, window: Window) -> Any:
    return _scatter_p.bind(grad, winners, window=window, shape=shape, channels=channels)[0]


def gather(source: Any, winners: Any, shape: Shape, channels: int | None, window: Window) -> Any:
    return _gather_p.bind(source, winners, window=window, shape=shape, channels=channels)[0]
