"""The backend for NumPy arrays, over the CPU kernels."""

import math
from functools import partial

import numpy as np

from ...arguments.arrays import check_out
from ...common.dtypes import native, tallest
from ...geometry.bounds import SMALL_ITEMS
from ...geometry.windows import Geometry, Window
from ...kernels import cpu
from ...kernels.combine import Combine
from ..evaluate import evaluate
from ..recipes import Recipe
from .places import input_places
from .results import contiguous, deliver, produce

_THIN_ROW_BYTES = 32
_LONG_AXIS = 256


def search(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    dtype: np.dtype,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Each window's best value."""
    if geometry.window.unbatched and not suits_a_kernel(geometry):
        return _search_rearranged(x, element, geometry, dtype, out)
    x = contiguous(x)
    return produce(
        partial(cpu.window_max, x, element, geometry), geometry.output_shape, dtype, out, x, element
    )


def suits_a_kernel(geometry: Geometry) -> bool:
    """Whether one kernel can serve it, which takes at most three axes and one border mode."""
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

    def at_once(
        self, recipe: Recipe, x: np.ndarray, element: np.ndarray | None, dtype: np.dtype
    ) -> np.ndarray | None:
        first = recipe.steps[0].resolve(x.shape)
        if len(recipe.steps) == 1:
            return search(x, element, first, dtype, self._out)
        check_out(self._out, x.shape, dtype)  # before the first step, and not at the last
        geometries = first, recipe.steps[1].resolve(x.shape)
        kernel = cpu.window_pair(dtype, element, geometries, recipe.combine) if dtype == x.dtype else None
        if kernel is None or not kernel.is_earned(x):
            return None
        x = contiguous(x)
        return produce(partial(kernel, x), x.shape, dtype, self._out, x)

    def search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, dtype: np.dtype
    ) -> np.ndarray:
        return search(x, element, window.resolve(x.shape), dtype)

    def search_with_places(
        self, x: np.ndarray, element: np.ndarray | None, window: Window
    ) -> tuple[np.ndarray, np.ndarray]:
        x, geometry = contiguous(x), window.resolve(x.shape)
        values = cpu.allocate(geometry.output_shape, x.dtype)
        winners = cpu.allocate(geometry.output_shape, np.dtype(window.winner_type))
        cpu.window_max(x, element, geometry, values, winners)
        return values, input_places(winners, geometry)

    def soft_search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, temperature: float
    ) -> np.ndarray:
        x, geometry = contiguous(x), window.resolve(x.shape)
        geometry.check_searchable()
        return produce(
            partial(cpu.soft_max, x, element, temperature, geometry), geometry.output_shape, x.dtype, None
        )

    def subtract(self, a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> np.ndarray:
        a = contiguous(a)
        b = contiguous(b)
        return produce(lambda result: cpu.difference(a, b, result), a.shape, dtype, self._out, a, b)

    def filled(self, x: np.ndarray, places: np.ndarray, value: float, dtype: np.dtype) -> np.ndarray:
        x = contiguous(x)
        places = contiguous(np.asarray(places))
        return produce(partial(cpu.fill_places, x, places, value), x.shape, dtype, None)


NUMPY = NumpyBackend()


def release_results() -> None:
    """Give back the memory that is kept from freed results."""
    cpu.release_kept()


def release_kernels() -> None:
    cpu.release_kernels()


def _shared_order(x: np.ndarray, out: np.ndarray | None) -> tuple[int, ...] | None:
    """An order of the axes, other than theirs, in which both arrays are contiguous and so need no copy."""
    if out is None or x.flags.c_contiguous:
        return None
    order = tuple(np.argsort(np.negative(x.strides), kind="stable").tolist())
    is_shared = x.transpose(order).flags.c_contiguous and out.transpose(order).flags.c_contiguous
    return order if is_shared else None


def order_with_long_rows(shape: tuple[int, ...], dtype: np.dtype, window: Window) -> tuple[int, ...] | None:
    """A better order for a thin array's axes: two transposes cost less than rows shorter than a vector."""
    windowed = [axis for axis in range(len(shape)) if window.size[axis] > 1 and shape[axis] > 1]
    if len(windowed) < 2 or math.prod(shape[windowed[-1] :]) * dtype.itemsize >= _THIN_ROW_BYTES:
        return None
    longest = max(windowed, key=shape.__getitem__)
    others = [axis for axis in range(len(shape)) if axis != longest]
    return (*others, longest) if shape[longest] >= _LONG_AXIS else None


def plan_and_compute(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    out: np.ndarray | None = None,
    dtype: np.dtype | None = None,
) -> np.ndarray:
    """Any op on any array, with nothing prepared. Plain arrays go in their best order."""
    view = out
    order = None
    if x.size > SMALL_ITEMS and recipe.steps[0].unbatched:
        order = order_with_long_rows(x.shape, x.dtype, recipe.steps[0]) or _shared_order(x, out)
    if order:
        element = None if element is None else element.reshape(recipe.steps[0].size).transpose(order)
        recipe = recipe.transposed(order)
        x = x.transpose(order)
        view = None if out is None else out.transpose(order)
    if out is not None:
        # Only an op's last pass may write to `out`, and these have more after their first subtraction.
        ends_later = recipe.steps[0].keeps_voids or recipe.combine is Combine.SUM_MINUS_TWICE_INPUT
        if ends_later:
            check_out(view, x.shape, dtype or x.dtype)
        deliver(evaluate(NUMPY if ends_later else NumpyBackend(view), recipe, x, element, dtype), view)
        return out
    result = evaluate(NUMPY, recipe, x, element, dtype)
    return contiguous(result.transpose(np.argsort(order))) if order else result
