"""What the passes of a distance transform share: their lines, their numbers, and the last conversion."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS
from ....geometry.metrics import Metric, Targets
from ..jit import language as kl
from ..jit.language import Argument, Array, Value
from ..jit.tracing import table

_WHOLE_IN_FLOAT32 = 2**24


class Lines(NamedTuple):
    """An array as [outer, length, inner], about the axis of a pass."""

    outer: int
    length: int
    inner: int

    @classmethod
    def along(cls, shape: tuple[int, ...], axis: int) -> "Lines":
        return cls(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def lines_of(array: Argument, axis: int) -> tuple[Value, Value, Value]:
    """The fields of `Lines`, in a kernel. One plan serves every array that fits within its shape."""
    return array.items(0, axis), array.items(axis, axis + 1), array.items(axis + 1, array.rank)


def is_zero(item: Value) -> Value:
    if item.dtype in FLOATS:  # by its bits, so that no floating-point mode can flush it
        item = item.view(f"u{item.dtype.itemsize}") << 1
    return item.equals(0)


def differ(a: Value, b: Value, targets: Targets) -> Value:
    """Whether two items of the input are each other's targets."""
    return is_zero(a) ^ is_zero(b) if targets is Targets.OTHER_SIDE else ~a.equals(b)


def with_sign(distance: Value, item: Value) -> Value:
    return kl.select(is_zero(item), 0 - distance, distance)


class Finish(Enum):
    """What a pass stores."""

    COST = auto()
    ROOT = auto()
    SINGLE_ROOT = auto()  # in float32, where that gives the same bits
    IS_FAR = auto()
    IS_NEAR = auto()


def finish_of(metric: Metric, number: int, dtype: np.dtype) -> Finish:
    if number + 1 < len(metric.axes):
        return Finish.COST
    if dtype == BOOL:
        return Finish.IS_NEAR if metric.targets is Targets.NONZEROS else Finish.IS_FAR
    is_single = dtype == FLOAT32 and metric.bound < _WHOLE_IN_FLOAT32 and metric.unit == 1
    return Finish.SINGLE_ROOT if is_single else Finish.ROOT


def packed_scale(metric: Metric, number: int) -> tuple[Array, Array]:
    """The tables that a plan holds for `Scale`."""
    return table(np.array([metric.steps[number], metric.far], metric.cost_type)), table(np.array(metric.unit))


class Scale:
    """A pass's numbers, read once inside its kernel."""

    def __init__(self, packed: tuple[Array, Array]) -> None:
        step_and_far, unit = packed
        self.step = step_and_far[0]
        self.far = step_and_far[1]
        self._unit = unit[0]
        self.dtype = self.step.dtype

    def cost(self, offset: Value) -> Value:
        length = offset * self.step
        return length * length

    def finished(self, cost: Value, finish: Finish, dtype: np.dtype) -> Value:
        if finish is Finish.COST:
            return cost
        is_near = cost < self.far
        if dtype == BOOL:
            return kl.select(
                is_near if finish is Finish.IS_NEAR else ~is_near, kl.constant(1, np.dtype("u1")), 0
            )
        if finish is Finish.SINGLE_ROOT:
            return kl.select(is_near, cost.convert(FLOAT32).sqrt(), math.inf)
        return kl.select(is_near, cost.convert(FLOAT64).sqrt() * self._unit, math.inf).astype(dtype)
