"""`framework_ops`: the switch from our kernels to each framework's own ops."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_is_on = ContextVar("stridewise_framework_ops", default=False)
# A framework that caches its traces adds a context here, which keeps those of the two modes apart.
TRACE_CONTEXTS: list[Callable[[], contextlib.AbstractContextManager[object]]] = []


def uses_framework_ops() -> bool:
    return _is_on.get()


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
    token = _is_on.set(True)
    try:
        with contextlib.ExitStack() as stack:
            for context in TRACE_CONTEXTS:
                stack.enter_context(context())
            yield
    finally:
        _is_on.reset(token)
