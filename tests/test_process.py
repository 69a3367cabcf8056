"""Life in a long-running process: memory, signals and the floating-point mode."""

import gc
import mmap
import platform
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import stridewise as sw
from stridewise import ndimage
from stridewise.runtime import caches, pages, workers


def output_of(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_cache_drops_its_oldest_values_and_skips_huge_ones():
    cache = caches.Cache(2**20)
    for key in range(20):
        assert cache.keep(key, (np.zeros(10**5, np.uint8),))[0].size == 10**5
        assert cache.nbytes <= 2**20
    cache.keep("huge", np.zeros(2**20, np.uint8))
    assert [key for key in (*range(20), "huge") if cache.get(key)] == list(range(10, 20))


def test_a_cache_keeps_what_is_in_use():
    cache = caches.Cache(2**20)
    for key in range(200):
        cache.keep(key, np.zeros(10**5, np.uint8))
        assert cache.get(0) is not None and cache.get(key) is not None and cache.nbytes <= 2**20
    cache.clear()
    assert cache.nbytes == 0 and cache.get(0) is None


@pytest.mark.parametrize("make_nan", [float, np.float32])
@pytest.mark.parametrize("output", [None, np.float32])
def test_a_nan_among_the_arguments_finds_its_plan_again(make_nan, output):
    def filtered():
        ndimage.maximum_filter(np.ones((200, 200)), 3, output=output, mode="constant", cval=make_nan("nan"))
        return len(caches.PLANS._sizes)

    assert filtered() == filtered() == filtered()


CALLS = {
    "a filter": lambda x: ndimage.maximum_filter(x[0, :, :, 0], 3),
    "a filter to a dtype": lambda x: ndimage.white_tophat(x[0, :, :, 0], 3, output=x.dtype),
    "a reconstruction": lambda x: ndimage.reconstruction(x[0, :, :, 0], x[0, :, :, 0]),
    "a ball": lambda x: ndimage.rolling_ball(x[0, :, :, 0], radius=2),
    "a pool": lambda x: sw.max_pool(x, 2),
    "an opening": lambda x: sw.opening(x, np.ones((2, 2), bool)),
    "a gradient": lambda x: sw.max_pool_grad(x, x, 1),
    "a raw op": lambda x: sw.raw_ops.MaxPool(input=x, ksize=[1] * 4, strides=[1] * 4, padding="SAME"),
    "a slice": lambda x: sw.strided_slice(x, [0], [1], [1]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("side", [4, 200])
def test_a_dtypes_metadata_reaches_no_other_call(call, side):
    for name in ("u1", "f4"):
        caches.PLANS.clear()
        call(np.ones((1, side, side, 1), np.dtype(name, metadata={"enum": {"on": 1}})))
        assert call(np.ones((1, side, side, 1), name)).dtype.metadata is None


@pytest.mark.parametrize("shape", [(1, 700, 700, 1), (1, 2**19, 1), (1, 300, 300, 5)])
def test_global_pools_keep_nothing_and_need_little(shape, monkeypatch):
    monkeypatch.setattr(workers, "_count", 1)  # a worker takes its scratch memory whenever it first joins

    def pool_and_gradient(side):
        x = np.random.default_rng(side).standard_normal((1, side, *shape[2:]), np.float32)
        options = {"ksize": x.shape[1:-1], "data_format": "NHWC" if x.ndim == 4 else "NWC"}
        best = sw.max_pool(x, **options)
        assert np.array_equal(best, x.max(tuple(range(1, x.ndim - 1)), keepdims=True))
        assert np.array_equal(sw.max_pool_grad(x, np.ones_like(best), **options), x == best)
        return x.nbytes

    pool_and_gradient(shape[1] - 1)
    tracemalloc.start()
    size = max(pool_and_gradient(shape[1] + extra) for extra in range(8))
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < size / 2 and peak < 5 * size


def test_the_memory_limit_needs_no_sysconf():
    script = """
import os, psutil, pytest, types
psutil.virtual_memory = lambda: types.SimpleNamespace(total=2**30)
del os.sysconf
import stridewise as sw
pytest.raises(sw.InvalidArgumentError, sw.strided_slice_grad, [2**28], [0], [1], [1], [1.0]).match("1 GiB")
"""
    output_of(script)


INTERRUPTED = """
import os, signal, sys, threading, time, numpy as np, stridewise as sw
from stridewise import ndimage
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
sw.set_num_threads(int(sys.argv[1]))
rng = np.random.default_rng(0)
x, heights = rng.random((1, 2000, 2000, 1), np.float32), rng.random((901, 901), np.float32) / 1e4
same = {"strides": 1, "padding": "SAME"}
hours = [
    (signal.SIGINT, lambda: sw.dilation_grad_element(x, heights, x)),
    (signal.SIGTERM, lambda: sw.dilation(x, heights, rates=2)),
    (signal.SIGINT, lambda: sw.max_pool_grad(x * 0, x, 1500, ties="all", **same)),
    (signal.SIGINT, lambda: ndimage.median_filter(x[0, ..., 0], 2500)),
]
for number, call in hours:
    sent = []
    threading.Timer(1.5, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), number))).start()
    try:
        call()
    except (KeyboardInterrupt, SystemExit):
        print(time.monotonic() - sent[0])
    busy = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - busy < 0.1, "a worker still runs"
    assert sw.max_pool(x, 2000).item() == x.max()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("threads", ["1", "3"])
def test_signals_stop_a_kernel_and_later_calls_work(threads):
    """Each call would take minutes. The allowance is for a busy machine."""
    delays = [float(delay) for delay in output_of(INTERRUPTED, threads)]
    assert len(delays) == 4 and max(delays) < 3


@pytest.mark.slow
def test_workers_that_jax_started_keep_subnormals():
    pytest.importorskip("jax")
    script = """
import jax, numpy as np, stridewise as sw, stridewise.jax as swj
sw.set_num_threads(4)
x = np.full((1, 2000, 2000, 1), 1e-40, np.float32)
jax.jit(lambda x: swj.max_pool(x, 3))(x).block_until_ready()
print(*[np.count_nonzero(sw.max_pool(x, 2).view("u4") != x.view("u4").max()) for _ in range(5)])
"""
    assert output_of(script) == ["0"] * 5


@pytest.mark.skipif(platform.machine() != "x86_64", reason="PyTorch's switch is for x86")
def test_workers_flush_subnormals_only_while_their_caller_does():
    torch = pytest.importorskip("torch")
    x, heights = np.full((1, 2000, 2000, 1), 1e-40, np.float32), np.full((3, 3), 1e-41, np.float32)
    heights[0, 0] = -1
    for flushes in (True, False):
        torch.set_flush_denormal(flushes)
        try:
            bits = sw.dilation(x, heights).view(np.uint32)
        finally:
            torch.set_flush_denormal(False)
        assert np.count_nonzero(bits) == (0 if flushes else x.size)


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
def test_pages_exist_once_they_are_written():
    array = np.frombuffer(mmap.mmap(-1, 2**24), np.uint8)
    assert not pages.is_resident(array)
    array[...] = 1
    assert pages.is_resident(array)
