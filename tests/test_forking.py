"""A fork beside another thread's import: the child would wait for ever on the lock of that module."""

import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs fork")]


def output_of(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout.split()


HELD = """
import os, signal, sys, threading, time, numpy as np
{setup}
is_inside = threading.Event()

def linger(event, arguments):
    path = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
    if path.endswith("{file}") and not is_inside.is_set():
        is_inside.set()
        time.sleep(0.5)
        __import__("logging").getLogger("a library")  # a fork takes the lock that this needs

def work():
    return {work}

sys.addaudithook(linger)
threading.Thread(target=work).start()
assert is_inside.wait(60)
if os.fork() == 0:
    signal.alarm(60)  # a child that hangs must not outlive the test
    print(work(), flush=True)
    os._exit(0)
os.wait()
"""
ACCELERATED = "from scipy import ndimage; from stridewise import accel; accel.install(min_items=0)"
OURS = "import stridewise as sw; from stridewise import ndimage"


@pytest.mark.parametrize(
    ("setup", "work", "file"),
    [
        (ACCELERATED, "ndimage.distance_transform_edt(np.arange(3))[2]", "ndimage/__init__.py"),
        (ACCELERATED, "ndimage.distance_transform_edt(np.arange(3))[2]", "jit/language.py"),
        (OURS, "sw.max_pool(np.full((1, 1, 1, 1), 2.0), 1, temperature=1).item()", "soft/values.py"),
        (OURS, "ndimage.maximum_filter([2.0], 1, output='bfloat16').item()", "ml_dtypes/__init__.py"),
        (OURS, "ndimage.uniform_filter([2.0], 1).item()", "scipy/ndimage/_filters.py"),
    ],
)
def test_a_fork_waits_for_an_import_that_a_call_began(setup, work, file):
    if "scipy" in setup + file:
        pytest.importorskip("scipy")
    assert output_of(HELD.format(setup=setup, work=work, file=file)) == ["2.0"]


def test_every_import_that_a_call_makes_delays_forks():
    """That covers those that NumPy makes for us, as it does for `np.unique` and `np.random`."""
    script = """
import sys, numpy as np, stridewise as sw
from stridewise import elements, ndimage
from stridewise.runtime import forking
x = (np.arange(40000) ** 2 % 251).reshape(200, 200).astype("f4")
batch, heights = x[None, :, :, None], np.eye(3, dtype="f4")
sys.addaudithook(lambda event, names: event == "import" and not forking._importers and print(names[0]))
ndimage.white_tophat(x, footprint=elements.disk(9)), ndimage.binary_fill_holes(x > 9)
ndimage.distance_transform_edt(x, return_indices=True), ndimage.h_maxima(x, 3)
ndimage.rolling_ball(x, radius=9)
ndimage.fill_label_holes(x.astype("u1") % 2), ndimage.expand_labels(x.astype("u1"), 2)
ndimage.maximum_filter(x, 3, output="bfloat16"), ndimage.binary_dilation(x == 1, iterations=99, mask=x > 0)
sw.dilation(batch, heights, temperature=1), sw.dilation_grad_element(batch, heights, batch)
sw.max_pool_grad(batch, batch, 1, ties="all"), sw.max_plus_conv(batch, heights[..., None, None])
sw.max_unpool(*sw.max_pool(batch, 2, return_indices=True), 200)
sw.strided_slice_grad([2**26], [0], [1], [1], [1.0])
sw.fit_element(x[:30, :30], x[:30, :30] + 1, op="opening", max_size=3)
"""
    assert output_of(script) == []
