"""Median filters of noise, on one thread."""

from functools import partial

import cv2
import numpy as np
import scipy.ndimage

from stridewise import elements, ndimage

from .harness import Local, moving, on_threads, race

DTYPES = ("uint8", "uint16", "float32")
# A window's name, its footprint, the image's shape, and the target for each dtype.
# SciPy takes over a microsecond an item for the larger windows, so those have smaller images.
WINDOWS = [
    ("3x3", elements.box(3), (2048, 2048), (80, 80, 80)),
    ("5x5", elements.box(5), (1024, 1024), (80, 80, 80)),
    ("3x3x3", elements.box((3, 3, 3)), (100, 100, 100), (80, 80, 80)),
    ("9x9", elements.box(9), (512, 512), (30, 30, 30)),
    ("disk of 81 taps", elements.disk(5), (512, 512), (30, 30, 30)),
    ("disk of 709 taps", elements.disk(15), (256, 256), (12, 12, 6)),
]
FULL_SHAPE = (2048, 2048)
SIGNAL_LENGTH = 10**6
_NETWORK_SECONDS = 1  # of calls, after which even the largest network has been worth compiling


class _Settled(Local):
    """On a small image, a network takes more calls to pay than the usual warm-up makes."""

    def warm_up(self):
        Local(self.call, seconds=_NETWORK_SECONDS).best_time()


def _noise(shape, dtype):
    return np.random.default_rng(0).uniform(0, 256 if dtype == "uint8" else 2**16, shape).astype(dtype)


def _spelled(shape):
    return f"{shape[0]}{'²' if len(shape) == 2 else '³'}"


def beside_scipy():
    with on_threads(1):
        for name, footprint, shape, targets in WINDOWS:
            for dtype, target in zip(DTYPES, targets, strict=True):
                x = _noise(shape, dtype)
                ours, theirs = (
                    partial(module.median_filter, x, footprint=footprint)
                    for module in (ndimage, scipy.ndimage)
                )
                size = (
                    _spelled(shape) if shape == FULL_SHAPE else f"cut to {_spelled(shape)} for SciPy's sake"
                )
                yield race(
                    f"Median, {name}, {dtype}, {size}", _Settled(ours), {"SciPy": theirs}, target, rounds=2
                )


def beside_opencv():
    cv2.setNumThreads(1)
    with on_threads(1):
        for side in (3, 5):
            for dtype in DTYPES:
                x = _noise(FULL_SHAPE, dtype)
                ours = _Settled(partial(ndimage.median_filter, x, side, mode="nearest"))
                peers = {"OpenCV": partial(cv2.medianBlur, x, side)}
                work = f"Small median, {side}x{side}, {dtype}, {_spelled(FULL_SHAPE)}"
                yield race(work, ours, peers, 0.8, floor=moving(x, x))


def long_windows():
    noise = np.random.default_rng(0).normal(size=SIGNAL_LENGTH)
    cases = [
        *(("noise", noise, size) for size in (31, 1001, 100_001)),
        ("noise", noise.astype(np.float32), 101),
        ("a random walk", noise.cumsum(), 1001),
        ("two alternating values", np.arange(SIGNAL_LENGTH) % 2, 10_001),
    ]
    with on_threads(1):
        for name, x, size in cases:
            ours, theirs = (partial(module.median_filter, x, size) for module in (ndimage, scipy.ndimage))
            yield race(
                f"Median of {size:,} along {len(x):,} items of {name}, {x.dtype}", ours, {"SciPy": theirs}, 1
            )
