"""Keeps a forked child from inheriting a lock that a thread of its parent holds, ours or an import's."""

import contextlib

# A fork runs the newest hooks first. So ours waits for imports before this module's takes a lock they need.
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator

Lock = contextlib.AbstractContextManager[object]

_state = threading.Condition()
_importers: list[int] = []  # the threads that are inside `delaying_forks`, once for each entry
_locks: list[Lock] = []  # the outermost first
_held: list[contextlib.ExitStack] = []


def hold_across_fork(*locks: Lock) -> None:
    """Make every fork take these reentrant locks first, before those that were listed earlier.

    List them in the order in which threads nest them.
    """
    _locks[:0] = locks


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    """A context that other threads' forks wait for. Many threads may be in it, so none waits for another."""
    thread = threading.get_ident()
    with _state:
        _importers.append(thread)
    try:
        yield
    finally:
        with _state:
            _importers.remove(thread)
            _state.notify_all()


def _before_fork() -> None:
    thread = threading.get_ident()
    while True:
        with _state:
            _state.wait_for(lambda: set(_importers) <= {thread})
        # A thread may start an import while it holds one of the locks, so `_state` is taken last.
        with contextlib.ExitStack() as stack:
            locks = list(_locks)
            for lock in (*locks, _state):
                stack.enter_context(lock)
            if set(_importers) <= {thread} and locks == _locks:
                return _held.append(stack.pop_all())


def _after_fork() -> None:
    if _held:  # Ctrl-C may have ended the wait
        _held.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
