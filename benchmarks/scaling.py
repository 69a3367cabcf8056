"""How time scales with threads and with size."""

from functools import partial

import numpy as np

import stridewise as sw

from .harness import Local, on_threads, race
from .workloads import DILATIONS, dilation_arrays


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
