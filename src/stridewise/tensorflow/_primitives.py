"""The window primitives as callbacks. Every derivative of every window op is written here, once.

The search's gradient is a scatter to its winners, and scatter and gather transpose each other.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from ..arguments.elements import Convention, checked_element
from ..checks import check_shape
from ..dtypes import rounded
from ..engine.numpy.backend import NUMPY
from ..engine.numpy.prepared import compute
from ..engine.recipes import Recipe
from ..geometry.windows import Window
from ..kernels import cpu
from ._callbacks import call, is_recorded, linear
from ._tensors import known_shape


def whole(recipe: Recipe, x: tf.Tensor, element: tf.Tensor | None) -> tf.Tensor:
    """All steps in one callback, which has no derivative."""

    def kernel(x: np.ndarray, element: np.ndarray | None = None) -> list[np.ndarray]:
        taps = None if element is None else checked_element(element, x.dtype, Convention.CHECKED)
        return [compute(recipe, x, taps)]

    shape = recipe.steps[0].output_shape(known_shape("x", x))
    return call(kernel, [x] if element is None else [x, element], (shape, x.dtype))[0]


def places(window: Window, x: tf.Tensor, element: tf.Tensor | None) -> tf.Tensor:
    """Each winner's row-major index among the input's spatial positions, or -1."""

    def kernel(x: np.ndarray, element: np.ndarray | None = None) -> list[np.ndarray]:
        taps = None if element is None else checked_element(element, x.dtype, Convention.CHECKED)
        return [NUMPY.search_with_places(x, taps, window)[1]]

    shape = window.output_shape(known_shape("x", x))
    return call(kernel, [x] if element is None else [x, element], (shape, tf.int64))[0]


def _search(
    window: Window, operands: tuple[tf.Tensor, ...], *, values: bool, winners: bool
) -> list[tf.Tensor]:
    """Those of the two that are asked for."""

    def kernel(x: np.ndarray, element: np.ndarray | None = None) -> list[np.ndarray]:
        geometry = window.resolve(x.shape)
        best = cpu.allocate(geometry.output_shape, x.dtype) if values else None
        taps = cpu.allocate(geometry.output_shape, np.dtype(window.winner_type)) if winners else None
        cpu.window_max(x, element, geometry, best, taps)
        return [result for result in (best, taps) if result is not None]

    shape = window.output_shape(known_shape("x", operands[0]))
    results = [(shape, operands[0].dtype)] * values + [(shape, window.winner_type)] * winners
    return call(kernel, operands, *results)


def _routed(
    window: Window, x: tf.Tensor, winners: tf.Tensor, channels: int | None, grad: tf.Tensor
) -> tf.Tensor:
    """`grad`, scattered to the input; or, given its `channels`, to the element."""
    known = known_shape("x", x) if channels is None else (*window.size, channels)
    routes = winners, tf.shape(x, tf.int64)

    def scatter(grad: np.ndarray, winners: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
        geometry = window.resolve(tuple(shape.tolist()))
        check_shape("the gradient", grad.shape, winners.shape, "the output's")
        if channels is not None:
            return [
                rounded(cpu.scatter_element(grad, winners, geometry, channels), grad.dtype).reshape(known)
            ]
        result = cpu.allocate(geometry.input_shape, grad.dtype)
        cpu.scatter_input(grad, winners, geometry, result)
        return [result]

    def gather(source: np.ndarray, winners: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
        geometry, result = window.resolve(tuple(shape.tolist())), cpu.allocate(winners.shape, source.dtype)
        check_shape(
            "the gradient", source.shape, geometry.input_shape if channels is None else known, "its tensor's"
        )
        (cpu.gather_input if channels is None else cpu.gather_element)(source, winners, geometry, result)
        return [result]

    return linear(
        lambda grad: call(scatter, [grad, *routes], (known, grad.dtype))[0],
        lambda source: call(gather, [source, *routes], (known_shape("winners", winners), source.dtype))[0],
        grad,
    )


def search(x: tf.Tensor, element: tf.Tensor | None, window: Window) -> tf.Tensor:
    """Of floats. Under a tape it keeps its winners; otherwise a gradient has to search again."""
    keeps_winners = is_recorded()

    @tf.custom_gradient
    def derivable(*operands: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor | None]]]:
        values, *kept = _search(window, operands, values=True, winners=keeps_winners)

        def backward(grad: tf.Tensor) -> list[tf.Tensor | None]:
            (winners,) = kept or _search(window, operands, values=False, winners=True)
            route, grad = partial(_routed, window, operands[0], winners), tf.convert_to_tensor(grad)
            to_element = [
                route(own.shape[-1], grad) if own.dtype.is_floating else None for own in operands[1:]
            ]
            return [route(None, grad), *to_element]

        return values, backward

    return derivable(x) if element is None else derivable(x, element)
