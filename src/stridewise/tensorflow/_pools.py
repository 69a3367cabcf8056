"""A flat box by TensorFlow's own pooling op, wherever that gives our values."""

import math
from collections.abc import Callable

import tensorflow as tf

from ..engine.frameworks.tensorflow_compat import is_in_xla
from ..geometry.windows import MIRRORED, Window
from ._tensors import shaped

_LONGEST = 2**15  # of a window or a stride: the op's sizes are narrow integers
_MOST_OVERLAP = 9  # where more windows than this share an item, a pool for each axis does less work


def _op_padding(window: Window) -> str | None:
    """The op's padding for a window, or None if it, or a converter, cannot express that window."""
    if set(window.rates) != {1} or max(*window.size, *window.strides) > _LONGEST:
        return None
    if window.padding == "VALID":
        return "VALID"
    is_same = window.padding == "SAME" or (window.padding == MIRRORED and all(n % 2 for n in window.size))
    skips_items = any(stride > size for size, stride in zip(window.size, window.strides, strict=True))
    return "SAME" if is_same and not skips_items else None


def _sizes(x: tf.Tensor) -> list[int | tf.Tensor]:
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def _along(x: tf.Tensor, first: int, size: list[int], strides: list[int], padding: str) -> tf.Tensor:
    """Pool one axis or two, from `first` on. Converters know the 2-D op alone, so the others are folded."""
    sizes = _sizes(x)
    last = first + len(size)
    before, after = sizes[:first], sizes[last:]
    extra = [1] * (2 - len(size))
    planes = tf.reshape(x, [math.prod(before), *sizes[first:last], *extra, math.prod(after)])
    found = tf.nn.max_pool2d(planes, [*size, *extra], [*strides, *extra], padding)
    return tf.reshape(found, [*before, *_sizes(found)[1 : 1 + len(size)], *after])


def _by_the_op(x: tf.Tensor, window: Window, padding: str) -> tf.Tensor:
    start = 2 if window.channels_first else 1
    overlap = math.prod(window.size[-2:]) / math.prod(window.strides[-2:])
    last_part = max(window.rank - (2 if overlap <= _MOST_OVERLAP else 1), 0)
    parts = [slice(last_part, window.rank), *[slice(axis, axis + 1) for axis in range(last_part)]]
    y = -x if window.minimum else x
    for part in parts:
        size, strides = list(window.size[part]), list(window.strides[part])
        if {*size, *strides} != {1}:
            y = _along(y, start + part.start, size, strides, padding)
    return shaped(-y if window.minimum else y, window.output_shape(tuple(x.shape)))


def pooled(x: tf.Tensor, window: Window, general: Callable[[], tf.Tensor]) -> tf.Tensor:
    """The op has no rule for NaN and turns `-inf` into a number, so `general` serves such images."""
    padding = _op_padding(window)
    if padding is None or 0 in x.shape.as_list() or is_in_xla():
        return general()
    total = tf.reduce_sum(x)
    zero_if_finite = total - total
    is_plain = tf.equal(zero_if_finite, zero_if_finite)
    if not x.shape.is_fully_defined():
        is_plain &= tf.reduce_min(tf.shape(x)) > 0
    return tf.cond(is_plain, lambda: _by_the_op(x, window, padding), general)
