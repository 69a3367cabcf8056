"""The soft search as callbacks. TensorFlow derives its higher derivatives from its own ops.

The operands are the image, the element (any scalar, for a pool) and the temperature.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from ..arguments.temperatures import parse_temperature
from ..checks import check_shape
from ..engine.frameworks.portable import PortableBackend
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.gradients import soft_gradients
from ..geometry.windows import Window
from ._callbacks import call
from ._operands import TENSORFLOW, Operand
from ._tensors import known_shape

Tensors = Sequence[tf.Tensor]


def _pulled_back(function: Callable[..., Tensors], operands: Tensors, grads: Tensors) -> list[tf.Tensor]:
    own = list(map(tf.identity, operands))  # apart, even if one was made from another
    with tf.GradientTape() as tape:
        tape.watch(own)
        results = function(*own)
    return tape.gradient(results, own, list(grads), tf.UnconnectedGradients.ZERO)


def _gradients(window: Window, *operands: tf.Tensor) -> list[tf.Tensor]:
    """From the operands, and then the result's gradient."""

    def values(x: tf.Tensor, element: tf.Tensor, temperature: tf.Tensor) -> Tensors:
        taps = None if window.pooling else Operand(element)
        return [
            PortableBackend(TENSORFLOW).soft_search(Operand(x), taps, window, Operand(temperature)).tensor
        ]

    def kernel(
        x: np.ndarray, element: np.ndarray, temperature: np.ndarray, grad: np.ndarray
    ) -> list[np.ndarray]:
        geometry, taps = window.resolve(x.shape), None if window.pooling else element
        check_shape("the gradient", grad.shape, geometry.output_shape, "the output's")
        to_input, to_element, to_temperature = soft_gradients(x, taps, float(temperature), grad, geometry)
        to_element = np.zeros_like(element) if window.pooling else to_element.reshape(element.shape)
        return [to_input, to_element, to_temperature.astype(temperature.dtype)]

    @tf.custom_gradient
    def derivable(*own: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., list[tf.Tensor]]]:
        def backward(*grads: tf.Tensor | None) -> list[tf.Tensor]:
            given = [tf.zeros_like(like) if grad is None else grad for grad, like in zip(grads, own)]
            return _pulled_back(lambda *again: _pulled_back(values, again[:3], again[3:]), own, given)

        return call(kernel, own, *[(known_shape("x", like), like.dtype) for like in own[:3]]), backward

    return derivable(*operands)


def soft_search(x: tf.Tensor, element: tf.Tensor | None, window: Window, temperature: tf.Tensor) -> tf.Tensor:
    def kernel(x: np.ndarray, element: np.ndarray, temperature: np.ndarray) -> list[np.ndarray]:
        return [
            NUMPY.soft_search(x, None if window.pooling else element, window, parse_temperature(temperature))
        ]

    @tf.custom_gradient
    def derivable(*own: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        (values,) = call(kernel, own, (window.output_shape(known_shape("x", x)), x.dtype))
        return values, lambda grad: _gradients(window, *own, tf.convert_to_tensor(grad))

    if element is None:
        element = tf.zeros((), x.dtype)
    elif element.dtype == tf.bool:
        element = tf.cast(tf.where(element, 0.0, -np.inf), x.dtype)
    return derivable(x, element, temperature)
