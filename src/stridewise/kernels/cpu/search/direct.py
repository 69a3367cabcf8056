"""A search for flat elements that reads the input in place, with a lane for each channel.

Strided pooling reads each input once or twice, so a staged copy would cost as much as the search.
With few channels it still wins on short rows, where staging is mostly overhead.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import CACHE_LINE, Launch, ceil_div
from ..jit.numbers import widen
from ..jit.tracing import table
from ..walking import is_listed, taps_inside
from .block import BLOCK, Block, Comparison, Results
from .programs import tap_order

_CYCLES_PER_TASK = 100_000


class _DirectVariant(NamedTuple):
    comparison: Comparison
    vectors: int
    across_volumes: bool  # with one channel, the lanes lie in successive volumes
    lists_taps: bool  # or else walks a box, which needs no tables


class _DirectPlan(NamedTuple):
    axes: tuple[Axis, ...]
    volumes: int
    channels: int
    pixels: int
    pixels_per_task: int
    prefetch_items: int  # the input items that are prefetched for each output
    prefetch_lead: int  # how far ahead they lie
    tap_count: int
    offsets: Array
    coordinates: Array  # three for each tap, from the window's corner
    codes: Array


def _listed_taps(plan: _DirectPlan, corner: list[Value] | None) -> Iterator[tuple[Value, Value]]:
    for tap in kl.loop(0, plan.tap_count):
        inside = kl.constant(0).equals(0)
        for i, start in enumerate(corner or ()):
            inside = inside & (start + plan.coordinates[tap * 3 + i]).in_range(plan.axes[i].size)
        with kl.when(inside):
            yield plan.offsets[tap], plan.codes[tap]


def _walked_taps(plan: _DirectPlan, corner: list[Value] | None) -> Iterator[tuple[Value, Value]]:
    def backwards(index: int) -> Iterator[Value]:
        axis = plan.axes[index]
        first, stop = taps_inside(axis, corner[index]) if corner else (0, axis.taps)
        return (stop - 1 - step for step in kl.loop(0, stop - first))

    depth, height, width = plan.axes
    for z in backwards(0):
        for y in backwards(1):
            row = (z * depth.rate * height.size + y * height.rate) * width.size
            code = z * height.taps + y
            for x in backwards(2):
                kl.stop_if_interrupted()
                yield (row + x * width.rate) * plan.channels, (code * width.taps + x).astype(plan.codes.dtype)


def _search_pixel(
    variant: _DirectVariant,
    plan: _DirectPlan,
    source: Array,
    output: Value,
    corner: list[Value] | None,
    results: Results,
) -> None:
    """`corner` is given if the window passes an edge."""
    comparison = variant.comparison
    with_winners = results.winners is not None
    depth, height, width = plan.axes
    lanes = comparison.lanes

    def load(array: Array, offset: Value) -> Value:
        if not variant.across_volumes:
            return array.load(offset, lanes)
        return kl.packed([array.at(i * depth.size * height.size * width.size)[offset] for i in range(lanes)])

    def search(columns: list[Value], careful: bool) -> list[Variable]:
        block = Block(comparison, variant.vectors, careful=careful, with_winners=with_winners)
        # A sum is NaN if any term is, and adding costs less than comparing.
        sums = [Variable(kl.constant(0, comparison.work_type, lanes)) for _ in columns]
        sources = [source.at(column) for column in columns]
        taps = _listed_taps if variant.lists_taps else _walked_taps
        for offset, code in taps(plan, corner):
            pixels = [widen(load(array, offset), comparison.work_type) for array in sources]
            block.compare(pixels, code if with_winners else None, padded=False)
            if comparison.propagate_nan:
                for total, pixel in zip(sums, pixels, strict=True):
                    total.set(total + pixel)
        lane_step = depth.out * height.out * width.out if variant.across_volumes else None
        block.store([output + column for column in columns], *results, lane_step)
        return sums

    for start in kl.loop(0, plan.channels, variant.vectors * lanes):
        kl.stop_if_interrupted()
        columns = [
            kl.smaller(start + i * lanes, kl.larger(plan.channels - lanes, 0)) for i in range(variant.vectors)
        ]
        first, *others = search(columns, careful=False)
        if comparison.propagate_nan:
            with kl.when(sum(others, first).is_nan().any()):
                search(columns, careful=True)


def _prefetch(plan: _DirectPlan, volumes: Array, output: Value) -> None:
    """Windows on short rows jump about too much for the hardware to see that a volume is read in order."""
    depth, height, width = plan.axes
    for index in kl.loop(0, plan.prefetch_items, CACHE_LINE // volumes.dtype.itemsize):
        for volume in range(BLOCK):
            start = volume * depth.size * height.size * width.size + output * plan.prefetch_items
            volumes.prefetch(start + plan.prefetch_lead + index)


def _search(
    task: Value,
    variant: _DirectVariant,
    plan: _DirectPlan,
    x: Array,
    heights: None,
    values: Array | None,
    winners: Array | None,
) -> None:
    depth, height, width = plan.axes
    results = Results(values, winners)
    first = task * plan.pixels_per_task
    volume_size = depth.size * height.size * width.size
    last = kl.smaller(first + plan.pixels_per_task, plan.pixels)
    for row in kl.loop(first // width.out, ceil_div(last, width.out)):
        plane = row // height.out
        origin = row * width.out
        z = plane % depth.out * depth.stride - depth.before
        y = row % height.out * height.stride - height.before
        volume = (
            kl.smaller(plane // depth.out * BLOCK, plan.volumes - BLOCK)
            if variant.across_volumes
            else plane // depth.out
        )
        outputs = origin + (volume - plane // depth.out) * depth.out * height.out * width.out
        source = x.at(((volume * depth.size + z) * height.size + y) * width.size * plan.channels)
        in_volume = origin - plane // depth.out * (depth.out * height.out * width.out)
        row_fits = _fits(depth, z) & _fits(height, y)
        for pixel in kl.loop(first - kl.smaller(first, origin), kl.smaller(last - origin, width.out)):
            column = pixel * width.stride - width.before
            window = source.at(column * plan.channels)
            output = (outputs + pixel) * plan.channels
            if variant.across_volumes:
                _prefetch(plan, x.at(volume * volume_size), in_volume + pixel)
            fits = row_fits & _fits(width, column)
            with kl.when(fits):
                _search_pixel(variant, plan, window, output, None, results)
            with kl.when(~fits):
                _search_pixel(variant, plan, window, output, [z, y, column], results)


def _fits(axis: Axis, start: Value) -> Value:
    return (start >= 0) & (start + (axis.taps - 1) * axis.rate < axis.size)


def _blocks(geometry: Geometry, lanes: int) -> tuple[int, int, bool]:
    """The vectors in a block, the windows to visit, and whether a block lies across volumes."""
    volumes, axes, channels = geometry.volumes
    outputs = math.prod(axis.out for axis in axes)
    total = ceil_div(channels, lanes)
    if channels == 1 and volumes >= BLOCK:
        return BLOCK, ceil_div(volumes, BLOCK) * outputs, True
    return ceil_div(total, ceil_div(total, BLOCK)), volumes * outputs, False


def direct_cycles(geometry: Geometry, lanes: int, per_output: float) -> float:
    """Estimate the cost of a direct search, on the scale of `tiling.cycles`."""
    vectors, pixels, _ = _blocks(geometry, lanes)
    _, _, channels = geometry.volumes
    blocks = pixels * ceil_div(channels, vectors * lanes)
    is_scalar = lanes == 1 and vectors == 1  # then each comparison waits for the one before it
    return blocks * (15 + (per_output + 1) * (vectors + 1)) * (1.3 if is_scalar else 1)


def direct_launch(
    geometry: Geometry, comparison: Comparison, footprint: np.ndarray | None, cycles: float
) -> Launch:
    volumes, axes, channels = geometry.volumes
    depth, height, width = axes
    shape = tuple(axis.taps for axis in axes)
    lists_taps = footprint is not None or is_listed(geometry)
    codes = tap_order(shape, footprint) if lists_taps else np.empty(0, INT64)
    coordinates = np.stack(np.unravel_index(codes, shape), axis=1) * [axis.rate for axis in axes]
    offsets = coordinates @ np.array([height.size * width.size, width.size, 1]) * channels
    vectors, pixels, across_volumes = _blocks(geometry, comparison.lanes)
    per_task = max(int(_CYCLES_PER_TASK * pixels / cycles), 1)
    # A stride can skip most of the input, and then no more is fetched than is read.
    prefetch_items = min(
        ceil_div(depth.size * height.size * width.size, depth.out * height.out * width.out), geometry.taps
    )
    rows_ahead = depth.span * height.size + height.span if depth.size > 1 else height.span
    prefetch_lead = min(rows_ahead * width.size, 2**40)
    tables = map(table, (offsets, coordinates, codes.astype(comparison.code_type)))
    plan = _DirectPlan(
        axes, volumes, channels, pixels, per_task, prefetch_items, prefetch_lead, len(codes), *tables
    )
    if across_volumes:
        comparison = comparison._replace(lanes=BLOCK)
        vectors = 1
    variant = _DirectVariant(comparison, vectors, across_volumes, lists_taps)
    return Launch(_search, variant, plan, tasks=ceil_div(pixels, per_task), cycles=cycles)
