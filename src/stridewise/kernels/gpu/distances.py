"""The distance transform, one axis at a time. Each block of outputs searches outwards along its lines.

It stops once no further step can improve any of its outputs, with no wait for the host. Costs are
squared distances in float64. In a signed transform, those at the zeros of the mask are negative.
"""

import math

import torch
import triton
import triton.language as tl

from .tiles import COMPILER_OPTIONS, TritonCall, as_index, within

_BLOCK = 256
_STEPS = tl.constexpr(4)  # between two tests of whether to go on


@triton.jit
def _cost_at(source, index, live, FIRST: tl.constexpr, SIGNED: tl.constexpr):
    """The first pass reads the mask, where no target is known yet."""
    value = tl.load(source + index, live, 0)
    if FIRST:
        value = tl.where(value != 0, float("inf"), float("-inf") if SIGNED else 0.0).to(tl.float64)
    return value


@triton.jit
def _add_axis(
    source,
    spacing,
    result,
    size,
    length,
    inner,
    sample_size,
    AXIS: tl.constexpr,
    RANK: tl.constexpr,
    SIGNED: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """`source` is [lines, length, inner]. `spacing` has a row for each `sample_size` items."""
    FIRST: tl.constexpr = AXIS == 0
    index = as_index(tl.program_id(0), WIDE) * BLOCK + tl.arange(0, BLOCK)
    live = index < size
    position = index // inner % length
    row = index // sample_size * RANK
    step = tl.load(spacing + row + AXIS, live, 1.0)
    initial = _cost_at(source, index, live, FIRST, SIGNED)
    side = tl.where(initial < 0, -1.0, 1.0).to(tl.float64)
    best = tl.where(live, initial * side, 0.0)
    reach = tl.maximum(position, length - 1 - position)
    offset = as_index(tl.full((), 1, tl.int32), WIDE)
    goes_on = tl.max((live & (reach > 0) & (best > 0)).to(tl.int32))
    while goes_on > 0:
        for _ in tl.static_range(_STEPS):
            gap = offset.to(tl.float64) * step
            for sign in tl.static_range(-1, 2, 2):
                is_inside = live & within(position + sign * offset, length)
                cost = _cost_at(source, index + sign * offset * inner, is_inside, FIRST, SIGNED)
                # An item on the other side is itself a target.
                best = tl.where(is_inside, tl.minimum(best, tl.maximum(cost * side, 0.0) + gap * gap), best)
            offset += 1
        gap = offset.to(tl.float64) * step
        goes_on = tl.max(((offset <= reach) & (gap * gap < best)).to(tl.int32))
    if AXIS == RANK - 1:
        best = tl.sqrt(best)
        for axis in tl.static_range(RANK):
            step = tl.load(spacing + row + axis, live, 1.0)
            best = tl.where((step > 0) & (step < float("inf")), best, float("nan"))
    tl.store(result + index, (best * side).to(result.dtype.element_ty), live)


def distances(
    is_inside: torch.Tensor, spacing: torch.Tensor, channels_first: bool, signed: bool, result: torch.Tensor
) -> None:
    """Fill the float32 `result`. `is_inside` is bool, and `spacing` is float64 [batch, rank] or [1, rank]."""
    shape = is_inside.shape
    size = is_inside.numel()
    rank = is_inside.ndim - 2
    source = is_inside.view(torch.uint8)
    for index in range(rank):
        axis = index + (2 if channels_first else 1)
        arguments: dict[str, object] = {
            "size": size,
            "length": shape[axis],
            "inner": math.prod(shape[axis + 1 :]),
            "sample_size": size // len(spacing),
            "AXIS": index,
            "RANK": rank,
            "SIGNED": signed,
            "WIDE": size >= 2**28,  # a step past the last one still fits 32 bits below this
            "BLOCK": _BLOCK,
            **COMPILER_OPTIONS,
        }
        target = result if index == rank - 1 else torch.empty_like(result, dtype=torch.float64)
        TritonCall(_add_axis, triton.cdiv(size, _BLOCK), arguments)(source, spacing, target)
        source = target
