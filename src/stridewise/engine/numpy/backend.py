"""The backend for NumPy arrays, over the CPU kernels."""

from functools import partial

import numpy as np

from ...common.dtypes import native, tallest
from ...geometry.windows import Window
from ...kernels import cpu
from ..recipes import Recipe
from .indices import input_indices
from .results import contiguous, produce
from .searches import search


class NumpyBackend:
    """The primitives, one at a time. With `out`, they write to it, and so serve as an op's last step."""

    def __init__(self, out: np.ndarray | None = None) -> None:
        self._out = out

    def type_of(self, x: np.ndarray) -> np.dtype:
        return native(x.dtype)

    def tallest(self, element: np.ndarray | None) -> int:
        return tallest(element)

    def fused(self, recipe: Recipe, x: np.ndarray, element: np.ndarray | None, dtype: np.dtype) -> None:
        """Decline: on NumPy arrays, steps are fused in `prepared.py`."""

    def search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, dtype: np.dtype
    ) -> np.ndarray:
        return search(x, element, window.resolve(x.shape), dtype, self._out)

    def search_with_indices(
        self, x: np.ndarray, element: np.ndarray | None, window: Window
    ) -> tuple[np.ndarray, np.ndarray]:
        x, geometry = contiguous(x), window.resolve(x.shape)
        values = cpu.allocate(geometry.output_shape, x.dtype)
        winners = cpu.allocate(geometry.output_shape, np.dtype(window.winner_type))
        cpu.window_max(x, element, geometry, values, winners)
        return values, input_indices(winners, geometry)

    def soft_search(
        self, x: np.ndarray, element: np.ndarray | None, window: Window, temperature: float
    ) -> np.ndarray:
        x, geometry = contiguous(x), window.resolve(x.shape)
        geometry.check_searchable()
        fill = partial(cpu.soft_max, x, element, temperature, geometry)
        return produce(fill, geometry.output_shape, x.dtype, self._out, x)

    def subtract(self, a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> np.ndarray:
        a = contiguous(a)
        b = contiguous(b)
        return produce(lambda result: cpu.difference(a, b, result), a.shape, dtype, self._out, a, b)

    def filled(self, x: np.ndarray, mask: np.ndarray, value: float, dtype: np.dtype) -> np.ndarray:
        x = contiguous(x)
        mask = contiguous(np.asarray(mask))
        return produce(partial(cpu.fill_where, x, mask, value), x.shape, dtype, self._out, x, mask)


NUMPY = NumpyBackend()


def release_results() -> None:
    """Give back the memory that is kept from freed results."""
    cpu.release_kept()


def release_kernels() -> None:
    cpu.release_kernels()


def describe_processor() -> str:
    return f"{cpu.target().cpu}, with vectors of {cpu.target().vector_bytes} bytes"
