"""Large flat elements and the rolling ball, through `stridewise.ndimage`."""

from functools import partial

import cv2
import diplib
import numpy as np
import scipy.ndimage
import skimage.data
import skimage.restoration

import stridewise as sw
from stridewise import elements, ndimage

from .harness import Local, moving, on_threads, race

ELEMENTS = {
    "Disk, radius 25": (elements.disk(25), 12),
    "Disk, radius 7": (elements.disk(7), 3),
    "Box 101": (elements.box(101), 2),
    "Box 15": (elements.box(15), 1),
    "Box 3": (elements.box(3), 1),
}


def _image(shape, dtype):
    return np.random.default_rng(0).uniform(0, 255 if dtype == "uint8" else 65535, shape).astype(dtype)


def flat_elements():
    cv2.setNumThreads(sw.get_num_threads())
    for name, (footprint, target) in ELEMENTS.items():
        for dtype in ("uint8", "uint16", "float32"):
            x = _image((2048, 2048), dtype)
            peers = {"OpenCV": partial(cv2.dilate, x, footprint.astype(np.uint8))}
            yield race(
                f"{name}, {dtype}",
                partial(ndimage.grey_dilation, x, footprint=footprint),
                peers,
                target,
                floor=moving(x, x),
            )


def balls():
    diplib.SetNumberOfThreads(sw.get_num_threads())
    x, ball = _image((96, 96, 96), "uint16"), elements.ball(5)
    peers = {
        "SciPy": partial(scipy.ndimage.grey_dilation, x, footprint=ball),
        "DIPlib": Local(partial(diplib.Dilation, diplib.Image(x), diplib.SE(diplib.Image(ball))), np.asarray),
    }
    yield race(
        "Flat ball, radius 5, 96x96x96 uint16",
        partial(ndimage.grey_dilation, x, footprint=ball),
        peers,
        20,
        floor=moving(x, x),
    )

    x, heights = _image((512, 512), "float32") / 256, skimage.restoration.ball_kernel(25, 2)
    element = diplib.SE(diplib.Image(np.where(np.isinf(heights), -np.inf, heights - 25).astype(np.float32)))
    peers = {
        "scikit-image": partial(skimage.restoration.rolling_ball, x, radius=25, workers=sw.get_num_threads()),
        "DIPlib": Local(partial(diplib.Erosion, diplib.Image(x), element), np.asarray),
    }
    ours = partial(ndimage.rolling_ball, x, radius=25)
    yield race(
        "Rolling ball, radius 25, 512x512 float32", ours, peers, 25, floor=moving(x, x), tolerance=1e-5
    )


def rolling_balls():
    camera, heights = skimage.data.camera(), skimage.restoration.ball_kernel(100, 2)
    diplib.SetNumberOfThreads(1)
    with on_threads(1):
        for x in (camera, skimage.data.gravel().astype(np.uint16) * 16, camera.astype(np.float32)):
            work, ours = (
                f"Rolling ball, radius 100, 512x512 {x.dtype} photograph, one thread",
                partial(ndimage.rolling_ball, x, radius=100),
            )
            peer = partial(skimage.restoration.rolling_ball, x, radius=100, workers=1)
            yield race(work, ours, {"scikit-image": peer}, 100, tolerance=1e-5, rounds=1)
        element = diplib.SE(
            diplib.Image(np.where(np.isinf(heights), -np.inf, heights - 100).astype(np.float32))
        )
        peer = Local(partial(diplib.Erosion, diplib.Image(x), element), np.asarray)
        yield race(
            "The same, against DIPlib's erosion", ours, {"DIPlib": peer}, None, tolerance=1e-5, rounds=1
        )
