"""Distances, reconstruction and binary morphology, on one thread unless a row says otherwise."""

import contextlib
from functools import cache, partial

import diplib
import edt
import fill_voids
import numpy as np
import scipy.ndimage
import SimpleITK
import skimage.data
import skimage.transform

import stridewise as sw
from stridewise import elements, ndimage

from . import peers
from .harness import Local, Row, best_times, moving, on_threads, race

CUBE = (256, 256, 256)


@contextlib.contextmanager
def _one_thread():
    diplib.SetNumberOfThreads(1)
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with on_threads(1):
        yield


@cache
def _blobs(shape, seed=0):
    return scipy.ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape).astype("f4"), 4) > 0


def _ball(shape):
    squares = sum(
        (axis - size // 2) ** 2 for axis, size in zip(np.ogrid[tuple(map(slice, shape))], shape, strict=True)
    )
    return squares < (0.45 * min(shape)) ** 2


def _without(shape, index):
    mask = np.ones(shape, bool)
    mask[index] = False
    return mask


def _spiral(size):
    """A path one pixel wide that winds from a corner to the middle."""
    mask = np.zeros((size, size), bool)
    for ring in range(0, size // 2 - 2, 2):
        far = size - 1 - ring
        mask[ring, max(ring - 2, 0) : far + 1] = mask[ring : far + 1, far] = True
        mask[far, ring : far + 1] = mask[ring + 2 : far + 1, ring] = True
    return mask


def _distances(mask, spacing=1):
    return partial(sw.distance_transform, mask[None, ..., None], spacing=spacing)


def distances():
    draws = np.random.default_rng(0).random(CUBE, np.float32)
    cases = {
        "256³ blobs": (_blobs(CUBE), 1, 8),
        "256³, one ball": (_ball(CUBE), 1, 8),
        "256³ blobs, spacing (2.5, 0.7, 0.7)": (_blobs(CUBE), (2.5, 0.7, 0.7), 1),
        "256³, sparse points": (draws > 1e-5, 1, 1),
        "256³ noise": (draws > 0.5, 1, 1),
        "256³, all ones": (np.ones(CUBE, bool), 1, 1),
        "8192², one point": (_without((8192, 8192), (100, 200)), 1, 1),
        "2048², a spiral": (_spiral(2048), 1, 1),
    }
    with _one_thread():
        for name, (mask, spacing, target) in cases.items():
            peer = partial(edt.edt, mask, np.broadcast_to(spacing, mask.ndim).tolist(), parallel=1)
            contenders = {"`edt`": Local(peer, lambda result: result[None, ..., None])}
            floor = moving(mask, np.empty(mask.shape, np.float32))
            ours = _distances(mask, spacing)
            yield race(f"Distances, {name}", ours, contenders, target, floor=floor, tolerance=1e-5, rounds=2)


@cache
def _photograph(size):
    resized = skimage.transform.resize(skimage.data.camera(), (size, size), order=3)
    return (resized * 65535).astype(np.uint16)


def _dome(size):
    mask = _photograph(size)
    return np.maximum(mask, 5000) - 5000, mask


def _reconstruction(seed, mask):
    return partial(sw.reconstruction, seed[None, ..., None], mask[None, ..., None])


def reconstructions():
    noise = np.random.default_rng(0).integers(0, 2**16, (2048, 2048), np.uint16)
    path = _spiral(2048).astype(np.uint8)
    cases = {
        "an h-dome of a 2048² uint16 photograph": (*_dome(2048), 6),
        "2048² uint16 noise, from one corner": (noise * ~_without(noise.shape, (0, 0)), noise, 1),
        "a 2048² uint8 spiral": (path * ~_without(path.shape, (0, 0)), path, 1),
    }
    with _one_thread():
        for name, (seed, mask, target) in cases.items():
            itk = [SimpleITK.GetImageFromArray(array) for array in (seed, mask)]
            contenders = {
                "DIPlib": Local(
                    partial(diplib.MorphologicalReconstruction, seed, mask, 2),
                    lambda result: np.asarray(result)[None, ..., None],
                ),
                "ITK": Local(
                    partial(SimpleITK.ReconstructionByDilation, *itk, fullyConnected=True),
                    lambda result: SimpleITK.GetArrayFromImage(result)[None, ..., None],
                ),
            }
            ours, floor = _reconstruction(seed, mask), moving(seed, mask, mask)
            yield race(f"Reconstruction, {name}", ours, contenders, target, floor=floor, rounds=2)


def _compare_masks(library, truth, guess):
    """Tidies a segmentation, and measures its Hausdorff distance from the truth."""
    guess = library.binary_fill_holes(library.binary_closing(guess, elements.ball(3)))
    rims = [mask ^ library.binary_erosion(mask) for mask in (truth, guess)]
    return max(library.distance_transform_edt(~a)[b].max() for a, b in (rims, rims[::-1]))


def binary():
    x, ball = _blobs(CUBE), elements.ball(3)
    race_once = partial(race, floor=moving(x, x), rounds=2)
    with _one_thread():
        yield race_once(
            "Binary dilation by a ball of radius 3, 256³ blobs",
            partial(ndimage.binary_dilation, x, ball),
            {"SciPy": partial(scipy.ndimage.binary_dilation, x, ball)},
            40,
        )
        yield race_once(
            "Five erosions by the cross",
            partial(ndimage.binary_erosion, x, iterations=5),
            {
                "SciPy": partial(scipy.ndimage.binary_erosion, x, iterations=5),
                "DIPlib": Local(partial(diplib.BinaryErosion, x, 1, 5, "background"), np.asarray),
            },
            20,
        )
        yield race_once(
            "Filling holes",
            partial(ndimage.binary_fill_holes, x),
            {"`fill_voids`": partial(fill_voids.fill, x)},
            3,
        )
        script = partial(_compare_masks, truth=x, guess=_blobs(CUBE, 1))
        yield race(
            "A script: closing, holes and Hausdorff distance",
            partial(script, ndimage),
            {"SciPy": partial(script, scipy.ndimage)},
            12,
            tolerance=1e-12,
            rounds=1,
            memory=False,
        )


def growth():
    cases = {
        "Distances of blobs": (_distances(_blobs((160, 256, 256))), _distances(_blobs((16, 256, 256)))),
        "Reconstruction of tiled photographs": (
            _reconstruction(*[np.tile(array, (5, 2)) for array in _dome(1024)]),
            _reconstruction(*_dome(1024)),
        ),
    }
    with _one_thread():
        for name, (large, small) in cases.items():
            ours, theirs = (best_times(name, Local(call), {})[0] for call in (large, small))
            yield Row(f"{name}, one call on 10 million items", ours, "ten on 1 million", 10 * theirs, 0.83)


def training():
    import torch
    from kornia.morphology import reconstruction

    import stridewise.torch as swt

    torch.set_num_threads(sw.get_num_threads())
    ripple = np.random.default_rng(0).random((512, 512), np.float32)  # breaks the ties
    mask = torch.from_numpy(skimage.data.camera() + ripple)[None, None] / 256
    grad, box = torch.ones_like(mask), torch.ones(3, 3)
    step = lambda function: peers.backward(lambda mask: function(mask - 0.1, mask), grad, mask)  # noqa: E731
    contenders = {
        f"Kornia, {engine}": step(partial(reconstruction, kernel=box, engine=engine))
        for engine in ("unfold", "shift")
    }
    yield race(
        "Reconstruction in PyTorch, 512² float32, forward and backward, two threads",
        step(swt.reconstruction),
        contenders,
        50,
        tolerance=1e-6,
        outliers=0.01,
        rounds=1,
        memory=False,
    )
