"""Soft maxima and their gradients. The backward pass recomputes each window's maximum and sum.

Only the device can see whether the temperature is 0. Then a window's first winner takes all its gradient.
"""

import torch
import triton
import triton.language as tl

from ...geometry.windows import Geometry
from ...runtime.caches import cached
from .pixels import (
    bound,
    over_input,
    pixel_count,
    pixels_of,
    position_of,
    program_tile,
    programs_for,
    tile_for,
    under_tap,
)
from .scatter_gather import Covering
from .search import Mode
from .tiles import TritonCall, larger, round_to, widen

_STEPS = 128  # terms in a float32 sum


@triton.jit
def _inverse(temperature):
    """The temperature's inverse, which is NaN unless it is positive; and whether it is 0."""
    given = tl.load(temperature)
    least = 2.0**-126 if given.dtype == tl.float32 else given
    return tl.where(given > 0, 1 / tl.maximum(given, least), float("nan")), given == 0


@triton.jit
def _raised(value, is_candidate, element, tap, channel, TAPS: tl.constexpr, MODE: tl.constexpr):
    """An input plus its tap's height, negated for a minimum, or else -inf; and where it is a candidate."""
    value = -widen(value) if MODE.minimum else widen(value)
    if MODE.sets > 0:
        row = TAPS - 1 - tap if MODE.minimum else tap
        offset = tl.broadcast_to(row * MODE.sets + channel % MODE.sets, is_candidate.shape)
        height = widen(tl.load(element + offset, is_candidate, 0.0))
        value = value + height
        is_candidate = is_candidate & (height != float("-inf"))
    return tl.where(is_candidate, value, float("-inf")), is_candidate


@triton.jit
def _candidate(x, element, pixel, live, channel, tap, ins, D, H, W, C, TILE, MODE):
    source, inside = under_tap(pixel, tap, ins, D, H, W)
    is_candidate = live & inside & (channel < C)
    value = tl.load(x + position_of(source, channel, ins, C, TILE), is_candidate, 0.0)
    return _raised(value, is_candidate, element, tap, channel, D.taps * H.taps * W.taps, MODE)


@triton.jit
def _first_winner(best, x, element, pixel, live, channel, ins, D, H, W, C, TILE, MODE):
    """The first tap that gives the hard maximum, or -1. As in a hard search, sums tie once rounded."""
    winner = tl.full(best.shape, -1, tl.int32)
    rounded_best = widen(round_to(best, x.dtype.element_ty))
    for tap in range(D.taps * H.taps * W.taps):
        value, is_candidate = _candidate(x, element, pixel, live, channel, tap, ins, D, H, W, C, TILE, MODE)
        wins = widen(round_to(value, x.dtype.element_ty)) == rounded_best
        if MODE.propagate_nan:
            wins = wins | (value != value)
        winner = tl.where(is_candidate & wins & (winner < 0), tap, winner)
    return winner.to(best.dtype)


@triton.jit
def _search(
    x,
    element,
    temperature,
    result,
    log_sums,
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
    """Compute the soft maxima.

    With `log_sums`, `result` gets the hard maxima instead, and NaN for those that are not finite. At a
    temperature of 0, `log_sums` gets the winning taps.
    """
    pixel, live, channel = program_tile(batch, outs, C, TILE)
    inverse, is_hard = _inverse(temperature)
    best = tl.full((TILE.pixels, TILE.channels), float("-inf"), inverse.dtype)
    for tap in range(D.taps * H.taps * W.taps):
        value = _candidate(x, element, pixel, live, channel, tap, ins, D, H, W, C, TILE, MODE)[0]
        best = larger(value, best) if MODE.propagate_nan else tl.where(value > best, value, best)
    total = tl.zeros_like(best)
    for tap in range(D.taps * H.taps * W.taps):
        below = _candidate(x, element, pixel, live, channel, tap, ins, D, H, W, C, TILE, MODE)[0] - best
        total += tl.where(below > float("-inf"), tl.exp(below * inverse), 0.0)
    offset = position_of(pixel, channel, outs, C, TILE)
    is_finite = tl.abs(best) < float("inf")
    if log_sums is None:
        soft = tl.where(is_finite, best + tl.log(total) * tl.load(temperature), best)
        if is_hard:
            soft = best
        tl.store(
            result + offset,
            round_to(0.0 - soft if MODE.minimum else soft, x.dtype.element_ty),
            live & (channel < C),
        )
    else:
        tl.store(result + offset, tl.where(is_finite, best, float("nan")), live & (channel < C))
        statistic = tl.log(total)
        if is_hard:
            statistic = _first_winner(best, x, element, pixel, live, channel, ins, D, H, W, C, TILE, MODE)
        tl.store(log_sums + offset, statistic, live & (channel < C))


@triton.jit
def _share(value, tap, maxima, log_sums, grad, offset, mask, inverse, is_hard):
    """A candidate's share of its window's gradient, and the logarithm of its weight; or two zeros."""
    statistic = tl.load(log_sums + offset, mask, 0.0)
    power = (value - tl.load(maxima + offset, mask, 0.0)) * inverse - statistic
    if is_hard:
        power = tl.where(statistic == tap, tl.zeros_like(power), float("-inf"))
    contributes = mask & (power > float("-inf"))
    share = tl.exp(power) * widen(tl.load(grad + offset, mask, 0.0))
    return tl.where(contributes, share, 0.0), tl.where(contributes, power, 0.0)


@triton.jit
def _to_input(
    x,
    element,
    temperature,
    maxima,
    log_sums,
    grad,
    result,
    entropy_parts,
    batch,
    ins,
    outs,
    D: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    C: tl.constexpr,
    TILE: tl.constexpr,
    MODE: tl.constexpr,
    COUNTS: tl.constexpr,
):
    """Each input collects from its windows. A program also leaves its part of the temperature's gradient."""
    pixel, live, channel = program_tile(batch, ins, C, TILE)
    inverse, is_hard = _inverse(temperature)
    offset = position_of(pixel, channel, ins, C, TILE)
    live = live & (channel < C)
    item = tl.load(x + offset, live, 0.0)
    total = tl.full((TILE.pixels, TILE.channels), 0, inverse.dtype)
    entropies = tl.zeros_like(total)
    for step in range(COUNTS.depth * COUNTS.height * COUNTS.width):
        output, tap, holds = over_input(pixel, step, outs, D, H, W, COUNTS)
        value = _raised(item, live & holds, element, tap, channel, D.taps * H.taps * W.taps, MODE)[0]
        window = position_of(output, channel, outs, C, TILE)
        term, power = _share(value, tap, maxima, log_sums, grad, window, live & holds, inverse, is_hard)
        total = total + term
        entropies = entropies + term * power
    if is_hard:
        entropies = tl.zeros_like(entropies)
    tl.store(result + offset, round_to(total, result.dtype.element_ty), live)
    tl.store(entropy_parts + tl.program_id(0), tl.sum(entropies))


@triton.jit
def _to_element(
    x,
    element,
    temperature,
    maxima,
    log_sums,
    grad,
    parts,
    steps,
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
    """A program adds up one tap's shares over `steps` tiles of outputs, into [parts, taps, channels]."""
    TAPS: tl.constexpr = D.taps * H.taps * W.taps
    BLOCKS: tl.constexpr = (C + TILE.channels - 1) // TILE.channels
    tap = tl.program_id(0) % TAPS
    rest = tl.program_id(0) // TAPS
    inverse, is_hard = _inverse(temperature)
    part = rest // BLOCKS
    channel = rest % BLOCKS * TILE.channels + tl.arange(0, TILE.channels)[None, :]
    total = tl.full((TILE.pixels, TILE.channels), 0, inverse.dtype)
    for step in range(steps):
        pixel, live = pixels_of(part * steps + step, batch, outs, TILE)
        value = _candidate(x, element, pixel, live, channel, tap, ins, D, H, W, C, TILE, MODE)[0]
        offset = position_of(pixel, channel, outs, C, TILE)
        total += _share(value, tap, maxima, log_sums, grad, offset, live & (channel < C), inverse, is_hard)[0]
    tl.store(
        parts + (tl.cast(part, tl.int64) * TAPS + tap) * C + channel, tl.sum(total, 0)[None, :], channel < C
    )


@cached
def _launches(geometry: Geometry, sets: int) -> tuple[TritonCall, TritonCall, TritonCall, int]:
    """The three kernels, and the number of parts in the element's sums."""
    geometry.check_searchable()
    window, channels = geometry.window, geometry.channels
    tile = tile_for(geometry, channels, 256, is_depthwise=True)
    mode = Mode(sets, window.minimum, window.propagate_nan, with_winners=False)
    tiles = triton.cdiv(pixel_count(geometry, over_inputs=False), tile.pixels)
    steps = min(tiles, _STEPS)
    counts = Covering.of(geometry.three_axes)
    parts = triton.cdiv(tiles, steps)
    return (
        bound(_search, geometry, tile, programs_for(geometry, tile, channels, over_inputs=False), MODE=mode),
        bound(
            _to_input,
            geometry,
            tile,
            programs_for(geometry, tile, channels, over_inputs=True),
            MODE=mode,
            COUNTS=counts,
        ),
        bound(
            _to_element,
            geometry,
            tile,
            parts * geometry.taps * triton.cdiv(channels, tile.channels),
            MODE=mode,
            steps=steps,
        ),
        parts,
    )


def _sets(element: torch.Tensor | None, geometry: Geometry) -> int:
    return 0 if element is None else element.numel() // geometry.taps


def soft_max(
    x: torch.Tensor,
    element: torch.Tensor | None,
    temperature: torch.Tensor,
    geometry: Geometry,
    values: torch.Tensor,
) -> None:
    """`element` has heights, and `temperature` is a scalar in the type of the arithmetic."""
    search, *_ = _launches(geometry, _sets(element, geometry))
    search(x, element, temperature, values, None)


def soft_gradients(
    x: torch.Tensor,
    element: torch.Tensor | None,
    temperature: torch.Tensor,
    grad: torch.Tensor,
    geometry: Geometry,
    to_input: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fill `to_input`. Gives the gradients for the element, [taps, channels], and the temperature."""
    sets = _sets(element, geometry)
    is_minimum = geometry.window.minimum
    search, collect, add_up, count = _launches(geometry, sets)
    statistics = [temperature.new_empty(grad.shape) for _ in range(2)]
    entropies = temperature.new_empty(collect.programs)
    search(x, element, temperature, *statistics)
    collect(x, element, temperature, *statistics, grad, to_input, entropies)
    sums = temperature.new_empty(0)
    if sets:
        parts = temperature.new_empty((count, geometry.taps, geometry.channels))
        add_up(x, element, temperature, *statistics, grad, parts)
        sums = parts.sum((0, 2) if sets == 1 else 0, dtype=torch.float64)
    total = entropies.sum(dtype=torch.float64)
    return (0 - sums.flip(0), total) if is_minimum else (sums, 0 - total)
