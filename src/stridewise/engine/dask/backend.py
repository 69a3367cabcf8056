"""The backend for Dask arrays, and their gradients: each chunk is a piece that NumPy computes."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from ...common.dtypes import FLOAT64, FLOATS, native, rounded, tallest
from ...geometry.regions import Box, Index, Piece, piece, within
from ...geometry.windows import Geometry, Window
from ..numpy import gradients
from ..numpy.backend import NUMPY
from ..numpy.searches import search
from ..recipes import Recipe
from ..voids import without_voids
from .chunks import Chunks, DaskArray, Region, from_regions, unmasked


def _output_chunks(x: DaskArray, geometry: Geometry) -> Chunks:
    """The result's chunks. An output goes with the chunk in which its stride starts."""
    if geometry.window.unbatched:
        return x.chunks
    batch, spatial, channels = geometry.window.split(x.chunks)
    if geometry.window.mixing:
        channels = (geometry.output_channels,)
    outs = []
    for sizes, axis, stride in zip(spatial, geometry.axes, geometry.window.strides, strict=True):
        edges = {0, axis.out, *(min(-(-edge // stride), axis.out) for edge in itertools.accumulate(sizes))}
        outs.append(tuple(np.diff(sorted(edges)).tolist()) or (0,))
    return geometry.window.join(batch, tuple(outs), channels)


def _by_pieces(
    function: Callable[..., np.ndarray],
    sources: list[DaskArray],
    element: np.ndarray | None,
    geometry: Geometry,
    dtype: np.dtype,
    *,
    of_inputs: bool = False,
    trailing: tuple[int, ...] = (),
) -> DaskArray:
    """Each chunk is `function(piece, element, *its parts of the sources)`: the input, then any gradient."""
    element = None if element is None else element.copy()  # the caller may change theirs before we compute

    def task_for(box: Box) -> tuple[Callable[..., np.ndarray], list[Region]]:
        part = piece(geometry, box, of_inputs=of_inputs)
        return partial(function, part, element), [part.inputs, part.outputs]

    chunks = sources[0].chunks if of_inputs else _output_chunks(sources[0], geometry)
    return from_regions((function, geometry, element), chunks, dtype, sources, task_for, trailing)


def _values(part: Piece, element: np.ndarray | None, x: np.ndarray, *, dtype: np.dtype) -> np.ndarray:
    return search(x, part.element_of(element), part.searched, dtype)


def _to_input(
    part: Piece, element: np.ndarray | None, x: np.ndarray, grad: np.ndarray, *, ties: str
) -> np.ndarray:
    if ties == "all":
        result = gradients.tied_gradient(x, None, grad, part.searched)
    else:
        result = gradients.input_gradient(x, part.element_of(element), grad, part.searched)
    return result[within(part.owned, cast(Index, part.inputs))].copy()


def _sum_type(dtype: np.dtype) -> np.dtype:
    return FLOAT64 if native(dtype) in FLOATS else np.dtype(object)


def _to_element(part: Piece, element: np.ndarray, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
    sums = np.zeros((part.searched.taps, element.size // part.searched.taps), _sum_type(grad.dtype))
    channels = part.channels if sums.shape[1] > 1 else slice(None)
    sums[:, channels] = gradients.element_sums(
        x, element.reshape(sums.shape)[:, channels], grad, part.searched
    )
    return sums.reshape(*[1] * x.ndim, *element.shape)


def _on_chunks(function: Callable[..., np.ndarray], *chunks: np.ndarray) -> np.ndarray:
    return function(*map(unmasked, chunks))


def elementwise(function: Callable[..., np.ndarray], dtype: np.dtype, *arrays: DaskArray) -> DaskArray:
    """`function(*chunks, dtype=dtype)`, for arrays of one shape. The result has the chunks of the first."""
    first = arrays[0]
    others = [array.rechunk(first.chunks) for array in arrays[1:]]  # a search drops empty chunks
    task = partial(_on_chunks, partial(function, dtype=dtype))
    return first.map_blocks(task, *others, meta=np.empty((0,) * first.ndim, dtype))


class DaskBackend:
    def type_of(self, x: DaskArray) -> np.dtype:
        return native(x.dtype)

    def tallest(self, element: np.ndarray | None) -> int:
        return tallest(element)

    def fused(self, recipe: Recipe, x: DaskArray, element: np.ndarray | None, dtype: np.dtype) -> None:
        """Decline: step by step, no chunk computes the halo of another."""

    def search(self, x: DaskArray, element: np.ndarray | None, window: Window, dtype: np.dtype) -> DaskArray:
        return _by_pieces(partial(_values, dtype=dtype), [x], element, window.resolve(x.shape), dtype)

    def subtract(self, a: DaskArray, b: DaskArray, dtype: np.dtype) -> DaskArray:
        return elementwise(NUMPY.subtract, dtype, a, b)

    def filled(self, x: DaskArray, mask: DaskArray, value: float, dtype: np.dtype) -> DaskArray:
        return elementwise(partial(NUMPY.filled, value=value), dtype, x, mask)


DASK = DaskBackend()


def lazy_input_gradient(
    x: DaskArray, element: np.ndarray | None, grad: DaskArray, geometry: Geometry, ties: str = "first"
) -> DaskArray:
    function = partial(_to_input, ties=ties)
    grad, geometry = without_voids(DASK, x, grad, geometry)
    return _by_pieces(function, [x, grad], element, geometry, native(grad.dtype), of_inputs=True)


def lazy_element_gradient(
    x: DaskArray, element: np.ndarray, grad: DaskArray, geometry: Geometry
) -> DaskArray:
    dtype = native(grad.dtype)
    grad, geometry = without_voids(DASK, x, grad, geometry)
    parts = _by_pieces(_to_element, [x, grad], element, geometry, _sum_type(dtype), trailing=element.shape)
    return elementwise(rounded, dtype, parts.sum(axis=tuple(range(x.ndim)), dtype=parts.dtype))
