"""The portable distance transform, one axis at a time, with squares in the device's widest float."""

import math

import numpy as np

from ...common.dtypes import FLOAT32
from .framework import Framework, State, Tensor

Step = float | Tensor  # the spacing of one axis: a number, or one for each sample
_PART_LENGTH = 16  # of a line whose length is known
_PARTS = 64  # of any other


def _nearer_side(fw: Framework, x: Tensor, axis: int, offset: Tensor) -> Tensor:
    """The smaller of the items at `offset` on either side. Positions are clipped to the axis."""
    positions = fw.arange(x.shape[axis], x)
    last = x.shape[axis] - 1
    before = fw.take(x, (positions - offset).clip(0, last), axis)
    after = fw.take(x, (positions + offset).clip(0, last), axis)
    return fw.smaller(before, after)


def _steps_to_a_zero(fw: Framework, steps: Tensor, axis: int) -> Tensor:
    """Count the steps to the nearest zero along one axis, doubling the reach with each pass."""

    def look_further(state: State) -> State:
        offset, best = state
        offered = _nearer_side(fw, best, axis, offset) + fw.cast(offset, fw.type_of(best))
        return offset * 2, fw.smaller(best, offered)

    start = fw.full((), 1, fw.arange(1, steps)), steps
    return fw.repeat(lambda state: state[0] < steps.shape[axis], look_further, start)[1]


def _add_axis(fw: Framework, costs: Tensor, axis: int, step: Step) -> Tensor:
    """A pass over the whole array for each step outwards, for as long as one can still improve."""

    def cost_of(offset: Tensor) -> Tensor:
        length = fw.cast(offset, fw.type_of(costs)) * step
        return length * length

    def can_improve(state: State) -> Tensor:
        offset, best = state
        return (offset < costs.shape[axis]) & (cost_of(offset) < best).any()

    def look_further(state: State) -> State:
        offset, best = state
        return offset + 1, fw.smaller(best, _nearer_side(fw, costs, axis, offset) + cost_of(offset))

    return fw.repeat(can_improve, look_further, (fw.full((), 1, fw.arange(1, costs)), costs))[1]


def _add_axis_without_loop(fw: Framework, costs: Tensor, axis: int, step: Step) -> Tensor:
    """The minimum over the whole line, for a graph that cannot hold a loop. Parts bound the temporaries."""
    length = costs.shape[axis]
    dtype = fw.type_of(costs)
    parts = max(-(-length // _PART_LENGTH), 1) if type(length) is int else _PARTS
    outputs = fw.cast(fw.arange(length, costs), dtype).reshape(-1, *[1] * (costs.ndim - axis - 1))
    starts = fw.arange((length + parts - 1) // parts, costs) * parts
    expanded_step = step if isinstance(step, float) else fw.expand(step, 1)
    best = costs
    for part in range(parts):
        sites = fw.smaller(starts + part, starts * 0 + (length - 1))
        gaps = (outputs - fw.cast(sites, dtype).reshape(-1, *[1] * outputs.ndim)) * expanded_step
        offered = fw.expand(fw.take(costs, sites, axis), axis + 1) + gaps * gaps
        best = fw.smaller(best, fw.extreme(offered, axis, True))
    return best


def _squares(fw: Framework, is_inside: Tensor, steps: dict[int, Step], may_loop: bool) -> Tensor:
    """The squared distance from each item to the nearest one that is not inside."""
    # The logarithm gives 0 and inf with no select, which a converter might turn into `0 * inf`.
    costs = abs(fw.log(fw.cast(~is_inside, fw.sum_type(is_inside))))
    for number, (axis, step) in enumerate(steps.items()):
        if not may_loop:
            costs = _add_axis_without_loop(fw, costs, axis, step)
        elif number == 0:
            lengths = _steps_to_a_zero(fw, costs, axis) * step
            costs = lengths * lengths
        else:
            costs = _add_axis(fw, costs, axis, step)
    return costs


def distances(
    fw: Framework,
    mask: Tensor,
    spacing: np.ndarray | Tensor,
    channels_first: bool,
    signed: bool,
    may_loop: bool = True,
) -> Tensor:
    """The distances as float32. `spacing` is a tensor of [batch, rank] or [1, rank], or an array of one row.

    A sample whose spacing is not positive gets NaN.
    """
    axes = [index + (2 if channels_first else 1) for index in range(mask.ndim - 2)]
    if isinstance(spacing, np.ndarray):
        unit = 2.0 ** math.frexp(spacing.max())[1]  # keeps squares within the range of float32
        steps = dict(zip(axes, (spacing[0] / unit).tolist(), strict=True))
    else:
        unit = 1.0
        each_sample = (-1, *[1] * (mask.ndim - 1))
        steps = {axis: spacing[:, index].reshape(each_sample) for index, axis in enumerate(axes)}
    is_inside = mask != 0
    result = fw.sqrt(_squares(fw, is_inside, steps, may_loop))
    if signed:
        result = result - fw.sqrt(_squares(fw, ~is_inside, steps, may_loop))
    if not isinstance(spacing, np.ndarray):
        for step in steps.values():
            result = fw.where((step > 0) & (step < math.inf), result, fw.full((), math.nan, result))
    return fw.cast(result * unit, FLOAT32)
