"""`evaluate`: the only code that composes an op from its steps, for every kind of array."""

from typing import Protocol, TypeVar

import numpy as np

from ..dtypes import FLOATS
from ..geometry.windows import Window
from ..kernels.combine import Combine
from .recipes import Recipe

Image = TypeVar("Image")
Element = TypeVar("Element", contravariant=True)


class Backend(Protocol[Image, Element]):
    """The primitives on one kind of array. Each gives its result as `dtype`, and integers saturate."""

    def type_of(self, x: Image) -> np.dtype: ...

    def tallest(self, element: Element | None) -> int:
        """A bound on the magnitude of the element's heights."""

    def fused(self, recipe: Recipe, x: Image, element: Element | None, dtype: np.dtype) -> Image | None:
        """The whole op at once, or None to have it composed."""

    def search(self, x: Image, element: Element | None, window: Window, dtype: np.dtype) -> Image: ...

    def subtract(self, a: Image, b: Image, dtype: np.dtype) -> Image: ...


def evaluate(
    backend: Backend[Image, Element],
    recipe: Recipe,
    x: Image,
    element: Element | None,
    dtype: np.dtype | None = None,
) -> Image:
    """The result has the type of `x`, or for an integer image any integer `dtype`."""
    given = backend.type_of(x)
    dtype = given if dtype is None else dtype
    if (result := backend.fused(recipe, x, element, dtype)) is not None:
        return result
    work_type = recipe.work_type(given, 0 if given in FLOATS else backend.tallest(element))

    def chain(steps: tuple[Window, ...], last_type: np.dtype = work_type) -> Image:
        image = x
        for step in steps[:-1]:
            image = backend.search(image, element, step, work_type)
        return backend.search(image, element, steps[-1], last_type)

    match recipe.combine:
        case Combine.LAST:
            return chain(recipe.steps, dtype)
        case Combine.INPUT_MINUS_LAST:
            return backend.subtract(x, chain(recipe.steps), dtype)
        case Combine.LAST_MINUS_INPUT:
            return backend.subtract(chain(recipe.steps), x, dtype)
        case Combine.FIRST_MINUS_SECOND:
            return backend.subtract(chain(recipe.steps[:1]), chain(recipe.steps[1:]), dtype)
