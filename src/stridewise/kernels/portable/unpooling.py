"""`max_unpool` in a framework's own ops, which it differentiates by itself."""

import math

from ...common.checks import Shape
from ...common.dtypes import BOOL, FLOATS, INT32, limits
from .framework import Framework, Tensor, is_empty


def _poisoned(fw: Framework, result: Tensor, is_bad: Tensor) -> Tensor:
    """NaN where `is_bad`. A type without NaN takes its value that is farthest from 0."""
    dtype = fw.type_of(result)
    if dtype in FLOATS:  # a product, so that the gradient is NaN too
        return result * fw.where(is_bad, fw.full((), math.nan, result), fw.full((), 1, result))
    farthest = True if dtype == BOOL else max(limits(dtype), key=abs)
    return fw.where(is_bad, fw.full((), farthest, result), result)


def unpool(fw: Framework, values: Tensor, indices: Tensor, size: Shape, channels_first: bool) -> Tensor:
    """Of values with the same index, the last wins. An index out of range poisons its whole sample."""
    shape = tuple(values.shape)
    positions = math.prod(size)
    batch = shape[0]
    channels = shape[1 if channels_first else -1]
    ones = (1,) * len(size)
    result_shape = (batch, channels, *size) if channels_first else (batch, *size, channels)
    if is_empty(shape):
        return fw.full(result_shape, 0, values)
    position = fw.cast(indices, fw.index_type(values))
    count = batch * channels * positions
    image = fw.arange(batch, values).reshape(batch, 1, *ones)
    channel = fw.arange(channels, values)
    if channels_first:
        targets = (image * channels + channel.reshape(channels, *ones)) * positions + position
    else:
        targets = (image * positions + position) * channels + channel
    is_inside = (position >= 0) & (position < positions)
    targets = fw.where(is_inside, targets, fw.full((), 0, position) + count).reshape(-1)
    unset = fw.full((count + 1,), -1, position)
    sources = fw.max_at(unset, targets, fw.arange(math.prod(shape), values))[:-1]
    picked = values.reshape(-1)[fw.where(sources >= 0, sources, 0)]
    result = fw.where(sources >= 0, picked, fw.full((), 0, values)).reshape(result_shape)
    outside = fw.cast((position < -1) | (position >= positions), INT32).reshape(batch, math.prod(shape[1:]))
    return _poisoned(fw, result, fw.extreme(outside, 1, False).reshape(batch, 1, *ones) > 0)
