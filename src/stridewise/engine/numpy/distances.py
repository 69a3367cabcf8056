"""Distance transforms of NumPy arrays: the passes in their order, and the memory that they share."""

import math
from collections.abc import Sequence

import numpy as np

from ...arguments.distances import check_spacing_shape, is_valid_spacing
from ...common.checks import check_shape
from ...common.dtypes import FLOAT32, INT32
from ...geometry.bounds import extent_of
from ...geometry.metrics import Metric, Spacings, Targets, metric_for
from ...kernels import cpu
from ...runtime.caches import cached
from .results import contiguous, produce


def _costs_for(result: np.ndarray, metric: Metric) -> np.ndarray:
    """An array for the costs. It lies in the result's own memory, if its items have their size."""
    fits = result.itemsize == metric.cost_type.itemsize
    return result.view(metric.cost_type) if fits else cpu.allocate(result.shape, metric.cost_type)


def _inputs(
    number: int, mask: np.ndarray, costs: np.ndarray, metric: Metric
) -> tuple[np.ndarray, np.ndarray]:
    """A pass's two inputs. If it does not read the mask it gets the costs twice, to save a kernel."""
    if number == 0:
        return mask, costs
    return costs, mask if metric.targets.are_relative else costs


class Distances:
    """Measures from each item to the nearest target, for masks within `shape`.

    As bool, the result is the erosion, or the dilation, by the metric's ball.
    """

    def __init__(self, shape: tuple[int, ...], metric: Metric, dtype: np.dtype) -> None:
        self._metric = metric
        self._dtype = dtype
        result_types = [*[metric.cost_type] * (len(metric.axes) - 1), dtype] if math.prod(shape) else []
        self._passes = [
            cpu.distance_pass(shape, metric, number, pass_type)
            for number, pass_type in enumerate(result_types)
        ]
        self.nbytes = sum(run.nbytes for run in self._passes)

    def __call__(
        self, mask: np.ndarray, out: np.ndarray | None = None, winners: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """The distances. `winners`, one for each pass, take the position along its axis that it chose."""
        mask = contiguous(mask)

        def fill(result: np.ndarray) -> None:
            costs = _costs_for(result, self._metric)
            for number, run in enumerate(self._passes):
                target = result if number + 1 == len(self._passes) else costs
                run(*_inputs(number, mask, costs, self._metric), target, winners[number] if winners else None)

        return produce(fill, mask.shape, self._dtype, out, mask)


@cached
def prepare_distances(
    shape: tuple[int, ...], spacings: Spacings, dtype: np.dtype, targets: Targets
) -> Distances:
    return Distances(shape, metric_for(shape, spacings, math.inf, targets), dtype)


def distances(
    mask: np.ndarray,
    spacings: Spacings,
    dtype: np.dtype,
    out: np.ndarray | None = None,
    targets: Targets = Targets.ZEROS,
) -> np.ndarray:
    """The distance from each item to the nearest target."""
    bounds, _ = extent_of(mask.shape)
    return prepare_distances(bounds, spacings, dtype, targets)(mask, out)


def batched_distances(
    mask: np.ndarray, table: np.ndarray, channels_first: bool, signed: bool, out: np.ndarray | None = None
) -> np.ndarray:
    """The distances in a batch of images, as float32.

    `table` holds a row of spacings for each sample, or one for all. A row that is not positive gives NaN.
    """
    check_shape("spacing", table.shape, (None, mask.ndim - 2), "this")
    check_spacing_shape(table.shape, len(mask), mask.ndim - 2)
    targets = Targets.OTHER_SIDE if signed else Targets.ZEROS
    rows = table.tolist()

    def fill_samples(samples: np.ndarray, row: list[float], result: np.ndarray) -> None:
        if is_valid_spacing(row):
            spacings = tuple(enumerate(row, 2 if channels_first else 1))
            distances(samples, spacings, FLOAT32, result, targets)
        else:
            result[...] = math.nan

    def fill(result: np.ndarray) -> None:
        if rows and all(row == rows[0] for row in rows):
            return fill_samples(mask, rows[0], result)
        for sample, row in enumerate(rows):
            fill_samples(mask[sample : sample + 1], row, result[sample : sample + 1])

    return produce(fill, mask.shape, FLOAT32, out, mask)


def _run_pass(
    mask: np.ndarray,
    metric: Metric,
    number: int,
    costs: np.ndarray,
    result: np.ndarray,
    winners: np.ndarray | None,
) -> None:
    if mask.size:
        run = cpu.distance_pass(mask.shape, metric, number, result.dtype)
        run(*_inputs(number, mask, costs, metric), result, winners)


def pass_result(
    source: np.ndarray,
    mask: np.ndarray | None = None,
    *,
    metric: Metric,
    number: int,
    dtype: np.dtype,
    winners: np.ndarray | None = None,
) -> np.ndarray:
    """One pass, to a new array: of costs, or from the last pass of distances.

    `source` is the mask for the first pass. A later one takes costs, and for relative targets the mask too.
    """
    source, result = contiguous(source), cpu.allocate(source.shape, dtype)
    costs = _costs_for(result, metric) if number == 0 else source
    _run_pass(source if mask is None else contiguous(mask), metric, number, costs, result, winners)
    return result


def pass_winners(source: np.ndarray, metric: Metric, number: int) -> np.ndarray:
    winners = cpu.allocate(source.shape, INT32)
    is_last = number + 1 == len(metric.axes)
    dtype = metric.float_type if is_last else metric.cost_type
    pass_result(source, metric=metric, number=number, dtype=dtype, winners=winners)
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
    result: np.ndarray | None = Distances(mask.shape, metric, dtype or metric.float_type)(mask, out, winners)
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
    costs = cpu.allocate(values.shape, metric.cost_type)
    winners = cpu.allocate(values.shape, INT32)
    for number, axis in enumerate(metric.axes):
        target = costs if number + 1 < len(metric.axes) else costs.view(metric.float_type)
        _run_pass(source, metric, number, costs, target, winners)
        values = followed(values, winners, axis)
    return values
