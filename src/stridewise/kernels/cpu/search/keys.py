"""Finds the winners of large flat elements with the algorithms that only find values.

A key holds an input's value, as bits that sort as it does, above its reversed position. The largest key of
a window is then its first best value. Keys of up to 62 bits are compared as doubles, which every processor
does quickly; those of 64-bit values are 128-bit integers.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....common.dtypes import FLOAT64, FLOATS, INT64, INT128, limits, worst_of
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..allocator import allocate
from ..jit import language as kl
from ..jit.language import Array, Operand, Value
from ..jit.launch import Launch, ceil_div
from ..jit.numbers import compute_type, narrow, widen
from ..jit.target import lanes_of

_POSITION_BITS = 30
_LAST_POSITION = 2**_POSITION_BITS - 1
_SMALLEST_NORMAL = 2**52  # as the bits of a double; subnormal ones may be flushed to zero
_ITEMS_PER_TASK = 2**14
_ITEMS_AT_ONCE = 2**19  # small volumes are taken a few at a time, so that their keys stay in the cache
_CYCLES_PER_ITEM = 2
_INT32 = np.dtype(np.int32)


class _KeysVariant(NamedTuple):
    dtype: np.dtype
    minimum: bool
    propagate_nan: bool
    channels: int
    rates: tuple[int, ...]


class _KeysPlan(NamedTuple):
    axes: tuple[Axis, ...]
    plane_shift: int  # a position packs a plane, a row, and an item of that row
    row_shift: int
    rows: int
    row_items: int
    rows_per_task: int
    spans: int  # the tasks that share a long row


class _BitTypes(NamedTuple):
    wide: np.dtype  # what a value is widened to
    unsigned: np.dtype  # of the same size
    integer: np.dtype  # a key, as an integer


class _PositionBits(NamedTuple):
    """The bits that a position takes in a volume, in a plane and in a row."""

    volume: int
    plane: int
    row: int


def key_type(dtype: np.dtype) -> np.dtype:
    return INT128 if dtype.itemsize == 8 else FLOAT64


def _bit_types(dtype: np.dtype) -> _BitTypes:
    size = max(dtype.itemsize, 4)
    wide = compute_type(dtype) if dtype in FLOATS else np.dtype(f"{'i' if dtype.kind == 'i' else 'u'}{size}")
    return _BitTypes(wide, np.dtype(f"u{size}"), INT128 if size == 8 else INT64)


def _sorting_bits(value: Value, variant: _KeysVariant) -> Value:
    """A value as an unsigned integer that is larger for a better value."""
    unsigned = _bit_types(variant.dtype).unsigned
    sign = 1 << (8 * unsigned.itemsize - 1)
    bits = (value + 0.0 if value.is_float else value).view(unsigned)  # the sum makes -0.0 tie with 0.0
    if value.is_float:
        bits = kl.select(bits >= sign, ~bits, bits + sign)
    elif value.is_signed:
        bits = bits + sign
    bits = ~bits if variant.minimum else bits
    return kl.select(value.is_nan(), 2 * sign - 1, bits) if value.is_float else bits


def _value_of(bits: Value, variant: _KeysVariant) -> Value:
    wide = _bit_types(variant.dtype).wide
    sign = 1 << (8 * bits.dtype.itemsize - 1)
    bits = ~bits if variant.minimum else bits
    if wide not in FLOATS:
        return (bits + sign if wide.kind == "i" else bits).view(wide)
    value = kl.select(bits >= sign, bits + sign, ~bits).view(wide)
    return kl.select(value.is_nan(), np.nan, value)


def _rows(task: Value, plan: _KeysPlan) -> Iterator[tuple[Value, Value, Value]]:
    """A task's rows, each with the task's first item in it and the number of its items."""
    first_row = task // plan.spans * plan.rows_per_task
    first = task % plan.spans * _ITEMS_PER_TASK
    count = kl.smaller(plan.row_items - first, _ITEMS_PER_TASK)
    for row in kl.loop(first_row, kl.smaller(first_row + plan.rows_per_task, plan.rows)):
        yield row, first, count


def _encode(task: Value, variant: _KeysVariant, plan: _KeysPlan, x: Array, keys: Array) -> None:
    depth, height, _ = plan.axes
    wide, _, integer = _bit_types(variant.dtype)
    for row, first, count in _rows(task, plan):
        corner = (row // height.size % depth.size << plan.plane_shift) + (row % height.size << plan.row_shift)
        start = row * plan.row_items + first
        origin = _LAST_POSITION + _SMALLEST_NORMAL - corner - first
        for index, lanes in kl.cover(count, lanes_of(integer.itemsize)):
            value = widen(x.load(start + index, lanes), wide)
            position = (origin - index).astype(integer) - kl.lane_numbers(lanes, integer)
            key = (_sorting_bits(value, variant).astype(integer) << _POSITION_BITS) + position
            key = key.view(keys.dtype)
            omits_nan = value.is_float and not variant.propagate_nan
            keys[start + index] = kl.select(value.is_nan(), limits(keys.dtype)[0], key) if omits_nan else key


def _decode(
    task: Value, variant: _KeysVariant, plan: _KeysPlan, keys: Array, values: Array | None, winners: Array
) -> None:
    depth, height, width = plan.axes
    _, unsigned, integer = _bit_types(variant.dtype)

    def word(number: Operand) -> Value:
        return kl.as_value(number).astype(_INT32)

    for row, first, count in _rows(task, plan):
        z = row // height.out % depth.out * depth.stride - depth.before
        y = row % height.out * height.stride - height.before
        start = row * plan.row_items + first
        for index, lanes in kl.cover(count, lanes_of(4)):
            key = keys.load(start + index, lanes).view(integer)
            position = _LAST_POSITION - (key.astype(_INT32) & _LAST_POSITION)
            item = word(first + index) + kl.lane_numbers(lanes, _INT32)
            corner = (
                item
                + (item // variant.channels * word(width.stride - 1) - word(width.before)) * variant.channels
            )
            plane = position >> word(plan.plane_shift)
            line = position >> word(plan.row_shift)
            steps = (
                plane - word(z),
                line - (plane << word(plan.plane_shift - plan.row_shift)) - word(y),
                (position - (line << word(plan.row_shift)) - corner) // variant.channels,
            )
            tap_z, tap_y, tap_x = (step // rate for step, rate in zip(steps, variant.rates, strict=True))
            code = (tap_z * word(height.taps) + tap_y) * word(width.taps) + tap_x
            winners[start + index] = kl.select(key > 0, code, -1).astype(winners.dtype)
            if values is not None:
                value = _value_of(((key - _SMALLEST_NORMAL) >> _POSITION_BITS).astype(unsigned), variant)
                none = worst_of(variant.dtype, variant.minimum)
                values[start + index] = narrow(kl.select(key > 0, value, none), values.dtype)


def _position_bits(axes: tuple[Axis, ...], channels: int) -> _PositionBits:
    depth, height, width = axes
    z_bits, y_bits, x_bits = (
        (size - 1).bit_length() for size in (depth.size, height.size, width.size * channels)
    )
    return _PositionBits(z_bits + y_bits + x_bits, y_bits + x_bits, x_bits)


@cached
def _launch(body: Callable[..., None], geometry: Geometry, dtype: np.dtype) -> Launch:
    volumes, axes, channels = geometry.volumes
    window = geometry.window
    depth, height, width = (axis.size if body is _encode else axis.out for axis in axes)
    rows = volumes * depth * height
    row_items = width * channels
    per_task = ceil_div(_ITEMS_PER_TASK, row_items)
    spans = ceil_div(row_items, _ITEMS_PER_TASK)
    variant = _KeysVariant(
        dtype, window.minimum, window.propagate_nan, channels, tuple(axis.rate for axis in axes)
    )
    bits = _position_bits(axes, channels)
    plan = _KeysPlan(axes, bits.plane, bits.row, rows, row_items, per_task, spans)
    return Launch(
        body,
        variant,
        plan,
        tasks=ceil_div(rows, per_task) * spans,
        cycles=_CYCLES_PER_ITEM * rows * row_items,
    )


def has_keys(geometry: Geometry) -> bool:
    """Whether positions fit in a key, and the arithmetic on them fits in 32 bits."""
    _, axes, channels = geometry.volumes
    reach = max((axis.out * axis.stride + axis.span + abs(axis.before)) * channels for axis in axes)
    positions_fit = _position_bits(axes, channels).volume <= _POSITION_BITS
    return positions_fit and reach < 2**31 and math.prod(geometry.input_shape) > 0


def key_geometry(geometry: Geometry) -> Geometry:
    """The same windows over the keys, where the best is always the largest."""
    return geometry._replace(window=geometry.window._replace(minimum=False, propagate_nan=False))


def coding_cycles(geometry: Geometry) -> float:
    items = math.prod(geometry.input_shape) + math.prod(geometry.output_shape)
    return _CYCLES_PER_ITEM * items


def search_by_keys(
    search: Callable[[Geometry, np.ndarray, np.ndarray], None],
    geometry: Geometry,
    x: np.ndarray,
    heights: None,
    values: np.ndarray | None,
    winners: np.ndarray,
) -> None:
    """Encode, search and decode a few volumes at a time. `search` finds each window's largest key."""
    volumes, _, channels = geometry.volumes
    window = geometry.window._replace(channels_first=False)
    step = max(_ITEMS_AT_ONCE * volumes // x.size, 1)
    for start in range(0, volumes, step):
        part = Geometry(window, min(step, volumes - start), channels, geometry.axes)
        part_x, part_values, part_winners = [
            None if a is None else a.reshape(volumes, -1)[start : start + step] for a in (x, values, winners)
        ]
        keys, best = (allocate(shape, key_type(x.dtype)) for shape in (part.input_shape, part.output_shape))
        _launch(_encode, part, x.dtype)(part_x, keys)
        search(part, keys, best)
        _launch(_decode, part, x.dtype)(best, part_values, part_winners)
