"""The backend for a framework's own ops. Each framework's differentiable backend builds on it."""

import numpy as np

from ...checks import Shape
from ...dtypes import BOOL, FLOATS, HEIGHT_LIMIT
from ...geometry.windows import Geometry, Window
from ...kernels import portable
from ...kernels.portable import Framework, Tensor
from ..recipes import Recipe


def geometry_of(framework: Framework, window: Window, shape: Shape) -> Geometry:
    """For sizes that may be symbolic. Winners must be decoded by the geometry that found them."""
    shape = tuple(shape)
    is_known = all(type(size) is int for size in shape)
    return window.resolve(shape) if is_known else window.layout(shape, framework.maximum)


class PortableBackend:
    """Any type wider than the image's own stands here for `portable.Wide`."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework

    def type_of(self, x: Tensor) -> np.dtype:
        return self._framework.type_of(x)

    def tallest(self, element: Tensor | None) -> int:
        """A trace cannot see the heights, so any may come."""
        return 0 if element is None or self.type_of(element) == BOOL else HEIGHT_LIMIT

    def fused(self, recipe: Recipe, x: Tensor, element: Tensor | None, dtype: np.dtype) -> Tensor | None:
        return None

    def geometry(self, window: Window, x: Tensor) -> Geometry:
        return geometry_of(self._framework, window, x.shape)

    def search_with_winners(
        self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype
    ) -> tuple[Tensor, Tensor]:
        values, winners = portable.window_max(self._framework, x, element, self.geometry(window, x))
        if isinstance(values, portable.Wide) and dtype == values.origin:
            values = portable.narrowed(self._framework, values, dtype)
        return values, winners

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        return self.search_with_winners(x, element, window, dtype)[0]

    def search_with_places(self, x: Tensor, element: Tensor | None, window: Window) -> tuple[Tensor, Tensor]:
        """Values, and each winner's row-major index among the input's spatial positions, or -1."""
        fw, dtype = self._framework, self.type_of(x)
        _, winners = self.search_with_winners(x, element, window, dtype)
        places, found = portable.input_places(fw, winners, self.geometry(window, x))
        return self.search(x, element, window, dtype), fw.where(found, places, -1)

    def soft_search(self, x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
        return portable.soft_max(self._framework, x, element, temperature, self.geometry(window, x))

    def subtract(self, a: Tensor, b: Tensor, dtype: np.dtype) -> Tensor:
        return portable.difference(self._framework, a, b, dtype)

    def filled(self, x: Tensor, places: Tensor, value: float, dtype: np.dtype) -> Tensor:
        """Nothing is widened here."""
        return self._framework.where(places, self._framework.full((), value, x), x)


class FrameworkOps(PortableBackend):
    """For a trace that holds nothing of ours: the framework derives these ops by itself."""

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        if dtype not in FLOATS:
            return super().search(x, element, window, dtype)
        fw, geometry = self._framework, self.geometry(window, x)
        _, winners = portable.window_max(
            fw, fw.detach(x), None if element is None else fw.detach(element), geometry
        )
        return portable.at_winners(fw, x, element, winners, geometry)
