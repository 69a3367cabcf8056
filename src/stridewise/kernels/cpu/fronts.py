"""Kernels that visit only a front of items, by flat offsets. No offset may lead outside the array."""

from typing import NamedTuple

import numpy as np

from ...common.dtypes import INT64
from .allocator import allocate
from .jit import language as kl
from .jit.language import Array, Value, Variable
from .jit.launch import Launch
from .jit.target import lanes_of
from .jit.tracing import table

_CYCLES_PER_VISIT = 3


class _GrowthPlan(NamedTuple):
    offsets: Array
    taps: int
    first_count: int  # of the first front
    steps: int
    limit: int


def _grow(
    task: Value, _: None, plan: _GrowthPlan, is_open: Array, first: Array, second: Array, done: Array
) -> None:
    count = Variable(plan.first_count)
    steps = Variable(0)
    with kl.as_long_as(lambda: (steps < plan.steps) & (count > 0) & (count <= plan.limit)):
        kl.stop_if_interrupted()
        is_odd = (steps & 1).equals(1)
        front = first.unless(is_odd, second)
        following = second.unless(is_odd, first)
        found = Variable(0)
        for number in kl.loop(0, count):
            item = front[number]
            for tap in kl.loop(0, plan.taps):
                neighbour = item + plan.offsets[tap]
                following[found] = neighbour  # overwritten unless it is counted, so there is no branch
                found.set(found + is_open[neighbour].astype(INT64))
                is_open[neighbour] = 0
        count.set(found)
        steps.set(steps + 1)
    done[0] = kl.select(count > 0, steps, plan.steps)


def grow_front(is_open: np.ndarray, front: np.ndarray, offsets: np.ndarray, steps: int, limit: int) -> int:
    """In each step, close the open items at `offsets` from those closed in the last, starting from `front`.

    It stops early once a front has more than `limit` items, and gives the number of steps that are done.
    """
    room = max(min(limit * len(offsets), is_open.size), len(front)) + 1
    first = allocate((room,), INT64)
    second = allocate((room,), INT64)
    done = np.zeros(1, INT64)
    first[: len(front)] = front
    plan = _GrowthPlan(table(offsets), len(offsets), len(front), steps, limit)
    cycles = min(is_open.size, limit * steps) * len(offsets) * _CYCLES_PER_VISIT
    Launch(_grow, None, plan, tasks=1, cycles=cycles)(is_open, first, second, done)
    return int(done[0])


class _FillingPlan(NamedTuple):
    offsets: Array
    taps: int
    size: int
    max_size: int  # of a region that is filled


def _fill_region(plan: _FillingPlan, seed: Value, enclosed: Array, labels: Array, region: Array) -> None:
    """Walk one region of zeros. It takes a label if all the nonzero items that it meets are equal."""
    count = Variable(1)
    visited = Variable(0)
    label = Variable(labels[seed])
    is_mixed = Variable(kl.constant(0).equals(1))
    region[0] = seed
    enclosed[seed] = 0
    with kl.as_long_as(lambda: visited < count):
        kl.stop_if_interrupted()
        item = region[visited]
        visited.set(visited + 1)
        for tap in kl.loop(0, plan.taps):
            neighbour = item + plan.offsets[tap]
            region[count] = neighbour
            count.set(count + enclosed[neighbour].astype(INT64))
            enclosed[neighbour] = 0
            met = labels[neighbour]
            label.set(kl.select(label.equals(0), met, label))
            is_mixed.set(is_mixed | ~(met.equals(0) | met.equals(label)))
    with kl.when(~is_mixed & (count <= plan.max_size)):
        for number in kl.loop(0, count):
            labels[region[number]] = label


def _fill(task: Value, lanes: int, plan: _FillingPlan, enclosed: Array, labels: Array, region: Array) -> None:
    for start, count in kl.partition(kl.as_value(plan.size), lanes):
        with kl.when((enclosed.load(start, count) > 0).any()):
            for seed in kl.loop(start, start + count):
                with kl.when(enclosed[seed] > 0):
                    _fill_region(plan, seed, enclosed, labels, region)


def fill_regions(labels: np.ndarray, enclosed: np.ndarray, offsets: np.ndarray, max_size: int) -> None:
    """Give each region of up to `max_size` `enclosed` zeros the label that surrounds it, if one does.

    It clears `enclosed`.
    """
    if count := int(np.count_nonzero(enclosed)):
        plan = _FillingPlan(table(offsets), len(offsets), labels.size, max_size)
        cycles = labels.size / 8 + 2 * count * len(offsets) * _CYCLES_PER_VISIT
        launch = Launch(_fill, lanes_of(1), plan, tasks=1, cycles=cycles)
        launch(enclosed, labels, allocate((count + 1,), INT64))
