"""What users pass as a tensor, and what a trace knows of it."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from ..arguments.arrays import as_array
from ..arguments.windows import FORMATS
from ..common.checks import Shape, choice
from ..common.dtypes import WINDOW_TYPES, check_window_type
from ..engine.frameworks.tensorflow_compat import is_recorded, stop_recording
from ..engine.numpy.results import contiguous
from ..errors import InvalidArgumentError

TensorLike: TypeAlias = tf.Tensor | tf.Variable | ArrayLike
_PLAIN = (int, float, np.ndarray, type(None))
Function = TypeVar("Function", bound=Callable[..., object])


def without_autograph(function: Function) -> Function:
    """Keeps AutoGraph from rewriting a function and all that it calls."""
    return tf.autograph.experimental.do_not_convert(function)


def holds_tensors(value: object) -> bool:
    """Whether it is or holds a tensor or a Keras variable, which would lose its gradient through NumPy."""
    if isinstance(value, _PLAIN):  # `tf.is_tensor` is slow to say no
        return False
    return isinstance(value, tf.Tensor) or any(
        tf.is_tensor(item) or hasattr(item, "__tf_tensor__") for item in tf.nest.flatten(value)
    )


def as_tensor(name: str, value: TensorLike) -> tf.Tensor:
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise InvalidArgumentError(f"{name} must be a dense tensor, got a {type(value).__name__}")
    if not holds_tensors(value):
        array = as_array(name, value)
        value = contiguous(array) if hasattr(value, "dtype") else value  # lists get TensorFlow's dtypes
    return tf.convert_to_tensor(value)


def type_of(x: tf.Tensor) -> np.dtype:
    return np.dtype(x.dtype.as_numpy_dtype)


def known_shape(name: str, x: tf.Tensor) -> Shape:
    """The shape, with None for a size that is known only at run time."""
    if x.shape.rank is None:
        raise InvalidArgumentError(f"{name} has an unknown rank; set it with tf.ensure_shape")
    return tuple(x.shape.as_list())


def shaped(x: tf.Tensor, shape: Shape | tf.TensorShape | None) -> tf.Tensor:
    """`tf.ensure_shape`, which itself fails in forward mode. Unlike `set_shape`, it survives freezing."""
    given = x.shape
    merged = given.merge_with(shape)
    if merged == given:
        return x
    if not is_recorded():
        return tf.ensure_shape(x, merged)
    with stop_recording():
        sizes = tf.unstack(tf.shape(tf.ensure_shape(x, merged), tf.int64), merged.rank)
    known = [dynamic if size is None else size for size, dynamic in zip(merged, sizes, strict=True)]
    return tf.reshape(x, tf.convert_to_tensor(known, tf.int64))


def as_image(name: str, value: TensorLike, data_format: str | None) -> tf.Tensor:
    """A tensor of a type that has kernels. An unknown rank is taken from the format."""
    x = as_tensor(name, value)
    if x.dtype.is_quantized or type_of(x) not in WINDOW_TYPES:
        check_window_type(name, x.dtype.name)
    if x.shape.rank is None and data_format is not None:
        return shaped(x, [None] * FORMATS[choice("data_format", data_format, FORMATS)])
    return x


def in_shape(name: str, x: tf.Tensor, shape: tf.Tensor, other: str) -> tf.Tensor:
    """`x`, with a run-time check of its shape. TensorFlow would broadcast it silently."""
    actual = tf.shape(x, shape.dtype)
    rule = f"{name} must have the shape of {other}; the two are"
    with tf.control_dependencies(
        [tf.Assert(tf.reduce_all(tf.equal(actual, shape)), [rule, actual, shape], 9)]
    ):
        return tf.identity(x)
