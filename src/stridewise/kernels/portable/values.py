"""The values-only portable search, which finds no winners. It computes in floats."""

import functools
import math
import operator

from ...common.dtypes import BOOL, FLOAT32, FLOATS, HALVES, limits
from ...geometry.windows import Geometry
from .bounded import BoundedChain, BoundedRowChain
from .chains import Candidates, Chain, RowChain, has_short_pixels
from .framework import Framework, Tensor
from .integers import Wide


def has_values_only_form(fw: Framework, x: Tensor | Wide, element: Tensor | None) -> bool:
    """True for floats and, under a flat element, for the types that float32 holds exactly."""
    if isinstance(x, Wide):
        return False
    dtype = fw.type_of(x)
    return dtype in FLOATS or (dtype.itemsize <= 2 and (element is None or fw.type_of(element) == BOOL))


def window_values(fw: Framework, x: Tensor, element: Tensor | None, geometry: Geometry) -> Tensor:
    """The best value of each window. `element` is [*taps, channels]."""
    dtype = fw.type_of(x)
    if dtype not in FLOATS:
        values = window_values(fw, fw.cast(x, FLOAT32), element, geometry)
        return values > 0 if dtype == BOOL else fw.cast(values.clip(*limits(dtype)), dtype)
    if element is None:
        return fw.pooled(x, geometry.window, _chain(fw, x, geometry).box)
    if has_short_pixels(fw, element, geometry):
        rows = (BoundedRowChain if fw.may_be_quantised else RowChain)(fw, x, geometry)
        return rows.as_pixels(rows.combined(element, lambda candidates: candidates.best()))
    return _chain(fw, x, geometry).combined(element, lambda candidates: candidates.best())


def _chain(fw: Framework, x: Tensor, geometry: Geometry) -> Chain:
    return (BoundedChain if fw.may_be_quantised else Chain)(fw, x, geometry)


def soft_values(
    fw: Framework, x: Tensor, element: Tensor | None, temperature: Tensor, geometry: Geometry
) -> Tensor:
    """The soft maximum of each window. A temperature of 0 gives the hard one, and a negative one NaN."""
    dtype = fw.type_of(x)
    chain = _chain(fw, fw.cast(x, FLOAT32) if dtype in HALVES else x, geometry)
    scale = -temperature if geometry.window.minimum else temperature
    # At 0 any finite weights will do, since their logarithm is multiplied by 0.
    divisor = scale + fw.cast(temperature == 0, fw.type_of(scale)) * (-1 if geometry.window.minimum else 1)

    def soften(candidates: Candidates) -> Tensor:
        best = candidates.best()
        weights = (fw.exp((value - best) / divisor) for value in candidates.each())
        if candidates.counts is not None:
            weights = (weight * counts for weight, counts in zip(weights, candidates.counts(), strict=True))
        gain = fw.log(functools.reduce(operator.add, weights))
        return best + fw.where(gain != gain, fw.full((), 0, gain), gain) * scale  # an infinite best stays

    soft = chain.combined(element, soften)
    return fw.cast(fw.where(temperature >= 0, soft, fw.full((), math.nan, soft)), dtype)
