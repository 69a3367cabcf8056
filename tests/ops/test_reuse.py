"""Large results reuse freed memory, and are ordinary arrays all the same."""

import gc
import os
import pickle
import queue
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise.kernels.cpu.allocator import kept_bytes
from stridewise.runtime import workers

ITEMS = 2**19


def result_of(value, items=ITEMS):
    return sw.strided_slice(np.broadcast_to(np.float32(value), items), [], [])


@pytest.fixture(autouse=True)
def _with_nothing_kept():
    gc.collect()
    sw.empty_cache()


def run(script, **environment):
    script = (
        "import numpy as np, stridewise as sw\nfrom stridewise.kernels.cpu.allocator import kept_bytes\n"
        + script
    )
    command, environment = [sys.executable, "-c", script], {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_freed_memory_serves_the_next_result_of_about_its_size():
    address = result_of(1).ctypes.data
    assert kept_bytes() == 4 * ITEMS
    assert np.empty(ITEMS, np.float32).ctypes.data != address  # NumPy's own arrays are left alone
    assert result_of(2, ITEMS // 2).ctypes.data != address
    assert result_of(2, ITEMS - 100).ctypes.data == address
    sw.empty_cache()
    assert kept_bytes() == 0


def as_tensor(array):
    return pytest.importorskip("torch").from_numpy(array)


def in_jax(array):
    return pytest.importorskip("jax").device_put(array, may_alias=True)


@pytest.mark.parametrize(
    "hold",
    [
        lambda a: a,
        lambda a: a[::-2][5:],
        memoryview,
        np.frombuffer,
        np.from_dlpack,
        lambda a: a.flat,
        as_tensor,
        in_jax,
    ],
    ids=["array", "view", "memoryview", "buffer", "dlpack", "iterator", "torch", "jax"],
)
def test_what_is_still_held_is_never_reused(hold):
    held = hold(result_of(1))
    gc.collect()
    later = [result_of(2) for _ in range(3)]
    sw.empty_cache()
    assert (np.asarray(held).copy().view(np.float32) == 1).all() and all(
        (array == 2).all() for array in later
    )


def test_a_result_is_an_ordinary_array():
    result = result_of(3)
    assert (
        type(result) is np.ndarray and result.base is None and result.flags.owndata and result.flags.writeable
    )
    assert (pickle.loads(pickle.dumps(result)) == 3).all()
    result.resize(3 * ITEMS)
    assert (result[:ITEMS] == 3).all() and not result[ITEMS:].any()
    result.resize(10)
    result[0] = 9
    result[::2].sort(), result.sort()
    assert result.tolist() == [3] * 9 + [9]
    result.resize(0)
    result.__setstate__(np.arange(5000).__reduce__()[2])
    assert result[-1] == 4999
    reference = weakref.ref(result)
    del result
    assert reference() is None


def test_a_helper_that_is_slow_to_start_holds_no_result(monkeypatch):
    unread = queue.SimpleQueue()
    monkeypatch.setattr(workers, "_idle", [unread])
    with workers.limited_to(2):
        result = result_of(1)
    watched = weakref.ref(result)
    del result
    assert watched() is None
    assert unread.qsize() == 1


def test_a_result_can_be_freed_while_an_exception_is_raised():
    with pytest.raises(ZeroDivisionError):
        [result_of(1), 1 // 0]
    assert kept_bytes() == 4 * ITEMS


def test_threads_never_share_a_result():
    def work(number):
        for turn in range(20):
            results = [result_of(100 * number + turn, ITEMS + 100 * extra) for extra in range(2)]
            if turn % 7 == 0:
                sw.empty_cache()
            assert all((result == 100 * number + turn).all() for result in results)
        return results[0]  # to be freed on another thread

    with ThreadPoolExecutor(6) as pool:
        assert [result[0] for result in pool.map(work, range(6))] == [
            100 * number + 19 for number in range(6)
        ]


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "kept"), [("0", 0), ("5000000", 4), ("", 128)])
def test_the_bound(limit, kept):
    script = """
results = [sw.strided_slice(np.ones(2**21, "u1"), [], []) for _ in range(70)]
del results
print(kept_bytes() / 2**20)
"""
    assert float(run(script, STRIDEWISE_CACHE_BYTES=limit).stdout) == kept


@pytest.mark.slow
def test_a_bound_that_is_no_number():
    done = run("sw.strided_slice(np.ones(2**21), [], [])", STRIDEWISE_CACHE_BYTES="1G")
    assert "STRIDEWISE_CACHE_BYTES must be a whole number of bytes, from 0 up; got '1G'" in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_fork_and_exit():
    script = """
import atexit, os, threading
make = lambda value: sw.strided_slice(np.full(2**20, value), [], [])
held, stop = make(1), threading.Event()
def churn():
    while not stop.is_set():
        assert (make(2) == 2).all()
thread = threading.Thread(target=churn)
thread.start()
for value in range(10):
    if os.fork() == 0:
        good = (held == 1).all()
        del held
        os._exit(int(not (good and (make(value) == value).all())))
    assert os.wait()[1] == 0 and (held == 1).all()
stop.set(), thread.join()
np.outlives_us = circle = [make(3)]
circle.append(circle)
atexit.register(lambda: print(make(4)[-1]))
"""
    done = run(script)
    assert (done.returncode, done.stdout.strip(), done.stderr.count("Error")) == (0, "4", 0), done.stderr
