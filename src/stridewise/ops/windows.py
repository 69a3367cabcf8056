"""The window ops on checked arrays and a parsed `Window`. Every NumPy front end ends here."""

from typing import Any

import numpy as np

from ..dtypes import FLOATS, check_window_type, narrow
from ..errors import InvalidArgumentError
from ..geometry.windows import Geometry, Window
from ..kernels import cpu
from .arrays import allocate, check_out, contiguous, deliver, gradient_for, produce

_TENSOR_ELEMENT_TYPES = {"bool", *(dtype.name for dtype in FLOATS)}


def forward(
    x: np.ndarray, element: np.ndarray | None, window: Window, out: Any = None, dtype: np.dtype | None = None
) -> np.ndarray:
    return forward_on(x, element, window.resolve(x.shape), out, dtype)


def forward_on(
    x: np.ndarray,
    element: np.ndarray | None,
    geometry: Geometry,
    out: Any = None,
    dtype: np.dtype | None = None,
) -> np.ndarray:
    x = contiguous(x)
    return produce(
        lambda result: cpu.window_max(x, element, geometry, result),
        geometry.output_shape,
        x.dtype if dtype is None else dtype,
        out,
        x,
        element,
    )


def _checked(x: np.ndarray, grad: Any, window: Window, name: str) -> tuple[np.ndarray, np.ndarray, Geometry]:
    geometry = window.resolve(x.shape)
    grad = gradient_for(x, name, grad, geometry.output_shape, "the output's")
    return contiguous(x), grad, geometry


def input_gradient(
    x: np.ndarray, element: np.ndarray | None, grad: Any, window: Window, out: Any = None, name: str = "grad"
) -> np.ndarray:
    x, grad, geometry = _checked(x, grad, window, name)
    return produce(
        lambda result: cpu.input_gradient(x, element, grad, geometry, result),
        x.shape,
        grad.dtype,
        out,
        x,
        element,
        grad,
    )


def element_gradient(
    x: np.ndarray, element: np.ndarray, grad: Any, window: Window, out: Any = None, name: str = "grad"
) -> np.ndarray:
    x, grad, geometry = _checked(x, grad, window, name)
    check_out(out, element.shape, grad.dtype)
    return deliver(
        narrow(cpu.element_gradient(x, element, grad, geometry), grad.dtype).reshape(element.shape), out
    )


def tied_gradient(
    x: np.ndarray, best: np.ndarray | None, grad: Any, window: Window, out: Any = None
) -> np.ndarray:
    """Pay every input that equals its window's entry in `best`, which defaults to the maximum."""
    x, grad, geometry = _checked(x, grad, window, "grad")
    check_out(out, x.shape, grad.dtype)
    geometry.check_searchable()
    best = forward_on(x, None, geometry) if best is None else contiguous(best)
    return produce(
        lambda result: cpu.scatter_ties(grad, x, best, geometry, result),
        x.shape,
        grad.dtype,
        out,
        x,
        best,
        grad,
    )


class Search:
    """One op's windows, for several uses. With `keep` they are searched once, now; else for each use."""

    def __init__(self, x: np.ndarray, element: np.ndarray | None, window: Window, keep: bool = False) -> None:
        self._x, self._element, self.geometry = contiguous(x), element, window.resolve(x.shape)
        self._values = self._winners = None
        if keep:
            self._values = allocate(self.geometry.output_shape, self._x.dtype)
            self._winners = np.empty(self._values.shape, window.winner_type)
            cpu.window_max(self._x, element, self.geometry, self._values, self._winners)

    def values(self) -> np.ndarray:
        values, self._values = self._values, None  # the caller may free them before the winners go
        return forward_on(self._x, self._element, self.geometry) if values is None else values

    def scatter(self, grad: np.ndarray, *, element: bool) -> np.ndarray:
        geometry, winners, heights = self.geometry, self._winners, self._element
        if winners is None:
            return (element_gradient if element else input_gradient)(self._x, heights, grad, geometry.window)  # type: ignore[arg-type]
        grad = contiguous(grad)
        if element and heights is not None:
            sums = cpu.scatter_element(grad, winners, geometry, heights.size // geometry.taps)
            return narrow(sums, grad.dtype).reshape(heights.shape)
        return produce(
            lambda result: cpu.scatter_input(grad, winners, geometry, result), self._x.shape, grad.dtype, None
        )

    def gather(self, source: np.ndarray, *, element: bool = False, out: Any = None) -> np.ndarray:
        """For each window, the entry of `source` (shaped like the input, or the element) at its winner."""
        source, kernel = contiguous(source), cpu.gather_element if element else cpu.gather_input

        def fill(result: np.ndarray) -> None:
            winners = (
                cpu.find_winners(self._x, self._element, self.geometry)
                if self._winners is None
                else self._winners
            )
            kernel(source, winners, self.geometry, result)

        return produce(fill, self.geometry.output_shape, source.dtype, out, source)


def check_tensor_types(x: str, element: str | None) -> None:
    """The dtype rules, by name, of the front ends that cannot look at an element's values."""
    check_window_type("x", x)
    if element is not None and element not in _TENSOR_ELEMENT_TYPES:
        raise InvalidArgumentError(
            f"element has dtype {element}; pass it as bool for a flat footprint, or as float for heights"
        )
