"""Derivatives that TensorFlow takes from a formula."""

import itertools
import weakref
from collections.abc import Callable, Sequence

import tensorflow as tf

from ..engine.frameworks.tensorflow_compat import forget_gradient, is_recorded
from ._tensors import shaped, without_autograph

Tensors = Sequence[tf.Tensor | None]

_formula_numbers = itertools.count()


def pulled_back(function: Callable[..., Tensors], operands: Tensors, grads: Tensors) -> Tensors:
    """The gradients of a function's float operands, from those of its results. The others get None."""
    # Copies keep the operands apart, even if one was made from another.
    copies = [None if x is None else tf.identity(x) for x in operands]
    is_float = [x is not None and x.dtype.is_floating for x in copies]
    floats = list(itertools.compress(copies, is_float))
    if tf.executing_eagerly():
        with tf.GradientTape() as tape:
            tape.watch(floats)
            results = function(*copies)
        differentiate = tape.gradient
    else:  # while TensorFlow builds a function's forward mode, no tape records
        results = function(*copies)
        differentiate = tf.gradients
    seeds = [
        tf.zeros_like(result) if grad is None else tf.convert_to_tensor(grad)
        for grad, result in zip(grads, results, strict=False)  # a formula leaves out what is not a float
    ]
    found = iter(differentiate(results, floats, seeds, unconnected_gradients=tf.UnconnectedGradients.ZERO))
    return [next(found) if has_gradient else None for has_gradient in is_float]


def derived_as(
    quick: Callable[..., tf.Tensor], formula: Callable[..., tf.Tensor], operands: Tensors
) -> tf.Tensor:
    """The values of `quick`, with the derivatives of `formula`, in TensorFlow's own ops.

    `tf.custom_gradient` would not do: its function holds on to this trace's tensors, so it fails wherever
    the node is copied, as into a branch's gradient or a vectorized map.
    """
    if is_recorded():
        return formula(*operands)
    if tf.executing_eagerly():
        return quick(*operands)
    values = quick(*[None if x is None else _detached(x) for x in operands])
    graph = tf.compat.v1.get_default_graph()
    name = f"StridewiseFormula{next(_formula_numbers)}"
    with graph.gradient_override_map({"IdentityN": name}):
        result = tf.identity_n([values, *[x for x in operands if x is not None]])[0]
    _register_formula(name, formula, result.op, [None if x is None else x.shape for x in operands])
    return result


def _register_formula(
    name: str, formula: Callable[..., tf.Tensor], node: tf.Operation, shapes: Sequence[tf.TensorShape | None]
) -> None:
    """TensorFlow's table of gradients is global, so this entry holds no tensor and ends with its graph."""
    graph = weakref.ref(node.graph)
    node_name = node.name

    @tf.RegisterGradient(name)
    @without_autograph
    def gradient(node: tf.Operation | None, grad: tf.Tensor, *unused: tf.Tensor) -> Tensors:
        if node is None:  # as when a model is saved, which keeps its graphs alive
            node = graph().get_operation_by_name(node_name)  # type: ignore[union-attr]
        inputs = iter(node.inputs[1:])
        copies = [None if shape is None else shaped(next(inputs), shape) for shape in shapes]
        grads = pulled_back(lambda *tensors: [formula(*tensors)], copies, [grad])
        return [None, *[found for found, shape in zip(grads, shapes, strict=True) if shape is not None]]

    weakref.finalize(node.graph, forget_gradient, name)


def _detached(x: tf.Tensor) -> tf.Tensor:
    """`x` with no gradient. A constant stays one, so that a trace still knows its values."""
    return x if tf.get_static_value(x) is not None else tf.stop_gradient(x)
