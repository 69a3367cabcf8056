"""The window primitives as TensorFlow ops, each with its gradient.

The search's gradient is a scatter to its winners, and scatter and gather transpose each other. A soft
search has a kernel for its gradients, and takes higher derivatives from the portable formula. In forward
mode TensorFlow may hide every size from a gradient function, and even the rank.
"""

import numpy as np
import tensorflow as tf

from ..common.dtypes import FLOATS
from ..engine.evaluate import evaluate
from ..engine.frameworks.portable import PortableBackend
from ..engine.frameworks.windows import decode, encode
from ..engine.recipes import Recipe, recipe_for
from ..geometry.windows import Window
from . import _ops
from ._derivatives import Tensors, gradient_of, no_gradient, pulled_back, text_attr
from ._operands import TENSORFLOW, Operand
from ._tensors import is_recorded, shaped


def _shape(x: tf.Tensor) -> tf.Tensor:
    return tf.shape(x, tf.int64)


def _output_shape(window: Window, x: tf.Tensor) -> tf.TensorShape:
    return tf.TensorShape(window.output_shape(tuple(x.shape.with_rank(window.rank + 2))))


def _bare_element(element: Operand | None) -> tf.Tensor:
    return tf.constant(True) if element is None else element.tensor


def _whole(recipe: Recipe, x: Operand, element: Operand | None) -> Operand:
    window = recipe.steps[0]._replace(minimum=False)
    inputs = [x.tensor, _bare_element(element)]
    shape = _output_shape(window, x.tensor)
    return Operand(_ops.WINDOW_VALUES(inputs, [shape], window=encode(window), op=recipe.name)[0])


def _window_max(x: Operand, element: Operand | None, window: Window) -> list[tf.Tensor]:
    inputs = [x.tensor, _bare_element(element)]
    shape = _output_shape(window, x.tensor)
    return _ops.WINDOW_MAX(inputs, [shape, shape], window=encode(window), W=tf.as_dtype(window.winner_type))


class _Steps(PortableBackend):
    """The backend whose searches of floats keep their winners, for a gradient."""

    def search(self, x: Operand, element: Operand | None, window: Window, dtype: np.dtype) -> Operand:
        return Operand(_window_max(x, element, window)[0])


class _Kernels(_Steps):
    """The backend over our ops. Outside a tape no winners are kept, and a gradient searches again."""

    def at_once(self, recipe: Recipe, x: Operand, element: Operand | None, dtype: np.dtype) -> Operand | None:
        return None if dtype in FLOATS and is_recorded() else _whole(recipe, x, element)

    def search(self, x: Operand, element: Operand | None, window: Window, dtype: np.dtype) -> Operand:
        step = recipe_for("erosion" if window.minimum else "dilation", window)
        values = self.at_once(step, x, element, dtype)
        return super().search(x, element, window, dtype) if values is None else values

    def search_with_places(
        self, x: Operand, element: Operand | None, window: Window
    ) -> tuple[Operand, Operand]:
        values, winners = _window_max(x, element, window)
        (places,) = _ops.WINNER_PLACES([winners, _shape(x.tensor)], [winners.shape], window=encode(window))
        return Operand(values), Operand(places)

    def soft_search(
        self, x: Operand, element: Operand | None, window: Window, temperature: Operand
    ) -> Operand:
        heights = _bare_element(element)
        if heights.dtype == tf.bool:
            heights = tf.math.log(tf.cast(heights, x.tensor.dtype))
        inputs = [x.tensor, heights, temperature.tensor]
        shape = _output_shape(window, x.tensor)
        return Operand(_ops.SOFT_MAX(inputs, [shape], window=encode(window))[0])


KERNELS = _Kernels(TENSORFLOW)


def _operands(window: Window, x: tf.Tensor, element: tf.Tensor) -> tuple[Operand, Operand | None]:
    """A node's inputs, with what the window tells of their shapes."""
    image = Operand(shaped(x, [None] * (window.rank + 2)))
    return image, None if window.pooling else Operand(shaped(element, [*window.size, None]))


@gradient_of(_ops.WINDOW_VALUES)
def _window_values_gradient(node: tf.Operation, grad: tf.Tensor) -> Tensors:
    if not grad.dtype.is_floating:
        return [None, None]
    window = decode(text_attr(node, "window"))
    recipe = recipe_for(text_attr(node, "op"), window)

    def steps(x: tf.Tensor, element: tf.Tensor) -> Tensors:
        return [evaluate(_Steps(TENSORFLOW), recipe, *_operands(window, x, element)).tensor]

    return pulled_back(steps, list(node.inputs), [grad])


def _scatter(
    grad: tf.Tensor,
    winners: tf.Tensor,
    input_shape: tf.Tensor,
    like: tf.Tensor,
    window: str,
    to_element: bool,
) -> tf.Tensor:
    inputs = [tf.convert_to_tensor(grad), winners, input_shape, _shape(like)]
    return _ops.SCATTER(inputs, [like.shape], window=window, to_element=to_element)[0]


@gradient_of(_ops.WINDOW_MAX)
def _window_max_gradient(node: tf.Operation, grad: tf.Tensor | None, _: None) -> Tensors:
    x, element = node.inputs
    winners = node.outputs[1]
    window = text_attr(node, "window")
    if grad is None or not x.dtype.is_floating:
        return [None, None]
    skipped = getattr(node, "skip_input_indices", None) or ()  # a tape says which gradients it has no use for
    input_shape = _shape(x)
    return [
        _scatter(grad, winners, input_shape, like, window, to_element=index == 1)
        if like.dtype.is_floating and index not in skipped
        else None
        for index, like in enumerate((x, element))
    ]


@gradient_of(_ops.SCATTER)
def _scatter_gradient(node: tf.Operation, grad: tf.Tensor) -> Tensors:
    _, winners, input_shape, _ = node.inputs
    attrs = {"window": text_attr(node, "window"), "from_element": bool(node.get_attr("to_element"))}
    (gathered,) = _ops.GATHER([tf.convert_to_tensor(grad), winners, input_shape], [winners.shape], **attrs)
    return [gathered, None, None, None]


@gradient_of(_ops.GATHER)
def _gather_gradient(node: tf.Operation, grad: tf.Tensor) -> Tensors:
    source, winners, input_shape = node.inputs
    window = text_attr(node, "window")
    to_element = bool(node.get_attr("from_element"))
    return [_scatter(grad, winners, input_shape, source, window, to_element), None, None]


@gradient_of(_ops.SOFT_MAX)
def _soft_max_gradient(node: tf.Operation, grad: tf.Tensor) -> Tensors:
    shapes = [own.shape for own in node.inputs]
    inputs = [*node.inputs, tf.convert_to_tensor(grad)]
    return _ops.SOFT_GRADIENTS(inputs, shapes, window=text_attr(node, "window"))


@gradient_of(_ops.SOFT_GRADIENTS)
def _soft_gradients_gradient(node: tf.Operation, *grads: tf.Tensor | None) -> Tensors:
    window = decode(text_attr(node, "window"))

    def values(x: tf.Tensor, element: tf.Tensor, temperature: tf.Tensor) -> Tensors:
        return [KERNELS.soft_formula(*_operands(window, x, element), window, Operand(temperature)).tensor]

    def gradients(x: tf.Tensor, element: tf.Tensor, temperature: tf.Tensor, grad: tf.Tensor) -> Tensors:
        return pulled_back(values, [x, element, temperature], [grad])

    return pulled_back(gradients, list(node.inputs), grads)


no_gradient(_ops.WINNER_PLACES)
