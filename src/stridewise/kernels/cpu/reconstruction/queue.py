"""The segments that can still rise, highest level first: a tree of maxima, and a stack for the current level.

Taking the highest first settles a pixel at almost every step, which bounds the work on any image.
"""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Integer, ceil_div
from ..jit.tracing import scratch
from .order import Order

_FAN_BITS = 4
_FAN = 1 << _FAN_BITS
_STACK = 2**12
_BYTE = np.dtype(np.uint8)


def _branches(segments: Integer) -> Integer:
    """The nodes that have children. They come first, and those of node `i` start at `_FAN * (i + 1)`."""
    return ceil_div(segments, _FAN - 1) - 1


class QueuePlan(NamedTuple):
    keys: Array
    stack: Array

    @classmethod
    def of(cls, segments: int, dtype: np.dtype) -> "QueuePlan":
        """The memory of a queue for at most so many segments."""
        return cls(scratch(dtype, _FAN * (_branches(segments) + 1)), scratch(INT64, _STACK + 1))


class Queue:
    def __init__(self, plan: QueuePlan, segments: Value, order: Order) -> None:
        self._keys, self._stack = plan
        self._branches = _branches(segments)
        self._order = order
        self._level = Variable(order.top)
        self._depth = Variable(0)
        self._stack[0] = -1
        for start in kl.loop(0, (self._branches + 1) * _FAN, _FAN):
            self._keys[start] = order.bottom.splat(_FAN)

    def add(self, segment: Value, level: Value) -> None:
        """Queue a segment. `level` is what one of its pixels can rise to, so it is above the bottom."""
        waits = self._order.is_above(self._level, level) | (self._depth >= _STACK)
        with kl.when(~waits & ~self._stack[self._depth].equals(segment)):
            self._depth.set(self._depth + 1)
            self._stack[self._depth] = segment
        with kl.when(waits):
            node = Variable(segment + self._branches)
            with kl.as_long_as(lambda: node >= 0):
                rises = self._order.is_above(level, self._keys[node])
                with kl.when(rises):
                    self._keys[node] = level
                    node.set((node >> _FAN_BITS) - 1)
                with kl.when(~rises):
                    node.set(-1)

    def take(self) -> Value:
        """The next segment, or -1."""
        segment = Variable(self._stack[self._depth])
        is_stacked = self._depth > 0
        with kl.when(is_stacked):
            self._depth.set(self._depth - 1)
        with kl.when(~is_stacked):
            self._level.set(self._order.highest(self._keys.load(0, _FAN)))
            with kl.when(self._order.is_above(self._level, self._order.bottom)):
                segment.set(self._remove_highest() - self._branches)
        return segment.now()

    def _remove_highest(self) -> Value:
        keys = self._keys
        node = Variable(-1)
        with kl.as_long_as(lambda: node < self._branches):
            first = (node + 1) * _FAN
            node.set(first + keys.load(first, _FAN).equals(self._level).bits().trailing_zeros())
        leaf = node.now()
        key = Variable(self._order.bottom)
        with kl.as_long_as(lambda: node >= 0):
            first = node & -_FAN
            is_node = kl.lane_numbers(_FAN, _BYTE).equals((node - first).astype(_BYTE))
            keys[first] = siblings = kl.select(is_node, key, keys.load(first, _FAN))
            key.set(self._order.highest(siblings))
            node.set((node >> _FAN_BITS) - 1)
        return leaf
