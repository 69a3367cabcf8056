"""A flat box by TensorFlow's own pooling op, wherever that gives our values."""

import math
from collections.abc import Callable

import tensorflow as tf

from ..common.checks import Shape
from ..engine.frameworks.tensorflow_compat import is_in_xla
from ..geometry.windows import MIRRORED, Window

_LONGEST = 2**15  # the longest window or stride, since the op's sizes are narrow integers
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


def _larger_size(a: int | tf.Tensor, b: int) -> int | tf.Tensor:
    return tf.maximum(a, b) if tf.is_tensor(a) else max(a, b)


def _native_pool(x: tf.Tensor, window: Window, padding: str, shape: Shape, output_shape: Shape) -> tf.Tensor:
    """Converters know the 2-D op alone, so each call pools one axis or two, and the others are folded."""
    start = 2 if window.channels_first else 1
    overlap = math.prod(window.size[-2:]) / math.prod(window.strides[-2:])
    last_part = max(window.rank - (2 if overlap <= _MOST_OVERLAP else 1), 0)
    parts = [slice(last_part, window.rank), *[slice(axis, axis + 1) for axis in range(last_part)]]
    sizes = list(shape)
    y = -x if window.minimum else x
    for part in parts:
        if {*window.size[part], *window.strides[part]} == {1}:
            continue
        first, end = start + part.start, start + part.stop
        extra = [1] * (2 - (end - first))
        planes = tf.reshape(y, [math.prod(sizes[:first]), *sizes[first:end], *extra, math.prod(sizes[end:])])
        y = tf.nn.max_pool2d(planes, [*window.size[part], *extra], [*window.strides[part], *extra], padding)
        sizes[first:end] = output_shape[first:end]
    return -y if window.minimum else y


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
    # Sizes are worked out here: within a branch, tf2onnx mixes up those that are read from tensors.
    shape = tuple(tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape))
    output_shape = window.layout(shape, _larger_size).output_shape
    values = tf.cond(
        is_plain,
        lambda: tf.reshape(_native_pool(x, window, padding, shape, output_shape), output_shape),
        lambda: tf.reshape(general(), output_shape),
    )
    return tf.reshape(values, output_shape)  # TFLite loses the rank at a branch
