"""Moves values between each output of a max-plus convolution and the input that won it.

A task takes one image, and adds in the same order in both layouts.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import INT64, rounded
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Value
from ..jit.launch import Launch
from ..jit.numbers import compute_type, widen
from ..jit.target import lanes_of
from ..jit.tracing import table
from .search import Strides


class _Plan(NamedTuple):
    axes: tuple[Axis, ...]
    outputs: int
    candidates: int
    source: Strides
    result: Strides
    offsets: Array  # of each candidate, from its window's corner


def _winning_pairs(image: Value, plan: _Plan, winners: Array) -> Iterator[tuple[Value, Value]]:
    """Each output that has a winner, and that winner's offset in the input."""
    depth, height, width = plan.axes
    for row in kl.loop(0, depth.out * height.out):
        z = row // height.out * depth.stride - depth.before
        y = row % height.out * height.stride - height.before
        corner = ((z * height.size + y) * width.size - width.before) * plan.source.pixel
        for channel in kl.loop(0, plan.outputs):
            kl.stop_if_interrupted()
            first = (
                image * plan.result.image
                + row * width.out * plan.result.pixel
                + channel * plan.result.channel
            )
            for column in kl.loop(0, width.out):
                output = first + column * plan.result.pixel
                code = winners[output].astype(INT64)
                with kl.when(code.in_range(plan.candidates), likely=True):
                    offset = corner + column * width.stride * plan.source.pixel + plan.offsets[code]
                    # Winners can come from a file, so they may point outside the image.
                    with kl.when(offset.in_range(plan.source.image), likely=True):
                        yield output, image * plan.source.image + offset


def _scatter(image: Value, variant: Hashable, plan: _Plan, grad: Array, winners: Array, sums: Array) -> None:
    for offset, lanes in kl.cover(kl.constant(0) + plan.source.image, lanes_of(sums.dtype.itemsize)):
        sums[image * plan.source.image + offset] = kl.constant(0, sums.dtype, lanes)
    for output, offset in _winning_pairs(image, plan, winners):
        sums[offset] = sums[offset] + widen(grad[output], sums.dtype)


def _gather(
    image: Value, variant: Hashable, plan: _Plan, source: Array, winners: Array, result: Array
) -> None:
    for output, offset in _winning_pairs(image, plan, winners):
        result[output] = source[offset]


@cached
def _launch(body: Callable[..., None], geometry: Geometry) -> Launch:
    source, result = (Strides.of(geometry, shape) for shape in (geometry.input_shape, geometry.output_shape))
    axes = geometry.three_axes
    steps = [math.prod(axis.size for axis in axes[i + 1 :]) * source.pixel for i in range(3)]
    parts = [np.arange(axis.taps) * axis.rate * step for axis, step in zip(axes, steps, strict=True)]
    offsets = functools.reduce(np.add.outer, [*parts, np.arange(geometry.channels) * source.channel])
    plan = _Plan(axes, geometry.output_channels, geometry.candidates, source, result, table(offsets))
    return Launch(body, None, plan, tasks=geometry.batch, cycles=4 * geometry.batch * result.image)


def scatter_mixed(grad: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    wide = compute_type(result.dtype)
    sums = result if wide == result.dtype else allocate(result.shape, wide)
    _launch(_scatter, geometry)(grad, winners, sums)
    if sums is not result:
        result[...] = rounded(sums, result.dtype)


def gather_mixed(source: np.ndarray, winners: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    result[...] = 0
    _launch(_gather, geometry)(source, winners, result)
