"""The worker threads that run CPU kernels, which release the GIL."""

import contextlib
import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

MAX_THREADS = 1024
# Python handles a signal only on the main thread, and some systems do not wake it from a wait for that.
_SIGNAL_POLL_SECONDS = 0.1
_libc = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)
_FloatMode = ctypes.c_uint64 * 8  # room for any system's fenv_t


def usable_cores() -> int:
    """The cores that this process may really use: its affinity, capped by a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", f).read_text() for f in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class _Override(threading.local):
    count = 0


_count = usable_cores()
_override = _Override()
_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MAX_THREADS, "stridewise")  # threads start only when needed


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def count() -> int:
    return _override.count or _count


def set_count(threads: int) -> None:
    global _count
    _count = threads


class limited_to:
    """A context in which the calls that this thread makes use another thread count."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        self._previous, _override.count = _override.count, self._threads

    def __exit__(self, *error: object) -> None:
        _override.count = self._previous


def _in_mode(mode: ctypes.Array, lent: list[Callable[[], None]]) -> None:
    """A thread inherits its floating-point mode from the one that started it, and XLA's flush subnormals."""
    _libc.fesetenv(mode)
    for work in lent:
        work()


def run(work: Callable[[], None], stop: Callable[[], None], threads: int, *, is_long: bool) -> None:
    """Call `work` on up to `threads` threads. Each call goes on until no task is left, or `stop` is called.

    The caller takes a share, unless the work `is_long`: then the main thread only waits, to answer Ctrl-C.
    """
    only_waits = is_long and threading.current_thread() is threading.main_thread()
    _libc.fegetenv(mode := _FloatMode())
    helpers, lent = [], [work]
    try:
        try:
            for _ in range(threads - 1 + only_waits):
                helpers.append(_pool.submit(_in_mode, mode, lent))
        except RuntimeError:  # the interpreter is exiting, or has no thread to spare
            only_waits = False
        if only_waits:
            while wait(helpers, _SIGNAL_POLL_SECONDS).not_done:
                pass
        else:
            work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        stop()
        wait([helper for helper in helpers if not helper.cancel()])  # none may write after we return
        raise
    finally:
        lent.clear()  # the pool keeps its items a little longer, and must not keep the result with them
