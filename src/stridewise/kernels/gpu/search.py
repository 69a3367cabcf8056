"""The general search: every lane compares its window's taps, last to first, so that the first wins ties."""

from typing import NamedTuple

import triton
import triton.language as tl

from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .tiles import (
    TritonCall,
    as_index,
    groups_rows,
    larger,
    locate,
    repeated,
    round_to,
    tiled,
    unrolls,
    widen,
    within,
)

_MAX_CHECKED_HEIGHTS = 2048


class Mode(NamedTuple):
    sets: int  # the element's channels, or 0 if there is no element
    minimum: bool
    propagate_nan: bool
    with_winners: bool


@triton.jit
def _compare(
    bests,
    codes,
    pixel,
    inside,
    heights,
    tz,
    dy,
    tx,
    dtype: tl.constexpr,
    D: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    GROUP: tl.constexpr,
    MODE: tl.constexpr,
    FINITE_HEIGHTS: tl.constexpr,
):
    """Offer one loaded pixel to each row of the group whose window holds it."""
    SETS: tl.constexpr = MODE.sets
    PROPAGATE: tl.constexpr = MODE.propagate_nan
    WINNERS: tl.constexpr = MODE.with_winners
    new_bests = ()
    new_codes = ()
    for row in tl.static_range(GROUP):
        ty = dy - row * H.stride
        is_candidate = inside & within(ty, H.taps)
        value = pixel
        best = bests[row]
        code = codes[row]
        tap = (tz * H.taps + tl.minimum(tl.maximum(ty, 0), H.taps - 1)) * W.taps + tx
        if SETS > 0:
            element_row = D.taps * H.taps * W.taps - 1 - tap if MODE.minimum else tap
            height = tl.load(heights + as_index(element_row, D.taps * H.taps * W.taps * SETS >= 2**31) * SETS)
            height = tl.broadcast_to(height, pixel.shape)
            if height.dtype.is_int():
                is_candidate = is_candidate & (height != 0)
            else:
                is_candidate = is_candidate & (widen(height) != float("-inf"))
                value = pixel + widen(height)
                if WINNERS:  # rounding keeps order, so values alone can round once, at the end
                    value = widen(round_to(value, dtype))
        if WINNERS:
            wins = value >= best
            if PROPAGATE:
                wins = wins | (value != value)
            best = tl.where(is_candidate & wins, value, best)
            code = tl.where(is_candidate & wins, tap, code)
        else:
            improved = larger(value, best) if PROPAGATE else tl.where(value > best, value, best)
            best = tl.where(within(ty, H.taps) if FINITE_HEIGHTS else is_candidate, improved, best)
        new_bests = new_bests + (best,)
        new_codes = new_codes + (code,)
    return new_bests, new_codes


@triton.jit
def _search_tile(
    x,
    element,
    values,
    winners,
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
    MODE: tl.constexpr,
    UNROLL: tl.constexpr,
    FINITE_HEIGHTS: tl.constexpr,
):
    """With FINITE_HEIGHTS, padding, which is loaded as -inf, needs no mask to lose."""
    GROUP: tl.constexpr = TILE.group
    SOURCE_ROWS: tl.constexpr = (GROUP - 1) * H.stride + H.taps  # a group has a rate of 1
    SOURCE_COLUMNS: tl.constexpr = W.taps
    MINIMUM: tl.constexpr = MODE.minimum
    dtype: tl.constexpr = x.dtype.element_ty
    in_w = as_index(in_w, TILE.wide_offsets)
    out_w = as_index(out_w, TILE.wide_offsets)
    volume, z, y, column, ox, channel, live = locate(rows, out_d, out_h, out_w, C, TILE)
    first_column = column if W.stride == 1 else ox * (W.stride * C) + channel
    heights = element
    if MODE.sets > 1:
        heights = element + (channel if C > 1 else volume % MODE.sets)

    bests = repeated(
        tl.full(live.shape, float("-inf"), tl.float64 if dtype == tl.float64 else tl.float32), GROUP
    )
    codes = repeated(tl.full(live.shape, -1, tl.int32), GROUP)
    # The second term is 0. Hiding the bound keeps this loop rolled: unrolled, it spills registers.
    for back_z in range(D.taps if D.taps == 1 else D.taps + tl.minimum(in_d - 1, 0)):
        tz = D.taps - 1 - back_z
        iz = z * D.stride - D.before + (tl.zeros_like(z) + tz) * D.rate
        # Unrolled while tracing, the loads of heights merge before the slow layout passes see them.
        for back_y in (tl.static_range if UNROLL.rows else tl.range)(SOURCE_ROWS):
            dy = SOURCE_ROWS - 1 - back_y
            iy = y * H.stride - H.before + (tl.zeros_like(y) + dy) * H.rate
            row_inside = live & within(iz, in_d) & within(iy, in_h)
            row = x + ((volume * in_d + iz) * in_h + iy) * (in_w * C) + first_column
            for back_x in (tl.static_range if UNROLL.columns else tl.range)(SOURCE_COLUMNS):
                tx = W.taps - 1 - back_x
                shift = (tl.cast(tx, column.dtype) * W.rate - W.before) * C
                inside = row_inside & within(first_column + shift, in_w * C)
                pixel = widen(tl.load(row + shift, inside, float("inf") if MINIMUM else float("-inf")))
                bests, codes = _compare(
                    bests,
                    codes,
                    -pixel if MINIMUM else pixel,
                    inside,
                    heights,
                    tz,
                    dy,
                    tx,
                    dtype,
                    D,
                    H,
                    W,
                    GROUP,
                    MODE,
                    FINITE_HEIGHTS,
                )
    for i in tl.static_range(GROUP):
        offset = ((volume * out_d + z) * out_h + y + i) * (out_w * C) + column
        tl.store(
            values + offset, round_to(0.0 - bests[i] if MINIMUM else bests[i], dtype), live & (y + i < out_h)
        )
        if winners is not None:
            tl.store(winners + offset, codes[i].to(winners.dtype.element_ty), live & (y + i < out_h))


@triton.jit
def _search(
    x,
    element,
    values,
    winners,
    done,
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
    MODE: tl.constexpr,
    UNROLL: tl.constexpr,
    CHECKED: tl.constexpr,
):
    """D, H and W are `AxisTaps`. If CHECKED > 0, it first tests whether all the heights are finite."""
    if done is not None:  # noqa: SIM102 (the first test is made when compiling)
        if tl.load(done):
            return
    if CHECKED > 0 and element.dtype.element_ty.is_floating():
        index = tl.arange(0, CHECKED)
        heights = widen(tl.load(element + index, index < D.taps * H.taps * W.taps * MODE.sets, 0.0))
        has_finite_heights = tl.min((tl.abs(heights) < float("inf")).to(tl.int32)) > 0
    else:
        has_finite_heights: tl.constexpr = MODE.sets == 0
    if has_finite_heights:
        _search_tile(
            x,
            element,
            values,
            winners,
            rows,
            in_d,
            in_h,
            in_w,
            out_d,
            out_h,
            out_w,
            D,
            H,
            W,
            C,
            TILE,
            MODE,
            UNROLL,
            True,
        )
    else:
        _search_tile(
            x,
            element,
            values,
            winners,
            rows,
            in_d,
            in_h,
            in_w,
            out_d,
            out_h,
            out_w,
            D,
            H,
            W,
            C,
            TILE,
            MODE,
            UNROLL,
            False,
        )


@cached
def search_launch(geometry: Geometry, sets: int, itemsize: int, with_winners: bool) -> TritonCall:
    _, (_, height, width), channels = geometry.volumes
    has_runs = channels % 4 == 0
    group = 4 if groups_rows(height, height.out) and (height.stride == 1 or not has_runs) else 1
    per_thread = 2 if itemsize == 8 or (group > 1 and not has_runs) else 4
    if group > 1 and width.stride > 1 and not has_runs:
        per_thread = 1  # neighbouring threads must read neighbouring windows
    window = geometry.window
    heights = geometry.taps * sets
    return tiled(
        _search,
        geometry,
        over_inputs=False,
        group=group,
        per_thread=per_thread,
        MODE=Mode(sets, window.minimum, window.propagate_nan, with_winners),
        UNROLL=unrolls(geometry),
        CHECKED=triton.next_power_of_2(heights)
        if 0 < heights <= _MAX_CHECKED_HEIGHTS and not with_winners
        else 0,
    )
