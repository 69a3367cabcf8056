"""The soft search: a vector of outputs finds its hard maxima, and then adds up the weights below them."""

import math
from collections.abc import Iterator

import numpy as np

from ....common.dtypes import FLOAT64
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch
from ..jit.numbers import compute_type, narrow
from ..walking import taps_inside
from .exponentials import clamped_exponent, exp2, log2
from .layout import (
    CYCLES_PER_TERM,
    Lanes,
    Plan,
    Segment,
    Variant,
    height_table,
    index,
    plan_for,
    read,
    scales,
    segments_of,
    table_row,
    variant_for,
    vectors_of,
    write,
)
from .linear import LinearFilter

_MAX_TASKS = 2**12


class _Windows:
    """The windows of one row of outputs."""

    def __init__(
        self, segment: Segment, variant: Variant, plan: Plan, x: Array, heights: Array | None
    ) -> None:
        depth, height, width = plan.axes
        self._variant = variant
        self._plan = plan
        self._heights = heights
        self._front = segment.z * depth.stride - depth.before
        self._top = segment.y * height.stride - height.before
        self._planes = taps_inside(depth, self._front)
        self._rows = taps_inside(height, self._top)
        self._volume = x.at(segment.volume * depth.size * height.size * width.size * plan.channels)

    def taps(self, at: Lanes) -> Iterator[tuple[Value, Value]]:
        """Each tap's values, and the lanes in which it is a candidate. The others hold -inf or NaN."""
        variant = self._variant
        plan = self._plan
        depth, height, width = self._plan.axes
        length = width.size * plan.channels
        for tz in kl.loop(*self._planes):
            for ty in kl.loop(*self._rows):
                if variant.has_many_taps:
                    kl.stop_if_interrupted()
                z = self._front + tz * depth.rate
                y = self._top + ty * height.rate
                row = self._volume.at((z * height.size + y) * length)
                for tx in kl.loop(0, width.taps):
                    shift = (tx * width.rate - width.before) * plan.channels
                    offsets = at.sources + index(shift, variant)
                    is_candidate = offsets.in_range(index(length, variant))
                    value = read(
                        row,
                        at.source + shift if variant.is_dense else offsets,
                        is_candidate,
                        -math.inf,
                        variant,
                    )
                    if self._heights is not None:
                        tap = (tz * height.taps + ty) * width.taps + tx
                        tap_heights = self._heights.load(
                            tap * table_row(plan, variant) + at.channel, variant.lanes
                        )
                        value = value + tap_heights
                        is_candidate = is_candidate & ~tap_heights.equals(-math.inf)
                    yield value, is_candidate


def _hard_maximum(windows: _Windows, at: Lanes, variant: Variant, plan: Plan) -> tuple[Value, Value]:
    """Find the windows' maxima, and keep the taps' values for the weights unless they are many.

    Returns the maxima, and the number of items kept.
    """
    largest = Variable(kl.constant(-math.inf, variant.dtype, variant.lanes))
    total = Variable(kl.constant(0, variant.dtype, variant.lanes))
    count = Variable(0)
    for value, _ in windows.taps(at):
        largest.set(kl.larger(value, largest))
        total.set(total + value)
        if not variant.has_many_taps:
            plan.kept[count] = value
            count.set(count + variant.lanes)
    if variant.propagate_nan:
        with kl.when(total.is_nan().any(), likely=False):  # a sum is NaN if any term is
            for value, is_candidate in windows.taps(at):
                largest.set(kl.select(is_candidate & value.is_nan(), value, largest))
    return largest.now(), count.now()


def _search(
    task: Value,
    variant: Variant,
    plan: Plan,
    x: Array,
    heights: Array | None,
    scale: Array,
    is_done: Array,
    result: Array,
    log_sums: Array | None,
) -> None:
    """Compute the soft maxima of one task.

    With `log_sums`, `result` gets the hard maxima instead, and NaN for any that is not finite.
    """
    depth, height, width = plan.axes
    lanes = variant.lanes
    dtype = variant.dtype
    to_power = scale[0]
    from_power = scale[1]
    length = width.out * plan.channels
    heights = heights and heights.at(task // plan.tasks_per_group * plan.taps * table_row(plan, variant))
    for segment in segments_of(task, plan, is_done):
        windows = _Windows(segment, variant, plan, x, heights)
        row = ((segment.volume * depth.out + segment.z) * height.out + segment.y) * length
        for at, live in vectors_of(segment, length, variant, plan):
            best, count = _hard_maximum(windows, at, variant, plan)
            total = Variable(kl.constant(0, FLOAT64 if variant.has_many_taps else dtype, lanes))
            if variant.has_many_taps:
                values = (value for value, _ in windows.taps(at))
            else:
                values = (plan.kept.load(offset, lanes) for offset in kl.loop(0, count, lanes))
            for value in values:
                total.set(total + exp2(clamped_exponent((value - best) * to_power)).astype(total.dtype))
            log_sum = log2(total.astype(dtype))
            is_finite = (best - best).equals(0)  # an infinity gives NaN
            if log_sums is None:
                soft = kl.select(is_finite, log_sum.times_plus(from_power, best), best)
                write(
                    result, row + at.column, live, narrow(0 - soft if variant.minimum else soft, result.dtype)
                )
            else:
                write(result, row + at.column, live, kl.select(is_finite, best, math.nan))
                write(log_sums, row + at.column, live, 0 - log_sum)


@cached
def _launch(geometry: Geometry, dtype: np.dtype, sets: int) -> tuple[Launch, Variant, Plan]:
    variant = variant_for(geometry, dtype)
    plan = plan_for(geometry, variant, sets, over_inputs=False, max_tasks=_MAX_TASKS)
    cycles = CYCLES_PER_TERM * math.prod(geometry.output_shape) * geometry.taps
    return (
        Launch(_search, variant, plan, tasks=plan.groups * plan.tasks_per_group, cycles=cycles),
        variant,
        plan,
    )


def search_tap_by_tap(
    x: np.ndarray,
    element: np.ndarray | None,
    temperature: float,
    geometry: Geometry,
    is_done: np.ndarray,
    values: np.ndarray,
    log_sums: np.ndarray | None = None,
) -> None:
    """Fill `values`; or, for a gradient, each window's hard maximum and minus the log of its weights' sum."""
    dtype = compute_type(values.dtype)
    launch, variant, plan = _launch(geometry, dtype, 1 if element is None else element.size // geometry.taps)
    entries = table_row(plan, variant)
    heights = None if element is None else height_table(element, geometry, dtype, plan.groups, entries)
    launch(x, heights, scales(temperature, dtype), is_done, values, log_sums)


def soft_max(
    x: np.ndarray, element: np.ndarray | None, temperature: float, geometry: Geometry, values: np.ndarray
) -> None:
    """Fill `values`, by the linear filter where it serves."""
    if not values.size:
        return
    linear = LinearFilter(x, element, temperature, geometry, compute_type(values.dtype))
    if linear.served.any():
        linear.fill_values(values)
    if not linear.served.all():
        search_tap_by_tap(x, element, temperature, geometry, linear.served, values)
