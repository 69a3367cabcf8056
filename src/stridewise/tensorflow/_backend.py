"""The engine's two backends for TensorFlow: callbacks to our kernels, and its own ops."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..dtypes import FLOATS
from ..engine.evaluate import evaluate, evaluate_with_places
from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..engine.recipes import Recipe, recipe_for
from ..engine.soft import softened
from ..geometry.windows import Window
from . import _primitives
from ._callbacks import may_be_derived, takes_kernels
from ._operands import TENSORFLOW, Operand
from ._soft import soft_search
from ._tensors import known_shape, type_of

# Values; or, with `return_indices`, values and indices. Callers know which they asked for.
Result = Any


def _tensor(element: Operand | None) -> tf.Tensor | None:
    return None if element is None else element.tensor


class _Kernels(PortableBackend):
    def search(self, x: Operand, element: Operand | None, window: Window, dtype: np.dtype) -> Operand:
        if dtype in FLOATS:
            return Operand(_primitives.search(x.tensor, _tensor(element), window))
        step = recipe_for("erosion" if window.minimum else "dilation", window)
        return Operand(_primitives.whole(step, x.tensor, _tensor(element)))

    def search_with_places(
        self, x: Operand, element: Operand | None, window: Window
    ) -> tuple[Operand, Operand]:
        places = _primitives.places(window, x.tensor, _tensor(element))
        return self.search(x, element, window, self.type_of(x)), Operand(places)

    def soft_search(
        self, x: Operand, element: Operand | None, window: Window, temperature: Operand
    ) -> Operand:
        return Operand(soft_search(x.tensor, _tensor(element), window, temperature.tensor))


_KERNELS, _OWN_OPS = _Kernels(TENSORFLOW), FrameworkOps(TENSORFLOW)


def backend_for(x: tf.Tensor) -> PortableBackend:
    return _KERNELS if takes_kernels(x) else _OWN_OPS


def _checked_to_fit(window: Window, x: tf.Tensor) -> tf.Tensor:
    """For the sizes that only a run will tell."""
    if window.padding == "SAME" or None not in window.split(known_shape("x", x))[1]:
        return x
    batch, sizes, channels = window.split(tuple(tf.unstack(tf.shape(x, tf.int64))))
    fits = tf.reduce_all(tf.stack(sizes) >= [window.least_size(index) for index in range(window.rank)])
    rule = f"the window (size {window.size}, rates {window.rates}) must fit the padded input, of shape"
    with tf.control_dependencies([tf.Assert(fits | tf.equal(batch * channels, 0), [rule, tf.shape(x)], 5)]):
        return tf.identity(x)


def run(
    name: str,
    window: Window,
    x: tf.Tensor,
    element: tf.Tensor | None,
    temperature: tf.Tensor | None = None,
    return_indices: bool = False,
) -> Result:
    """`element` is [*taps, channels]: bools, or heights, which for a float `x` have its dtype."""
    recipe: Recipe = recipe_for(name, window)
    if element is not None and (window.mixing or element.shape[-1] != 1):
        channels = window.mixing[0] if window.mixing else element.shape[-1]
        if window.split(known_shape("x", x))[2] is None:
            x = tf.ensure_shape(x, window.join(None, (None,) * window.rank, channels))
    shape, on_kernels = window.output_shape(known_shape("x", x)), takes_kernels(x)
    is_plain = temperature is None and not return_indices
    if on_kernels and is_plain and not (type_of(x) in FLOATS and may_be_derived()):
        return _primitives.whole(recipe, x, element)
    backend, image = (_KERNELS, Operand(x)) if on_kernels else (_OWN_OPS, Operand(_checked_to_fit(window, x)))
    taps, warmth = (None if own is None else Operand(own) for own in (element, temperature))
    if return_indices:
        return tuple(
            tf.ensure_shape(own.tensor, shape) for own in evaluate_with_places(backend, recipe, image, taps)
        )
    return tf.ensure_shape(evaluate(softened(backend, warmth), recipe, image, taps).tensor, shape)
