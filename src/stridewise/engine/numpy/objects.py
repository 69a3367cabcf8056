"""The objects of a NumPy array, and what the rules of `engine/objects.py` make of them."""

from functools import partial

import numpy as np

from ...common.dtypes import BOOL, INT64
from ...geometry.neighbours import Members, Moves, Sides, moves_within, sides_crossed_by
from ...kernels import cpu
from ..objects import Measure, Rule
from .results import contiguous, produce

Slices = list[tuple[slice, ...] | None]


class Objects:
    """The connected components of an array that has at least one axis, and at least one item."""

    def __init__(self, x: np.ndarray, members: Members, moves: Moves) -> None:
        if members is not Members.EQUAL and x.itemsize > 1 and not x.flags.c_contiguous:
            x = x != 0  # fewer bytes to reorder
        self._runs = cpu.find_runs(contiguous(x), members, moves)
        self._components, self._first_runs = cpu.join_runs(self._runs)
        self.count = len(self._first_runs)

    def measured(self, measure: Measure, border: Sides) -> np.ndarray:
        if measure is Measure.SIZE:
            return cpu.component_sizes(self._runs, self._components, self.count)
        if measure is Measure.ON_BORDER:
            return cpu.components_on(border, self._runs, self._components, self.count)
        values = self._runs.values
        return np.ones(self.count, BOOL) if values is None else values[self._first_runs]

    def first_items(self) -> np.ndarray:
        return self._runs.starts[self._first_runs]

    def maxima(self, array: np.ndarray) -> np.ndarray:
        """Each object's maximum in an array that has no negative item, and is zero outside the objects."""
        maxima = np.zeros(self.count, array.dtype)
        np.maximum.at(maxima, self._components, np.maximum.reduceat(array.ravel(), self._runs.starts))
        return maxima

    def paint(self, colours: np.ndarray, background: int, result: np.ndarray) -> None:
        cpu.paint_runs(self._runs, self._components, colours, background, result)


def applied(rule: Rule, x: np.ndarray, out: np.ndarray | None = None) -> tuple[np.ndarray, int]:
    """The result of a rule that has a background, and the number of objects."""
    assert rule.background is not None
    if not x.size:
        return np.empty(x.shape, rule.dtype) if out is None else out, 0
    objects = Objects(np.atleast_1d(x), rule.members, rule.moves)
    border = sides_crossed_by(rule.moves) if Measure.ON_BORDER in rule.measures else ()
    colours = rule.decide(objects.count, *[objects.measured(measure, border) for measure in rule.measures])
    # The runs hold all that is needed of `x`, so `out` may overlap it.
    return produce(partial(objects.paint, colours, rule.background), x.shape, rule.dtype, out), objects.count


class LabelRuns:
    """The runs of equal labels, along whichever axis lies in memory. The array has an axis and an item."""

    def __init__(self, x: np.ndarray) -> None:
        self._order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
        self._runs = cpu.find_runs(
            contiguous(x.transpose(self._order)), Members.EQUAL, moves_within(x.ndim, 1)
        )
        values = self._runs.values
        self.labels = np.ones(len(self._runs.starts), BOOL) if values is None else values

    def boxes(self, numbers: np.ndarray, count: int) -> np.ndarray:
        """[count, axes, 2]: the start and stop of the runs that have each number from 1 to `count`.

        A number that no run has gets a negative stop.
        """
        boxes = cpu.allocate((count, len(self._order), 2), INT64)
        boxes[:] = 0, 1
        axes = [self._order[axis] for axis in self._runs.layout.axes]
        boxes[:, axes] = cpu.label_boxes(self._runs, numbers, count)
        return boxes


def as_slices(boxes: np.ndarray) -> Slices:
    """Boxes as SciPy lists them. Only those that exist cost time in Python."""
    present = np.flatnonzero((boxes[..., 1] > 0).all(axis=1))
    axes = [map(slice, starts, stops) for starts, stops in boxes[present].transpose(1, 2, 0).tolist()]
    found: Slices = list(zip(*axes, strict=True))
    if len(found) == len(boxes):
        return found
    slices: Slices = [None] * len(boxes)
    for index, box in zip(present.tolist(), found, strict=True):
        slices[index] = box
    return slices


def object_slices(x: np.ndarray, max_label: int | None) -> Slices:
    runs = LabelRuns(x)
    count = int(runs.labels.max(initial=0)) if max_label is None else max_label
    return as_slices(runs.boxes(runs.labels, count))
