"""The primitives in a framework's own ops, for devices that have no kernel of ours and for ONNX.

They give the kernels' results, at the cost of a pass over the input for each tap.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..geometry.windows import Axis, Geometry


class Framework(NamedTuple):
    """The few operations that PyTorch and JAX spell differently."""

    where: Callable[[Any, Any, Any], Any]
    cast: Callable[[Any, Any], Any]
    pad: Callable[[Any, list[tuple[Any, Any]]], Any]  # with zeros; one pair for each axis
    arange: Callable[[Any, Any], Any]  # (count, an array on the same device)
    full: Callable[[Any, Any, Any], Any]  # (shape, value, an array of the same dtype and device)
    limits: Callable[[Any], tuple[Any, Any]]  # of an array's dtype; infinite for floats
    widen: Callable[[Any], Any]  # half floats to float32
    maximum: Callable[[Any, Any], Any]  # of two sizes, which may be symbolic


def _along(vector: Any, geometry: Geometry, index: int) -> Any:
    """A vector, shaped to broadcast along one spatial axis."""
    spatial = tuple(-1 if i == index else 1 for i in range(len(geometry.axes)))
    return vector.reshape(geometry.window.join(1, spatial, 1))


def _saturating_add(fw: Framework, x: Any, height: Any) -> Any:
    """Add a whole float to integers in their own type, in quarters of its range so that each fits."""
    lowest, highest = (fw.full((), limit, x) for limit in fw.limits(x))
    quarter = float((fw.limits(x)[1] - fw.limits(x)[0] + 1) // 4)
    for _ in range(4):
        up, down = height.clip(0, quarter), (-height).clip(0, quarter)
        height = height - up + down
        up, down = fw.cast(up, x.dtype), fw.cast(down, x.dtype)
        x = fw.where(x > highest - up, highest, fw.where(x < lowest + down, lowest, x + up - down))
    return x


def _live_taps(axis: Axis) -> tuple[Axis, int]:
    """The axis without the taps that only see padding, and how many of those come first."""
    if type(axis.size) is not int:
        return axis, 0
    trimmed = axis.trim()
    return trimmed, min(max((axis.before - trimmed.before) // axis.rate, 0), axis.taps - 1)


def window_max(fw: Framework, x: Any, element: Any, geometry: Geometry) -> tuple[Any, Any]:
    """Values, and winners with -1 for "none". `element` is [*taps, channels]."""
    window, shape = geometry.window, geometry.output_shape
    lowest, highest = fw.limits(x)
    is_float, is_bool = highest == math.inf, highest == 1
    axes, skipped = zip(*map(_live_taps, geometry.axes))
    pads = tuple((fw.maximum(axis.before, 0), fw.maximum(axis.after, 0)) for axis in axes)
    padded = fw.pad(x, list(window.join((0, 0), pads, (0, 0))))
    best, winners = (
        fw.full(shape, highest if window.minimum else lowest, x),
        fw.full(shape, -1, fw.arange(1, x)),
    )
    for taps in itertools.product(*(reversed(range(axis.taps)) for axis in axes)):
        index, counts, code = [], None, 0
        for i, (tap, axis) in enumerate(zip(taps, axes)):
            shift = tap * axis.rate - axis.before
            start = shift + pads[i][0]
            index.append(slice(start, start + axis.out * axis.stride, axis.stride))
            places = fw.arange(axis.out, x) * axis.stride + shift
            inside = _along((places >= 0) & (places < axis.size), geometry, i)
            counts = inside if counts is None else counts & inside
            code = code * geometry.axes[i].taps + tap + skipped[i]
        value = padded[window.join(slice(None), tuple(index), slice(None))]
        if element is not None:
            row = element.reshape(geometry.taps, element.shape[-1])[-1 - code if window.minimum else code]
            height = row.reshape(window.join(1, (1,) * len(axes), row.shape[0]))
            is_footprint = fw.limits(height)[1] == 1
            counts = counts & (height if is_footprint else height != -math.inf)
            if not (is_footprint or is_bool):
                height = -height if window.minimum else height
                value = value + height if is_float else _saturating_add(fw, value, fw.widen(height))
        if is_bool:
            wins = ~value | best if window.minimum else value | ~best
        else:
            wins = value <= best if window.minimum else value >= best
        if is_float and window.propagate_nan:
            wins = wins | (value != value)
        best, winners = fw.where(counts & wins, value, best), fw.where(counts & wins, code, winners)
    return best, winners


def _channel(fw: Framework, winners: Any, geometry: Geometry) -> Any:
    return fw.arange(geometry.channels, winners).reshape(
        geometry.window.join(1, (1,) * len(geometry.axes), geometry.channels)
    )


def _codes(fw: Framework, winners: Any, geometry: Geometry) -> tuple[Any, Any]:
    codes = fw.cast(winners, fw.arange(1, winners).dtype)
    return codes, (codes >= 0) & (codes < geometry.taps)


def input_places(fw: Framework, winners: Any, geometry: Geometry) -> tuple[Any, Any]:
    """Each winner's row-major index among the input's spatial positions, and whether it has one."""
    codes, found = _codes(fw, winners, geometry)
    place, later_taps = 0, geometry.taps
    for i, axis in enumerate(geometry.axes):
        later_taps //= axis.taps
        start = _along(fw.arange(axis.out, winners) * axis.stride - axis.before, geometry, i)
        place = place * axis.size + start + codes // later_taps % axis.taps * axis.rate
    return fw.where(found, place, 0), found


def flat_places(
    fw: Framework, winners: Any, geometry: Geometry, element_channels: int | None
) -> tuple[Any, Any]:
    """Each winner's index in the flattened input or, given its channels, in the flattened element."""
    channel = _channel(fw, winners, geometry)
    if element_channels is not None:
        codes, found = _codes(fw, winners, geometry)
        taps = geometry.taps - 1 - codes if geometry.window.minimum else codes
        return fw.where(found, taps * element_channels + channel % element_channels, 0), found
    place, found = input_places(fw, winners, geometry)
    image = fw.arange(geometry.batch, winners).reshape(geometry.batch, *[1] * (len(geometry.axes) + 1))
    positions = math.prod(axis.size for axis in geometry.axes)
    if geometry.window.channels_first:
        return (image * geometry.channels + channel) * positions + place, found
    return (image * positions + place) * geometry.channels + channel, found


def gather(fw: Framework, source: Any, winners: Any, geometry: Geometry, from_element: bool) -> Any:
    """Linear in `source`. Its transpose, which each framework spells its own way, is the scatter."""
    if 0 in source.shape:
        return fw.full(winners.shape, 0, source)
    places, found = flat_places(fw, winners, geometry, source.shape[-1] if from_element else None)
    picked = source.reshape(-1)[places]
    return fw.where(
        found, -picked if from_element and geometry.window.minimum else picked, fw.full((), 0, source)
    )


def difference(fw: Framework, a: Any, b: Any) -> Any:
    """`a - b`, which for integers saturates."""
    lowest, highest = fw.limits(a)
    if highest in (math.inf, 1):
        return a - b if highest == math.inf else a & ~b
    lowest, highest = fw.full((), lowest, a), fw.full((), highest, a)
    return fw.where((b > 0) & (a < lowest + b), lowest, fw.where((b < 0) & (a > highest + b), highest, a - b))
