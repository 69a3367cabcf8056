"""`framework_ops`: the switch from our kernels to each framework's own ops."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

TraceContext = Callable[[], contextlib.AbstractContextManager[object]]

# What the outermost `framework_ops` of this thread has entered.
_entered: ContextVar[contextlib.ExitStack | None] = ContextVar("stridewise_framework_ops", default=None)
_trace_contexts: list[TraceContext] = []


def uses_framework_ops() -> bool:
    return _entered.get() is not None


def add_trace_context(context: TraceContext, *, joins_open: bool = False) -> None:
    """Have each `framework_ops` enter a context, by which a framework keeps the two modes' traces apart.

    A front end may be imported inside one. A context that need not nest with others can join that too.
    """
    _trace_contexts.append(context)
    if joins_open and (stack := _entered.get()) is not None:
        stack.enter_context(context())


@contextlib.contextmanager
def framework_ops() -> Iterator[None]:
    """A context in which this thread's calls use only the ops of TensorFlow, JAX or PyTorch.

    What is traced inside can be exported, and then loads without Stridewise. Results are the same, but
    take a few passes over the input for each tap. NumPy and Dask arrays still run on our kernels.

    A `tf.function` keeps its traces, so a call runs in the mode that it was first traced in.
    Saving makes a trace of its own for each mode.

    Examples:
        >>> import jax
        >>> import stridewise.jax as swj
        >>> with framework_ops():
        ...     pool = jax.jit(lambda x: swj.max_pool(x, 2)).lower(jax.numpy.ones((1, 4, 4, 1)))
        >>> "custom_call" in pool.as_text()
        False
    """
    with contextlib.ExitStack() as stack:
        if not uses_framework_ops():
            stack.callback(_entered.reset, _entered.set(stack))
        for context in _trace_contexts:
            stack.enter_context(context())
        yield
