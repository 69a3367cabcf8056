"""The backend for NumPy arrays, over the CPU kernels."""

from functools import partial

import numpy as np

from ..arguments.arrays import check_out
from ..dtypes import native, tallest
from ..geometry.windows import Geometry, Window
from ..kernels import cpu
from .evaluate import evaluate
from .recipes import Combine, Recipe
from .results import contiguous, deliver, produce


def search(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    dtype: np.dtype,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Each window's best value."""
    if geometry.window.plain and not _suits_a_kernel(geometry):
        return _search_rearranged(x, element, geometry, dtype, out)
    x = contiguous(x)
    return produce(
        partial(cpu.window_max, x, element, geometry), geometry.output_shape, dtype, out, x, element
    )


def _suits_a_kernel(geometry: Geometry) -> bool:
    """A kernel serves three axes and one border mode."""
    fits = len(geometry.axes) <= 3 or len(geometry.volumes[1]) == 3
    return (fits and isinstance(geometry.window.border, str)) or 0 in geometry.output_shape


def _search_rearranged(
    x: np.ndarray, element: np.ndarray | None, geometry: Geometry, dtype: np.dtype, out: np.ndarray | None
) -> np.ndarray:
    """A box goes one axis at a time. Any other element has its axes moved together."""
    if element is None:
        steps = geometry.one_axis_at_a_time()
        *firsts, last = [step for step, axis in zip(steps, geometry.axes) if axis.is_windowed] or steps[:1]
        for step in firsts:
            x = search(x, None, step, dtype)  # saturation keeps order, so it may come early
        return search(x, None, last, dtype, out)
    order = sorted(range(x.ndim), key=lambda index: geometry.axes[index].is_windowed)
    moved = geometry._replace(axes=tuple(geometry.axes[index] for index in order))
    result = search(x.transpose(order), element, moved, dtype).transpose(np.argsort(order))
    return contiguous(result) if out is None else deliver(result, out)


class NumpyBackend:
    """The backend for one call. Where it can, it writes the op's result straight to `out`."""

    def __init__(self, out: np.ndarray | None = None) -> None:
        self._out = out

    def type_of(self, x: np.ndarray) -> np.dtype:
        return native(x.dtype)

    def tallest(self, element: np.ndarray | None) -> int:
        return tallest(element)

    def fused(
        self, recipe: Recipe, x: np.ndarray, element: np.ndarray | None, dtype: np.dtype
    ) -> np.ndarray | None:
        if len(recipe.steps) == 1 and recipe.combine is Combine.LAST:
            return search(x, element, recipe.steps[0].resolve(x.shape), dtype, self._out)
        check_out(self._out, x.shape, dtype)  # before the first step, and not at the last
        return None

    def search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, dtype: np.dtype
    ) -> np.ndarray:
        return search(x, element, window.resolve(x.shape), dtype)

    def subtract(self, a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> np.ndarray:
        a, b = contiguous(a), contiguous(b)
        return produce(lambda result: cpu.difference(a, b, result), a.shape, dtype, self._out, a, b)


NUMPY = NumpyBackend()


def compute(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    out: np.ndarray | None = None,
    dtype: np.dtype | None = None,
) -> np.ndarray:
    """`evaluate` on NumPy arrays, to `out` if there is one."""
    if out is None:
        return evaluate(NUMPY, recipe, x, element, dtype)
    return deliver(evaluate(NumpyBackend(out), recipe, x, element, dtype), out)
