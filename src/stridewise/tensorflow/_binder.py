"""Gives each op its record's CPU kernel and gradient, and calls a record as its op.

In forward mode TensorFlow may hide every size from a gradient function, and even the rank. So a shape
among a record's attrs is a tensor here, and only a kernel sees its sizes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from ..common.checks import Shape
from ..common.dtypes import INT64
from ..engine.frameworks.tensorflow_api import Allocate
from ..engine.frameworks.tensorflow_compat import unwanted_inputs
from ..engine.primitives.base import Binder, Call, Differentiable, Primitive, Spec, Tensors, checked_results
from ..engine.primitives.windowed import Search
from ._derivatives import pulled_back
from ._operands import TENSORFLOW, Operand
from ._ops import API, OPS, Attr, Op
from ._tensors import shaped, type_of

_OPS = {op.kind: op for op in OPS}


def _wrapped(tensors: Tensors) -> Tensors:
    return [None if tensor is None else Operand(tensor) for tensor in tensors]


def _bare(operands: Tensors) -> Tensors:
    return [None if operand is None else operand.tensor for operand in operands]


def _known_sizes(x: tf.Tensor) -> Shape:
    return x.shape if x.shape.rank is None else tuple(x.shape)


def _known_shapes(primitive: Primitive, operands: Tensors) -> list[Shape | None]:
    """What a trace knows of the results' shapes."""
    if operands[0].shape.rank is None:
        return []
    specs: Tensors = [None if x is None else Spec(_known_sizes(x), type_of(x)) for x in operands]
    return [None if tf.is_tensor(shape) else shape for shape, _ in primitive.results(*specs)]


def bind(primitive: Primitive, *operands: Operand | None) -> list[Operand]:
    op = _OPS[type(primitive)]
    tensors = _bare(operands)
    inputs, attrs = op.write(primitive, tensors)
    shapes = () if tf.executing_eagerly() else _known_shapes(primitive, tensors)
    return list(map(Operand, op(inputs, shapes, **attrs)))


def _vjp(function: Callable[..., Tensors], operands: Tensors, grads: Tensors) -> Tensors:
    found = pulled_back(lambda *tensors: _bare(function(*_wrapped(tensors))), _bare(operands), _bare(grads))
    return _wrapped(found)


BINDER = Binder(TENSORFLOW, lambda x, shape: Operand(tf.broadcast_to(x.tensor, shape)), bind, _vjp)


def _kernel(op: Op, allocate: Allocate, /, *inputs: np.ndarray, **attrs: Attr) -> None:
    """Runs on TensorFlow's own buffers."""
    primitive, operands = op.read(inputs, attrs)
    specs = checked_results(primitive, *[None if x is None else (x.shape, x.dtype) for x in operands])
    primitive.check_values(*operands)
    results = [allocate(*spec) for spec in specs]
    if len(results) < op.output_count:  # indices that were not asked for
        allocate((0,), INT64)
    primitive.on_host(results, *operands)


def _with_known_ranks(primitive: Search, x: tf.Tensor, element: tf.Tensor, *others: tf.Tensor) -> Tensors:
    """A node's operands, with what the window tells of their shapes."""
    window = primitive.window
    element = element if window.pooling else shaped(element, [*window.size, None])
    return [shaped(x, [None] * (window.rank + 2)), element, *others]


def _gradient(op: Op, node: tf.Operation, *grads: tf.Tensor | None) -> Tensors:
    inputs = list(node.inputs)
    gradients = [None] * len(inputs)
    if not inputs[0].dtype.is_floating or (grads[0] is None and all(grad is None for grad in grads)):
        return gradients
    primitive, tensors = op.read(inputs, {name: node.get_attr(name) for name in op.plain_attrs})
    assert isinstance(primitive, Differentiable)
    is_traced = not tf.executing_eagerly()
    if is_traced and isinstance(primitive, Search):
        tensors = _with_known_ranks(primitive, *tensors)
    skipped = unwanted_inputs(node)
    wanted = [
        x is not None and x.dtype.is_floating and index not in skipped for index, x in enumerate(tensors)
    ]
    saved = _wrapped(primitive.saved(tensors, node.outputs))
    call = Call(BINDER, saved, lambda index: tf.shape(tensors[index], tf.int64), wanted)
    seeds = [None if grad is None else Operand(tf.convert_to_tensor(grad)) for grad in grads]
    for index, found in enumerate(primitive.gradients(call, *seeds)):
        if found is not None:
            gradients[index] = shaped(found.tensor, inputs[index].shape) if is_traced else found.tensor
    return gradients


def _register(op: Op) -> None:
    if API is None or not op.is_new:
        return
    API.register_kernel(op.name, partial(_kernel, op))
    if issubclass(op.kind, Differentiable):
        tf.RegisterGradient(op.name)(lambda node, *grads: _gradient(op, node, *grads))
    else:
        tf.no_gradient(op.name)


for _op in OPS:
    _register(_op)
