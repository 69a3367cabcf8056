"""Slices. Taking one runs on our kernel. An update is TensorFlow's own op, as its cost is the copy."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

from ..arguments.arrays import exactly
from ..common.checks import Indices, check_dtype, integer, integers
from ..common.dtypes import WINDOW_TYPES
from ..engine.primitives.slices import Take
from ..errors import InvalidArgumentError
from ..geometry.slices import MASKS, SliceSpec, check_value_shape
from ._backend import takes_kernels
from ._binder import bind
from ._operands import Operand
from ._tensors import TensorLike, as_tensor, holds_tensors, in_shape, known_shape, type_of

_MAX_RANK = 8  # beyond it, the gradient of TensorFlow's own slice holds uninitialised memory


Bounds: TypeAlias = Indices | tf.Tensor | Sequence[int | tf.Tensor]
Arguments: TypeAlias = dict[str, tf.Tensor | int]  # those of TensorFlow's own op


def _vector(name: str, bounds: Bounds) -> tf.Tensor:
    if not holds_tensors(bounds):
        return tf.constant(integers(name, bounds), tf.int64)
    if isinstance(bounds, list | tuple):
        return tf.stack(
            [_vector(name, item) if holds_tensors(item) else _vector(name, [item])[0] for item in bounds]
        )
    tensor = tf.convert_to_tensor(bounds)
    if not tensor.dtype.is_integer:
        raise InvalidArgumentError(f"{name} has dtype {tensor.dtype.name}; it must hold integers")
    return tf.cast(tensor, tf.int64)


def parse(begin: Bounds, end: Bounds, strides: Bounds | None, masks: Sequence[int]) -> SliceSpec | Arguments:
    """The slice; or, if its bounds are known only at run time, the arguments of TensorFlow's op."""
    if tf.executing_eagerly() or not any(map(holds_tensors, (begin, end, strides))):
        return SliceSpec.parse(begin, end, strides, *masks)
    vectors = {"begin": _vector("begin", begin), "end": _vector("end", end)}
    vectors["strides"] = tf.ones_like(vectors["begin"]) if strides is None else _vector("strides", strides)
    first, last, steps = known = list(map(tf.get_static_value, vectors.values()))
    if all(vector is not None for vector in known):
        return SliceSpec.parse(first, last, steps, *masks)
    return vectors | {name: integer(name, mask) for name, mask in zip(MASKS, masks, strict=True)}


def _op_arguments(x: tf.Tensor, spec: SliceSpec | Arguments) -> Arguments:
    if (x.shape.rank or 0) > _MAX_RANK:
        raise InvalidArgumentError(
            f"x has rank {x.shape.rank}; TensorFlow's own slices, which serve here, take at most {_MAX_RANK}"
        )
    if not isinstance(spec, SliceSpec):
        return spec
    return {
        name: tf.constant(value, tf.int64) if isinstance(value, list) else value
        for name, value in spec.encode().items()
    }


def take(x: TensorLike, spec: SliceSpec | Arguments) -> tf.Tensor:
    x = as_tensor("x", x)
    if isinstance(spec, SliceSpec) and x.shape.rank is not None:
        spec.expand(known_shape("x", x))
        if not x.dtype.is_quantized and type_of(x) in WINDOW_TYPES and takes_kernels(x):
            return bind(Take(spec), Operand(x))[0].tensor
    return tf.raw_ops.StridedSlice(input=x, **_op_arguments(x, spec))


def update(x: TensorLike, value: TensorLike, broadcast: bool, spec: SliceSpec | Arguments) -> tf.Tensor:
    x = as_tensor("x", x)
    value = as_tensor("value", value if holds_tensors(value) else exactly("value", value, type_of(x)))
    check_dtype("value", value.dtype.name, x.dtype.name)
    is_checked = False
    if isinstance(spec, SliceSpec) and None not in (x.shape.rank, value.shape.rank):
        _, target = spec.resolve(known_shape("x", x))
        given = known_shape("value", value)
        check_value_shape(given, target, broadcast)
        is_checked = None not in (*given, *target)
    arguments = _op_arguments(x, spec)
    if not (broadcast or is_checked):
        value = in_shape("value", value, tf.shape(tf.raw_ops.StridedSlice(input=x, **arguments)), "the slice")
    return tf.raw_ops.TensorStridedSliceUpdate(input=x, value=value, **arguments)
