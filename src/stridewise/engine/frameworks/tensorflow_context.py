"""What our kernels need of TensorFlow's eager context: to hear of its start, and synchronous execution."""

import functools
import threading
from collections.abc import Callable

from tensorflow.python.client import session
from tensorflow.python.eager import context, executor

# After either of these, TensorFlow's devices are fixed.
_STARTS = ((context.Context, "ensure_initialized"), (session.BaseSession, "__init__"))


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
