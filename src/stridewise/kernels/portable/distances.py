"""The portable distance transform: a pass over the whole array for each step outwards."""

import math

from ...dtypes import FLOAT32
from ...geometry.metrics import Spacings
from .framework import Framework, State, Tensor


def _smaller(fw: Framework, a: Tensor, b: Tensor) -> Tensor:
    return fw.where(a < b, a, b)


def _nearer_side(fw: Framework, x: Tensor, axis: int, offset: Tensor) -> Tensor:
    """The smaller of the items at `offset` on either side. An end stands in for what lies beyond it."""
    places, last = fw.arange(x.shape[axis], x), x.shape[axis] - 1
    return _smaller(fw, *(fw.take(x, (places + shift).clip(0, last), axis) for shift in (-offset, offset)))


def _steps_to_a_zero(fw: Framework, steps: Tensor, axis: int) -> Tensor:
    """Along one axis alone, the reach can double with each pass."""

    def look_further(state: State) -> State:
        offset, best = state
        offered = _nearer_side(fw, best, axis, offset) + fw.cast(offset, fw.type_of(best))
        return offset * 2, _smaller(fw, best, offered)

    start = fw.full((), 1, fw.arange(1, steps)), steps
    return fw.repeat(lambda state: state[0] < steps.shape[axis], look_further, start)[1]


def _add_axis(fw: Framework, costs: Tensor, axis: int, spacing: float) -> Tensor:
    def cost_of(offset: Tensor) -> Tensor:
        length = fw.cast(offset, fw.type_of(costs)) * spacing
        return length * length

    def can_improve(state: State) -> Tensor:
        offset, best = state
        return (offset < costs.shape[axis]) & (cost_of(offset) < best).any()

    def look_further(state: State) -> State:
        offset, best = state
        return offset + 1, _smaller(fw, best, _nearer_side(fw, costs, axis, offset) + cost_of(offset))

    return fw.repeat(can_improve, look_further, (fw.full((), 1, fw.arange(1, costs)), costs))[1]


def distances(fw: Framework, mask: Tensor, spacings: Spacings) -> Tensor:
    """As float32. Squares are added in the device's widest float, in units that keep them in its range."""
    unit = 2.0 ** math.frexp(max(spacing for _, spacing in spacings))[1]
    (first, spacing), *others = [(axis, spacing / unit) for axis, spacing in spacings]
    steps = fw.cast(mask != 0, fw.sum_type(mask))
    steps = fw.where(steps == 0, steps, fw.full((), math.inf, steps))
    lengths = _steps_to_a_zero(fw, steps, first) * spacing
    costs = lengths * lengths
    for axis, spacing in others:
        costs = _add_axis(fw, costs, axis, spacing)
    return fw.cast(fw.sqrt(costs) * unit, FLOAT32)
