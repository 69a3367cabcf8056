"""Pooling, dilation, erosion and their gradients on Dask arrays, with the arguments of the NumPy API.

For any chunking the results have the bits of those in memory; an element's gradient agrees to rounding.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .dtypes import BOOL, FLOAT64, FLOATS, narrow, native
from .errors import InvalidArgumentError, _import_extra
from .geometry.arguments import PaddingLike, PerAxis, check_shape, choice
from .geometry.windows import Geometry, element_window, pooling_window
from .kernels import cpu
from .ops import chunked, windows
from .ops.arrays import contiguous, numbers
from .ops.morphology import checked_element

__all__ = [
    "dilation",
    "dilation_grad_element",
    "dilation_grad_input",
    "erosion",
    "erosion_grad_element",
    "erosion_grad_input",
    "max_pool",
    "max_pool_grad",
]

_array = _import_extra("dask.array", "dask")


def _lazy(name: str, value: Any) -> Any:
    return chunked.checked(name, value if chunked.is_dask(value) else _array.from_array(numbers(name, value)))


def _values(piece: cpu.Piece, element: Any, x: np.ndarray) -> np.ndarray:
    return windows.forward_on(x, piece.own(element), piece.searched)


def _to_input(piece: cpu.Piece, element: Any, x: np.ndarray, grad: np.ndarray, *, ties: str) -> np.ndarray:
    x, grad = contiguous(x), contiguous(grad)
    result = np.empty(x.shape, grad.dtype)
    if ties == "all":
        cpu.scatter_ties(grad, x, _values(piece, None, x), piece.searched, result)
    else:
        cpu.input_gradient(x, piece.own(element), grad, piece.searched, result)
    return result[
        tuple(
            slice(own.start - read.start, own.stop - read.start) for own, read in zip(piece.result, piece.x)
        )
    ].copy()


def _sum_type(dtype: np.dtype) -> np.dtype:
    return FLOAT64 if native(dtype) in FLOATS else np.dtype(object)


def _to_element(piece: cpu.Piece, element: np.ndarray, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
    sums = np.zeros((piece.searched.taps, element.size // piece.searched.taps), _sum_type(grad.dtype))
    own = piece.channels if sums.shape[1] > 1 else slice(None)
    sums[:, own] = cpu.element_gradient(contiguous(x), piece.own(element), contiguous(grad), piece.searched)
    return sums.reshape(*[1] * x.ndim, *element.shape)


class _Job:
    def __init__(self, x: Any, element: np.ndarray | None, geometry: Geometry) -> None:
        self._x, self._element, self._geometry = x, element, geometry

    def _output_chunks(self) -> chunked.Chunks:
        """An output goes with the chunk in which its stride starts."""
        window = self._geometry.window
        batch, spatial, channels = window.split(self._x.chunks)
        outs = []
        for sizes, axis, stride in zip(spatial, self._geometry.axes, window.strides):
            edges = {
                0,
                axis.out,
                *(min(-(-edge // stride), axis.out) for edge in itertools.accumulate(sizes)),
            }
            outs.append(tuple(np.diff(sorted(edges)).tolist()) or (0,))
        return window.join(batch, tuple(outs), channels)

    def _by_pieces(
        self, function: Any, dtype: np.dtype, sources: list[Any], *, owns_inputs: bool = False, **options: Any
    ) -> Any:
        def task_for(box: list[range]) -> tuple[Any, Any]:
            batch, parts, channels = self._geometry.window.split(tuple(box))
            piece = cpu.piece(self._geometry, batch, channels, list(parts), owns_inputs)
            return partial(function, piece, self._element), (piece.x, piece.grad)

        chunks = self._x.chunks if owns_inputs else self._output_chunks()
        return chunked.from_regions(
            (function, self._geometry, self._element), chunks, dtype, sources, task_for, **options
        )

    def _grad(self, grad: Any) -> Any:
        grad = _lazy("grad", grad)
        check_shape("grad", grad.shape, self._geometry.output_shape, "the output's")
        if grad.dtype == BOOL:
            raise InvalidArgumentError("grad has dtype bool; a gradient must be a float or an integer type")
        return grad

    def values(self) -> Any:
        return self._by_pieces(_values, native(self._x.dtype), [self._x])

    def to_input(self, grad: Any, ties: str = "first") -> Any:
        grad, function = self._grad(grad), partial(_to_input, ties=choice("ties", ties, ("first", "all")))
        return self._by_pieces(function, native(grad.dtype), [self._x, grad], owns_inputs=True)

    def to_element(self, grad: Any) -> Any:
        grad, shape = self._grad(grad), np.shape(self._element)  # type: ignore[arg-type]
        dtype = native(grad.dtype)
        parts = self._by_pieces(_to_element, _sum_type(dtype), [self._x, grad], trailing=shape)
        total = parts.sum(axis=tuple(range(self._x.ndim)), dtype=parts.dtype)
        return total.map_blocks(partial(narrow, dtype=dtype), meta=np.empty((0,) * len(shape), dtype))


def _pooling(x: Any, *options: Any) -> _Job:
    x = _lazy("x", x)
    return _Job(x, None, pooling_window(x.shape, *options).resolve(x.shape))


def _morphology(x: Any, element: Any, *options: Any, minimum: bool = False) -> _Job:
    x, element = _lazy("x", x), numbers("element", element)
    geometry = element_window(x.shape, element.shape, *options, minimum=minimum).resolve(x.shape)
    return _Job(x, checked_element(x.dtype, element).copy(), geometry)


def max_pool(
    x: Any,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.max_pool`, chunk by chunk."""
    return _pooling(x, ksize, strides, rates, padding, data_format, nan_policy).values()


def max_pool_grad(
    x: Any,
    grad: Any,
    ksize: PerAxis,
    *,
    strides: PerAxis | None = None,
    rates: PerAxis = 1,
    padding: PaddingLike = "VALID",
    data_format: str | None = None,
    nan_policy: str = "propagate",
    ties: str = "first",
) -> Any:
    """`sw.max_pool_grad`, with the chunks of `x`."""
    return _pooling(x, ksize, strides, rates, padding, data_format, nan_policy).to_input(grad, ties)


def dilation(
    x: Any,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.dilation`, chunk by chunk."""
    return _morphology(x, element, strides, rates, padding, data_format, nan_policy).values()


def dilation_grad_input(
    x: Any,
    element: ArrayLike,
    grad: Any,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.dilation_grad_input`, with the chunks of `x`."""
    return _morphology(x, element, strides, rates, padding, data_format, nan_policy).to_input(grad)


def dilation_grad_element(
    x: Any,
    element: ArrayLike,
    grad: Any,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.dilation_grad_element`, as a Dask array of one chunk."""
    return _morphology(x, element, strides, rates, padding, data_format, nan_policy).to_element(grad)


def erosion(
    x: Any,
    element: ArrayLike,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.erosion`, chunk by chunk."""
    return _morphology(x, element, strides, rates, padding, data_format, nan_policy, minimum=True).values()


def erosion_grad_input(
    x: Any,
    element: ArrayLike,
    grad: Any,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.erosion_grad_input`, with the chunks of `x`."""
    return _morphology(x, element, strides, rates, padding, data_format, nan_policy, minimum=True).to_input(
        grad
    )


def erosion_grad_element(
    x: Any,
    element: ArrayLike,
    grad: Any,
    *,
    strides: PerAxis = 1,
    rates: PerAxis = 1,
    padding: PaddingLike = "SAME",
    data_format: str | None = None,
    nan_policy: str = "propagate",
) -> Any:
    """`sw.erosion_grad_element`, as a Dask array of one chunk."""
    return _morphology(x, element, strides, rates, padding, data_format, nan_policy, minimum=True).to_element(
        grad
    )
