"""Unchanged programs, with `stridewise.accel` and without it."""

import contextlib
import importlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.ndimage
import skimage.data
from medpy import metric
from skimage import measure, morphology

import stridewise as sw
from stridewise import accel

from .harness import Local, race
from .tensorflow_peer import accelerated, raw_op, tensorflow
from .tensorflow_steps import step, training_step
from .workloads import DILATIONS, POOLS, dilation_arrays, pool_arrays

_PLAIN = "plain `python`"


@contextlib.contextmanager
def _installed():
    accel.install(libraries=["scipy", "skimage", "edt"])
    try:
        yield
    finally:
        accel.uninstall()


class _Accelerated(Local):
    def warm_up(self):
        with _installed():
            super().warm_up()

    def result(self):
        with _installed():
            return super().result()

    def best_time(self):
        with _installed():
            return super().best_time()


def _row(work, call, target, **options):
    return race(work, _Accelerated(call), {_PLAIN: call}, target, memory=False, **options)


def _blobs(shape, seed, width):
    return scipy.ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), width) > 0


def programs():
    photograph = np.tile(skimage.data.camera(), (2, 2))

    def find_spots():
        spots = morphology.white_tophat(photograph, morphology.disk(15))
        return spots, morphology.h_maxima(spots, 20)

    yield _row("scikit-image: a top hat by `disk(15)`, and `h_maxima`, 1024²", find_spots, 40, rounds=2)
    masks = [_blobs((128, 160, 160), seed, 6) for seed in range(2)]
    yield _row("MedPy's `hd95`, 128x160x160", partial(metric.hd95, *masks), 10, rounds=2)
    labels = measure.label(_blobs((1024, 1024), 0, 4) & _blobs((1024, 1024), 1, 4))
    yield _row(
        "`regionprops` with perimeters",
        lambda: [[region.perimeter for region in measure.regionprops(labels)]],
        0.9,
    )
    tiny = photograph[:8, :8].copy()
    yield _row(
        "`grey_erosion` of 8x8, which stays with SciPy", lambda: scipy.ndimage.grey_erosion(tiny, 3), None
    )


def loops():
    spectra = np.random.default_rng(0).random((200, 2048))
    yield _row(
        "`grey_opening` by 81, on each of 200 spectra of 2,048",
        lambda: [scipy.ndimage.grey_opening(spectrum, 81) for spectrum in spectra],
        1.5,
    )
    labels = measure.label(_blobs((1024, 1024), 0, 4) & _blobs((1024, 1024), 1, 4))
    crops = [np.pad(region.image, 1) for region in measure.regionprops(labels)]
    yield _row(
        f"`distance_transform_edt` on the crops of {len(crops)} objects",
        lambda: [scipy.ndimage.distance_transform_edt(crop) for crop in crops],
        1.5,
    )
    with _installed():  # `edt` is served only if it is imported afterwards
        edt = importlib.import_module("edt")
    pores = _blobs((128,) * 3, 0, 4)
    yield _row("`edt.edt` of 128³, on every core", lambda: edt.edt(pores, parallel=sw.get_num_threads()), 6)


def fresh_script():
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(
            "import numpy, scipy.ndimage\nprint(scipy.ndimage.grey_opening(numpy.eye(30), 3).sum())"
        )

        def run(*launcher):
            return float(subprocess.check_output([sys.executable, *launcher, script]))

        ours = partial(run, "-m", "stridewise.accel")
        yield race("Fresh: a script on a 30x30 image", ours, {_PLAIN: run}, 0.9, rounds=12, memory=False)


def tensorflow_programs():
    for name, work in DILATIONS.items():
        x, heights, grad = dilation_arrays(*work)
        arguments = {"way": "tf.nn", "x": x, "heights": heights, "grad": grad}
        ours, peers = accelerated(step, **arguments), tensorflow(step, **arguments)
        yield race(
            f"A step through `tf.nn.dilation2d`, {name}", ours, peers, 20, tolerance=1e-4, memory=False
        )
    for (name, (shape, size, stride)), target in zip(POOLS.items(), (10, 20, 200), strict=True):
        x, grad = pool_arrays(shape, stride)
        window = {"ksize": [1, *[size] * 3, 1], "strides": [1, *[stride] * 3, 1], "padding": "SAME"}
        pooled = sw.raw_ops.MaxPool3D(input=x, **window)
        arguments = {"op": "MaxPool3DGrad", "orig_input": x, "orig_output": pooled, "grad": grad, **window}
        ours, peers = (
            accelerated(raw_op, **arguments),
            {"TensorFlow": tensorflow(raw_op, **arguments)["TensorFlow"]},
        )
        yield race(
            f"`MaxPool3DGrad` without oneDNN, {name}",
            ours,
            peers,
            target,
            tolerance=1e-5,
            rounds=2,
            memory=False,
        )
    x, heights, _ = dilation_arrays((8, 28, 28, 1), 5)
    arguments = {"x": x, "heights": np.stack([heights * (1 + number / 24) for number in range(24)])}
    ours, peers = accelerated(training_step, **arguments), tensorflow(training_step, **arguments)
    work = "A training step with 24 dilations of (8,28,28,1) by 5x5"
    yield race(work, ours, peers, 1, tolerance=1e-4, memory=False)
    x, heights, _ = dilation_arrays((1, 8, 8, 1), 3)
    arguments = {
        "op": "Dilation2D",
        "input": x,
        "filter": heights,
        "strides": [1] * 4,
        "rates": [1] * 4,
        "padding": "SAME",
    }
    yield race(
        "`Dilation2D` of (1,8,8,1)",
        accelerated(raw_op, **arguments),
        tensorflow(raw_op, **arguments),
        None,
        memory=False,
    )
