"""Moves values between each output and the input that won it, one output at a time.

A task owns a slab of the input, zeroes it, and visits every output that overlaps it. So tasks
never race, and each input adds its gradients in row-major order of the outputs, however the
work is split.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOATS, INT64, INT128
from ....geometry.axes import UNIT_AXIS, Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Operand, Value
from ..jit.launch import Launch, ceil_div
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table
from ..mixing.scatter_gather import gather_mixed
from ..walking import is_listed

_SLAB_BYTES = 2**18
_MAX_SLAB_BYTES = 2**22
_SLAB_WORDS = 8  # in a row of `_SlabPlan.slabs`
_NOWHERE = -(2**62)


class _SlabPlan(NamedTuple):
    axes: tuple[Axis, ...]
    channels: int
    volumes: int
    volumes_per_task: int
    slab_count: int
    slabs: Array  # its first item, its size, then the start and stop of its outputs on each axis
    taps: int
    offsets: Array  # from a window's corner to each tap, then _NOWHERE for "none"
    sums: Array


class _SlabVariant(NamedTuple):
    sum_type: np.dtype
    unrolled_channels: int  # the channels, if they are few enough to unroll; or else 0
    copies: int  # of the loop's body
    lists_taps: bool  # or else splits a winner into its coordinates


def gradient_sum_type(dtype: np.dtype) -> np.dtype:
    if dtype in FLOATS:
        return compute_type(dtype)
    return INT128 if dtype.itemsize == 8 else INT64


def tap_codes(winners: Value, taps: Operand, dtype: np.dtype) -> Value:
    """Winners as indices into a table of the taps, with "none" as one row more."""
    return kl.smaller(
        winners.view(f"u{winners.dtype.itemsize}").astype(dtype), kl.as_value(taps).astype(dtype)
    )


def _offset(variant: _SlabVariant, plan: _SlabPlan, winner: Value) -> Value:
    """The offset from a window's corner to its winner."""
    code = winner.astype(INT64) if winner.dtype.itemsize == 1 else tap_codes(winner, plan.taps, INT64)
    if variant.lists_taps:
        return plan.offsets[code]
    depth, height, width = plan.axes
    row = code // width.taps
    z = row // height.taps * depth.rate
    y = row % height.taps * height.rate
    x = code % width.taps * width.rate
    return kl.select(code < plan.taps, ((z * height.size + y) * width.size + x) * plan.channels, _NOWHERE)


class _Slab:
    """One task's share of one volume."""

    def __init__(self, variant: _SlabVariant, plan: _SlabPlan, volume: Value, slab: Value) -> None:
        self.variant = variant
        self.plan = plan
        self.volume = volume
        self.first, self.size, *bounds = (plan.slabs[slab * _SLAB_WORDS + i] for i in range(_SLAB_WORDS))
        self.starts, self.stops = bounds[::2], bounds[1::2]  # of its outputs, on each axis
        depth, height, width = plan.axes
        self.volume_start = volume * depth.size * height.size * width.size * plan.channels

    def outputs(self, origin: Operand) -> Iterator[tuple[Value, Value, list[Value]]]:
        """Each output's index, and its window's corner, as an index from `origin` and as coordinates."""
        plan = self.plan
        unrolled, copies = self.variant.unrolled_channels, self.variant.copies
        depth, height, width = plan.axes
        channels = unrolled or plan.channels
        z_start, y_start, x_start = self.starts
        z_stop, y_stop, x_stop = self.stops
        for z in kl.loop(z_start, z_stop):
            for y in kl.loop(y_start, y_stop):
                kl.stop_if_interrupted()
                row = ((self.volume * depth.out + z) * height.out + y) * width.out * channels
                front = z * depth.stride - depth.before
                top = y * height.stride - height.before
                first_pixel = (front * height.size + top) * width.size - width.before
                start = first_pixel * channels - origin
                step = width.stride * channels
                for x in kl.unrolled(x_start, x_stop, copies // unrolled if unrolled else 1):
                    output = row + x * channels
                    source = start + x * step
                    for channel in range(unrolled) if unrolled else kl.unrolled(0, channels, copies):
                        left = x * width.stride - width.before
                        yield output + channel, source + channel, [front, top, left]

    def sums(self, result: Array) -> Iterator[Array]:
        """Zeroed sums for the slab, which end up in `result`."""
        sum_type = self.variant.sum_type
        result = result.at(self.volume_start + self.first)
        sums = result if result.dtype == sum_type else self.plan.sums
        for index, lanes in kl.cover(self.size, lanes_of(sum_type.itemsize)):
            sums[index] = kl.constant(0, sum_type, lanes)
            if not self.variant.lists_taps:  # a slab is as large as its window
                kl.stop_if_interrupted()
        yield sums
        if sums is not result:
            for index, lanes in kl.cover(self.size, lanes_of(sum_type.itemsize)):
                result[index] = narrow(sums.load(index, lanes), result.dtype)


def _slabs(task: Value, variant: _SlabVariant, plan: _SlabPlan) -> Iterator[_Slab]:
    first = task // plan.slab_count * plan.volumes_per_task
    slab = task % plan.slab_count
    for volume in kl.loop(first, kl.smaller(first + plan.volumes_per_task, plan.volumes)):
        yield _Slab(variant, plan, volume, slab)


def _scatter(
    task: Value, variant: _SlabVariant, plan: _SlabPlan, grad: Array, winners: Array, result: Array
) -> None:
    for slab in _slabs(task, variant, plan):
        for sums in slab.sums(result):
            for output, corner, _ in slab.outputs(slab.first):
                index = corner + _offset(variant, plan, winners[output])
                with kl.when(index.in_range(slab.size), likely=True):
                    sums[index] = sums[index] + widen(grad[output], variant.sum_type)


def _scatter_ties(
    task: Value, variant: _SlabVariant, plan: _SlabPlan, grad: Array, x: Array, best: Array, result: Array
) -> None:
    def taps(axis: Axis, corner: Value) -> Iterator[Value]:
        first = ceil_div(kl.larger(0 - corner, 0), axis.rate) * axis.rate
        return kl.loop(first, kl.smaller((axis.taps - 1) * axis.rate + 1, axis.size - corner), axis.rate)

    depth, height, width = plan.axes
    for slab in _slabs(task, variant, plan):
        for sums in slab.sums(result):
            for output, corner, (front, top, left) in slab.outputs(0):
                wanted = widen(best[output], compute_type(x.dtype))
                for dz in taps(depth, front):
                    for dy in taps(height, top):
                        kl.stop_if_interrupted()
                        for dx in taps(width, left):
                            index = corner + ((dz * height.size + dy) * width.size + dx) * plan.channels
                            value = widen(x[slab.volume_start + index], wanted.dtype)
                            ties = value.equals(wanted) | (value.is_nan() & wanted.is_nan())
                            index = index - slab.first
                            with kl.when(ties & index.in_range(slab.size)):
                                sums[index] = sums[index] + widen(grad[output], variant.sum_type)


def _gather(
    task: Value, variant: _SlabVariant, plan: _SlabPlan, source: Array, winners: Array, result: Array
) -> None:
    depth, height, width = plan.axes
    size = depth.size * height.size * width.size * plan.channels
    for slab in _slabs(task, variant, plan):
        for output, corner, _ in slab.outputs(0):
            index = corner + _offset(variant, plan, winners[output])
            inside = index.in_range(size)
            result[output] = kl.select(inside, source[slab.volume_start + kl.select(inside, index, 0)], 0)


def _cut(axes: tuple[Axis, ...], channels: int, itemsize: int, by_outputs: bool) -> list[list[int]]:
    """Slabs along the first real axis: of the input, or of the outputs."""
    index = next((i for i, axis in enumerate(axes) if axis != UNIT_AXIS), 2)
    axis = axes[index]
    layer = channels * math.prod(inner.size for inner in axes[index + 1 :])
    # Outputs that overlap two slabs are visited twice, so slabs are much thicker than that overlap.
    overlap = max(axis.span - axis.stride, 0)
    thickness = max(
        _SLAB_BYTES // (layer * itemsize), min(8 * overlap, _MAX_SLAB_BYTES // (layer * itemsize))
    )
    steps = ceil_div(max(thickness, overlap, 1), axis.stride)
    total, thickness = (axis.out, steps) if by_outputs else (axis.size, steps * axis.stride)
    slabs = []
    for start in range(0, total, thickness):
        owned = range(start, min(start + thickness, total))
        outputs = owned if by_outputs else axis.outputs_of(owned)
        bounds = [(outputs.start, outputs.stop) if i == index else (0, a.out) for i, a in enumerate(axes)]
        slabs.append([start * layer, len(owned) * layer, *(bound for pair in bounds for bound in pair)])
    return slabs


@cached
def _plan(body: Callable[..., None], geometry: Geometry, dtype: np.dtype) -> Launch:
    volumes, axes, channels = geometry.volumes
    sum_type = gradient_sum_type(dtype)
    slabs = np.array(_cut(axes, channels, sum_type.itemsize, by_outputs=body is _gather), INT64)
    _, slab_size, *_ = slabs[0].tolist()  # the first slab is the largest
    lists_taps = is_listed(geometry)
    offsets = np.zeros((), INT64)
    for axis in axes if lists_taps else ():
        offsets = offsets[..., None] * axis.size + np.arange(axis.taps) * axis.rate
    offsets = np.append(offsets * channels, np.full(256, _NOWHERE))  # so any byte is in range
    volumes_per_task = max(_SLAB_BYTES // 4 // (slab_size * sum_type.itemsize), 1) if len(slabs) == 1 else 1
    sums = scratch(sum_type, 0 if sum_type == dtype or body is _gather else slab_size)
    plan = _SlabPlan(
        axes,
        channels,
        volumes,
        volumes_per_task,
        len(slabs),
        table(slabs),
        geometry.taps,
        table(offsets),
        sums,
    )
    per_output = 3 * geometry.taps if body is _scatter_ties else 4
    copies = 1 if body is _scatter_ties else 4
    unrolled_channels = channels if body is not _scatter_ties and channels <= 4 else 0
    return Launch(
        body,
        _SlabVariant(sum_type, unrolled_channels, copies, lists_taps),
        plan,
        tasks=ceil_div(volumes, volumes_per_task) * len(slabs),
        cycles=per_output * math.prod(geometry.output_shape) + math.prod(geometry.input_shape) / 2,
    )


def scatter_by_outputs(grad: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    if result.size:
        _plan(_scatter, geometry, grad.dtype)(grad, winners, result)


def scatter_ties_by_outputs(
    grad: np.ndarray, x: np.ndarray, best: np.ndarray, geometry: Geometry, result: np.ndarray
) -> None:
    """`ties.scatter_ties` for any window, one output and one tap at a time."""
    if result.size:
        _plan(_scatter_ties, geometry, grad.dtype)(grad, x, best, result)


def gather_input(source: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    if geometry.window.mixing:
        gather_mixed(source, winners, geometry, result)
    elif source.size and result.size:
        bits = f"u{source.itemsize}"
        _plan(_gather, geometry, np.dtype(bits))(source.view(bits), winners, result.view(bits))
    else:
        result[...] = 0
