import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

import stridewise as sw
from stridewise.runtime import workers


def everything(shape):
    rng = np.random.default_rng(0)
    x, grad = rng.standard_normal((2, *shape), np.float32)
    heights = rng.standard_normal((5, 5, shape[-1]), np.float32)
    results = [
        sw.dilation(x, heights),
        sw.dilation_grad_input(x, heights, grad),
        sw.erosion_grad_element(x, heights, grad.astype(float) / 3),
        sw.max_pool(x, 9, strides=2),
        sw.strided_slice(x, **sw.encode_index(np.s_[:, ::-1])),
    ]
    return [result.tobytes() for result in results]


@pytest.mark.parametrize("shape", [(1, 700, 600, 1), (5, 90, 80, 24)])
def test_the_same_bits_on_any_number_of_threads(shape):
    previous, results = sw.get_num_threads(), []
    try:
        for threads in (1, 2, 7):
            sw.set_num_threads(threads)
            assert sw.get_num_threads() == threads
            results.append(everything(shape))
    finally:
        sw.set_num_threads(previous)
    assert results[0] == results[1] == results[2]


def test_concurrent_callers():
    shapes = [(2, 200 + i, 210, 2) for i in range(4)] * 3
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(everything, shapes)) == [everything(shape) for shape in shapes]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_after_fork_and_at_exit():
    script = """
import atexit, os, threading, numpy as np, stridewise as sw
sw.set_num_threads(3)
x = np.ones((4, 512, 512, 1), np.float32)
total = lambda dtype: int(sw.max_pool(x.astype(dtype), 2).sum())
total("f4")
threading.Thread(target=total, args=["i2"]).start()  # compiling while we fork
if os.fork() == 0:
    os._exit(int(total("f4") + total("f8") != 2 * 262144))
print(os.wait()[1])
atexit.register(lambda: print(total("f4")))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["0", "262144"], done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize("work", ["total('i2')", "sw.empty_cache()", "llvm.get_host_cpu_name()"])
def test_a_fork_while_another_thread_is_inside_llvm(work):
    """The thread looks for a kernel on disk, frees kernels, or uses LLVM for another library."""
    script = f"""
import os, signal, threading, time, llvmlite.binding as llvm, numpy as np, stridewise as sw
x = np.ones((4, 512, 512, 1), np.float32)
total = lambda dtype: int(sw.max_pool(x.astype(dtype), 2).sum())
total("f4")
other = threading.Thread(target=lambda: {work})
is_inside = threading.Event()

def linger():
    if threading.current_thread() is other and not is_inside.is_set():
        is_inside.set()
        time.sleep(0.3)

llvm.ffi.register_lock_callback(linger, lambda: None)
other.start()
assert is_inside.wait(30)
if os.fork() == 0:
    signal.alarm(30)  # a child that hangs must not outlive the test
    print(total("f8"), flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["262144"], done.stderr


def test_a_call_waits_for_every_writer_when_no_more_threads_can_start(monkeypatch):
    """One helper is at hand, and slow. The second cannot be had."""
    workers._idle[:] = workers._borrow(1)
    monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
    has_joined, written = threading.Event(), []

    def work():
        if threading.current_thread().name != "stridewise":
            return has_joined.wait(60)
        has_joined.set()
        time.sleep(0.2)
        written.append(True)

    workers.run(work, None, 3, is_long=False)
    assert written == [True] and threading.Thread.start.called


def test_the_caller_works_alone_when_no_thread_can_start(monkeypatch):
    monkeypatch.setattr(workers, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
    callers = []
    workers.run(lambda: callers.append(threading.current_thread()), None, 3, is_long=True)
    assert callers == [threading.current_thread()]
