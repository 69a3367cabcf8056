"""One line of a later pass: `out[p] = min over q of cost[q] + (step * (p - q))**2`, and the `q` that wins.

An outward search is the faster while targets are near, and the lower envelope of the parabolas takes
linear time whatever they are. Each line chooses from its own costs alone, so that neither threads nor
chunks can change a result. Both give a tie to the lowest `q`.
"""

import functools
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT64, INT64
from ....geometry.metrics import Metric
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table
from .costs import Scale

_VECTORS = 4  # in a block of outputs that is searched together
_STEPS = 4  # between two tests of whether to go on
# Each block adds this many steps to the search's budget. When that is spent, the envelope takes over.
_CREDIT_PER_BLOCK = 64
_MAX_CREDIT = 320
_SPARSE = 12  # with fewer than one item in this many within reach, the envelope is the faster


def block_of(dtype: np.dtype) -> int:
    """The outputs that are searched together. A line's outputs need room for this many more."""
    return _VECTORS * lanes_of(dtype.itemsize)


class LinePlan(NamedTuple):
    margin: int
    padded: Array  # the costs, between margins of `far`
    offset_costs: Array
    sites: Array  # of the envelope's parabolas

    @classmethod
    def of(cls, length: int, metric: Metric, number: int) -> "LinePlan":
        dtype = metric.cost_type
        reach = min(length, _MAX_CREDIT) + 2 * _STEPS
        margin = reach + block_of(dtype)
        offset_costs = np.square(np.arange(reach) * metric.steps[number]).astype(dtype)
        padded = scratch(dtype, length + 2 * margin)
        return cls(margin, padded, table(offset_costs), scratch(INT64, length + 1))


class Line:
    """The transform of lines, inside a kernel."""

    def __init__(self, plan: LinePlan, length: Value, scale: Scale) -> None:
        self._plan = plan
        self._scale = scale
        self._lanes = lanes_of(scale.dtype.itemsize)
        self._costs = plan.padded.at(plan.margin)
        self._length = length
        for index, count in kl.partition(kl.as_value(plan.margin), self._lanes):
            plan.padded[index] = self._costs[length + index] = scale.far.splat(count)

    def transform(self, source: Array, out: Array, winners: Array | None) -> None:
        """Transform one line. `out` may be `source`. A winner is -1 where no target is within reach."""
        near = Variable(0)
        credit = Variable(-1)
        for index, count in kl.partition(self._length, self._lanes):
            self._costs[index] = costs = source.load(index, count)
            near.set(near + (costs < self._scale.far).bits().count_bits())
        with kl.when(near * _SPARSE >= self._length):
            credit.set(_MAX_CREDIT // 2)
            self._search(credit, out, winners)
        with kl.when(credit < 0):
            self._fill(self._envelope(), out, winners)

    def _positions(self, start: Value) -> Value:
        return kl.lane_numbers(self._lanes, self._scale.dtype) + start.convert(self._scale.dtype)

    def _store(self, index: Value, cost: Value, winner: Value, out: Array, winners: Array | None) -> None:
        out[index] = cost
        if winners is not None:
            winners[index] = kl.select(cost < self._scale.far, winner, -1).convert(winners.dtype)

    def _search(self, credit: Variable, out: Array, winners: Array | None) -> None:
        """Search outwards from each block of outputs. It leaves `credit` negative if it gives up."""
        block = block_of(self._scale.dtype)
        done = Variable(0)
        with kl.as_long_as(lambda: (done < self._length) & (credit >= 0)):
            start = kl.larger(kl.smaller(done, self._length - block), 0)
            vector_starts = [start + first for first in range(0, block, self._lanes)]
            self._search_block(vector_starts, credit, out, winners)
            done.set(done + block)

    def _search_block(
        self, vector_starts: list[Value], credit: Variable, out: Array, winners: Array | None
    ) -> None:
        lanes = self._lanes
        dtype = self._scale.dtype
        offset = Variable(1)
        bests = [Variable(self._costs.load(vector_start, lanes)) for vector_start in vector_starts]
        shifts = [Variable(kl.constant(0, dtype, lanes)) for _ in vector_starts]
        reach = kl.smaller(
            kl.larger(vector_starts[-1] + lanes, self._length - vector_starts[0]), self._length
        )

        def can_improve() -> Value:
            worst = functools.reduce(kl.larger, [best.now() for best in bests])
            return (offset < reach) & (worst >= self._plan.offset_costs[offset]).any()

        with kl.as_long_as(lambda: can_improve() & (offset <= credit)):
            for step in range(_STEPS):
                gap = offset + step
                added = self._plan.offset_costs[gap]
                signed = gap.convert(dtype)
                for vector_start, best, shift in zip(vector_starts, bests, shifts, strict=True):
                    before = self._costs.load(vector_start - gap, lanes)
                    after = self._costs.load(vector_start + gap, lanes)
                    if winners is None:
                        best.set(kl.smaller(kl.smaller(before, after) + added, best))
                        continue
                    shift.set(kl.select(after + added < best, signed, shift))
                    best.set(kl.smaller(after + added, best))
                    shift.set(kl.select(before + added <= best, 0 - signed, shift))
                    best.set(kl.smaller(before + added, best))
            offset.set(offset + _STEPS)
        credit.set(kl.select(can_improve(), -1, kl.smaller(credit - offset + _CREDIT_PER_BLOCK, _MAX_CREDIT)))
        for vector_start, best, shift in zip(vector_starts, bests, shifts, strict=True):
            self._store(vector_start, best, self._positions(vector_start) + shift, out, winners)

    def _height(self, site: Value) -> Value:
        return self._costs[site].convert(FLOAT64)

    def _envelope(self) -> Value:
        """Lists the parabolas that are lowest somewhere (Maurer, Qi and Raghavan, 2003), and counts them."""
        sites = self._plan.sites
        count = Variable(0)
        lanes = self._lanes
        weight = self._scale.cost(kl.constant(1, self._scale.dtype)).convert(FLOAT64)
        sites[0] = 0

        def hides_last(site: Value) -> Value:
            first, last = sites[kl.larger(count - 2, 0)], sites[kl.larger(count - 1, 0)]
            left = (last - first).convert(FLOAT64)
            right = (site - last).convert(FLOAT64)
            middle = self._height(last)
            bulge = (middle - self._height(first)) * right + (middle - self._height(site)) * left
            return (count >= 2) & (bulge >= left * right * (left + right) * weight)

        for start in kl.loop(0, self._length, lanes):
            before, here, after = (self._costs.load(start + shift, lanes) for shift in (-1, 0, 1))
            # A target between two others is nearest only to itself.
            pending = Variable(
                ((here < self._scale.far) & (kl.larger(kl.larger(before, after), here) > 0)).bits()
            )
            with kl.as_long_as(lambda: ~pending.equals(0)):  # noqa: B023
                site = start + pending.trailing_zeros()
                pending.set(pending & (pending - 1))
                with kl.as_long_as(functools.partial(hides_last, site)):
                    count.set(count - 1)
                sites[count] = site
                count.set(count + 1)
        return count.now()

    def _fill(self, count: Value, out: Array, winners: Array | None) -> None:
        """Write the envelope out. Each parabola writes whole vectors, and the next overwrites the excess."""
        scale = self._scale
        sites = self._plan.sites
        start = Variable(0)
        weight = scale.cost(kl.constant(1, scale.dtype)).convert(FLOAT64)
        end = self._length.convert(FLOAT64)
        for number in kl.loop(0, kl.larger(count, 1)):
            site, following = sites[number], sites[kl.smaller(number + 1, kl.larger(count - 1, 0))]
            rise = self._height(following) - self._height(site)
            gap = (following - site).convert(FLOAT64)
            crossing = ((site + following).convert(FLOAT64) + rise / (gap * weight)) * 0.5
            stop = kl.select(following > site, kl.larger(kl.smaller(crossing + 1, end), 0), end).convert(
                INT64
            )
            height = self._costs[site]
            centre = site.convert(scale.dtype)
            for index in kl.loop(start, stop, self._lanes):
                positions = self._positions(index)
                is_target = self._costs.load(index, self._lanes).equals(0)
                cost = kl.select(is_target, 0, kl.smaller(scale.cost(positions - centre) + height, scale.far))
                self._store(index, cost, kl.select(is_target, positions, centre), out, winners)
            start.set(kl.larger(start, stop))
