"""Dilation2D and its gradients by the rules of TensorFlow's own CPU kernels, for the accelerator.

Its search starts from the lowest finite number, and a window in which no sum is above that has no winner.
Such a window sends its gradient to the first tap, and to its own corner. No array here is empty.
"""

from collections.abc import Sequence

import numpy as np

from ...geometry.windows import Geometry
from ...kernels import cpu
from .gradients import PreparedGradient
from .searches import plan_search, search

LOWEST = {np.dtype(dtype): float(np.finfo(dtype).min) for dtype in (np.float32, np.float64)}


def dilate(x: np.ndarray, heights: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    if launch := cpu.small_dilation(x.dtype, geometry, cpu.Wanted.VALUES):
        return launch(x, heights, None, result)
    plan_search(heights, geometry, x.dtype, x.dtype)(x, result)
    if result.min() < LOWEST[x.dtype]:
        np.maximum(result, LOWEST[x.dtype], out=result)


def _windows_without_winner(x: np.ndarray, heights: np.ndarray, geometry: Geometry) -> np.ndarray | None:
    """Bools for those windows, or None if there are none."""
    lowest = LOWEST[x.dtype]
    can_miss_the_image = any(axis.rate > axis.size for axis in geometry.axes)
    # Half the lowest leaves room for the rounding of the sums.
    if float(x.min()) + float(heights.min()) > lowest / 2 and not can_miss_the_image:
        return None
    best = search(x, heights, geometry, x.dtype)
    return best <= lowest if best.min() <= lowest else None


def add_to_corners(
    result: np.ndarray, grad: np.ndarray, chosen: np.ndarray, strides: Sequence[int], paddings: Sequence[int]
) -> None:
    """Add the gradient of each chosen window to the first pixel of the image that its span covers."""
    batch, row, column, channel = np.nonzero(chosen)
    top = np.maximum(row * strides[0] - paddings[0], 0)
    left = np.maximum(column * strides[1] - paddings[1], 0)
    inside = (top < result.shape[1]) & (left < result.shape[2])
    with np.errstate(all="ignore"):
        np.add.at(result, (batch[inside], top[inside], left[inside], channel[inside]), grad[chosen][inside])


def dilation_gradient(
    x: np.ndarray,
    heights: np.ndarray,
    grad: np.ndarray,
    geometry: Geometry,
    result: np.ndarray,
    *,
    for_element: bool,
) -> None:
    wanted = cpu.Wanted.ELEMENT_GRADIENT if for_element else cpu.Wanted.INPUT_GRADIENT
    if launch := cpu.small_dilation(x.dtype, geometry, wanted):
        return launch(x, heights, grad, result)
    no_winner = _windows_without_winner(x, heights, geometry)
    won = grad if no_winner is None else np.where(no_winner, 0, grad)
    PreparedGradient(geometry, heights, x.dtype, for_element=for_element)(x, won, result)
    if no_winner is None:
        return
    if for_element:
        with np.errstate(all="ignore"):
            result[0, 0] += grad.sum(axis=(0, 1, 2), where=no_winner, dtype=np.float64)
    else:
        axes = geometry.axes
        add_to_corners(
            result, grad, no_winner, [axis.stride for axis in axes], [axis.before for axis in axes]
        )
