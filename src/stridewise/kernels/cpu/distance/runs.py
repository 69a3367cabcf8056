"""Runs of equal labels along a line. The items just outside a run are targets for all within it.

A later pass between labels is the ordinary pass, and then a minimum with the distance to those two items.
Until then a cost carries, in its sign bit, whether a new run starts at its item.
"""

from ....geometry.metrics import Targets
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.target import lanes_of
from .costs import Scale


def _bits(cost: Value) -> Value:
    return cost.view(f"i{cost.dtype.itemsize}")


def marked(cost: Value, starts_run: Value) -> Value:
    return kl.select(starts_run, ~_bits(cost), _bits(cost)).view(cost.dtype)


class Runs:
    """The runs of one line, inside a kernel. `starts` has room for one more item than the line."""

    def __init__(self, starts: Array, length: Value, scale: Scale, targets: Targets) -> None:
        self._starts = starts
        self._length = length
        self._scale = scale
        self._outside = 1 if targets is Targets.OTHER_LABELS_OR_OUTSIDE else 0  # the targets past each end
        self._lanes = lanes_of(scale.dtype.itemsize)
        self._count = Variable(0)

    def take_marks(self, costs: Array) -> None:
        """Note where the runs start, and remove the marks from the costs."""
        self._starts[0] = 0
        self._count.set(1)
        for index, count in kl.partition(self._length, self._lanes):
            bits = _bits(costs.load(index, count))
            costs[index] = kl.select(bits < 0, ~bits, bits).view(costs.dtype)
            pending = Variable((bits < 0).bits())
            with kl.as_long_as(lambda: ~pending.equals(0)):  # noqa: B023
                self._starts[self._count] = index + pending.trailing_zeros()
                self._count.set(self._count + 1)
                pending.set(pending & (pending - 1))
        self._starts[self._count] = self._length

    def limit(self, costs: Array) -> None:
        """Lower each cost to that of its run's ends. There is room for a vector after the line."""
        scale = self._scale
        dtype = self._scale.dtype
        for run in kl.loop(0, self._count):
            start, stop = self._starts[run], self._starts[run + 1]
            has_before = start > -self._outside
            has_after = stop < self._length + self._outside
            before = (start - 1).convert(dtype)
            after = stop.convert(dtype)
            for index in kl.loop(start, stop, self._lanes):
                positions = kl.lane_numbers(self._lanes, dtype) + index.convert(dtype)
                to_before = kl.select(has_before, scale.cost(positions - before), scale.far)
                to_after = kl.select(has_after, scale.cost(after - positions), scale.far)
                current = costs.load(index, self._lanes)
                costs[index] = kl.select(
                    positions < after, kl.smaller(current, kl.smaller(to_before, to_after)), current
                )
