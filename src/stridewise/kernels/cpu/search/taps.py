"""An element as the search kernel wants it: which taps count, and a table of their heights."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from ....common.dtypes import (
    BOOL,
    FLOATS,
    HEIGHT_LIMIT,
    from_integers,
    headroom,
    overshoot,
    sum_type,
    tallest,
)
from ....geometry.windows import Window
from ....runtime.caches import PLANS, array_key
from ..jit.numbers import compute_type
from ..jit.target import lanes_of


class Taps(NamedTuple):
    work_type: np.dtype  # what the kernel compares in
    footprint: bytes | None  # a bit for each tap, set if any channel has it; None if all are
    heights: np.ndarray | None  # [element channels, taps], last tap first; None if the element is flat
    makes_nan: bool = False  # a height can turn a number into NaN


def unpacked(footprint: bytes, shape: tuple[int, ...]) -> np.ndarray:
    return np.unpackbits(np.frombuffer(footprint, np.uint8), count=math.prod(shape)).view(bool).reshape(shape)


def padding_value(work_type: np.dtype, minimum: bool = False) -> Any:
    """What stands for padding and for an absent tap. No sum with it can win.

    For floats it is a NaN with a payload that staging removes from real ones.
    """
    if work_type in FLOATS:
        quiet_nan = np.array(np.nan, work_type)
        return (quiet_nan.view(f"i{work_type.itemsize}") + 1).view(work_type)
    return 2 * headroom(work_type) - 1 if minimum else -2 * headroom(work_type)


def prepare(element: np.ndarray | None, dtype: np.dtype, window: Window, with_winners: bool) -> Taps:
    """`element` is [taps, channels]."""
    # The room that sums need beyond the image's own type. Tap codes share the lanes, and take 32 bits.
    room = overshoot(window.cval, dtype) if window.cval else 0
    if with_winners:
        room = max(room, 2**16)
    if element is None:
        return Taps(_flat_work_type(dtype, room), None, None)
    element_key = array_key(element)
    if element_key is None:
        return _prepare(element, dtype, window.minimum, room)
    key = (_prepare, element_key, dtype, window.minimum, room)
    entry = PLANS.get(key) or PLANS.keep(key, (_prepare(element, dtype, window.minimum, room),))
    return cast(Taps, entry[0])


def _flat_work_type(dtype: np.dtype, room: int) -> np.dtype:
    # With winners there is always room: a real lowest integer must beat the padding.
    return sum_type(dtype, room) if room and dtype not in FLOATS else compute_type(dtype)


def _prepare(element: np.ndarray, dtype: np.dtype, minimum: bool, room: int) -> Taps:
    element = element if minimum else element[::-1]  # last tap first; an erosion mirrors its element
    if element.dtype in FLOATS:
        element = element.astype(compute_type(element.dtype), copy=False)
    present: np.ndarray = element if element.dtype == BOOL else element != -np.inf
    footprint = None
    if not present.all():
        used = np.asarray(present.any(axis=1))
        element = element[used]
        present = present[used]
        footprint = None if used.all() else np.packbits(used[::-1]).tobytes()
    if present.all() and (element.dtype == BOOL or not element.any()):
        return Taps(_flat_work_type(dtype, room), footprint, None)

    heights = np.zeros(element.shape) if element.dtype == BOOL else np.where(present, element, 0)
    if dtype in FLOATS:
        work_type = compute_type(dtype)
        makes_nan = not np.isfinite(heights).all()
        heights = heights.astype(work_type)
        heights[np.isnan(heights)] = np.nan
        heights[~present] = padding_value(work_type)
    else:
        work_type = sum_type(dtype, tallest(heights) + room)
        makes_nan = False
        if heights.dtype.kind == "f":
            heights = np.clip(heights.astype(np.float64), -float(HEIGHT_LIMIT), float(HEIGHT_LIMIT))
        heights = from_integers(heights, work_type)
        heights[~present] = from_integers(np.array(padding_value(work_type), object), work_type)
    return Taps(work_type, footprint, heights.T.copy(), makes_nan)


def height_table(heights: np.ndarray, channels_in_row: bool) -> np.ndarray:
    """Lay the heights out for a kernel.

    Where channels share a row, they are repeated past a vector, so one load gives each lane its height.
    """
    if not channels_in_row:
        return heights
    channels = len(heights)
    return heights.T.take(np.arange(channels + lanes_of(heights.itemsize)), axis=1, mode="wrap")
