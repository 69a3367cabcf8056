"""All the private names of TensorFlow that we use. `.ci/frameworks` tries them on the versions that we admit.

They stand below the front ends, since `stridewise.tensorflow` and the accelerator both need them.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator, Sequence

import tensorflow as tf
from tensorflow.python.client import session
from tensorflow.python.eager import context, execute, executor, record
from tensorflow.python.eager.polymorphic_function import function_context
from tensorflow.python.framework import op_def_registry
from tensorflow.python.saved_model import save_context

from ...runtime.exporting import uses_framework_ops
from ...runtime.forking import hold_across_fork

is_recorded = record.could_possibly_record  # whether a gradient tape or a forward accumulator is open
stop_recording = record.stop_recording
record_gradient = tf.__internal__.record_gradient
op_definition = op_def_registry.get  # by the op's name, or None
# After either of these, TensorFlow's devices are fixed.
_STARTS = ((context.Context, "ensure_initialized"), (session.BaseSession, "__init__"))


def execute_eagerly(op: str, output_count: int, inputs: Sequence[tf.Tensor], attrs: tuple) -> list[tf.Tensor]:
    eager = context.context()
    outputs = execute.execute(op.encode(), output_count, inputs, attrs, eager)
    if eager.is_async():  # TensorFlow would wait for our kernel while it holds the GIL
        eager.executor.wait()
    return outputs


def forget_kernels() -> None:
    """Have each op look its kernel up again."""
    if context.context_safe() is not None:
        context.context().clear_kernel_cache()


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


class AtStart:
    """Calls `action` just before TensorFlow fixes its devices, or at once if it has."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action: Callable[[], None] | None = action
        self._lock = threading.RLock()
        self._hooks: list[tuple[type, str, Callable[..., None]]] = []
        if has_started():
            self._act()
            return
        for owner, name in _STARTS:
            self._hooks.append((owner, name, self._hooked(getattr(owner, name))))
            setattr(*self._hooks[-1])

    def _hooked(self, method: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(method)
        def hook(*arguments: object, **options: object) -> None:
            self._act()
            method(*arguments, **options)

        return hook

    def _act(self) -> None:
        with self._lock:
            action = self._action
            self._action = None
            if action is not None:
                action()
            self.cancel()

    def cancel(self) -> None:
        with self._lock:
            self._action = None
            for owner, name, hook in self._hooks:
                if getattr(owner, name) is hook:  # or someone else has wrapped it since
                    setattr(owner, name, hook.__wrapped__)  # type: ignore[attr-defined]


def has_started() -> bool:
    return context.context_safe() is not None and context.context()._initialized


def has_started_asynchronously() -> bool:
    """Whether every thread executes asynchronously, which cannot be undone for all of them."""
    return has_started() and context.context()._default_is_async


@functools.cache
def _make_new_executors_synchronous() -> None:
    new_executor = executor.new_executor

    @functools.wraps(new_executor)
    def synchronous(enable_async: bool, *arguments: object, **options: object) -> executor.Executor:
        return new_executor(False, *arguments, **options)

    executor.new_executor = synchronous


def keep_synchronous() -> None:
    """In asynchronous mode TensorFlow may wait for a kernel while it holds the GIL, which ours needs."""
    _make_new_executors_synchronous()
    context.context().execution_mode = context.SYNC
