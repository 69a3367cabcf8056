"""The path of a call on the CPU: all that an op's arguments, shape and dtype decide is worked out once.

A repeated call is then one look-up, an allocation and a launch. A small array needs no plan of its own.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...common.checks import Shape
from ...common.dtypes import FLOATS, native, tallest
from ...geometry.bounds import SMALL_ITEMS, Extent, extent_of
from ...geometry.windows import Window
from ...kernels import cpu
from ...runtime.caches import memoised
from ..evaluate import compose, evaluate
from ..recipes import Recipe
from .backend import NUMPY, NumpyBackend
from .results import contiguous, produce
from .searches import Run, plan_search, transposed

_THIN_ROW_BYTES = 32
_LONG_AXIS = 256

Order = tuple[int, ...]  # of an array's axes


class Prepared:
    """An op with its element, to be called on an image."""

    def __init__(
        self, run: Run, recipe: Recipe, element: np.ndarray | None, shape: Shape | None, dtype: np.dtype
    ) -> None:
        """`shape` and `dtype` are the result's. With no shape, it serves small arrays and keeps theirs."""
        self._run = run
        self._recipe = recipe
        self._element = element
        self._shape = shape
        self._dtype = dtype
        is_small = shape is None or 0 < math.prod(shape) <= SMALL_ITEMS
        self._allocate: Callable[[Shape, np.dtype], np.ndarray] = np.empty if is_small else cpu.allocate
        # An allowance for the element and for plans that are made later, which list its taps a few times.
        self.nbytes = 2**14 + (0 if element is None else 32 * element.size)

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        shape = self._shape
        if out is None:
            result = self._allocate(shape or x.shape, self._dtype)
            self._run(x, result)
            return result
        if self._recipe.steps[0].unbatched and (order := _shared_order(x, out)):
            recipe, element = _in_order(self._recipe, self._element, order)
            compute(recipe, x.transpose(order), element, out.transpose(order), self._dtype)
            return out
        return produce(lambda result: self._run(x, result), shape or x.shape, self._dtype, out, x)


class ByShape:
    """A call on small arrays that cannot share one plan. It looks up the call for each exact shape."""

    def __init__(self, recipe: Recipe, element: np.ndarray | None, result_type: np.dtype) -> None:
        self._recipe = recipe
        self._element = element
        self._result_type = result_type
        self.nbytes = 0 if element is None else element.nbytes

    def for_shape(self, shape: Shape, dtype: np.dtype) -> "Call":
        types = (dtype, self._result_type)
        return prepare(self._element, recipe=self._recipe, extent=Extent(shape, is_bound=False), types=types)

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return self.for_shape(x.shape, x.dtype)(x, out)


Call = Prepared | ByShape


def _shared_order(x: np.ndarray, out: np.ndarray) -> Order | None:
    """An order of the axes, other than theirs, in which both arrays are contiguous and so need no copy."""
    if x.flags.c_contiguous or x.size <= SMALL_ITEMS or getattr(out, "shape", None) != x.shape:
        return None
    order = tuple(np.argsort(np.negative(x.strides), kind="stable").tolist())
    is_shared = x.transpose(order).flags.c_contiguous and out.transpose(order).flags.c_contiguous
    return order if is_shared else None


def _order_with_long_rows(shape: Shape, dtype: np.dtype, window: Window) -> Order | None:
    """A better order for a thin array's axes: two transposes cost less than rows shorter than a vector."""
    if not window.unbatched or math.prod(shape) <= SMALL_ITEMS:
        return None
    windowed = [axis for axis in range(len(shape)) if window.size[axis] > 1 and shape[axis] > 1]
    if len(windowed) < 2 or math.prod(shape[windowed[-1] :]) * dtype.itemsize >= _THIN_ROW_BYTES:
        return None
    longest = max(windowed, key=shape.__getitem__)
    others = [axis for axis in range(len(shape)) if axis != longest]
    return (*others, longest) if shape[longest] >= _LONG_AXIS else None


def _in_order(recipe: Recipe, element: np.ndarray | None, order: Order) -> tuple[Recipe, np.ndarray | None]:
    moved = None if element is None else element.reshape(recipe.steps[0].size).transpose(order)
    return recipe.transposed(order), moved


class _PlannedSteps:
    """The primitives for a recipe that keeps its shape, with each step's search at hand."""

    type_of = NUMPY.type_of
    tallest = NUMPY.tallest

    def __init__(self, searches: dict[Window, Run], result: np.ndarray | None = None) -> None:
        """With a `result`, these primitives write to it."""
        self._searches = searches
        self._result = result

    def _destination(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        return cpu.allocate(shape, dtype) if self._result is None else self._result

    def search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, dtype: np.dtype
    ) -> np.ndarray:
        result = self._destination(x.shape, dtype)
        self._searches[window](x, result)
        return result

    def subtract(self, a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> np.ndarray:
        result = self._destination(a.shape, dtype)
        cpu.difference(a, b, result)
        return result


def _composed(recipe: Recipe, searches: Sequence[Run], dtype: np.dtype) -> Run:
    """A recipe's steps one by one, on a contiguous image."""
    if len(searches) == 1:
        return searches[0]
    by_step = dict(zip(recipe.steps, searches, strict=True))
    steps = _PlannedSteps(by_step)

    def run(x: np.ndarray, result: np.ndarray) -> None:
        compose(steps, recipe, x, None, dtype, dtype, last=_PlannedSteps(by_step, result))

    return run


def _plan_within(recipe: Recipe, element: np.ndarray | None, bounds: Shape, dtype: np.dtype) -> Run | None:
    """One plan for every shape within `bounds`, if there is one."""
    searches = []
    for step in recipe.steps:
        if (search := cpu.search_within(bounds, dtype, element, step)) is None:
            return None
        searches.append(search)
    run = _composed(recipe, searches, dtype)
    return lambda x, result: run(np.ascontiguousarray(x, dtype), result)


def _plan_composite(recipe: Recipe, element: np.ndarray | None, shape: Shape, dtype: np.dtype) -> Run:
    geometries = [step.resolve(shape) for step in recipe.steps]
    fused = cpu.window_pair(dtype, element, geometries, recipe.combine)
    searches = [plan_search(element, geometry, dtype, dtype) for geometry in geometries]
    step_by_step = _composed(recipe, searches, dtype)

    def run(x: np.ndarray, result: np.ndarray) -> None:
        x = contiguous(x)
        if fused is not None and fused.is_worth_compiling(x):
            fused(x, result)
        else:
            step_by_step(x, result)

    return run


def _keeps_type(recipe: Recipe, element: np.ndarray | None, dtype: np.dtype, result_type: np.dtype) -> bool:
    """Whether each step is one search from `dtype` to `dtype`."""
    if dtype != result_type or recipe.steps[0].mixing:
        return False
    if dtype in FLOATS:
        return not recipe.steps[0].keeps_voids
    return len(recipe.steps) == 1 or recipe.work_type(dtype, tallest(element)) == dtype


def _plan(
    recipe: Recipe, element: np.ndarray | None, shape: Shape, dtype: np.dtype, result_type: np.dtype
) -> Run:
    first_step = recipe.steps[0]
    if order := _order_with_long_rows(shape, dtype, first_step):
        moved_shape = tuple(shape[axis] for axis in order)
        return transposed(_plan(*_in_order(recipe, element, order), moved_shape, dtype, result_type), order)
    has_voids = first_step.keeps_voids and result_type in FLOATS
    if len(recipe.steps) == 1 and not has_voids:
        return plan_search(element, first_step.resolve(shape), dtype, result_type)
    if _keeps_type(recipe, element, dtype, result_type):
        return _plan_composite(recipe, element, shape, dtype)

    def run_in_other_types(x: np.ndarray, result: np.ndarray) -> None:
        evaluate(NUMPY, recipe, contiguous(x), element, result_type, last=NumpyBackend(result))

    return run_in_other_types


@memoised
def prepare(
    element: np.ndarray | None, *, recipe: Recipe, extent: Extent, types: tuple[np.dtype, np.dtype]
) -> Call:
    """The prepared call for images of an extent. `types` are theirs and the result's."""
    dtype, result_type = map(native, types)
    element = None if element is None else element.copy()
    if not extent.is_bound:
        output_shape = recipe.steps[0].resolve(extent.shape).output_shape
        run = _plan(recipe, element, extent.shape, dtype, result_type)
        return Prepared(run, recipe, element, output_shape, result_type)
    keeps_type = _keeps_type(recipe, element, dtype, result_type)
    if keeps_type and (shared_run := _plan_within(recipe, element, extent.shape, dtype)):
        return Prepared(shared_run, recipe, element, None, result_type)
    return ByShape(recipe, element, result_type)


def prepare_for_shape(recipe: Recipe, element: np.ndarray | None, shape: Shape, dtype: np.dtype) -> Call:
    """The prepared call for a front end that looks its calls up by their exact shapes."""
    call = prepare(element, recipe=recipe, extent=extent_of(shape), types=(dtype, dtype))
    return call.for_shape(shape, dtype) if isinstance(call, ByShape) else call


def compute(
    recipe: Recipe,
    x: np.ndarray,
    element: np.ndarray | None,
    out: np.ndarray | None = None,
    dtype: np.dtype | None = None,
) -> np.ndarray:
    """`evaluate` on NumPy arrays, to `out` if there is one."""
    types = (x.dtype, x.dtype if dtype is None else dtype)
    return prepare(element, recipe=recipe, extent=extent_of(x.shape), types=types)(x, out)
