"""Soft maxima: any backend, with each search of floats made soft."""

from typing import Generic, Protocol, TypeVar

import numpy as np

from ..common.dtypes import FLOATS
from ..geometry.windows import Window
from .backend import Backend, Element, Image
from .recipes import Recipe

Temperature = TypeVar("Temperature", contravariant=True)


class SoftBackend(Backend[Image, Element], Protocol[Image, Element, Temperature]):
    def soft_search(
        self, x: Image, element: Element | None, window: Window, temperature: Temperature
    ) -> Image: ...


class _Softened(Generic[Image, Element, Temperature]):
    def __init__(self, backend: SoftBackend[Image, Element, Temperature], temperature: Temperature) -> None:
        self._backend = backend
        self._temperature = temperature
        self.type_of = backend.type_of
        self.tallest = backend.tallest
        self.subtract = backend.subtract
        self.filled = backend.filled

    def fused(self, recipe: Recipe, x: Image, element: Element | None, dtype: np.dtype) -> None:
        """Decline, since the fused kernels are for hard maxima."""

    def search(self, x: Image, element: Element | None, window: Window, dtype: np.dtype) -> Image:
        if dtype not in FLOATS:  # the bools that mark voids
            return self._backend.search(x, element, window, dtype)
        return self._backend.soft_search(x, element, window, self._temperature)


def softened(
    backend: SoftBackend[Image, Element, Temperature], temperature: Temperature | None
) -> Backend[Image, Element]:
    return backend if temperature is None else _Softened(backend, temperature)
