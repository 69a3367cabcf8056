"""The portable soft search, in ops that a framework differentiates by itself, to any order."""

import math

from ...common.dtypes import BOOL, FLOAT32, HALVES
from ...geometry.windows import Geometry
from .framework import Framework, Tensor
from .search import each_tap, element_row, window_max
from .values import window_values

_DEEPEST = 60  # this many temperatures below the maximum, a float32 weight counts for nothing


def soft_max(
    fw: Framework, x: Tensor, element: Tensor | None, temperature: Tensor, geometry: Geometry
) -> Tensor:
    """`temperature` is a scalar in the type of the arithmetic. If it is negative, the result is NaN.

    At 0 the result is the hard winner's value, so that the derivatives go to that tap alone.
    """
    _, winners = window_max(fw, fw.detach(x), None if element is None else fw.detach(element), geometry)
    dtype = fw.type_of(x)
    sign = -1 if geometry.window.minimum else 1
    wide = fw.cast(x, FLOAT32 if dtype in HALVES else dtype)
    zero = fw.full((), 0, wide)
    depth = _DEEPEST if fw.type_of(wide) == FLOAT32 else 10 * _DEEPEST
    if element is not None and fw.type_of(element) == BOOL:
        element = fw.where(element, zero, fw.full((), -math.inf, wide))
    heights = None if element is None else fw.cast(element, fw.type_of(wide))
    fixed_heights = None if heights is None else fw.detach(heights)
    best = fw.detach(window_values(fw, fw.detach(wide), fixed_heights, geometry))
    is_finite = abs(best) < math.inf
    is_hard = temperature == 0
    temperature = fw.where(is_hard, zero + 1, temperature)  # keeps NaN out of the unused derivatives
    total = zero
    hard = best
    value: Tensor
    for code, value, inside in each_tap(fw, wide, geometry):
        if heights is not None:
            value = value + element_row(heights, code=code, geometry=geometry) * sign
        hard = fw.where(winners == code, value, hard)
        below = (value - best) * sign
        # Selecting before the power too keeps infinities and NaN out of the derivatives.
        contributes = inside & is_finite & (below >= temperature * -depth) & (below > -math.inf)
        total = total + fw.where(contributes, fw.exp(fw.where(contributes, below, zero) / temperature), zero)
    soft = best + fw.log(fw.where(is_finite, total, zero + 1)) * temperature * sign
    soft = fw.where(temperature > 0, soft, fw.full((), math.nan, wide))
    return fw.cast(fw.where(is_hard, hard, soft), dtype)
