"""Slices. Taking one has a kernel of ours; an update is bound by its copy, and is TensorFlow's own."""

import json

import tensorflow as tf

from ..arguments.arrays import exactly
from ..common.checks import check_dtype
from ..common.dtypes import WINDOW_TYPES
from ..errors import InvalidArgumentError
from ..geometry.slices import SliceSpec, check_value_shape
from . import _ops
from ._backend import takes_kernels
from ._derivatives import Tensors, gradient_of, text_attr
from ._tensors import TensorLike, as_tensor, holds_tensors, in_shape, known_shape, type_of

_MAX_RANK = 8  # beyond it, the gradient of TensorFlow's own slice holds uninitialised memory


def _own_arguments(x: tf.Tensor, spec: SliceSpec) -> dict[str, tf.Tensor | int]:
    if x.shape.rank > _MAX_RANK:
        raise InvalidArgumentError(
            f"x has rank {x.shape.rank}; TensorFlow's own slices, which serve here, take at most {_MAX_RANK}"
        )
    return {
        name: tf.constant(own, tf.int64) if isinstance(own, list) else own
        for name, own in spec.encode().items()
    }


def take(x: TensorLike, spec: SliceSpec) -> tf.Tensor:
    x = as_tensor("x", x)
    shape = known_shape("x", x)
    result_shape = spec.resolve(shape)[1]
    dtype = x.dtype
    if dtype.is_quantized or type_of(x) not in WINDOW_TYPES or not takes_kernels(x):
        return tf.raw_ops.StridedSlice(input=x, **_own_arguments(x, spec))
    return _ops.STRIDED_SLICE([x], [result_shape], spec=json.dumps(spec.encode()))[0]


@gradient_of(_ops.STRIDED_SLICE)
def _slice_gradient(node: tf.Operation, grad: tf.Tensor) -> Tensors:
    (x,) = node.inputs
    inputs = [tf.convert_to_tensor(grad), tf.shape(x, tf.int64)]
    return _ops.STRIDED_SLICE_GRAD(inputs, [x.shape], spec=text_attr(node, "spec"))


@gradient_of(_ops.STRIDED_SLICE_GRAD)
def _slice_grad_gradient(node: tf.Operation, grad: tf.Tensor) -> Tensors:
    shape = node.inputs[0].shape
    spec = text_attr(node, "spec")
    return [*_ops.STRIDED_SLICE([tf.convert_to_tensor(grad)], [shape], spec=spec), None]


def update(x: TensorLike, value: TensorLike, broadcast: bool, spec: SliceSpec) -> tf.Tensor:
    x = as_tensor("x", x)
    value = as_tensor("value", value if holds_tensors(value) else exactly("value", value, type_of(x)))
    target = spec.resolve(known_shape("x", x))[1]
    given = known_shape("value", value)
    check_dtype("value", value.dtype.name, x.dtype.name)
    check_value_shape(given, target, broadcast)
    arguments = _own_arguments(x, spec)
    if not broadcast and None in (*given, *target):
        value = in_shape("value", value, tf.shape(tf.raw_ops.StridedSlice(input=x, **arguments)), "the slice")
    return tf.raw_ops.TensorStridedSliceUpdate(input=x, value=value, **arguments)
