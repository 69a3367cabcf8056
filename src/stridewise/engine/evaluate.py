"""`evaluate`: the only code that composes an op from its steps, for every kind of array."""

import math

import numpy as np

from ..common.dtypes import FLOATS, sum_type
from ..geometry.windows import Window
from ..kernels.combine import Combine
from .backend import Backend, Element, Image, IndexBackend, StepBackend
from .recipes import Recipe
from .voids import AroundVoids, Voided, nan_mask


def evaluate(
    backend: Backend[Image, Element],
    recipe: Recipe,
    x: Image,
    element: Element | None,
    dtype: np.dtype | None = None,
    last: Backend[Image, Element] | None = None,
) -> Image:
    """Run an op. The result has the type of `x`, or for an integer image any integer `dtype`.

    `last` is another backend for the last primitive, such as one that writes to a given array.
    """
    dtype = backend.type_of(x) if dtype is None else dtype
    if recipe.steps[0].keeps_voids and dtype in FLOATS:
        values, voids = evaluate_around_voids(backend, recipe, Voided(x, nan_mask(x)), element, dtype)
        return (last or backend).filled(values, voids, math.nan, dtype)
    if (result := backend.fused(recipe, x, element, dtype)) is not None:
        return result
    return compose(backend, recipe, x, element, _work_type(backend, recipe, x, element), dtype, last)


def evaluate_around_voids(
    backend: Backend[Image, Element], recipe: Recipe, x: Voided, element: Element | None, dtype: np.dtype
) -> Voided:
    """`evaluate`, where a void is no candidate in any step, and an item with no candidate becomes one."""
    work_type = _work_type(backend, recipe, x.values, element)
    return compose(AroundVoids(backend, work_type), recipe, x, element, work_type, dtype)


def evaluate_with_indices(
    backend: IndexBackend[Image, Element], recipe: Recipe, x: Image, element: Element | None
) -> tuple[Image, Image]:
    """A single step's values, and where in the input's spatial axes each came from, or -1."""
    window = recipe.steps[0]
    dtype = backend.type_of(x)
    values, indices = backend.search_with_indices(x, element, window._replace(keeps_voids=False))
    if not (window.keeps_voids and dtype in FLOATS):
        return values, indices
    voids = nan_mask(x) | (indices < 0)  # type: ignore[operator]
    values = backend.filled(values, voids, math.nan, dtype)
    indices = backend.filled(indices, voids, -1, backend.type_of(indices))
    return values, indices


def _work_type(
    backend: StepBackend[Image, Element], recipe: Recipe, x: Image, element: Element | None
) -> np.dtype:
    given = backend.type_of(x)
    return recipe.work_type(given, 0 if given in FLOATS else backend.tallest(element))


def compose(
    backend: StepBackend[Image, Element],
    recipe: Recipe,
    x: Image,
    element: Element | None,
    work_type: np.dtype,
    dtype: np.dtype,
    last: StepBackend[Image, Element] | None = None,
) -> Image:
    """The steps one by one, as `work_type`, and then their combination as `dtype`. See `evaluate`."""
    last = last or backend

    def chain(steps: tuple[Window, ...]) -> Image:
        image = x
        for step in steps:
            image = backend.search(image, element, step, work_type)
        return image

    match recipe.combine:
        case Combine.LAST:
            return last.search(chain(recipe.steps[:-1]), element, recipe.steps[-1], dtype)
        case Combine.INPUT_MINUS_LAST:
            return last.subtract(x, chain(recipe.steps), dtype)
        case Combine.LAST_MINUS_INPUT:
            return last.subtract(chain(recipe.steps), x, dtype)
        case Combine.FIRST_MINUS_SECOND:
            return last.subtract(chain(recipe.steps[:1]), chain(recipe.steps[1:]), dtype)
        case Combine.SUM_MINUS_TWICE_INPUT:
            high = chain(recipe.steps[:1])
            low = chain(recipe.steps[1:])
            subtract = backend.subtract
            if dtype in FLOATS:  # in SciPy's order, so that it rounds alike
                return last.subtract(subtract(subtract(high, -low, dtype), x, dtype), x, dtype)  # type: ignore[operator]
            wide_type = sum_type(work_type, 0) if work_type == backend.type_of(x) else work_type
            return last.subtract(subtract(high, x, wide_type), subtract(x, low, wide_type), dtype)
