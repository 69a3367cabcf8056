"""The worker threads. Kernels release the GIL, and the calling thread takes a share of the work."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MAX_THREADS = 1024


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


@contextlib.contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Use another thread count for the calls that this thread makes."""
    previous, _override.count = _override.count, threads
    try:
        yield
    finally:
        _override.count = previous


def run(work: Callable[[], None], threads: int) -> None:
    """Call `work` on up to `threads` threads. Each call must go on until no task is left."""
    helpers = []
    with contextlib.suppress(RuntimeError):  # the interpreter is exiting, or has no thread to spare
        for _ in range(threads - 1):
            helpers.append(_pool.submit(work))
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
