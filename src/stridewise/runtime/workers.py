"""The worker threads that run CPU kernels, which release the GIL."""

import contextlib
import ctypes
import math
import os
import queue
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from ..errors import InvalidArgumentError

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
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _default_count() -> int:
    if given := os.environ.get("STRIDEWISE_NUM_THREADS", "").strip():
        if not (given.isdecimal() and 1 <= int(given) <= MAX_THREADS):
            raise InvalidArgumentError(
                f"STRIDEWISE_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}; got {given!r}"
            )
        return int(given)
    # OpenMP's variable may list a count for each level of nesting. It is not ours to refuse.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) >= 1:
        return min(int(outermost), MAX_THREADS)
    return usable_cores()


class _Override(threading.local):
    count = 0


_count = 0  # until it is first needed
_override = _Override()


def count() -> int:
    if not _count:
        set_count(_default_count())
    return _override.count or _count


def set_count(threads: int) -> None:
    global _count
    _count = threads


class limited_to:
    """A context in which the calls that this thread makes use another thread count."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        self._previous = _override.count
        _override.count = self._threads

    def __exit__(self, *error: object) -> None:
        _override.count = self._previous


class _Job:
    """Work that helpers may join until it is closed."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._helping = 0
        self._changed = threading.Condition()
        self._is_done = False
        self.error: BaseException | None = None
        self._float_mode = _FloatMode()
        _libc.fegetenv(self._float_mode)

    def help(self) -> None:
        with self._changed:
            work = self._work
            if work is None:
                return
            self._helping += 1
        try:
            # A thread inherits its mode from the one that started it, and XLA's threads flush subnormals.
            _libc.fesetenv(self._float_mode)
            work()
        except BaseException as error:
            self.error = error
        finally:
            del work  # it holds the result, which the caller may free as soon as we have left
            with self._changed:
                self._helping -= 1
                self._is_done = True
                self._changed.notify()

    def wait_for_the_last_task(self) -> None:
        """Wait for the first helper to return, which it does only once every task is claimed."""
        self._wait_until(lambda: self._is_done)

    def close(self) -> None:
        """Let no more helpers in, and wait for those at work."""
        with self._changed:
            self._work = None
        self._wait_until(lambda: not self._helping)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            while not condition():
                self._changed.wait(_SIGNAL_POLL_SECONDS)


# The inboxes of the threads that no call is using. A forked child has none of those threads.
_idle: list[queue.SimpleQueue[_Job]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: queue.SimpleQueue[_Job]) -> None:
    while True:
        inbox.get().help()


def _borrow(wanted: int) -> list[queue.SimpleQueue[_Job]]:
    """The inboxes of `wanted` threads, or of as many as can be had."""
    inboxes: list[queue.SimpleQueue[_Job]] = []
    while len(inboxes) < wanted and not sys.is_finalizing():
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            try:
                threading.Thread(target=_serve, args=[inbox], name="stridewise", daemon=True).start()
            except RuntimeError:  # the interpreter is exiting, or has no thread to spare
                break
        inboxes.append(inbox)
    return inboxes


def run(work: Callable[[], None], stop: Callable[[], None], threads: int, *, is_long: bool) -> None:
    """Call `work` on up to `threads` threads. Each call goes on until no task is left, or `stop` is called.

    The caller takes a share, unless the work `is_long`: then the main thread only waits, to answer Ctrl-C.
    No thread is still at work when this returns or raises.
    """
    only_waits = is_long and threading.current_thread() is threading.main_thread()
    job = _Job(work)
    helpers = _borrow(threads if only_waits else threads - 1)
    try:
        for inbox in helpers:
            inbox.put(job)
        if only_waits and helpers:
            job.wait_for_the_last_task()
        else:
            work()
        job.close()
    except BaseException:
        stop()
        job.close()
        raise
    finally:
        _idle.extend(helpers)
    if job.error is not None:
        raise job.error
