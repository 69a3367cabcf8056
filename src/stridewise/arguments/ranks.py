"""The arguments of SciPy's median, percentile and rank filters."""

import math

import numpy as np

from ..common.checks import integer, real, show
from ..errors import InvalidArgumentError
from ..geometry.ranks import RankFilter, percentile_rank
from ..runtime.caches import memoised
from .scipy import FilterArguments, for_each_axis, parse_axes, parse_windows

_MAX_WINDOW_ITEMS = 2**27  # an index into a tile, which is a few times as large, must fit 32 bits


def parse_percentile(percentile: object) -> float:
    number = real(percentile)
    if number is None or not -100 <= number <= 100:
        raise InvalidArgumentError(f"percentile must be a number from -100 to 100, got {show(percentile)}")
    return float(number + 100.0 if number < 0 else number)


def in_rising_order(arguments: FilterArguments, ndim: int) -> FilterArguments:
    """As in SciPy, a rank filter's window lies along the axes in rising order, even if it is a box."""
    if arguments.axes is None:
        return arguments
    axes = parse_axes(arguments.axes, ndim)
    if len(axes) < ndim:
        order = np.argsort(axes)
        origins = for_each_axis("origin", arguments.origin, len(axes))
        modes = for_each_axis("mode", arguments.mode, len(axes))
        arguments = arguments._replace(origin=[origins[index] for index in order])
        if not isinstance(arguments.mode, str):
            arguments = arguments._replace(mode=[modes[index] for index in order])
    return arguments._replace(axes=sorted(axes))


def windowed_axes(arguments: FilterArguments, ndim: int) -> int:
    """On how many axes the window is longer than 1."""
    if arguments.footprint is not None:
        return sum(side > 1 for side in np.shape(arguments.footprint))
    if arguments.size is None:
        return 0
    sides = for_each_axis("size", arguments.size, len(parse_axes(arguments.axes, ndim)))
    return sum((real(side) or 0) >= 2 for side in sides)


@memoised
def parse_rank_filter(
    rank: int | None,
    percentile: float | None,
    *arguments: object,
    ndim: int,
    dtype: np.dtype,
) -> RankFilter:
    """The filter for a rank or a checked percentile, and `FilterArguments`.

    As in SciPy, `cval` takes the image's dtype, whatever the result's is.
    """
    given = FilterArguments._make(arguments)
    if given.size is None and given.footprint is None:
        raise InvalidArgumentError("one of size and footprint must be given")
    (window,), footprint = parse_windows(given, ndim, dtype, dtype, mirrors=[False])
    if math.prod(window.size) > _MAX_WINDOW_ITEMS:
        raise InvalidArgumentError(f"the window has size {window.size}; it may span at most 2**27 items")
    taps = math.prod(window.size) if footprint is None else int(np.count_nonzero(footprint))
    if percentile is not None:
        rank = int(percentile_rank(percentile, np.array(taps)))
    rank = integer("rank", rank)
    if not -taps <= rank < taps:
        raise InvalidArgumentError(f"rank must be from {-taps} to {taps - 1} for {taps} taps, got {rank}")
    bits = None if footprint is None else np.packbits(footprint).tobytes()
    return RankFilter(window, bits, taps, rank % taps, percentile)
