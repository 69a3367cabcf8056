"""What `evaluate` needs of each kind of array."""

from typing import Protocol, TypeVar

import numpy as np

from ..geometry.windows import Window
from .recipes import Recipe

Image = TypeVar("Image")
Element = TypeVar("Element", contravariant=True)


class StepBackend(Protocol[Image, Element]):
    """The primitives that a recipe is made of. Each gives its result as `dtype`, and integers saturate."""

    def type_of(self, x: Image) -> np.dtype: ...

    def tallest(self, element: Element | None) -> int:
        """A bound on the magnitude of the element's heights."""

    def search(self, x: Image, element: Element | None, window: Window, dtype: np.dtype) -> Image: ...

    def subtract(self, a: Image, b: Image, dtype: np.dtype) -> Image: ...


class Backend(StepBackend[Image, Element], Protocol):
    def fused(self, recipe: Recipe, x: Image, element: Element | None, dtype: np.dtype) -> Image | None:
        """The whole op in one primitive, or None to have it composed from its steps."""

    def filled(self, x: Image, mask: Image, value: float, dtype: np.dtype) -> Image:
        """`x` as `dtype`, which holds all its values, with `value` where `mask` is true."""


class IndexBackend(Backend[Image, Element], Protocol):
    def search_with_indices(self, x: Image, element: Element | None, window: Window) -> tuple[Image, Image]:
        """Values, and each winner's row-major index among the input's spatial positions, or -1."""
