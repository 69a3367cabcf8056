"""Slices. Taking one has a kernel of ours; an update is bound by its copy, and is TensorFlow's own."""

import tensorflow as tf

from ..arguments.arrays import exactly
from ..common.checks import check_dtype
from ..common.dtypes import WINDOW_TYPES
from ..engine.primitives.slices import Take
from ..errors import InvalidArgumentError
from ..geometry.slices import SliceSpec, check_value_shape
from ._backend import takes_kernels
from ._binder import bind
from ._operands import Operand
from ._tensors import TensorLike, as_tensor, holds_tensors, in_shape, known_shape, type_of

_MAX_RANK = 8  # beyond it, the gradient of TensorFlow's own slice holds uninitialised memory


def _own_arguments(x: tf.Tensor, spec: SliceSpec) -> dict[str, tf.Tensor | int]:
    if x.shape.rank > _MAX_RANK:
        raise InvalidArgumentError(
            f"x has rank {x.shape.rank}; TensorFlow's own slices, which serve here, take at most {_MAX_RANK}"
        )
    return {
        name: tf.constant(value, tf.int64) if isinstance(value, list) else value
        for name, value in spec.encode().items()
    }


def take(x: TensorLike, spec: SliceSpec) -> tf.Tensor:
    x = as_tensor("x", x)
    spec.expand(known_shape("x", x))
    dtype = x.dtype
    if dtype.is_quantized or type_of(x) not in WINDOW_TYPES or not takes_kernels(x):
        return tf.raw_ops.StridedSlice(input=x, **_own_arguments(x, spec))
    return bind(Take(spec), Operand(x))[0].tensor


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
