"""All the private names of TensorFlow that we use. `.ci/frameworks` tries them on the versions that we admit.

They are in the engine, since `stridewise.tensorflow` and the accelerator both need them.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from types import ModuleType

import tensorflow as tf
from tensorflow.core.function.polymorphism.function_cache import FunctionContext
from tensorflow.python.client import session
from tensorflow.python.eager import context, execute, executor, record
from tensorflow.python.eager.polymorphic_function import function_context
from tensorflow.python.framework import meta_graph, op_def_registry, ops
from tensorflow.python.saved_model import save, save_context

from ...errors import FailedPreconditionError
from ...runtime.exporting import uses_framework_ops
from ...runtime.forking import hold_across_fork

is_recorded = record.could_possibly_record  # whether a gradient tape or a forward accumulator is open
stop_recording = record.stop_recording
is_saving = save_context.in_save_context
eager_mode = context.eager_mode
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


def is_in_dataset() -> bool:
    """Whether this trace is part of a function that `tf.data` calls, which names it after the method."""
    graph = tf.compat.v1.get_default_graph()
    while isinstance(graph, tf.__internal__.FuncGraph):
        if graph.name.startswith("Dataset_"):
            return True
        graph = graph.outer_graph
    return False


def is_converting_to_onnx() -> bool:
    """Whether tf2onnx, or Keras on its behalf, is the caller. It would write our ops, and only log that."""
    frame = sys._getframe() if "tf2onnx" in sys.modules else None
    while frame is not None:
        if frame.f_globals.get("__name__") in ("tf2onnx.convert", "keras.src.export.onnx"):
            return True
        frame = frame.f_back
    return False


def forget_gradient(name: str) -> None:
    ops.gradient_registry._registry.pop(name, None)


def unwanted_inputs(node: tf.Operation) -> Collection[int]:
    """The inputs whose gradients a tape has no use for."""
    return getattr(node, "skip_input_indices", None) or ()


def variable_creators() -> list[Callable[..., tf.Variable]]:
    return [creator for _, creator in tf.compat.v1.get_default_graph()._variable_creator_stack]


class _Wrapping:
    """Wraps a function of one of TensorFlow's modules, for as long as anything needs that."""

    def __init__(self, module: ModuleType, name: str, wrapper: Callable[..., object]) -> None:
        self._module = module
        self._name = name
        self._wrapper = wrapper  # it takes TensorFlow's function, and then that one's arguments
        self._lock = threading.RLock()
        self._users = 0
        hold_across_fork(self._lock)

    def acquire(self) -> None:
        with self._lock:
            if not self._users:
                self._usual = getattr(self._module, self._name)
                self._ours = functools.partial(self._wrapper, self._usual)
                setattr(self._module, self._name, self._ours)
            self._users += 1

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and getattr(self._module, self._name) is self._ours:
                    setattr(self._module, self._name, self._usual)


def _trace_key(usual: Callable[..., FunctionContext], *arguments: object, **options: object) -> object:
    """A function reuses its traces, so their key must tell apart the contexts that cannot hold our ops."""
    key = usual(*arguments, **options)
    if is_in_xla() or (uses_framework_ops() and is_saving()) or is_converting_to_onnx():
        return key._replace(context=(key.context, "without Stridewise's ops"))
    return key


def _verify_ops(
    usual: Callable[..., None], graph: tf.compat.v1.GraphDef, *arguments: object, **options: object
) -> None:
    usual(graph, *arguments, **options)
    if not uses_framework_ops():
        return
    if ours := sorted(op for op in meta_graph.ops_used_by_graph_def(graph) if op.startswith("Stridewise")):
        raise FailedPreconditionError(
            f"the model holds {', '.join(ours)}, though it is saved inside framework_ops(). A concrete "
            "function, or a model that was loaded, keeps the ops that it was traced with. Pass the "
            "tf.function itself as the signature, or build the model again and load its weights."
        )


_TRACE_KEYS = _Wrapping(function_context, "make_function_context", _trace_key)
traces_kept_apart = _TRACE_KEYS.held
keep_traces_apart = functools.cache(_TRACE_KEYS.acquire)  # from now on
saved_ops_checked = _Wrapping(save, "_verify_ops", _verify_ops).held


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
