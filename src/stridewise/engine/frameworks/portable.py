"""The backend for a framework's own ops. Each framework's differentiable backend builds on it."""

import numpy as np

from ...common.checks import Shape
from ...common.dtypes import BOOL, FLOATS, HEIGHT_LIMIT
from ...geometry.windows import Geometry, Window
from ...kernels import portable
from ...kernels.portable import Framework, Tensor
from ..recipes import Recipe


def geometry_of(framework: Framework, window: Window, shape: Shape) -> Geometry:
    """The geometry for sizes that may be symbolic. Winners must be decoded by the one that found them."""
    shape = tuple(shape)
    is_known = all(type(size) is int for size in shape)
    return window.resolve(shape) if is_known else window.layout(shape, framework.maximum)


class PortableBackend:
    """The values of each op, in the fewest of a framework's ops. Their derivatives are not meant for use.

    Any type wider than the image's own stands here for `portable.Wide`.
    """

    def __init__(self, framework: Framework) -> None:
        self._framework = framework

    def type_of(self, x: Tensor) -> np.dtype:
        return self._framework.type_of(x)

    def tallest(self, element: Tensor | None) -> int:
        """A bound that holds for any heights, since a trace cannot see them."""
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
        fw = self._framework
        if not portable.has_values_only_form(fw, x, element):
            return self.search_with_winners(x, element, window, dtype)[0]
        return portable.window_values(fw, x, element, geometry_of(fw, window, fw.shape_of(x)))

    def search_with_indices(self, x: Tensor, element: Tensor | None, window: Window) -> tuple[Tensor, Tensor]:
        """Values, and each winner's row-major index among the input's spatial positions, or -1."""
        fw = self._framework
        dtype = self.type_of(x)
        _, winners = self.search_with_winners(x, element, window, dtype)
        indices, found = portable.input_indices(fw, winners, self.geometry(window, x))
        return self.search(x, element, window, dtype), fw.where(found, indices, -1)

    def soft_search(self, x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
        fw = self._framework
        return portable.soft_values(fw, x, element, temperature, geometry_of(fw, window, fw.shape_of(x)))

    def soft_formula(self, x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
        """A soft search in ops whose own derivatives are right, to any order."""
        return portable.soft_max(self._framework, x, element, temperature, self.geometry(window, x))

    def subtract(self, a: Tensor, b: Tensor, dtype: np.dtype) -> Tensor:
        return portable.difference(self._framework, a, b, dtype)

    def filled(self, x: Tensor, mask: Tensor, value: float, dtype: np.dtype) -> Tensor:
        return self._framework.where(mask, self._framework.full((), value, x), x)


class FrameworkOps(PortableBackend):
    """The backend for a trace without our ops: values-only ops, and a formula for derivatives."""

    def search(self, x: Tensor, element: Tensor | None, window: Window, dtype: np.dtype) -> Tensor:
        values_only = super().search
        if dtype not in FLOATS:
            return values_only(x, element, window, dtype)
        return self._framework.derived_as(
            lambda x, element: values_only(x, element, window, dtype),
            lambda x, element: self._at_winners(x, element, window),
            (x, element),
        )

    def _at_winners(self, x: Tensor, element: Tensor | None, window: Window) -> Tensor:
        fw = self._framework
        geometry = self.geometry(window, x)
        fixed_element = None if element is None else fw.detach(element)
        _, winners = portable.window_max(fw, fw.detach(x), fixed_element, geometry)
        return portable.at_winners(fw, x, element, winners, geometry)

    def soft_search(self, x: Tensor, element: Tensor | None, window: Window, temperature: Tensor) -> Tensor:
        values_only = super().soft_search
        return self._framework.derived_as(
            lambda x, element, temperature: values_only(x, element, window, temperature),
            lambda x, element, temperature: self.soft_formula(x, element, window, temperature),
            (x, element, temperature),
        )
