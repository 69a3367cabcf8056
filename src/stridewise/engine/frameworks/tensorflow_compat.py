"""All the private names of TensorFlow that we use. `.ci/frameworks` tries them on the versions that we admit.

They stand below the front ends, since `stridewise.tensorflow` and the accelerator both need them.
"""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator

import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.eager.polymorphic_function import function_context
from tensorflow.python.saved_model import save_context

from ...runtime.exporting import uses_framework_ops
from ...runtime.forking import hold_across_fork

is_recorded = record.could_possibly_record  # whether a gradient tape or a forward accumulator is open
stop_recording = record.stop_recording
record_gradient = tf.__internal__.record_gradient


def is_in_xla() -> bool:
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def unwanted_inputs(node: tf.Operation) -> Collection[int]:
    """The inputs whose gradients a tape has no use for."""
    return getattr(node, "skip_input_indices", None) or ()


def variable_creators() -> list[Callable[..., tf.Variable]]:
    return [creator for _, creator in tf.compat.v1.get_default_graph()._variable_creator_stack]


class _TraceKeys:
    """Saving reuses the trace of the last save, so the key of that cache must also say which ops it holds.

    TensorFlow's function for the key is replaced only while some thread is inside `framework_ops`.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        hold_across_fork(self._lock)

    def _install(self) -> None:
        usual = self._usual = function_context.make_function_context

        def key(*arguments: object, **options: object) -> object:
            found = usual(*arguments, **options)
            if uses_framework_ops() and save_context.in_save_context():
                return found._replace(context=(found.context, "stridewise.framework_ops"))
            return found

        self._ours = function_context.make_function_context = key

    @contextlib.contextmanager
    def kept_apart(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._install()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and function_context.make_function_context is self._ours:
                    function_context.make_function_context = self._usual


saved_traces_kept_apart = _TraceKeys().kept_apart
