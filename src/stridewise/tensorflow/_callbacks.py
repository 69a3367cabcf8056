"""How our CPU kernels run inside TensorFlow, on its own buffers, and when they may."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.ops import resource_variable_ops

from ..checks import Shape
from ..dtypes import WINDOW_TYPES, is_bfloat16
from ..exporting import uses_framework_ops

_ALIGNMENT = 64  # TensorFlow shares only memory that has it
_SHARED_BYTES = 2**16  # a smaller result is quicker to copy
_UNSAVEABLE = (
    "This trace calls Stridewise's kernels, which a SavedModel cannot hold. Trace and save it "
    "inside `with stridewise.framework_ops():`."
)


@cache
def _untracked_resource() -> tf.Tensor:
    with tf.init_scope(), tf.device("CPU:0"):
        name = "make_and_save_this_function_inside_stridewise.framework_ops"
        return resource_variable_ops.ResourceVariable(False, trainable=False, name=name).handle


def _allows_kernels(x: tf.Tensor) -> bool:
    """Not for an export, under XLA or on another device than the CPU."""
    if uses_framework_ops():
        return False
    is_eager = tf.executing_eagerly()
    if not is_eager and tf.__internal__.get_enclosing_xla_context() is not None:
        return False
    device = tf.DeviceSpec.from_string((x if is_eager else tf.identity(x)).device).device_type
    return device == "CPU" if device else not tf.config.get_visible_devices("GPU")


def takes_kernels(x: tf.Tensor) -> bool:
    """Whether an op on `x` runs on our kernels. If so, its trace can no longer be saved.

    `call` marks a trace for a clear message, but a branch or a loop that calls it later drops the mark.
    A capture is always passed on, and a resource that no object owns cannot be saved either.
    """
    if not _allows_kernels(x):
        return False
    if tf.inside_function() and tf.compat.v1.executing_eagerly_outside_functions():
        tf.compat.v1.get_default_graph().capture(_untracked_resource())
    return True


def is_recorded() -> bool:
    """Whether a gradient tape or a forward accumulator is open."""
    return record.could_possibly_record()


def may_be_derived() -> bool:
    """A trace can be differentiated after it was made."""
    return is_recorded() or not tf.executing_eagerly()


def _shared(array: np.ndarray) -> tf.Tensor:
    if array.nbytes < _SHARED_BYTES or array.ctypes.data % _ALIGNMENT or array.dtype not in WINDOW_TYPES:
        return tf.convert_to_tensor(array)
    if is_bfloat16(array.dtype):  # NumPy cannot export it
        return tf.bitcast(_shared(array.view(np.int16)), tf.bfloat16)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def call(
    kernel: Callable[..., Sequence[np.ndarray]],
    inputs: Sequence[tf.Tensor],
    *results: tuple[Shape | None, tf.DType | str | np.dtype],
) -> list[tf.Tensor]:
    """`kernel(*arrays)`, whose results have these shapes and dtypes. It must check sizes that are unknown."""

    def on_arrays(*arrays: np.ndarray) -> list[np.ndarray]:
        return list(kernel(*map(np.asarray, arrays)))

    if tf.executing_eagerly():
        return list(map(_shared, on_arrays(*inputs)))
    graph = tf.compat.v1.get_default_graph()
    while isinstance(graph, tf.__internal__.FuncGraph):
        graph.mark_as_unsaveable(_UNSAVEABLE)
        graph = graph.outer_graph
    dtypes = [tf.as_dtype(dtype) for _, dtype in results]
    tensors = tf.numpy_function(
        on_arrays, list(map(tf.stop_gradient, inputs)), dtypes, stateful=False, name="stridewise"
    )
    tensors = tf.nest.flatten(tensors)
    for tensor, (shape, _) in zip(tensors, results):
        tensor.set_shape(shape)
    return tensors


def linear(
    forward: Callable[[tf.Tensor], tf.Tensor], transpose: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor
) -> tf.Tensor:
    """`forward(x)`, with derivatives of every order."""

    @tf.custom_gradient
    def derivable(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return forward(x), lambda grad: linear(transpose, forward, tf.convert_to_tensor(grad))

    return derivable(x) if may_be_derived() else forward(x)
