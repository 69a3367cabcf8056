"""Start-up time, and how time scales with threads and with size."""

import subprocess
import sys
from functools import partial

import numpy as np

import stridewise as sw

from .harness import Local, on_threads, race
from .workloads import DILATIONS, dilation_arrays

_FIRST_GRADIENT = """
import numpy as np, {0}
x = np.arange(64, dtype=np.float32).reshape(1, 8, 8, 1)
print(np.asarray({0}.raw_ops.Dilation2DBackpropFilter(
    input=x, filter=x[0, :3, :3], out_backprop=x, strides=[1] * 4, rates=[1] * 4, padding="SAME")).sum())
"""


def _new_process(module):
    command = [sys.executable, "-c", _FIRST_GRADIENT.format(module)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def cold_start():
    """Nothing is cached on disk, so every start is a cold one."""
    peers = {"TensorFlow": partial(_new_process, "tensorflow")}
    yield race(
        "A new process, to its first filter gradient",
        partial(_new_process, "stridewise"),
        peers,
        3,
        memory=False,
    )


def _on_threads(threads, call):
    with on_threads(threads):
        return call()


def threads():
    for name, (shape, size) in {
        **DILATIONS,
        "a batch of one, (1,1024,1024,1)": ((1, 1024, 1024, 1), 7),
    }.items():
        call = partial(sw.dilation_grad_element, *dilation_arrays(shape, size))
        yield race(
            f"Two threads, filter gradient {name}",
            partial(_on_threads, 2, call),
            {"one thread": partial(_on_threads, 1, call)},
            1.6,
        )


def size():
    x, heights, grad = dilation_arrays((32, 128, 128, 32), 5)
    small = partial(sw.dilation_grad_element, x, heights, grad)
    large = partial(
        sw.dilation_grad_element, np.tile(x, (10, 1, 1, 1)), heights, np.tile(grad, (10, 1, 1, 1))
    )
    peers = {"ten calls on 64 MB": Local(lambda: sum(small() for _ in range(10)))}
    yield race("Filter gradient, one call on 640 MB", large, peers, round(10 / 12, 2), tolerance=1e-5)
