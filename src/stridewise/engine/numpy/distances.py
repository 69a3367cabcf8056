"""Distance transforms of NumPy arrays: the passes in their order, and the memory that they share."""

from collections.abc import Sequence

import numpy as np

from ...dtypes import INT32
from ...geometry.metrics import Metric
from ...kernels import cpu
from .results import contiguous, produce


def _costs_for(result: np.ndarray, metric: Metric) -> np.ndarray:
    """They lie in the result's own memory, if its items have their size."""
    fits = result.itemsize == metric.cost_type.itemsize
    return result.view(metric.cost_type) if fits else cpu.allocate(result.shape, metric.cost_type)


def distances(
    mask: np.ndarray,
    metric: Metric,
    dtype: np.dtype,
    out: np.ndarray | None = None,
    winners: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """From each item to the nearest target. As bool: the erosion, or dilation, by the metric's ball.

    `winners`, one for each pass, take the position along its axis that the pass chose.
    """
    mask, last = contiguous(mask), len(metric.axes) - 1

    def fill(result: np.ndarray) -> None:
        costs = _costs_for(result, metric)
        for number in range(last + 1):
            source, target = costs if number else mask, result if number == last else costs
            cpu.distance_pass(source, metric, number, costs, target, winners[number] if winners else None)

    return produce(fill, mask.shape, dtype, out, mask)


def pass_result(
    source: np.ndarray, metric: Metric, number: int, dtype: np.dtype, winners: np.ndarray | None = None
) -> np.ndarray:
    """One pass, to a new array: of costs, or from the last pass of distances."""
    result = cpu.allocate(source.shape, dtype)
    costs = _costs_for(result, metric) if number == 0 else result
    cpu.distance_pass(contiguous(source), metric, number, costs, result, winners)
    return result


def pass_winners(source: np.ndarray, metric: Metric, number: int) -> np.ndarray:
    winners, is_last = cpu.allocate(source.shape, INT32), number + 1 == len(metric.axes)
    pass_result(source, metric, number, metric.float_type if is_last else metric.cost_type, winners)
    return winners


def followed(values: np.ndarray, winners: np.ndarray, axis: int) -> np.ndarray:
    """Each item takes the value at its winner along `axis`. One with no winner keeps its own."""
    values = contiguous(values)
    result = cpu.allocate(values.shape, values.dtype)
    cpu.follow(values, contiguous(winners), axis, result)
    return result


def nearest_indices(
    mask: np.ndarray, metric: Metric, dtype: np.dtype | None, out: np.ndarray | None = None
) -> tuple[np.ndarray | None, np.ndarray]:
    """The distances, if they have a `dtype`, and [axes, *shape] the nearest target's position, or -1."""
    indices = cpu.allocate((mask.ndim, *mask.shape), INT32)
    winners = [indices[axis] for axis in metric.axes]
    result: np.ndarray | None = distances(mask, metric, dtype or metric.float_type, out, winners)
    result = result if dtype else None  # frees them before the next temporary
    for number, axis in enumerate(metric.axes):
        for earlier in winners[:number]:
            cpu.strided_copy(followed(earlier, winners[number], axis), earlier)
    for axis in set(range(mask.ndim)) - set(metric.axes):  # of size 1
        np.minimum(winners[0], 0, out=indices[axis])
    return result, indices


def nearest_values(values: np.ndarray, metric: Metric) -> np.ndarray:
    """Each item takes the value of the nearest target among `values`, if one is within reach."""
    source = values = contiguous(values)
    costs, winners = cpu.allocate(values.shape, metric.cost_type), cpu.allocate(values.shape, INT32)
    for number, axis in enumerate(metric.axes):
        target = costs if number + 1 < len(metric.axes) else costs.view(metric.float_type)
        cpu.distance_pass(costs if number else source, metric, number, costs, target, winners)
        values = followed(values, winners, axis)
    return values
