"""Opening, closing and their kin, written once over any way to dilate, erode and subtract."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..dtypes import FLOATS, difference, narrow, native, sum_type
from ..geometry.windows import MIRRORED, Window
from ..kernels import cpu
from .windows import forward

T = TypeVar("T")

NAMES = ("opening", "closing", "top_hat", "black_hat", "morphological_gradient")


def windows_of(name: str, window: Window) -> tuple[Window, Window]:
    """The two steps of a composite, from a SAME window."""
    first = window._replace(minimum=name in ("opening", "top_hat"))
    padding = "SAME" if name == "morphological_gradient" else MIRRORED
    return first, first._replace(minimum=not first.minimum, padding=padding)


def compose(
    name: str,
    x: T,
    windows: tuple[Window, Window],
    step: Callable[[T, Window], T],
    subtract: Callable[[T, T], T],
) -> T:
    first = step(x, windows[0])
    if name == "morphological_gradient":
        return subtract(first, step(x, windows[1]))
    second = step(first, windows[1])
    if name == "top_hat":
        return subtract(x, second)
    return subtract(second, x) if name == "black_hat" else second


def compose_exactly(
    name: str,
    x: np.ndarray,
    element: np.ndarray | None,
    windows: tuple[Window, Window],
    step: Callable[[np.ndarray, Window, np.dtype], np.ndarray],
) -> np.ndarray:
    """`compose` on NumPy arrays. Integer steps run in a type so wide that only the result saturates."""
    dtype = native(x.dtype)
    height = 0 if dtype in FLOATS or element is None else cpu.tallest(element)
    wide = sum_type(dtype, 2 * height) if height else dtype

    def subtract(a: Any, b: Any) -> np.ndarray:
        return difference(a, b, dtype)

    result = compose(
        name, x.astype(dtype, copy=False), windows, lambda a, window: step(a, window, wide), subtract
    )
    return result if result.dtype == dtype else narrow(result, dtype)


def compose_on_arrays(name: str, x: np.ndarray, element: np.ndarray, window: Window) -> np.ndarray:
    def step(image: np.ndarray, window: Window, dtype: np.dtype) -> np.ndarray:
        return forward(image, element, window, dtype=dtype)

    return compose_exactly(name, x, element, windows_of(name, window), step)
