"""The watershed beside scikit-image's, on one thread."""

from functools import partial

import numpy as np
import scipy.ndimage
import skimage.segmentation

from stridewise import ndimage

from .harness import on_threads, race

SHAPES = {"2048²": (2048, 2048), "200³": (200, 200, 200)}
_MOVED_BY_TIES = 0.05  # scikit-image leaves the order of equal markers to its heap


def _smooth_noise(shape, sigma):
    return scipy.ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape, np.float32), sigma)


def _scattered_markers(shape):
    rng, markers = np.random.default_rng(1), np.zeros(shape, np.int32)
    count = max(markers.size // 2000, 2)
    markers.flat[rng.choice(markers.size, count, replace=False)] = np.arange(1, count + 1)
    return markers


def _distances(shape):
    """Blobs that touch, each with a marker where it is deepest."""
    mask = _smooth_noise(shape, 8 if len(shape) == 2 else 4) > 0
    depth = scipy.ndimage.distance_transform_edt(mask)
    markers, _ = scipy.ndimage.label(mask & (depth == scipy.ndimage.maximum_filter(depth, 15)))
    return -depth, markers, mask


def _gradient(shape):
    slopes = scipy.ndimage.morphological_gradient(_smooth_noise(shape, 4), 3)
    return (slopes * (255 / slopes.max())).astype(np.uint8), _scattered_markers(shape), None


def _noise(shape):
    """Nearly every value has a level of its own, so all must be sorted."""
    return np.random.default_rng(0).random(shape, np.float32), _scattered_markers(shape), None


def _in_fortran_order(shape):
    """The markers stay in C order: otherwise scikit-image 0.26 returns them unflooded."""
    image, markers, mask = _distances(shape)
    return np.asfortranarray(image), markers, np.asfortranarray(mask)


CASES = {
    "distances within a mask": (_distances, 7),
    "the same in Fortran order": (_in_fortran_order, 7),
    "a uint8 gradient": (_gradient, 10),
    "float32 noise": (_noise, 7),
}


def floods():
    with on_threads(1):
        for size, shape in SHAPES.items():
            for name, (make, target) in CASES.items():
                image, markers, mask = make(shape)
                ours, theirs = (
                    partial(library.watershed, image, markers, mask=mask)
                    for library in (ndimage, skimage.segmentation)
                )
                peers = {"scikit-image": theirs}
                yield race(
                    f"Watershed, {size}, {name}", ours, peers, target, outliers=_MOVED_BY_TIES, rounds=2
                )
