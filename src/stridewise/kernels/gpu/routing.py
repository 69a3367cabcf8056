"""Scatter and gather on the GPU. Nothing is pushed: each lane collects what belongs to it."""

import math
from functools import lru_cache

import torch
import triton
import triton.language as tl

from ...geometry.windows import Geometry
from .tiles import (
    COMPILER_OPTIONS,
    Launch,
    as_index,
    groups_rows,
    locate,
    narrow,
    needs_wide_offsets,
    repeated,
    tiled,
    unrolls,
    widen,
    within,
)

_STEPS = 128  # terms in a float32 sum, few enough for its error to stay under 1e-5
_TAPS_PER_PROGRAM = 50


@triton.jit
def _covering(position, step, AXIS: tl.constexpr, COUNT: tl.constexpr):
    """The `step`-th output, in rising order, whose window may hold `position`; its tap; and if it does."""
    padded = position + AXIS[3]
    if AXIS[2] == 1 and AXIS[1] > 1:
        output = padded // AXIS[1] - (COUNT - 1 - step)
        tap = padded - output * AXIS[1]
        holds = within(tap, AXIS[0])
    else:
        tap = COUNT - 1 - step
        start = padded - tl.cast(tap, position.dtype) * AXIS[2]
        output = start // AXIS[1]
        holds = start % AXIS[1] == 0
    return output, tap, holds


@triton.jit
def _collect(sums, term, code, tap, H: tl.constexpr, W: tl.constexpr, GROUP: tl.constexpr, ty):
    new_sums = ()
    for row in tl.static_range(GROUP):
        paid = (code == tap + row * W[0]) & within(ty + row, H[0])
        new_sums = new_sums + (tl.where(paid, sums[row] + term, sums[row]),)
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
    GROUP: tl.constexpr = TILE[2]  # a group has a rate of 1, and is a whole number of strides
    SOURCE_ROWS: tl.constexpr = COUNTS[1] + (H[3] % H[1] + GROUP - 1) // H[1] if GROUP > 1 else COUNTS[1]
    SOURCE_COLUMNS: tl.constexpr = COUNTS[2]
    dtype: tl.constexpr = grad.dtype.element_ty
    in_w, out_w = as_index(in_w, TILE[3]), as_index(out_w, TILE[3])
    volume, z, y, column, ix, channel, live = locate(rows, in_d, in_h, in_w, C, TILE)
    sums = repeated(tl.zeros(live.shape, tl.float64 if dtype == tl.float64 else tl.float32), GROUP)
    for step_z in range(COUNTS[0]):
        oz, tz, holds_z = _covering(z, step_z, D, COUNTS[0])
        for step_y in (tl.static_range if UNROLL[0] else tl.range)(SOURCE_ROWS):
            if GROUP > 1:  # every group meets its windows at the same taps
                back = COUNTS[1] - 1 - step_y
                oy, ty, holds_y = y // H[1] + H[3] // H[1] - back, H[3] % H[1] + back * H[1], live
            else:
                oy, ty, holds_y = _covering(y, step_y, H, COUNTS[1])
            row_inside = live & holds_z & within(oz, out_d) & holds_y & within(oy, out_h)
            row = ((volume * out_d + oz) * out_h + oy) * (out_w * C)
            for step_x in (tl.static_range if UNROLL[1] else tl.range)(SOURCE_COLUMNS):
                if W[1] == 1:  # kept plain, for the compiler to see that lanes are neighbours
                    tx = W[0] - 1 - step_x
                    source = column + (W[3] - tl.cast(tx, column.dtype) * W[2]) * C
                    inside = row_inside & within(source, out_w * C)
                else:
                    ox, tx, holds_x = _covering(ix, step_x, W, COUNTS[2])
                    source = ox * C + channel
                    inside = row_inside & holds_x & within(ox, out_w)
                code = tl.load(winners + row + source, inside, 0).to(tl.int32)
                term = widen(tl.load(grad + row + source, inside, 0.0))
                sums = _collect(sums, term, code, (tz * H[0] + ty) * W[0] + tx, H, W, GROUP, ty)
    for i in tl.static_range(GROUP):
        place = ((volume * in_d + z) * in_h + y + i) * (in_w * C) + column
        tl.store(result + place, narrow(sums[i], dtype), live & (y + i < in_h))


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
    """From the input if SETS is 0, or else from an element with that many channels."""
    TAPS: tl.constexpr = D[0] * H[0] * W[0]
    in_w, out_w = as_index(in_w, TILE[3]), as_index(out_w, TILE[3])
    volume, z, y, column, ox, channel, live = locate(rows, out_d, out_h, out_w, C, TILE)
    place = ((volume * out_d + z) * out_h + y) * (out_w * C) + column
    code = tl.load(winners + place, live, 0).to(column.dtype)
    found = live & within(code, TAPS)
    if SETS > 0:
        channel = (channel if C > 1 else volume) % SETS
        value = widen(tl.load(source + (TAPS - 1 - code if MINIMUM else code) * SETS + channel, found, 0.0))
        value = narrow(0.0 - value if MINIMUM else value, source.dtype.element_ty)
    else:
        iz = z * D[1] - D[3] + code // (H[0] * W[0]) * D[2]
        iy = y * H[1] - H[3] + code // W[0] % H[0] * H[2]
        ix = ox * W[1] - W[3] + code % W[0] * W[2]
        found = found & within(iz, in_d) & within(iy, in_h) & within(ix, in_w)
        value = tl.load(source + (((volume * in_d + iz) * in_h + iy) * in_w + ix) * C + channel, found, 0.0)
    tl.store(result + place, value, live)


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
    """Outputs are [batch, GROUPS, line, COLUMNS]. TILE is (rows, columns, taps, 64-bit offsets)."""
    index = as_index(tl.program_id(0), TILE[3])
    column_tiles, tap_tiles = tl.cdiv(COLUMNS, TILE[1]), tl.cdiv(taps, TILE[2])
    first_tap, index = index % tap_tiles * TILE[2], index // tap_tiles
    column, index = index % column_tiles * TILE[1] + tl.arange(0, TILE[1]), index // column_tiles
    group, part = index % GROUPS, index // GROUPS
    ROWS: tl.constexpr = TILE[0]
    TAPS: tl.constexpr = TILE[2]
    sums = repeated(tl.zeros((ROWS, column.shape[0]), parts.dtype.element_ty), TAPS)
    for step in tl.range(steps, loop_unroll_factor=4):
        row = (part * steps + step) * TILE[0] + tl.arange(0, TILE[0])[:, None]
        live = (row < total) & (column[None, :] < COLUMNS)
        if GROUPS > 1:
            row = (row // line * GROUPS + group) * line + row % line
        place = row * COLUMNS + column[None, :]
        code = tl.load(winners + place, live, 0).to(tl.int32) - first_tap.to(tl.int32)
        sums = _add_by_tap(sums, widen(tl.load(grad + place, live, 0.0)), code, TAPS)
    for i in tl.static_range(TAPS):
        tap, value = first_tap + i, tl.sum(sums[i], 0)
        place = ((part * taps + (taps - 1 - tap if MINIMUM else tap)) * GROUPS + group) * COLUMNS + column
        tl.store(
            parts + place,
            0.0 - value if MINIMUM else value,
            (column < COLUMNS) & (tap + tl.zeros_like(column) < taps),
        )


@lru_cache(maxsize=256)
def scatter_input_launch(geometry: Geometry, itemsize: int) -> Launch:
    _, axes, channels = geometry.as_volumes()
    height = axes[1]
    if not groups_rows(height, height.size):
        group, per_thread = 1, 16 if channels % 16 == 0 else 8
    elif height.stride == 1:
        group, per_thread = (2, 4) if channels % 4 == 0 else (4, 1)
    else:
        group, per_thread = 4 // height.stride * height.stride, 4 if channels % 4 == 0 else 2
    per_thread = min(per_thread, 2) if itemsize == 8 else per_thread
    counts = tuple(triton.cdiv(axis.taps, axis.stride) if axis.rate == 1 else axis.taps for axis in axes)
    return tiled(
        _scatter_input,
        geometry,
        over_inputs=True,
        group=group,
        per_thread=per_thread,
        COUNTS=counts,
        UNROLL=unrolls(geometry),
        maxnreg=None,  # it does not spill, and would take twice the registers if they were offered
    )


@lru_cache(maxsize=256)
def gather_launch(geometry: Geometry, sets: int) -> Launch:
    return tiled(
        _gather,
        geometry,
        over_inputs=False,
        group=1,
        per_thread=4,
        SETS=sets,
        MINIMUM=geometry.window.minimum,
    )


@lru_cache(maxsize=256)
def sum_parts_launch(geometry: Geometry, channels: int) -> tuple[Launch, int]:
    groups = channels if geometry.window.channels_first else 1
    columns = channels // groups
    total = math.prod(geometry.output_shape) // channels
    tile_columns = min(triton.next_power_of_2(columns), 32)
    tile_rows = 32 // tile_columns
    steps = min(_STEPS, triton.cdiv(total, tile_rows))
    parts, tap_tiles = triton.cdiv(total, tile_rows * steps), triton.cdiv(geometry.taps, _TAPS_PER_PROGRAM)
    wide = needs_wide_offsets(geometry) or parts * geometry.taps * channels >= 2**30
    arguments = {
        "total": total,
        "line": total // geometry.batch,
        "taps": geometry.taps,
        "steps": steps,
        "GROUPS": groups,
        "COLUMNS": columns,
        "TILE": (tile_rows, tile_columns, triton.cdiv(geometry.taps, tap_tiles), wide),
        "MINIMUM": geometry.window.minimum,
        "num_warps": 1,
        **COMPILER_OPTIONS,
    }
    return Launch(
        _sum_parts, parts * groups * triton.cdiv(columns, tile_columns) * tap_tiles, arguments
    ), parts


def scatter_input(
    grad: torch.Tensor, winners: torch.Tensor, geometry: Geometry, result: torch.Tensor
) -> None:
    scatter_input_launch(geometry, grad.itemsize)(grad, winners, result)


def scatter_element(
    grad: torch.Tensor, winners: torch.Tensor, geometry: Geometry, channels: int
) -> torch.Tensor:
    """[taps, channels], in two fixed stages: short sums in registers, then their total in float64."""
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
