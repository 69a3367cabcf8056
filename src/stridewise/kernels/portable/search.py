"""The portable search with winners: one comparison of whole arrays for each tap."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import itemgetter

from ...common.dtypes import BOOL, FLOATS, INT32, lowest_finite, worst_of
from ...geometry.axes import Axis
from ...geometry.windows import Geometry
from .framework import Framework, Tensor, along
from .integers import Wide, wide_constant, widened, widened_heights


def live_taps(axis: Axis) -> tuple[Axis, int]:
    """The axis without the taps that only see padding, and how many of those come first."""
    if type(axis.size) is not int:
        return axis, 0
    trimmed = axis.trim()
    return trimmed, min(max((axis.before - trimmed.before) // axis.rate, 0), axis.taps - 1)


def _each(function: Callable[..., Tensor], first: Tensor | Wide, *others: Tensor | Wide) -> Tensor | Wide:
    return first.each(function, *others) if isinstance(first, Wide) else function(first, *others)


def each_tap(
    fw: Framework, x: Tensor | Wide, geometry: Geometry
) -> Iterator[tuple[int, Tensor | Wide, Tensor]]:
    """From last to first: each candidate's code, the input under it, and where that is not padding."""
    window = geometry.window
    like = x.high if isinstance(x, Wide) else x
    axes, skipped = zip(*map(live_taps, geometry.axes), strict=True)
    pads = tuple((fw.maximum(axis.before, 0), fw.maximum(axis.after, 0)) for axis in axes)
    padded = _each(lambda words: fw.pad(words, list(window.join((0, 0), pads, (0, 0))), 0), x)

    @cache
    def on_axis(i: int, tap: int) -> tuple[slice, Tensor]:
        axis = axes[i]
        shift = tap * axis.rate - axis.before
        start = shift + pads[i][0]
        positions = fw.arange(axis.out, like) * axis.stride + shift
        inside = along((positions >= 0) & (positions < axis.size), geometry, i)
        return slice(start, start + axis.out * axis.stride, axis.stride), inside

    for taps in itertools.product(*(reversed(range(axis.taps)) for axis in axes)):
        index = []
        all_inside = None
        code = 0
        for i, tap in enumerate(taps):
            part, inside = on_axis(i, tap)
            index.append(part)
            all_inside = inside if all_inside is None else all_inside & inside
            code = code * geometry.axes[i].taps + tap + skipped[i]
        under = _each(itemgetter(window.join(slice(None), tuple(index), slice(None))), padded)
        if not window.mixing:
            yield code, under, all_inside
            continue
        inputs, _ = window.mixing
        for channel in reversed(range(inputs)):
            one_channel = window.join(slice(None), (slice(None),) * window.rank, slice(channel, channel + 1))
            mixed_code = code * geometry.candidates // geometry.taps + channel
            yield mixed_code, _each(itemgetter(one_channel), under), all_inside


def mirrored(code: Tensor, geometry: Geometry) -> Tensor:
    """The element's row for a winner. A minimum mirrors the taps, but not the channels that it mixes."""
    inputs = geometry.candidates // geometry.taps
    if not geometry.window.minimum:
        return code
    return (
        geometry.taps - 1 - code
        if inputs == 1
        else (geometry.taps - 1 - code // inputs) * inputs + code % inputs
    )


def element_row(element: Tensor, *, code: int, geometry: Geometry) -> Tensor:
    """A tap's entry for each channel, shaped to broadcast over the outputs."""
    window = geometry.window
    inputs, channels = window.mixing or (1, element.shape[-1])
    row = element.reshape(geometry.taps * inputs, channels)[mirrored(code, geometry)]
    return row.reshape(window.join(1, (1,) * window.rank, channels))


def _no_candidate(
    fw: Framework, x: Tensor | Wide, heights: Tensor | None, geometry: Geometry
) -> Tensor | Wide:
    """The value of a window with no candidate: the type's limit, or an infinity if a height is not 0."""
    minimum = geometry.window.minimum
    shape = geometry.output_shape
    if not isinstance(x, Wide):
        return fw.full(shape, worst_of(fw.type_of(x), minimum), x)
    limit = wide_constant(fw, shape, int(worst_of(x.origin, minimum)), x)
    if heights is None:
        return limit
    infinity = wide_constant(fw, (), x.infinity * x.base * (1 if minimum else -1), x)
    is_flat = (heights == 0) | (heights == -math.inf) if fw.type_of(heights) in FLOATS else heights == 0
    return limit.each(partial(fw.where, is_flat.all()), infinity)


def _no_winners(fw: Framework, like: Tensor, geometry: Geometry) -> Tensor:
    return fw.full(geometry.output_shape, -1, fw.cast(fw.full((), 0, like), INT32))


def _float_max(fw: Framework, x: Tensor, element: Tensor | None, geometry: Geometry) -> tuple[Tensor, Tensor]:
    """`window_max` of floats. No select that the winners depend on meets an infinity of our own making.

    The converter from TensorFlow to ONNX writes a select as products, and `0 * -inf` is NaN.
    """
    window = geometry.window
    dtype = fw.type_of(x)
    present = element
    heights = None
    if element is not None and fw.type_of(element) != BOOL:
        present = element != -math.inf
        heights = fw.larger(element, fw.full((), lowest_finite(dtype), x))
        heights = fw.where(element != element, element, heights)  # XLA's maximum can drop NaN
    best = fw.full(geometry.output_shape, 0, x)
    winners = _no_winners(fw, x, geometry)
    for code, value, is_candidate in each_tap(fw, x, geometry):
        row = partial(element_row, code=code, geometry=geometry)
        if present is not None:
            is_candidate = is_candidate & row(present)
        if heights is not None:
            value = value - row(heights) if window.minimum else value + row(heights)
        wins = (winners < 0) | (value <= best if window.minimum else best <= value)
        is_nan = value != value
        wins = is_candidate & (wins | is_nan if window.propagate_nan else wins & ~is_nan)
        best = fw.where(wins, value, best)
        winners = fw.where(wins, code, winners)
    winners = fw.stored(winners)
    return fw.where(winners < 0, fw.full((), worst_of(dtype, window.minimum), x), best), winners


def window_max(
    fw: Framework, x: Tensor | Wide, element: Tensor | None, geometry: Geometry
) -> tuple[Tensor | Wide, Tensor]:
    """Values, and winners with -1 for "none". `element` is [*taps, channels].

    The values of an integer image are `Wide` if there are heights, or if the framework needs that.
    """
    window = geometry.window
    dtype = x.origin if isinstance(x, Wide) else fw.type_of(x)
    if dtype in FLOATS:
        return _float_max(fw, x, element, geometry)
    is_footprint = element is None or fw.type_of(element) == BOOL
    if is_footprint:
        present = element
    elif fw.type_of(element) in FLOATS:
        present = element != -math.inf
    else:
        present = None  # integer heights have no absent tap
    heights = None if is_footprint or dtype == BOOL else element
    if heights is not None or dtype in fw.storage_types:
        x = widened(fw, x)
    best = _no_candidate(fw, x, heights, geometry)
    winners = _no_winners(fw, x.high if isinstance(x, Wide) else x, geometry)
    if isinstance(x, Wide) and heights is not None:
        heights = widened_heights(fw, heights, x)
    for code, value, is_candidate in each_tap(fw, x, geometry):
        row = partial(element_row, code=code, geometry=geometry)
        if present is not None:
            is_candidate = is_candidate & row(present)
        if heights is not None:
            value = value - _each(row, heights) if window.minimum else value + _each(row, heights)
        low, high = (value, best) if window.minimum else (best, value)
        wins = ~low | high if dtype == BOOL else low <= high  # type: ignore[operator]
        best = _each(partial(fw.where, is_candidate & wins), value, best)
        winners = fw.where(is_candidate & wins, code, winners)
    return best, winners
