"""The search: it stages a few outputs' patches, and adds each item to a vector of output channels."""

import math
from typing import NamedTuple

import numpy as np

from ....common.dtypes import BOOL, FLOAT32, INT32, INT64
from ....geometry.axes import Axis
from ....geometry.windows import Geometry
from ....runtime.caches import cached
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div, round_up
from ..jit.numbers import compute_type, narrow, round_sum, widen
from ..jit.target import lanes_of, target
from ..jit.tracing import scratch

_COMPARISONS_PER_TASK = 2**20
# By item size, the NaN that marks padding and absent taps. It loses every comparison. Real NaNs are
# rewritten to the usual one, so they never have these bits.
_ABSENT = {4: 0x7FE0_0000, 8: 0x7FFC_0000_0000_0000}


class Strides(NamedTuple):
    """How far apart the items of an array lie."""

    image: int
    pixel: int
    channel: int

    @classmethod
    def of(cls, geometry: Geometry, shape: tuple[int, ...]) -> "Strides":
        _, spatial, channels = geometry.window.split(shape)
        pixels = math.prod(spatial)
        return cls(pixels * channels, *((1, pixels) if geometry.window.channels_first else (channels, 1)))


class _Variant(NamedTuple):
    dtype: np.dtype  # the image's
    group: int  # the pixels that are searched together: each takes two registers
    minimum: bool
    propagate_nan: bool
    channels_first: bool
    index_type: np.dtype


class _Plan(NamedTuple):
    axes: tuple[Axis, ...]
    inputs: int
    outputs: int
    candidates: int
    pixels: int  # of the whole batch's result
    pixels_per_task: int
    source: Strides
    result: Strides
    patches: Array  # [candidates, group]
    starts: Array  # of the group's pixels in the result
    bests: Array  # [group, lanes]
    codes: Array


def _is_absent(value: Value) -> Value:
    return value.view(f"i{value.dtype.itemsize}").equals(_ABSENT[value.dtype.itemsize])


def _stage(first: Value, variant: _Variant, plan: _Plan, x: Array) -> Value:
    """Fill `patches` and `starts` for the pixels from `first` on, and say if a real NaN is among them."""
    group = variant.group
    dtype = plan.patches.dtype
    depth, height, width = plan.axes
    pixel = kl.smaller(kl.lane_numbers(group, INT64) + first, plan.pixels - 1)
    rest = pixel.astype(variant.index_type)
    corners = []
    for axis in reversed(plan.axes):
        size = kl.as_value(axis.out).astype(variant.index_type)
        rest, coordinate = rest // size, rest % size
        corners.append(coordinate.astype(INT64) * axis.stride - axis.before)
    left, top, front = corners
    image = rest.astype(INT64)
    within = pixel - image * (depth.out * height.out * width.out)
    plan.starts[0] = image * plan.result.image + within * plan.result.pixel
    absent = kl.constant(_ABSENT[dtype.itemsize], np.dtype(f"i{dtype.itemsize}")).view(dtype)
    nothing = narrow(kl.constant(0, dtype), x.dtype)
    code = Variable(0)
    has_nan = Variable(pixel < 0)  # false in every lane
    for tz in kl.loop(0, depth.taps):
        for ty in kl.loop(0, height.taps):
            for tx in kl.loop(0, width.taps):
                z = front + tz * depth.rate
                y = top + ty * height.rate
                column = left + tx * width.rate
                inside = z.in_range(depth.size) & y.in_range(height.size) & column.in_range(width.size)
                offsets = (
                    image * plan.source.image
                    + ((z * height.size + y) * width.size + column) * plan.source.pixel
                )
                for channel in kl.loop(0, plan.inputs):
                    items = widen(
                        x.at(channel * plan.source.channel).load_where(offsets, inside, nothing), dtype
                    )
                    has_nan.set(has_nan | items.is_nan())
                    items = kl.select(items.is_nan(), math.nan, 0 - items if variant.minimum else items)
                    plan.patches[code * group] = kl.select(inside, items, absent)
                    code.set(code + 1)
    return has_nan.any()


def _compare(
    variant: _Variant,
    plan: _Plan,
    heights: Array,
    bests: list[Variable],
    codes: list[Variable],
    for_nan: bool,
) -> None:
    """Compare the candidates, last to first so that the first of equals wins; with `for_nan`, only NaN."""
    lanes = bests[0].lanes
    number = Variable(kl.as_value(plan.candidates).astype(codes[0].dtype).splat(lanes))
    for back in kl.loop(0, plan.candidates):
        code = plan.candidates - 1 - back
        height = heights.load(code * lanes, lanes)
        number.set(number - 1)
        for pixel, (best, winner) in enumerate(zip(bests, codes, strict=True)):
            item = plan.patches[code * variant.group + pixel].splat(lanes)
            value = round_sum(item + height, variant.dtype)
            wins = value.is_nan() & ~_is_absent(item) & ~_is_absent(height) if for_nan else value >= best
            best.set(kl.select(wins, value, best) if for_nan else kl.larger(value, best))
            winner.set(kl.select(wins, number, winner))


def _store(
    variant: _Variant, plan: _Plan, found: Array, result: Array, pixels: Value, channel: Value
) -> None:
    """Store `found`, which is [group, lanes], from `channel` on."""
    lanes = lanes_of(found.dtype.itemsize)

    def stored(value: Value) -> Value:
        return narrow(value, result.dtype) if value.is_float else value.astype(result.dtype)

    count = kl.smaller(plan.outputs - channel, lanes)
    if variant.channels_first:
        group = variant.group
        whole = found.load(0, variant.group * lanes)
        found[0] = kl.shuffle(
            whole, whole, [pixel * lanes + lane for lane in range(lanes) for pixel in range(group)]
        )
        crosses_images = (
            ~(plan.starts.load(0, group) - kl.lane_numbers(group, INT64)).equals(plan.starts[0])
        ).any()
        for lane in kl.loop(0, count):
            plane = result.at((channel + lane) * plan.result.channel)
            with kl.when(~crosses_images):
                plane[plan.starts[0]] = stored(found.load(lane * group, group))
            with kl.when(crosses_images):
                for member in kl.loop(0, pixels):
                    plane[plan.starts[member]] = stored(found[lane * group + member])
    else:
        live = kl.lane_numbers(lanes, INT32) < count.astype(INT32)
        for member in kl.loop(0, pixels):
            result.store_where(plan.starts[member] + channel, live, stored(found.load(member * lanes, lanes)))


def _search(
    task: Value,
    variant: _Variant,
    plan: _Plan,
    x: Array,
    heights: Array,
    makes_nan: Array,
    values: Array | None,
    winners: Array | None,
) -> None:
    dtype = plan.bests.dtype
    lanes = lanes_of(plan.bests.dtype.itemsize)
    start = task * plan.pixels_per_task
    for first in kl.loop(start, kl.smaller(start + plan.pixels_per_task, plan.pixels), variant.group):
        may_hold_nan = _stage(first, variant, plan, x) | (makes_nan[0] > 0)
        for channel in kl.loop(0, plan.outputs, lanes):
            kl.stop_if_interrupted()
            channel_heights = heights.at(channel * plan.candidates)
            bests = [Variable(kl.constant(-math.inf, dtype, lanes)) for _ in range(variant.group)]
            codes = [Variable(kl.constant(-1, plan.codes.dtype, lanes)) for _ in range(variant.group)]
            _compare(variant, plan, channel_heights, bests, codes, for_nan=False)
            if variant.propagate_nan:
                with kl.when(may_hold_nan, likely=False):
                    _compare(variant, plan, channel_heights, bests, codes, for_nan=True)
            signed = [0 - best if variant.minimum else best for best in bests]
            for result, found, vectors in ((values, plan.bests, signed), (winners, plan.codes, codes)):
                if result is not None:
                    for pixel, vector in enumerate(vectors):
                        found[pixel * lanes] = vector
                    _store(
                        variant, plan, found, result, kl.smaller(plan.pixels - first, variant.group), channel
                    )


@cached
def _launch(geometry: Geometry, dtype: np.dtype) -> Launch:
    geometry.check_searchable()
    window = geometry.window
    wide = compute_type(dtype)
    candidates = geometry.candidates
    group = 8 if target().vector_bytes == 64 else 4
    lanes = lanes_of(wide.itemsize)
    outputs = geometry.output_channels
    pixels = math.prod(geometry.output_shape) // outputs
    comparisons = candidates * round_up(outputs, lanes)
    per_task = round_up(ceil_div(_COMPARISONS_PER_TASK, comparisons), group)
    index_type = INT32 if pixels < 2**31 else INT64
    variant = _Variant(dtype, group, window.minimum, window.propagate_nan, window.channels_first, index_type)
    plan = _Plan(
        geometry.three_axes,
        geometry.channels,
        outputs,
        candidates,
        pixels,
        per_task,
        Strides.of(geometry, geometry.input_shape),
        Strides.of(geometry, geometry.output_shape),
        scratch(wide, candidates * group),
        scratch(INT64, group),
        scratch(wide, group * lanes),
        scratch(INT32 if wide == FLOAT32 else INT64, group * lanes),
    )
    return Launch(
        _search, variant, plan, tasks=ceil_div(pixels, per_task), cycles=pixels * comparisons * 3 / lanes
    )


def _height_table(element: np.ndarray, geometry: Geometry, dtype: np.dtype) -> np.ndarray:
    """The heights as [vectors of output channels, candidates, lanes], with taps in the window's order."""
    lanes = lanes_of(dtype.itemsize)
    outputs = geometry.output_channels
    given = np.where(element, 0, -np.inf) if element.dtype == BOOL else element
    heights = np.zeros((geometry.taps, geometry.channels, round_up(outputs, lanes)), dtype)
    taps = given.reshape(*heights.shape[:2], outputs)
    heights[..., :outputs] = taps[::-1] if geometry.window.minimum else taps
    heights[np.isnan(heights)] = np.nan
    heights.view(f"i{dtype.itemsize}")[heights == -np.inf] = _ABSENT[dtype.itemsize]
    return np.ascontiguousarray(heights.reshape(geometry.candidates, -1, lanes).swapaxes(0, 1))


def mixed_max(
    x: np.ndarray,
    element: np.ndarray,
    geometry: Geometry,
    values: np.ndarray | None,
    winners: np.ndarray | None,
) -> None:
    with np.errstate(invalid="ignore"):
        makes_nan = np.array([not (element < np.inf).all()])
    launch = _launch(geometry, x.dtype)
    launch(x, _height_table(element, geometry, compute_type(x.dtype)), makes_nan, values, winners)
