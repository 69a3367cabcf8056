"""Prepared calls: all that an op's arguments, shape and dtype decide, worked out once.

A repeated call is then one look-up, an allocation and a launch. A small array needs no plan of its own.
"""

from collections.abc import Sequence

import numpy as np

from ...arguments.arrays import check_out
from ...common.dtypes import FLOATS, native, tallest
from ...geometry.bounds import Extent, extent_of
from ...geometry.windows import Geometry, Window
from ...kernels import cpu
from ...runtime.caches import once, remembered
from ..evaluate import compose
from ..recipes import Recipe
from .backend import NUMPY, order_with_long_rows, plan_and_compute, suits_a_kernel
from .results import contiguous, deliver


class Prepared:
    """An op with its element, to be called on an image. This one leaves every decision to the call."""

    def __init__(self, recipe: Recipe, element: np.ndarray | None, result_type: np.dtype) -> None:
        self._recipe = recipe
        self._element = element
        self._result_type = result_type
        self.nbytes = 0 if element is None else element.nbytes

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return plan_and_compute(self._recipe, x, self._element, out, self._result_type)


class _ByShape(Prepared):
    """A call on small arrays that no one plan serves. It looks up the call for each exact shape."""

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return self.for_shape(x.shape, x.dtype)(x, out)

    def for_shape(self, shape: tuple[int, ...], dtype: np.dtype) -> Prepared:
        extent = (shape, False)
        return prepare(self._element, recipe=self._recipe, extent=extent, types=(dtype, self._result_type))


class _Steps:
    """The steps of a recipe that keeps its shape, each with its kernel at hand."""

    type_of = NUMPY.type_of
    tallest = NUMPY.tallest
    subtract = NUMPY.subtract

    def __init__(self, recipe: Recipe, searches: Sequence[cpu.Runner]) -> None:
        self._by_direction = {step.minimum: search for step, search in zip(recipe.steps, searches)}

    def search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, dtype: np.dtype
    ) -> np.ndarray:
        result = cpu.allocate(x.shape, dtype)
        self._by_direction[window.minimum](x, result)
        return result


class _Small(Prepared):
    """A call that serves every shape within some bounds."""

    def __init__(self, recipe: Recipe, searches: Sequence[cpu.Launch], dtype: np.dtype) -> None:
        super().__init__(recipe, None, dtype)
        self._only_search = searches[0] if len(searches) == 1 else None
        self._steps = _Steps(recipe, searches)
        self.nbytes = sum(search.nbytes for search in searches)

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        dtype = self._result_type
        if out is not None:
            check_out(out, x.shape, dtype)
            return deliver(self(x), out)
        x = np.ascontiguousarray(x, dtype)
        if self._only_search is None:
            return compose(self._steps, self._recipe, x, None, dtype, dtype)
        result = np.empty(x.shape, dtype)
        self._only_search(x, result)
        return result


class _OneStep(Prepared):
    """A single search, on arrays of one shape."""

    def __init__(
        self, recipe: Recipe, element: np.ndarray | None, geometry: Geometry, dtype: np.dtype
    ) -> None:
        super().__init__(recipe, element, dtype)
        self._geometry = geometry
        self._tiny = cpu.one_by_one(dtype, element, geometry, cpu.Wanted.VALUES)
        self.nbytes = _bytes_with_plans(element)

    @once
    def _search(self) -> cpu.Search:
        return cpu.Search(self._result_type, self._element, self._geometry)

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if out is not None:
            return super().__call__(x, out)
        x = contiguous(x)
        if self._tiny:
            return self._tiny(x, x)
        result = cpu.allocate(self._geometry.output_shape, self._result_type)
        self._search(x, result)
        return result


class _TwoSteps(Prepared):
    """A composite, on arrays of one shape."""

    def __init__(
        self, recipe: Recipe, element: np.ndarray | None, geometries: Sequence[Geometry], dtype: np.dtype
    ) -> None:
        super().__init__(recipe, element, dtype)
        self._geometries = geometries
        self._pair = cpu.window_pair(dtype, element, (geometries[0], geometries[1]), recipe.combine)
        self.nbytes = _bytes_with_plans(element)

    @once
    def _steps(self) -> _Steps:
        dtype, element = self._result_type, self._element
        return _Steps(self._recipe, [cpu.Search(dtype, element, geometry) for geometry in self._geometries])

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if out is not None:
            return super().__call__(x, out)
        x = contiguous(x)
        dtype = self._result_type
        if self._pair is None or not self._pair.is_earned(x):
            return compose(self._steps, self._recipe, x, None, dtype, dtype)
        result = cpu.allocate(x.shape, dtype)
        self._pair(x, result)
        return result


def _bytes_with_plans(element: np.ndarray | None) -> int:
    """An allowance for the element and for plans that are made later, which list its taps a few times."""
    return 2**14 + (0 if element is None else 32 * element.size)


def _keeps_type(recipe: Recipe, element: np.ndarray | None, dtype: np.dtype, result_type: np.dtype) -> bool:
    """Whether each step is one search from `dtype` to `dtype`."""
    if dtype != result_type or recipe.steps[0].mixing:
        return False
    if dtype in FLOATS:
        return not recipe.steps[0].keeps_voids
    return len(recipe.steps) == 1 or recipe.work_type(dtype, tallest(element)) == dtype


@remembered
def prepare(
    element: np.ndarray | None, *, recipe: Recipe, extent: Extent, types: tuple[np.dtype, np.dtype]
) -> Prepared:
    """The prepared call for images of an extent. `types` are theirs and the result's."""
    shape, is_bound = extent
    dtype = native(types[0])
    result_type = native(types[1])
    element = None if element is None else element.copy()
    if not _keeps_type(recipe, element, dtype, result_type):
        return Prepared(recipe, element, result_type)
    if is_bound:
        searches = [cpu.search_within(shape, dtype, element, step) for step in recipe.steps]
        served = [search for search in searches if search is not None]
        return _Small(recipe, served, dtype) if served == searches else _ByShape(recipe, element, dtype)
    geometries = [step.resolve(shape) for step in recipe.steps]
    first = geometries[0]
    is_rearranged = first.window.unbatched and (
        not suits_a_kernel(first) or order_with_long_rows(shape, dtype, first.window)
    )
    if is_rearranged or 0 in first.output_shape:
        return Prepared(recipe, element, dtype)
    if len(geometries) == 1:
        return _OneStep(recipe, element, first, dtype)
    return _TwoSteps(recipe, element, geometries, dtype)


def prepare_for_shape(
    recipe: Recipe, element: np.ndarray | None, shape: tuple[int, ...], dtype: np.dtype
) -> Prepared:
    """The prepared call for a front end that looks its calls up by their exact shapes."""
    extent = extent_of(shape)
    call = prepare(element, recipe=recipe, extent=extent, types=(dtype, native(dtype)))
    return call.for_shape(shape, dtype) if isinstance(call, _ByShape) else call


def compute(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    out: np.ndarray | None = None,
    dtype: np.dtype | None = None,
) -> np.ndarray:
    """`evaluate` on NumPy arrays, to `out` if there is one."""
    types = (x.dtype, native(x.dtype) if dtype is None else dtype)
    return prepare(element, recipe=recipe, extent=extent_of(x.shape), types=types)(x, out)
