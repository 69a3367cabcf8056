"""Opening, closing and their kin, written once over any way to dilate, erode and subtract."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..dtypes import FLOATS, difference, exact_type, narrow, native
from ..geometry.windows import MIRRORED, Window
from ..kernels import cpu
from .windows import forward

T = TypeVar("T")
Step = TypeVar("Step")

NAMES = ("opening", "closing", "top_hat", "black_hat", "morphological_gradient")


def erodes(name: str) -> tuple[bool, bool]:
    """Whether each of a composite's two steps is an erosion."""
    return (True, False) if name in ("opening", "top_hat") else (False, True)


def windows_of(name: str, window: Window) -> tuple[Window, Window]:
    """The two steps of a composite, from a SAME window."""
    first, second = erodes(name)
    padding = "SAME" if name == "morphological_gradient" else MIRRORED
    return window._replace(minimum=first), window._replace(minimum=second, padding=padding)


def compose(
    name: str, x: T, steps: tuple[Step, Step], step: Callable[[T, Step], T], subtract: Callable[[T, T], T]
) -> T:
    first = step(x, steps[0])
    if name == "morphological_gradient":
        return subtract(first, step(x, steps[1]))
    second = step(first, steps[1])
    if name == "top_hat":
        return subtract(x, second)
    return subtract(second, x) if name == "black_hat" else second


def compose_on_arrays(name: str, x: np.ndarray, element: np.ndarray, window: Window) -> np.ndarray:
    """Integer steps run in a type so wide that only the result saturates."""
    dtype = native(x.dtype)
    wide = dtype if dtype in FLOATS else exact_type(dtype, cpu.tallest(element))
    result = compose(
        name,
        x.astype(dtype, copy=False),
        windows_of(name, window),
        lambda image, window: forward(image, element, window, dtype=wide),
        lambda a, b: difference(a, b, dtype),
    )
    return result if result.dtype == dtype else narrow(result, dtype)
