"""Chooses the algorithm of a rank filter, and the order in which it takes the array's axes."""

import math

import numpy as np

from ....common.checks import Shape
from ....geometry.ranks import RankFilter
from ....runtime.caches import cached
from ..allocator import allocate
from ..copies.copying import strided_copy
from ..jit.launch import Runner
from .counting import counting
from .networks import network
from .requests import Offer, Request, Values
from .sliding import run_starts, sliding

_MAX_CHANNELS = 64
_THIN_ROW_BYTES = 64


def _request(ranking: RankFilter, values: Values, shape: Shape, order: tuple[int, ...]) -> Request:
    geometry = ranking.window.transposed(order).layout(tuple(shape[axis] for axis in order))
    volumes, axes, channels = geometry.volumes
    footprint = ranking.mask().transpose(order).reshape([axis.taps for axis in axes])
    return Request(ranking, values, order, volumes, axes, channels, footprint)


def _ending_with(last: int, ranking: RankFilter) -> tuple[int, ...]:
    """An order with the window's axes after the others, and `last` at the very end."""
    size = ranking.window.size
    return tuple(sorted(range(len(size)), key=lambda axis: (axis == last, size[axis] > 1)))


def _for_vectors(ranking: RankFilter, values: Values, shape: Shape) -> Request:
    """Keep the axes in order, unless the kernels cannot take that, or rows would be shorter than vectors."""
    axes = range(len(shape))
    request = _request(ranking, values, shape, tuple(axes))
    is_thin = math.prod(request.shape[-2:]) * values.dtype.itemsize < _THIN_ROW_BYTES
    if len(request.axes) == 3 and request.channels <= _MAX_CHANNELS and not is_thin:
        return request
    windowed = [axis for axis in axes if ranking.window.size[axis] > 1]
    longest = max(windowed if len(windowed) == 3 else axes, key=lambda axis: (shape[axis], axis))
    return _request(ranking, values, shape, _ending_with(longest, ranking))


def _for_sliding(ranking: RankFilter, values: Values, shape: Shape) -> Request:
    """The window moves along the axis on which the fewest taps change, counting those that start a row."""
    mask = ranking.mask()

    def changes(axis: int) -> float:
        return 2 * np.count_nonzero(run_starts(mask, axis)) + ranking.taps / shape[axis]

    windowed = [axis for axis in reversed(range(len(shape))) if mask.shape[axis] > 1]
    return _request(ranking, values, shape, _ending_with(min(windowed, key=changes), ranking))


class _InOrder:
    """A launch, on arrays whose axes it may want in another order."""

    def __init__(self, offer: Offer) -> None:
        self.launch = offer.make()
        self.nbytes = self.launch.nbytes
        self._shape = offer.request.shape
        order = offer.request.order
        self._order = None if list(order) == sorted(order) else order

    def __call__(self, x: np.ndarray, result: np.ndarray) -> None:
        if self._order is None:
            return self.launch(x.reshape(self._shape), result.reshape(self._shape))
        x, result = x.transpose(self._order), result.transpose(self._order)
        source, target = (allocate(x.shape, x.dtype) for _ in range(2))
        strided_copy(x, source)
        self.launch(source.reshape(self._shape), target.reshape(self._shape))
        strided_copy(target, result)


class _NetworkOnceAmortised:
    """A generic kernel runs until its work has cost as much as compiling the window's network would."""

    def __init__(self, specialised: Offer, generic: Offer) -> None:
        self._specialised = _InOrder(specialised)
        self._generic = _InOrder(generic)
        self._cycles = generic.cycles / specialised.compile_cost
        self.nbytes = self._specialised.nbytes + self._generic.nbytes

    def __call__(self, x: np.ndarray, result: np.ndarray) -> None:
        is_amortised = self._specialised.launch.is_worth_compiling((x, result), self._cycles)
        (self._specialised if is_amortised else self._generic)(x, result)


@cached
def plan_ranks(ranking: RankFilter, shape: Shape, dtype: np.dtype, has_voids: bool) -> Runner:
    """A runner on a contiguous array that is not empty, and its result. The window is on at most three axes.

    With `has_voids`, a NaN or the highest integer of the type is a void.
    """
    if math.prod(ranking.window.size) == 1:
        return strided_copy
    values = Values(dtype, has_voids)
    request = _for_vectors(ranking, values, shape)
    offers = [counting(request), sliding(_for_sliding(ranking, values, shape))]
    generic = min(filter(None, offers), key=lambda offer: offer.cycles)
    specialised = network(request)
    if specialised is None or specialised.cycles >= generic.cycles:
        return _InOrder(generic)
    return _NetworkOnceAmortised(specialised, generic)
