"""Tiles of some pixels by some channels, in either layout, for the soft and the mixing kernels."""

import math
from typing import NamedTuple

import triton
import triton.language as tl

from ...geometry.windows import Geometry
from .scatter_gather import covering
from .tiles import COMPILER_OPTIONS, AxisTaps, TritonCall, as_index, needs_wide_offsets, within


class PixelTile(NamedTuple):
    pixels: int
    channels: int
    channels_first: bool
    wide_offsets: bool


def tile_for(geometry: Geometry, channels: int, items: int, *, is_depthwise: bool) -> PixelTile:
    is_first = geometry.window.channels_first
    columns = (
        1 if is_first and is_depthwise else min(triton.next_power_of_2(channels), 16 if is_first else 32)
    )
    is_wide = needs_wide_offsets(geometry) or geometry.candidates * geometry.output_channels >= 2**30
    return PixelTile(items // columns, columns, is_first, is_wide)


def pixel_count(geometry: Geometry, over_inputs: bool) -> int:
    return geometry.batch * math.prod(axis.size if over_inputs else axis.out for axis in geometry.axes)


def bound(
    kernel: triton.JITFunction, geometry: Geometry, tile: PixelTile, programs: int, **more: object
) -> TritonCall:
    axes = geometry.three_axes
    arguments = {
        "batch": geometry.batch,
        "ins": tuple(axis.size for axis in axes),
        "outs": tuple(axis.out for axis in axes),
        **{
            name: AxisTaps(axis.taps, axis.stride, axis.rate, axis.before)
            for name, axis in zip("DHW", axes, strict=True)
        },
        "C": geometry.channels,
        "TILE": tile,
        **COMPILER_OPTIONS,
        **more,
    }
    return TritonCall(kernel, programs, arguments)


def programs_for(geometry: Geometry, tile: PixelTile, channels: int, over_inputs: bool) -> int:
    return triton.cdiv(pixel_count(geometry, over_inputs), tile.pixels) * triton.cdiv(channels, tile.channels)


@triton.jit
def pixels_of(block, batch, sizes, TILE: tl.constexpr):
    """A column of pixels, each as (image, z, y, x), and which of them exist."""
    index = as_index(block, TILE.wide_offsets) * TILE.pixels + tl.arange(0, TILE.pixels)[:, None]
    row = index // sizes[2]
    plane = row // sizes[1]
    image = plane // sizes[0]
    return (image, plane % sizes[0], row % sizes[1], index % sizes[2]), image < batch


@triton.jit
def program_tile(batch, sizes, CHANNELS: tl.constexpr, TILE: tl.constexpr):
    """This program's column of pixels, which of them exist, and its row of channels."""
    BLOCKS: tl.constexpr = (CHANNELS + TILE.channels - 1) // TILE.channels
    pixel, live = pixels_of(tl.program_id(0) // BLOCKS, batch, sizes, TILE)
    return pixel, live, tl.program_id(0) % BLOCKS * TILE.channels + tl.arange(0, TILE.channels)[None, :]


@triton.jit
def position_of(pixel, channel, sizes, CHANNELS: tl.constexpr, TILE: tl.constexpr):
    plane = pixel[0] * CHANNELS + channel if TILE.channels_first else pixel[0]
    offset = ((plane * sizes[0] + pixel[1]) * sizes[1] + pixel[2]) * sizes[2] + pixel[3]
    return offset if TILE.channels_first else offset * CHANNELS + channel


@triton.jit
def under_tap(pixel, tap, ins, D: tl.constexpr, H: tl.constexpr, W: tl.constexpr):
    """The input pixel under a tap of an output's window, and whether it is not padding."""
    tap = tl.cast(tap, pixel[0].dtype)
    z = pixel[1] * D.stride + tap // (H.taps * W.taps) * D.rate - D.before
    y = pixel[2] * H.stride + tap // W.taps % H.taps * H.rate - H.before
    x = pixel[3] * W.stride + tap % W.taps * W.rate - W.before
    return (pixel[0], z, y, x), within(z, ins[0]) & within(y, ins[1]) & within(x, ins[2])


@triton.jit
def over_input(pixel, step, outs, D: tl.constexpr, H: tl.constexpr, W: tl.constexpr, COUNTS: tl.constexpr):
    """The `step`-th output pixel whose window may hold an input; the tap that does; and whether one does."""
    z, tz, holds_z = covering(pixel[1], step // (COUNTS.height * COUNTS.width), D, COUNTS.depth)
    y, ty, holds_y = covering(pixel[2], step // COUNTS.width % COUNTS.height, H, COUNTS.height)
    x, tx, holds_x = covering(pixel[3], step % COUNTS.width, W, COUNTS.width)
    holds = holds_z & holds_y & holds_x & within(z, outs[0]) & within(y, outs[1]) & within(x, outs[2])
    return (pixel[0], z, y, x), (tz * H.taps + ty) * W.taps + tx + tl.zeros_like(x), holds
