"""Scatter and gather on the GPU. Each lane collects the terms of its result, so no atomics are needed."""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from ...geometry.axes import Axis
from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .tiles import (
    COMPILER_OPTIONS,
    TritonCall,
    as_index,
    groups_rows,
    locate,
    needs_wide_offsets,
    repeated,
    round_to,
    tiled,
    unrolls,
    widen,
    within,
)

_STEPS = 128  # terms in a float32 sum, few enough for its error to stay under 1e-5
_MAX_PARTIAL_SUMS = 2**27  # beyond it the sums grow longer instead
_TAPS_PER_PROGRAM = 50


class Covering(NamedTuple):
    """On each axis, how many windows can hold one input."""

    depth: int
    height: int
    width: int

    @classmethod
    def of(cls, axes: tuple[Axis, ...]) -> "Covering":
        return cls(*[triton.cdiv(axis.taps, axis.stride) if axis.rate == 1 else axis.taps for axis in axes])


class _SumTile(NamedTuple):
    rows: int
    columns: int
    taps: int
    wide_offsets: bool


@triton.jit
def covering(position, step, AXIS: tl.constexpr, COUNT: tl.constexpr):
    """The `step`-th output, in rising order, whose window may hold `position`; its tap; and if it does."""
    padded = position + AXIS.before
    if AXIS.rate == 1 and AXIS.stride > 1:
        output = padded // AXIS.stride - (COUNT - 1 - step)
        tap = padded - output * AXIS.stride
        holds = within(tap, AXIS.taps)
    else:
        tap = COUNT - 1 - step
        start = padded - tl.cast(tap, position.dtype) * AXIS.rate
        output = start // AXIS.stride
        holds = start % AXIS.stride == 0
    return output, tap, holds


@triton.jit
def _collect(sums, term, code, tap, H: tl.constexpr, W: tl.constexpr, GROUP: tl.constexpr, ty):
    new_sums = ()
    for row in tl.static_range(GROUP):
        has_won = (code == tap + row * W.taps) & within(ty + row, H.taps)
        new_sums = new_sums + (tl.where(has_won, sums[row] + term, sums[row]),)
    return new_sums


@triton.jit
def _scatter_input(
    grad,
    winners,
    result,
    rows,
    in_d,
    in_h,
    in_w,
    out_d,
    out_h,
    out_w,
    D: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    C: tl.constexpr,
    TILE: tl.constexpr,
    COUNTS: tl.constexpr,
    UNROLL: tl.constexpr,
):
    """Each input adds up the windows that it won, in the order in which the CPU does."""
    GROUP: tl.constexpr = TILE.group  # a group has a rate of 1, and is a whole number of strides
    SOURCE_ROWS: tl.constexpr = (
        COUNTS.height + (H.before % H.stride + GROUP - 1) // H.stride if GROUP > 1 else COUNTS.height
    )
    SOURCE_COLUMNS: tl.constexpr = COUNTS.width
    dtype: tl.constexpr = grad.dtype.element_ty
    in_w = as_index(in_w, TILE.wide_offsets)
    out_w = as_index(out_w, TILE.wide_offsets)
    volume, z, y, column, ix, channel, live = locate(rows, in_d, in_h, in_w, C, TILE)
    sums = repeated(tl.zeros(live.shape, tl.float64 if dtype == tl.float64 else tl.float32), GROUP)
    for step_z in range(COUNTS.depth):
        oz, tz, holds_z = covering(z, step_z, D, COUNTS.depth)
        for step_y in (tl.static_range if UNROLL.rows else tl.range)(SOURCE_ROWS):
            if GROUP > 1:  # every group meets its windows at the same taps
                back = COUNTS.height - 1 - step_y
                oy = y // H.stride + H.before // H.stride - back
                ty = H.before % H.stride + back * H.stride
                holds_y = live
            else:
                oy, ty, holds_y = covering(y, step_y, H, COUNTS.height)
            row_inside = live & holds_z & within(oz, out_d) & holds_y & within(oy, out_h)
            row = ((volume * out_d + oz) * out_h + oy) * (out_w * C)
            for step_x in (tl.static_range if UNROLL.columns else tl.range)(SOURCE_COLUMNS):
                if W.stride == 1:  # no division, so that the compiler sees that lanes are neighbours
                    tx = W.taps - 1 - step_x
                    source = column + (W.before - tl.cast(tx, column.dtype) * W.rate) * C
                    inside = row_inside & within(source, out_w * C)
                else:
                    ox, tx, holds_x = covering(ix, step_x, W, COUNTS.width)
                    source = ox * C + channel
                    inside = row_inside & holds_x & within(ox, out_w)
                code = tl.load(winners + row + source, inside, 0).to(tl.int32)
                term = widen(tl.load(grad + row + source, inside, 0.0))
                sums = _collect(sums, term, code, (tz * H.taps + ty) * W.taps + tx, H, W, GROUP, ty)
    for i in tl.static_range(GROUP):
        offset = ((volume * in_d + z) * in_h + y + i) * (in_w * C) + column
        tl.store(result + offset, round_to(sums[i], dtype), live & (y + i < in_h))


@triton.jit
def _gather(
    source,
    winners,
    result,
    rows,
    in_d,
    in_h,
    in_w,
    out_d,
    out_h,
    out_w,
    D: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    C: tl.constexpr,
    TILE: tl.constexpr,
    SETS: tl.constexpr,
    MINIMUM: tl.constexpr,
):
    """Read each winner's entry: from the input if SETS is 0, or else from an element of SETS channels."""
    TAPS: tl.constexpr = D.taps * H.taps * W.taps
    in_w = as_index(in_w, TILE.wide_offsets)
    out_w = as_index(out_w, TILE.wide_offsets)
    volume, z, y, column, ox, channel, live = locate(rows, out_d, out_h, out_w, C, TILE)
    offset = ((volume * out_d + z) * out_h + y) * (out_w * C) + column
    code = tl.load(winners + offset, live, 0).to(column.dtype)
    found = live & within(code, TAPS)
    if SETS > 0:
        channel = (channel if C > 1 else volume) % SETS
        value = widen(tl.load(source + (TAPS - 1 - code if MINIMUM else code) * SETS + channel, found, 0.0))
        value = round_to(0.0 - value if MINIMUM else value, source.dtype.element_ty)
    else:
        iz = z * D.stride - D.before + code // (H.taps * W.taps) * D.rate
        iy = y * H.stride - H.before + code // W.taps % H.taps * H.rate
        ix = ox * W.stride - W.before + code % W.taps * W.rate
        found = found & within(iz, in_d) & within(iy, in_h) & within(ix, in_w)
        value = tl.load(source + (((volume * in_d + iz) * in_h + iy) * in_w + ix) * C + channel, found, 0.0)
    tl.store(result + offset, value, live)


@triton.jit
def _add_by_tap(sums, term, code, TAPS: tl.constexpr):
    new_sums = ()
    for tap in tl.static_range(TAPS):
        new_sums = new_sums + (tl.where(code == tap, sums[tap] + term, sums[tap]),)
    return new_sums


@triton.jit
def _sum_parts(
    grad,
    winners,
    parts,
    total,
    line,
    taps,
    steps,
    GROUPS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    MINIMUM: tl.constexpr,
):
    """Outputs are [batch, GROUPS, line, COLUMNS]."""
    index = as_index(tl.program_id(0), TILE.wide_offsets)
    column_tiles = tl.cdiv(COLUMNS, TILE.columns)
    tap_tiles = tl.cdiv(taps, TILE.taps)
    first_tap = index % tap_tiles * TILE.taps
    index = index // tap_tiles
    column = index % column_tiles * TILE.columns + tl.arange(0, TILE.columns)
    index = index // column_tiles
    group = index % GROUPS
    part = index // GROUPS
    ROWS: tl.constexpr = TILE.rows
    TAPS: tl.constexpr = TILE.taps
    sums = repeated(tl.zeros((ROWS, column.shape[0]), parts.dtype.element_ty), TAPS)
    for step in tl.range(steps, loop_unroll_factor=4):
        row = (part * steps + step) * TILE.rows + tl.arange(0, TILE.rows)[:, None]
        live = (row < total) & (column[None, :] < COLUMNS)
        if GROUPS > 1:
            row = (row // line * GROUPS + group) * line + row % line
        offset = row * COLUMNS + column[None, :]
        code = tl.load(winners + offset, live, 0).to(tl.int32) - first_tap.to(tl.int32)
        sums = _add_by_tap(sums, widen(tl.load(grad + offset, live, 0.0)), code, TAPS)
    for i in tl.static_range(TAPS):
        tap = first_tap + i
        value = tl.sum(sums[i], 0)
        offset = ((part * taps + (taps - 1 - tap if MINIMUM else tap)) * GROUPS + group) * COLUMNS + column
        tl.store(
            parts + offset,
            0.0 - value if MINIMUM else value,
            (column < COLUMNS) & (tap + tl.zeros_like(column) < taps),
        )


@cached
def scatter_input_launch(geometry: Geometry, itemsize: int) -> TritonCall:
    _, axes, channels = geometry.volumes
    _, height, _ = axes
    if not groups_rows(height, height.size):
        group = 1
        per_thread = 16 if channels % 16 == 0 else 8
    elif height.stride == 1:
        group, per_thread = (2, 4) if channels % 4 == 0 else (4, 1)
    else:
        group = 4 // height.stride * height.stride
        per_thread = 4 if channels % 4 == 0 else 2
    per_thread = min(per_thread, 2) if itemsize == 8 else per_thread
    return tiled(
        _scatter_input,
        geometry,
        over_inputs=True,
        group=group,
        per_thread=per_thread,
        COUNTS=Covering.of(axes),
        UNROLL=unrolls(geometry),
        maxnreg=None,  # this kernel does not spill, and a generous limit would double its registers
    )


@cached
def gather_launch(geometry: Geometry, sets: int) -> TritonCall:
    return tiled(
        _gather,
        geometry,
        over_inputs=False,
        group=1,
        per_thread=4,
        SETS=sets,
        MINIMUM=geometry.window.minimum,
    )


@cached
def sum_parts_launch(geometry: Geometry, channels: int) -> tuple[TritonCall, int]:
    groups = channels if geometry.window.channels_first else 1
    columns = channels // groups
    total = math.prod(geometry.output_shape) // channels
    tile_columns = min(triton.next_power_of_2(columns), 32)
    tile_rows = 32 // tile_columns
    most_parts = max(_MAX_PARTIAL_SUMS // (geometry.taps * channels), 1)
    steps = min(max(_STEPS, triton.cdiv(total, tile_rows * most_parts)), triton.cdiv(total, tile_rows))
    parts = triton.cdiv(total, tile_rows * steps)
    tap_tiles = triton.cdiv(geometry.taps, _TAPS_PER_PROGRAM)
    wide = needs_wide_offsets(geometry) or parts * geometry.taps * channels >= 2**30
    arguments = {
        "total": total,
        "line": total // geometry.batch,
        "taps": geometry.taps,
        "steps": steps,
        "GROUPS": groups,
        "COLUMNS": columns,
        "TILE": _SumTile(tile_rows, tile_columns, triton.cdiv(geometry.taps, tap_tiles), wide),
        "MINIMUM": geometry.window.minimum,
        "num_warps": 1,
        **COMPILER_OPTIONS,
    }
    return TritonCall(
        _sum_parts, parts * groups * triton.cdiv(columns, tile_columns) * tap_tiles, arguments
    ), parts


def scatter_by_taps(
    grad: torch.Tensor, winners: torch.Tensor, geometry: Geometry, result: torch.Tensor
) -> None:
    scatter_input_launch(geometry, grad.itemsize)(grad, winners, result)


def scatter_element(
    grad: torch.Tensor, winners: torch.Tensor, geometry: Geometry, channels: int
) -> torch.Tensor:
    """[taps, channels], in two fixed stages: short sums in registers, then their total in float64."""
    if geometry.window.mixing:
        sums = scatter_element(grad, winners, geometry.by_candidates(), geometry.output_channels)
        sums = sums.reshape(geometry.taps, channels)
        return 0 - sums.flip(0) if geometry.window.minimum else sums
    launch, count = sum_parts_launch(geometry, channels)
    parts = grad.new_empty(
        (count, geometry.taps, channels), dtype=torch.promote_types(grad.dtype, torch.float32)
    )
    launch(grad, winners, parts)
    return parts.sum(0, dtype=torch.float64).to(grad.dtype)


def gather_input(
    source: torch.Tensor, winners: torch.Tensor, geometry: Geometry, result: torch.Tensor
) -> None:
    gather_launch(geometry, 0)(source, winners, result)


def gather_element(
    source: torch.Tensor, winners: torch.Tensor, geometry: Geometry, result: torch.Tensor
) -> None:
    gather_launch(geometry, source.numel() // geometry.taps)(source, winners, result)
