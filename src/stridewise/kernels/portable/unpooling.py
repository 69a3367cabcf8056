"""`max_unpool` in a framework's own ops, which it derives by itself."""

import math

from ...common.checks import Shape
from .framework import Framework, Tensor, is_empty


def unpool(fw: Framework, values: Tensor, indices: Tensor, size: Shape, channels_first: bool) -> Tensor:
    """Each place takes the last of the values that name it. An index that is out of range names none."""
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
    return fw.where(owners >= 0, picked, fw.full((), 0, values)).reshape(result_shape)
