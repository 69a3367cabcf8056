"""Which backend serves a call: our ops, or TensorFlow's own."""

import contextlib
from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import function_context
from tensorflow.python.saved_model import save_context

from ..engine.frameworks.portable import FrameworkOps, PortableBackend
from ..runtime.exporting import TRACE_CONTEXTS, uses_framework_ops
from ._operands import TENSORFLOW
from ._ops import API
from ._primitives import KERNELS

OWN_OPS = FrameworkOps(TENSORFLOW)


def _mark_of_framework_ops(next_creator: Callable[..., tf.Variable], **options: object) -> tf.Variable:
    """A variable creator that changes nothing. A strategy hands a thread's creators on to its replicas."""
    return next_creator(**options)


def _marked() -> contextlib.AbstractContextManager[object]:
    return tf.variable_creator_scope(_mark_of_framework_ops)


TRACE_CONTEXTS.append(_marked)


def _keep_saved_traces_apart() -> None:
    """Saving reuses the trace of the last save, so the key of that cache must also say which ops it holds."""
    usual_key = function_context.make_function_context

    def key(*arguments: object, **options: object) -> object:
        found = usual_key(*arguments, **options)
        if uses_framework_ops() and save_context.in_save_context():
            return found._replace(context=(found.context, "stridewise.framework_ops"))
        return found

    function_context.make_function_context = key


_keep_saved_traces_apart()


def _is_replica_of_framework_ops() -> bool:
    if not tf.distribute.has_strategy():
        return False
    creators = tf.compat.v1.get_default_graph()._variable_creator_stack
    return any(creator is _mark_of_framework_ops for _, creator in creators)


def takes_kernels(x: tf.Tensor) -> bool:
    """Whether an op on `x` is ours. It is not for an export, under XLA, or on another device than the CPU."""
    if API is None or uses_framework_ops() or _is_replica_of_framework_ops():
        return False
    if tf.executing_eagerly():
        return "CPU:" in x.device
    if tf.__internal__.get_enclosing_xla_context() is not None:
        return False
    device = tf.DeviceSpec.from_string(tf.identity(x).device).device_type
    return device == "CPU" if device else not tf.config.get_visible_devices("GPU")


def backend_for(x: tf.Tensor) -> PortableBackend:
    return KERNELS if takes_kernels(x) else OWN_OPS
