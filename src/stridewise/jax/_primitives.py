"""The window primitives in JAX. They carry the derivatives of every hard window op.

The search's derivative is a gather at its winners, and gather and scatter transpose each other.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad

from ..arguments.elements import Convention, checked_element
from ..common.checks import Shape
from ..common.dtypes import FLOATS, rounded
from ..engine.evaluate import evaluate
from ..engine.frameworks.portable import PortableBackend, geometry_of
from ..engine.frameworks.vmap import Folding, mapped_first
from ..engine.numpy.prepared import compute
from ..engine.recipes import Recipe
from ..geometry.windows import Geometry, Window
from ..kernels import cpu, portable
from ._framework import JAX, PORTABLE
from ._lowering import define, one_by_one
from ._sharding import by_images


def batched_search(
    bind: Callable[..., list[Array]],
    window: Window,
    size: int,
    dims: Sequence[int | None],
    arrays: Sequence[Array],
) -> list[Array]:
    """The batching rule of a primitive that takes an image and, perhaps, an element."""
    x = arrays[0]
    element = arrays[1] if len(arrays) > 1 else None
    if window.mixing and dims[1] is not None:
        return one_by_one(bind, dims, arrays)
    shape = mapped_first(jnp, x, dims[0], size).shape[1:]
    fold = Folding(jnp, size, dims, window, shape, element is not None and dims[1] is not None)
    return [fold.unfold(result) for result in bind(*fold.operands(x, element)[: len(arrays)])]


def unchanging(result: Array) -> ad.Zero:
    return ad.Zero(jax.typeof(result).to_tangent_aval())


# The search: of floats, by an element or by None.


def _search_shapes(
    x: Array, element: Array | None = None, *, window: Window, with_winners: bool
) -> list[ShapedArray]:
    dtypes = [x.dtype, np.dtype(window.winner_type)] if with_winners else [x.dtype]
    return [ShapedArray(window.output_shape(x.shape), dtype) for dtype in dtypes]


def _search_kernel(
    results: list[np.ndarray],
    x: np.ndarray,
    element: np.ndarray | None = None,
    *,
    window: Window,
    with_winners: bool,
) -> None:
    cpu.window_max(x, element, window.resolve(x.shape), *results)


def _search_fallback(
    x: Array, element: Array | None = None, *, window: Window, with_winners: bool
) -> list[Array]:
    if not with_winners:
        return [PORTABLE.search(x, element, window, x.dtype)]
    values, winners = PORTABLE.search_with_winners(x, element, window, x.dtype)
    return [values, winners.astype(window.winner_type)]


def _search_batched(
    size: int, dims: Sequence[int | None], *arrays: Array, window: Window, with_winners: bool
) -> list[Array]:
    return batched_search(
        partial(_search_p.bind, window=window, with_winners=with_winners), window, size, dims, arrays
    )


def _search_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, window: Window, with_winners: bool
) -> tuple[list[Array], list[Array | ad.Zero]]:
    x = primals[0]
    element = primals[1] if len(primals) > 1 else None
    values, winners = search(x, element, window, with_winners=True)
    changes = [
        gather(tangent, winners, x.shape, primals[1].shape[-1] if position else None, window)
        for position, tangent in enumerate(tangents)
        if type(tangent) is not ad.Zero and primals[position].dtype in FLOATS
    ]
    change = sum(changes[1:], changes[0]) if changes else unchanging(values)
    if with_winners:
        return [values, winners], [change, unchanging(winners)]
    return [values], [change]


# A whole op: its steps can be fused, and those of integers may need a type that JAX lacks.


class HostHeights(NamedTuple):
    """Heights in float64, which travel beside the operands because JAX would round them to float32."""

    data: bytes
    shape: tuple[int, ...]

    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, np.float64).reshape(self.shape)


def _whole_shapes(
    x: Array, element: Array | None = None, *, recipe: Recipe, heights: HostHeights | None
) -> list[ShapedArray]:
    return [ShapedArray(recipe.steps[0].output_shape(x.shape), x.dtype)]


def _whole_kernel(
    results: list[np.ndarray],
    x: np.ndarray,
    element: np.ndarray | None = None,
    *,
    recipe: Recipe,
    heights: HostHeights | None,
) -> None:
    element = None if element is None else checked_element(element, x.dtype, Convention.TRACED)
    compute(recipe, x, heights.array() if heights else element, results[0])


def _whole_fallback(
    x: Array, element: Array | None = None, *, recipe: Recipe, heights: HostHeights | None
) -> list[Array]:
    return [evaluate(PORTABLE, recipe, x, heights.array() if heights else element)]


def _whole_batched(
    size: int, dims: Sequence[int | None], *arrays: Array, recipe: Recipe, heights: HostHeights | None
) -> list[Array]:
    return batched_search(
        partial(_whole_p.bind, recipe=recipe, heights=heights), recipe.steps[0], size, dims, arrays
    )


class Steps(PortableBackend):
    """The backend that runs each step of floats as a primitive of its own."""

    def search(self, x: Array, element: Array | None, window: Window, dtype: np.dtype) -> Array:
        return search(x, element, window)[0]


def _whole_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, recipe: Recipe, heights: HostHeights | None
) -> tuple[list[Array], list[Array | ad.Zero]]:
    """A derivative needs the winners of each step, so the op is taken apart."""
    if primals[0].dtype not in FLOATS:
        results = _whole_p.bind(*primals, recipe=recipe, heights=heights)
        return results, [unchanging(results[0])]
    moving = {index: tangent for index, tangent in enumerate(tangents) if type(tangent) is not ad.Zero}

    def by_steps(changed: dict[int, Array]) -> list[Array]:
        operands = dict(enumerate(primals)) | changed
        return [evaluate(Steps(JAX), recipe, operands[0], operands.get(1))]

    return jax.jvp(by_steps, [{index: primals[index] for index in moving}], [moving])


# Scatter and gather: `shape` is the input's; `channels` are the element's, or None for the input.


def _source_shape(window: Window, shape: Shape, channels: int | None) -> Shape:
    return shape if channels is None else (*window.size, channels)


def _of_one_image(window: Window, shape: Shape) -> Geometry:
    return geometry_of(JAX, window, shape)._replace(batch=1)


def _scatter_kernel(
    results: list[np.ndarray],
    grad: np.ndarray,
    winners: np.ndarray,
    *,
    window: Window,
    shape: Shape,
    channels: int | None,
) -> None:
    (result,) = results
    geometry = window.resolve(shape)
    if channels is None:
        cpu.scatter_input(grad, winners, geometry, result)
    else:
        sums = cpu.scatter_element(grad, winners, geometry, channels)
        result[...] = rounded(sums, grad.dtype).reshape(result.shape)


def _scatter_fallback(
    grad: Array, winners: Array, *, window: Window, shape: Shape, channels: int | None
) -> list[Array]:
    one = partial(portable.scatter, JAX, geometry=_of_one_image(window, shape), element_channels=channels)
    if channels is None:
        return [by_images(one, grad, winners)]
    parts = jax.vmap(one)(grad.astype(JAX.sum_type(grad))[:, None], winners[:, None])
    return [parts.sum(0).astype(grad.dtype)]


def _gather_kernel(
    results: list[np.ndarray],
    source: np.ndarray,
    winners: np.ndarray,
    *,
    window: Window,
    shape: Shape,
    channels: int | None,
) -> None:
    kernel = cpu.gather_input if channels is None else cpu.gather_element
    kernel(source, winners, window.resolve(shape), *results)


def _gather_fallback(
    source: Array, winners: Array, *, window: Window, shape: Shape, channels: int | None
) -> list[Array]:
    one = partial(
        portable.gather, JAX, geometry=_of_one_image(window, shape), from_element=channels is not None
    )
    return [by_images(one, source, winners) if channels is None else by_images(partial(one, source), winners)]


def _scatter_batched(
    size: int,
    dims: Sequence[int | None],
    grad: Array,
    winners: Array,
    *,
    window: Window,
    shape: Shape,
    channels: int | None,
) -> list[Array]:
    if window.mixing and channels is not None:
        return one_by_one(
            partial(_scatter_p.bind, window=window, shape=shape, channels=channels), dims, (grad, winners)
        )
    fold = Folding(jnp, size, dims, window, shape, channels is not None)
    return [fold.scatter(partial(scatter, window=window), grad, winners, channels)]


def _gather_batched(
    size: int,
    dims: Sequence[int | None],
    source: Array,
    winners: Array,
    *,
    window: Window,
    shape: Shape,
    channels: int | None,
) -> list[Array]:
    if window.mixing and channels is not None:
        return one_by_one(
            partial(_gather_p.bind, window=window, shape=shape, channels=channels), dims, (source, winners)
        )
    fold = Folding(jnp, size, dims, window, shape, channels is not None)
    folded_channels = None if channels is None else size * window.split(shape)[2]
    return [fold.gather(partial(gather, channels=folded_channels, window=window), source, winners)]


_search_p: Primitive = define("window_max", _search_shapes, _search_kernel, _search_fallback, _search_batched)
_whole_p = define("whole", _whole_shapes, _whole_kernel, _whole_fallback, _whole_batched)
_scatter_p: Primitive = define(
    "scatter",
    lambda grad, winners, **params: [ShapedArray(_source_shape(**params), grad.dtype)],
    _scatter_kernel,
    _scatter_fallback,
    _scatter_batched,
)
_gather_p: Primitive = define(
    "gather",
    lambda source, winners, **params: [ShapedArray(winners.shape, source.dtype)],
    _gather_kernel,
    _gather_fallback,
    _gather_batched,
)


def _linear(primitive: Primitive, transpose: Primitive) -> None:
    """Register the rules of a primitive that is linear in its first operand. The second is the winners."""

    def jvp_rule(primals: Any, tangents: Any, **params: Any) -> Any:
        values = primitive.bind(*primals, **params)
        changes = primitive.bind(ad.instantiate_zeros(tangents[0]), primals[1], **params)
        return values, changes

    def transpose_rule(cotangents: Any, operand: Any, winners: Array, **params: Any) -> Any:
        return *transpose.bind(ad.instantiate_zeros(cotangents[0]), winners, **params), None

    ad.primitive_jvps[primitive] = jvp_rule
    ad.primitive_transposes[primitive] = transpose_rule


ad.primitive_jvps[_search_p] = _search_jvp
ad.primitive_jvps[_whole_p] = _whole_jvp
_linear(_scatter_p, _gather_p)
_linear(_gather_p, _scatter_p)


def check_limits(window: Window, x: Array, is_tap_by_tap: bool) -> None:
    """Refuse a search that is too large now, and not inside a callback."""
    if all(type(size) is int for size in x.shape):
        geometry = window.resolve(x.shape)
        if is_tap_by_tap:
            geometry.check_searchable()


def search(x: Array, element: Array | None, window: Window, with_winners: bool = False) -> list[Array]:
    check_limits(window, x, with_winners or bool(window.mixing))
    return _search_p.bind(
        *([x] if element is None else [x, element]), window=window, with_winners=with_winners
    )


def whole(recipe: Recipe, x: Array, element: Array | HostHeights | None) -> Array:
    check_limits(recipe.steps[0], x, False)
    if element is None or isinstance(element, HostHeights):
        return _whole_p.bind(x, recipe=recipe, heights=element)[0]
    return _whole_p.bind(x, element, recipe=recipe, heights=None)[0]


def scatter(grad: Array, winners: Array, shape: Shape, channels: int | None, window: Window) -> Array:
    return _scatter_p.bind(grad, winners, window=window, shape=shape, channels=channels)[0]


def gather(source: Array, winners: Array, shape: Shape, channels: int | None, window: Window) -> Array:
    return _gather_p.bind(source, winners, window=window, shape=shape, channels=channels)[0]
