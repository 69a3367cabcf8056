"""The engine's two backends for TensorFlow: callbacks to our kernels, and its own ops."""

import numpy as np
import tensorflow as tf

from ..dtypes import FLOATS
from ..engine.evaluate import evaluate
from ..engine.portable import FrameworkOps, PortableBackend
from ..engine.recipes import Recipe, recipe_for
from ..geometry.windows import Geometry, Window
from . import _primitives
from ._callbacks import may_be_derived, takes_kernels
from ._operands import TENSORFLOW, Operand
from ._tensors import known_shape, type_of


def _tensor(element: Operand | None) -> tf.Tensor | None:
    return None if element is None else element.tensor


class _Kernels(PortableBackend):
    def search(self, x: Operand, element: Operand | None, window: Window, dtype: np.dtype) -> Operand:
        if dtype in FLOATS:
            return Operand(_primitives.search(x.tensor, _tensor(element), window))
        step = recipe_for("erosion" if window.minimum else "dilation", window)  # of the bools that mark voids
        return Operand(_primitives.whole(step, x.tensor, _tensor(element)))


class _OwnOps(FrameworkOps):
    def geometry(self, window: Window, x: Operand) -> Geometry:
        shape = x.shape
        is_known = all(type(size) is int for size in shape)
        return window.resolve(shape) if is_known else window.layout(shape, TENSORFLOW.maximum)


_KERNELS, _OWN_OPS = _Kernels(TENSORFLOW), _OwnOps(TENSORFLOW)


def _checked_to_fit(window: Window, x: tf.Tensor) -> tf.Tensor:
    """For the sizes that only a run will tell."""
    if window.padding == "SAME" or None not in window.split(known_shape("x", x))[1]:
        return x
    batch, sizes, channels = window.split(tuple(tf.unstack(tf.shape(x, tf.int64))))
    fits = tf.reduce_all(tf.stack(sizes) >= [window.least_size(index) for index in range(window.rank)])
    rule = f"the window (size {window.size}, rates {window.rates}) must fit the padded input, of shape"
    with tf.control_dependencies([tf.Assert(fits | tf.equal(batch * channels, 0), [rule, tf.shape(x)], 5)]):
        return tf.identity(x)


def run(name: str, window: Window, x: tf.Tensor, element: tf.Tensor | None) -> tf.Tensor:
    """`element` is [*taps, channels]: bools, or heights, which for a float `x` have its dtype."""
    recipe: Recipe = recipe_for(name, window)
    if element is not None and element.shape[-1] != 1 and window.split(known_shape("x", x))[2] is None:
        x = tf.ensure_shape(x, window.join(None, (None,) * window.rank, element.shape[-1]))
    shape, taps = window.output_shape(known_shape("x", x)), None if element is None else Operand(element)
    if not takes_kernels(x):
        return tf.ensure_shape(
            evaluate(_OWN_OPS, recipe, Operand(_checked_to_fit(window, x)), taps).tensor, shape
        )
    if type_of(x) in FLOATS and may_be_derived():
        return evaluate(_KERNELS, recipe, Operand(x), taps).tensor
    return _primitives.whole(recipe, x, element)
