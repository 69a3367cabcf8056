"""The max-plus convolution. The search's tiles span the output's channels, and the scatter's the input's."""

import torch
import triton
import triton.language as tl

from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .pixels import bound, over_input, position_of, program_tile, programs_for, tile_for, under_tap
from .scatter_gather import Covering
from .search import Mode
from .tiles import TritonCall, round_to, widen


@triton.jit
def _search(
    x,
    element,
    values,
    winners,
    batch,
    ins,
    outs,
    D: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    C: tl.constexpr,
    TILE: tl.constexpr,
    MODE: tl.constexpr,
):
    """Compares last to first, so that the first of equals wins. `MODE.sets` is the output's channels."""
    TAPS: tl.constexpr = D.taps * H.taps * W.taps
    dtype: tl.constexpr = x.dtype.element_ty
    pixel, live, channel = program_tile(batch, outs, MODE.sets, TILE)
    best = widen(
        tl.full(
            (TILE.pixels, TILE.channels), float("-inf"), tl.float64 if dtype == tl.float64 else tl.float32
        )
    )
    code = tl.full(best.shape, -1, tl.int32)
    for back in range(TAPS):
        tap = TAPS - 1 - back
        source, inside = under_tap(pixel, tap, ins, D, H, W)
        row = element + tl.cast(back if MODE.minimum else tap, tl.int64) * (C * MODE.sets) + channel
        for back_channel in range(C):
            input_channel = tl.cast(C - 1 - back_channel, pixel[0].dtype)
            item = widen(tl.load(x + position_of(source, input_channel, ins, C, TILE), live & inside, 0.0))
            height = widen(tl.load(row + input_channel * MODE.sets, channel < MODE.sets, 0.0))
            value = widen(round_to(height - item if MODE.minimum else item + height, dtype))
            wins = (value >= best) | (value != value) if MODE.propagate_nan else value >= best
            wins = wins & inside & (height != float("-inf"))
            best = tl.where(wins, value, best)
            code = tl.where(wins, tl.cast(tap * C + input_channel, tl.int32), code)
    offset = position_of(pixel, channel, outs, MODE.sets, TILE)
    live = live & (channel < MODE.sets)
    tl.store(values + offset, round_to(0.0 - best if MODE.minimum else best, dtype), live)
    if winners is not None:
        tl.store(winners + offset, code.to(winners.dtype.element_ty), live)


@triton.jit
def _scatter(
    grad,
    winners,
    result,
    batch,
    ins,
    outs,
    D: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    C: tl.constexpr,
    TILE: tl.constexpr,
    OUTPUTS: tl.constexpr,
    COUNTS: tl.constexpr,
):
    """Each input looks through every output channel of the windows that hold it."""
    dtype: tl.constexpr = result.dtype.element_ty
    pixel, live, channel = program_tile(batch, ins, C, TILE)
    total = tl.full((TILE.pixels, TILE.channels), 0, tl.float64 if dtype == tl.float64 else tl.float32)
    for step in range(COUNTS.depth * COUNTS.height * COUNTS.width):
        output, tap, holds = over_input(pixel, step, outs, D, H, W, COUNTS)
        for output_channel in range(OUTPUTS):
            offset = position_of(output, output_channel, outs, OUTPUTS, TILE)
            code = tl.load(winners + offset, live & holds, 0)
            term = widen(tl.load(grad + offset, live & holds, 0.0))
            total += tl.where(code.to(tl.int32) == tap * C + channel, term, 0.0)
    tl.store(result + position_of(pixel, channel, ins, C, TILE), round_to(total, dtype), live & (channel < C))


@cached
def _launches(geometry: Geometry, itemsize: int) -> tuple[TritonCall, TritonCall]:
    geometry.check_searchable()
    window = geometry.window
    inputs = geometry.channels
    outputs = geometry.output_channels
    search_tile, scatter_tile = [
        tile_for(geometry, channels, 512 if itemsize == 8 else 1024, is_depthwise=False)
        for channels in (outputs, inputs)
    ]
    mode = Mode(outputs, window.minimum, window.propagate_nan, with_winners=True)
    counts = Covering.of(geometry.three_axes)
    return (
        bound(
            _search,
            geometry,
            search_tile,
            programs_for(geometry, search_tile, outputs, over_inputs=False),
            MODE=mode,
        ),
        bound(
            _scatter,
            geometry,
            scatter_tile,
            programs_for(geometry, scatter_tile, inputs, over_inputs=True),
            OUTPUTS=outputs,
            COUNTS=counts,
        ),
    )


def mixed_max(
    x: torch.Tensor,
    element: torch.Tensor,
    geometry: Geometry,
    values: torch.Tensor,
    winners: torch.Tensor | None,
) -> None:
    heights = torch.where(element, 0, -torch.inf).to(x.dtype) if element.dtype == torch.bool else element
    search, _ = _launches(geometry, x.itemsize)
    search(x, heights, values, winners)


def scatter_mixed(
    grad: torch.Tensor, winners: torch.Tensor, geometry: Geometry, result: torch.Tensor
) -> None:
    _, scatter = _launches(geometry, grad.itemsize)
    scatter(grad, winners, result)
