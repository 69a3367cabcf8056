"""What the kernels share: how a program finds its tile, and how numbers are widened and rounded.

A tile is some rows by some columns of `width * channels`. Each tile row stands for a *group* of
successive image rows, kept in a tuple of registers, so that one load serves them all.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ...errors import InvalidArgumentError
from ...geometry.axes import Axis
from ...geometry.windows import Geometry

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
# Without a stated limit, the assembler spills a few bytes to reach a round number of registers.
# There are no products to fuse, but Triton warns unless it is told whether to.
COMPILER_OPTIONS = {"maxnreg": 255, "enable_fp_fusion": False}
_WARPS = 4


class AxisTaps(NamedTuple):
    """The constants of one axis that a kernel is compiled for."""

    taps: int
    stride: int
    rate: int
    before: int


class Tile(NamedTuple):
    rows: int
    columns: int
    group: int  # the image rows that one tile row stands for
    wide_offsets: bool  # offsets need 64 bits
    is_short: bool  # it is no taller than a plane


class Unrolling(NamedTuple):
    """Which loops over a window's taps are unrolled."""

    rows: bool
    columns: bool


class TritonCall(NamedTuple):
    """A kernel with all but its tensors bound."""

    kernel: triton.JITFunction
    programs: int
    arguments: dict[str, object]

    def __call__(self, *tensors: torch.Tensor | None) -> None:
        self.kernel[(self.programs,)](*tensors, **self.arguments)


def needs_wide_offsets(geometry: Geometry) -> bool:
    _, _, channels = geometry.volumes
    sizes = [math.prod(geometry.input_shape), math.prod(geometry.output_shape)]
    reach = max(a.span + abs(a.before) + a.stride * (a.out + 8) for a in geometry.axes) * channels
    if reach >= 2**62:
        raise InvalidArgumentError(
            f"a window of size {geometry.window.size}, strides {geometry.window.strides} and rates "
            f"{geometry.window.rates} reaches {reach} items over {channels} channels; on a GPU it must "
            "stay under 2**62"
        )
    return max(*sizes, reach, geometry.taps * geometry.channels) >= 2**30


def tiled(
    kernel: triton.JITFunction,
    geometry: Geometry,
    *,
    over_inputs: bool,
    group: int,
    per_thread: int,
    **more: object,
) -> TritonCall:
    """Bind a kernel that has a lane for each output, or for each input."""
    volumes, axes, channels = geometry.volumes
    depth, height, width = (axis.size if over_inputs else axis.out for axis in axes)
    lanes = 32 * _WARPS * per_thread
    row = width * channels
    # The widest tile that wastes little of its last column block.
    widths = [2**power for power in range(lanes.bit_length())]
    columns = max(
        w for w in widths if w == 1 or triton.cdiv(row, w) * w <= 1.15 * row or w <= min(32, 2 * row - 1)
    )
    columns = min(columns, max(lanes // 4, 32)) if height > group else columns
    rows = volumes * depth * triton.cdiv(height, group)

    arguments = {
        "rows": rows,
        **{f"in_{name}": axis.size for name, axis in zip("dhw", axes, strict=True)},
        **{f"out_{name}": axis.out for name, axis in zip("dhw", axes, strict=True)},
        **{
            name: AxisTaps(axis.taps, axis.stride, axis.rate, axis.before)
            for name, axis in zip("DHW", axes, strict=True)
        },
        "C": channels,
        "TILE": Tile(
            lanes // columns,
            columns,
            group,
            needs_wide_offsets(geometry),
            lanes // columns <= triton.cdiv(height, group) + 1,
        ),
        "num_warps": _WARPS,
        **COMPILER_OPTIONS,
        **more,
    }
    return TritonCall(kernel, triton.cdiv(rows, lanes // columns) * triton.cdiv(row, columns), arguments)


def groups_rows(height: Axis, rows: int) -> bool:
    """Whether a lane should take several of the `rows`, to share loads and index arithmetic among them."""
    is_dense = height.stride == 1 or height.stride <= height.taps <= 4
    return height.rate == 1 and height.taps > 1 and is_dense and rows >= 4


def unrolls(geometry: Geometry) -> Unrolling:
    """Only short loops are unrolled: compile time grows with the square of the code's length."""
    _, (_, height, width), _ = geometry.volumes
    return Unrolling(height.taps <= 9, height.taps * width.taps <= 9)


@triton.jit
def as_index(value, WIDE: tl.constexpr):
    """A size arrives in 32 bits if it fits them. What is computed from it may not fit."""
    if WIDE:
        value = tl.cast(value, tl.int64)
    return value


@triton.jit
def locate(rows, depth, height, width, C: tl.constexpr, TILE: tl.constexpr):
    """Each lane's volume, plane, first row and column; the column's pixel and channel; and if it is live."""
    index = as_index(tl.program_id(0), TILE.wide_offsets)
    height = as_index(height, TILE.wide_offsets)
    row_length = width * C
    column_tiles = tl.cdiv(row_length, TILE.columns)
    # One axis, not two: given a strided load and a choice, Triton lays a warp across the rows.
    lane = tl.arange(0, TILE.rows * TILE.columns)
    first_row = index // column_tiles * TILE.rows
    step = lane // TILE.columns
    column = index % column_tiles * TILE.columns + lane % TILE.columns
    # Dividing `column` by C would hide from the compiler that runs of channels can be loaded at once.
    RUN: tl.constexpr = C & -C if TILE.columns > C & -C else TILE.columns
    run = index % column_tiles * (TILE.columns // RUN) + lane // RUN % (TILE.columns // RUN)
    pixel = run // (C // RUN)
    channel = run % (C // RUN) * RUN + lane % RUN
    groups = tl.cdiv(height, TILE.group)
    if TILE.is_short:  # the tile enters at most one new plane, so no lane has to divide
        group = first_row % groups + step
        plane = first_row // groups
        z = plane % depth + (group >= groups).to(index.dtype)
        volume = plane // depth + (z >= depth).to(index.dtype)
        z = tl.where(z >= depth, 0, z)
        group = tl.where(group >= groups, group - groups, group)
    else:
        group = (first_row + step) % groups
        plane = (first_row + step) // groups
        z = plane % depth
        volume = plane // depth
    live = (first_row + step < rows) & (column < row_length)
    return volume, z, group * TILE.group, column, pixel, channel, live


@triton.jit
def within(position, size):
    return (position >= 0) & (position < size)


@triton.jit
def widen(value):
    if value.dtype != tl.float64:
        value = value.to(tl.float32)
    return value


@triton.jit
def round_to(value, dtype: tl.constexpr):
    if INTERPRETED and dtype == tl.bfloat16:  # the interpreter would truncate
        bits = value.to(tl.uint32, bitcast=True)
        bits = tl.where(value != value, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
        result = bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    else:
        result = value.to(dtype)
    return result


@triton.jit
def larger(a, b):
    """NaN wins."""
    if INTERPRETED:
        result = tl.where((a > b) | (a != a), a, b)
    else:
        result = tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)
    return result


@triton.jit
def repeated(value, COUNT: tl.constexpr):
    values = ()
    for _ in tl.static_range(COUNT):
        values = values + (value,)
    return values
