"""A running maximum along one axis, at a cost that barely grows with its length (van Herk).

For a segment of outputs, each window is a suffix of the first inputs, a middle that all of them
share, and a prefix of the last inputs.
"""

import math
from typing import NamedTuple

import triton
import triton.language as tl

from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .tiles import COMPILER_OPTIONS, TritonCall, as_index, larger, needs_wide_offsets, round_to, widen, within


class _Segments(NamedTuple):
    """One program's share."""

    segments: int
    length: int  # of a segment
    items: int  # of the inner axis
    wide_offsets: bool


@triton.jit
def _read(line, position, size, inner, live, MINIMUM: tl.constexpr, PROPAGATE: tl.constexpr):
    value = widen(
        tl.load(
            line + position * inner, live & within(position, size), float("inf") if MINIMUM else float("-inf")
        )
    )
    value = -value if MINIMUM else value
    return value if PROPAGATE else tl.where(value == value, value, float("-inf"))


@triton.jit
def _running_max(
    x,
    values,
    segments,
    size,
    out,
    inner,
    taps,
    before,
    TILE: tl.constexpr,
    MINIMUM: tl.constexpr,
    PROPAGATE: tl.constexpr,
):
    """`x` is [lines, size, inner]."""
    LENGTH: tl.constexpr = TILE.length
    index = as_index(tl.program_id(0), TILE.wide_offsets)
    taps = as_index(taps, TILE.wide_offsets)
    inner_tiles = tl.cdiv(as_index(inner, TILE.wide_offsets), TILE.items)
    per_line = tl.cdiv(as_index(out, TILE.wide_offsets), LENGTH)
    segment = index // inner_tiles * TILE.segments + tl.arange(0, TILE.segments)[:, None, None]
    item = index % inner_tiles * TILE.items + tl.arange(0, TILE.items)[None, None, :]
    step = tl.arange(0, LENGTH)[None, :, None]
    live = (segment < segments) & (item < inner)
    output = segment % per_line * LENGTH + step
    line = x + segment // per_line * size * inner + item
    first = output - before

    suffix = tl.associative_scan(
        _read(line, first, size, inner, live, MINIMUM, PROPAGATE), 1, larger, reverse=True
    )
    prefix = tl.associative_scan(
        _read(line, first + (taps - 1), size, inner, live, MINIMUM, PROPAGATE), 1, larger
    )
    middle = tl.full(suffix.shape, float("-inf"), suffix.dtype)
    for start in range(LENGTH, taps - 1, LENGTH):
        middle = larger(
            middle, _read(line, first + start, size, inner, live & (start + step < taps), MINIMUM, PROPAGATE)
        )
    best = larger(larger(suffix, prefix), tl.reduce(middle, 1, larger, keep_dims=True))
    offset = (segment // per_line * out + output) * inner + item
    tl.store(values + offset, round_to(-best if MINIMUM else best, x.dtype.element_ty), live & (output < out))


@cached
def running_max_launch(geometry: Geometry, index: int) -> TritonCall:
    """Plan a running maximum along axis `index`, with a stride and a rate of 1."""
    window = geometry.window
    axis = geometry.axes[index]
    first_spatial_axis = 2 if window.channels_first else 1
    inner = math.prod(geometry.input_shape[first_spatial_axis + index + 1 :])
    items = min(triton.next_power_of_2(inner), 128)
    length = min(1 << (axis.taps.bit_length() - 1), 16 if items > 4 else 64)
    count = max((2048 if items > 4 else 1024) // (length * items), 1)
    segments = math.prod(geometry.output_shape) // (axis.out * inner) * triton.cdiv(axis.out, length)
    arguments = {
        "segments": segments,
        "size": axis.size,
        "out": axis.out,
        "inner": inner,
        "taps": axis.taps,
        "before": axis.before,
        "TILE": _Segments(count, length, items, needs_wide_offsets(geometry)),
        "MINIMUM": window.minimum,
        "PROPAGATE": window.propagate_nan,
        **COMPILER_OPTIONS,
    }
    return TritonCall(_running_max, triton.cdiv(segments, count) * triton.cdiv(inner, items), arguments)
