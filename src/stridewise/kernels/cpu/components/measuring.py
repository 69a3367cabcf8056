"""What runs tell about their components, with no label image: sizes, boxes, and which lie on the border."""

from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, INT64
from ....geometry.neighbours import Sides
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from .layout import side_bit
from .runs import Runs, Slabs


def _add_sizes(
    task: Value, _: None, plan: tuple[int], starts: Array, stops: Array, components: Array, sizes: Array
) -> None:
    (runs,) = plan
    for run in kl.loop(0, runs):
        kl.stop_if_interrupted()
        component = components[run].astype(INT64)
        sizes[component] = sizes[component] + (stops[run] - starts[run]).astype(INT64)


def component_sizes(runs: Runs, components: np.ndarray, count: int) -> np.ndarray:
    sizes = np.zeros(count, INT64)
    launch = Launch(_add_sizes, None, (len(components),), tasks=1, cycles=runs.cycles)
    launch(runs.starts, runs.stops, components, sizes)
    return sizes


class _BorderPlan(NamedTuple):
    slabs: Slabs
    sides: int  # the `side_bit` of each wanted side that consists of whole rows
    has_first_column: int
    has_last_column: int


def _flag_border(
    task: Value,
    _: None,
    plan: _BorderPlan,
    records: Array,
    sides: Array,
    starts: Array,
    stops: Array,
    components: Array,
    flags: Array,
) -> None:
    slabs = plan.slabs

    def flag(run: Value, condition: Value) -> None:
        component = components[run].astype(INT64)
        flags[component] = flags[component] | condition.astype(np.uint8)

    for row in kl.loop(0, slabs.rows):
        kl.stop_if_interrupted()
        first, stop = slabs.runs_before(records, row), slabs.runs_before(records, row + 1)
        with kl.when(stop > first):
            origin = row * slabs.width
            flag(first, starts[first].astype(INT64).equals(origin).bits() & plan.has_first_column)
            at_end = stops[stop - 1].astype(INT64).equals(origin + slabs.width)
            flag(stop - 1, at_end.bits() & plan.has_last_column)
            with kl.when(~(sides[row].astype(INT64) & plan.sides).equals(0)):
                for run in kl.loop(first, stop):
                    flags[components[run].astype(INT64)] = 1


def components_on(sides: Sides, runs: Runs, components: np.ndarray, count: int) -> np.ndarray:
    """Whether each component has an item on one of these sides of the array."""
    layout = runs.layout
    if any(axis not in layout.axes for axis, _ in sides):  # on an axis of length 1, every item is on a side
        return np.ones(count, BOOL)
    *across, along = layout.axes
    bits = sum(side_bit(across.index(axis), is_last) for axis, is_last in sides if axis != along)
    plan = _BorderPlan(runs.slabs, bits, int((along, False) in sides), int((along, True) in sides))
    flags = np.zeros(count, BOOL)
    launch = Launch(_flag_border, None, plan, tasks=1, cycles=runs.cycles)
    launch(runs.records, layout.sides, runs.starts, runs.stops, components, flags)
    return flags


class _BoxPlan(NamedTuple):
    slabs: Slabs
    shape: tuple[int, ...]  # without the last axis
    labels: int


def _widen_boxes(
    task: Value,
    lanes: int,
    plan: _BoxPlan,
    records: Array,
    starts: Array,
    stops: Array,
    labels: Array,
    boxes: Array,
) -> None:
    """A box is a vector of each axis's negated start and its stop, so that one maximum widens it."""
    slabs = plan.slabs
    position = [Variable(0) for _ in plan.shape]
    for row in kl.loop(0, slabs.rows):
        origin = row * slabs.width
        across = [bound for index in position for bound in (0 - index, index + 1)]
        for run in kl.loop(slabs.runs_before(records, row), slabs.runs_before(records, row + 1)):
            kl.stop_if_interrupted()
            number = labels[run].astype(INT64) - 1
            with kl.when(number.in_range(plan.labels)):
                along = [origin - starts[run].astype(INT64), stops[run].astype(INT64) - origin]
                box = kl.packed([bound.astype(boxes.dtype) for bound in across + along])
                boxes[number * lanes] = kl.larger(box, boxes.load(number * lanes, lanes))
        carry = kl.constant(1)
        for index, size in zip(position[::-1], plan.shape[::-1], strict=True):
            following = index + carry
            wraps = following.equals(size)
            index.set(kl.select(wraps, 0, following))
            carry = wraps.bits()


def label_boxes(runs: Runs, labels: np.ndarray, count: int) -> np.ndarray:
    """[count, axes, 2]: the start and stop of labels 1 to `count`, on the axes of the runs' layout.

    `labels` has one for each run. A label with no run has stops below 0.
    """
    layout = runs.layout
    rank = len(layout.shape)
    boxes = np.full((count, rank, 2), -max(layout.shape), layout.index_type)
    plan = _BoxPlan(runs.slabs, layout.shape[:-1], count)
    launch = Launch(_widen_boxes, 2 * rank, plan, tasks=1, cycles=runs.cycles)
    launch(runs.records, runs.starts, runs.stops, labels, boxes)
    boxes[..., 0] *= -1
    return boxes
