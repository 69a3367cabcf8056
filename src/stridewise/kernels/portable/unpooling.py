"""`max_unpool` in a framework's own ops, which it derives by itself."""

import math

from ...common.checks import Shape
from ...common.dtypes import BOOL, FLOATS, INT32, limits
from .framework import Framework, Tensor, is_empty


def _spoiled(fw: Framework, result: Tensor, is_bad: Tensor) -> Tensor:
    """NaN where `is_bad`. A type that has none takes its value that is farthest from 0."""
    dtype = fw.type_of(result)
    if dtype in FLOATS:  # a product, so that the gradient is NaN too
        return result * fw.where(is_bad, fw.full((), math.nan, result), fw.full((), 1, result))
    farthest = True if dtype == BOOL else max(limits(dtype), key=abs)
    return fw.where(is_bad, fw.full((), farthest, result), result)


def unpool(fw: Framework, values: Tensor, indices: Tensor, size: Shape, channels_first: bool) -> Tensor:
    """Each place takes the last of the values that name it. An index out of range spoils its sample."""
    shape = tuple(values.shape)
    positions = math.prod(size)
    batch = shape[0]
    channels = shape[1 if channels_first else -1]
    ones = (1,) * len(size)
    result_shape = (batch, channels, *size) if channels_first else (batch, *size, channels)
    if is_empty(shape):
        return fw.full(result_shape, 0, values)
    place = fw.cast(indices, fw.index_type(values))
    count = batch * channels * positions
    image = fw.arange(batch, values).reshape(batch, 1, *ones)
    channel = fw.arange(channels, values)
    if channels_first:
        targets = (image * channels + channel.reshape(channels, *ones)) * positions + place
    else:
        targets = (image * positions + place) * channels + channel
    targets = fw.where((place >= 0) & (place < positions), targets, fw.full((), 0, place) + count).reshape(-1)
    owners = fw.max_at(fw.full((count + 1,), -1, place), targets, fw.arange(math.prod(shape), values))[:-1]
    picked = values.reshape(-1)[fw.where(owners >= 0, owners, 0)]
    result = fw.where(owners >= 0, picked, fw.full((), 0, values)).reshape(result_shape)
    outside = fw.cast((place < -1) | (place >= positions), INT32).reshape(batch, math.prod(shape[1:]))
    return _spoiled(fw, result, fw.extreme(outside, 1, False).reshape(batch, 1, *ones) > 0)
