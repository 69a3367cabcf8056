"""Components, boxes and size filters, on one thread."""

from functools import partial

import cc3d
import cv2
import numpy as np
import scipy.ndimage
import skimage.morphology

from stridewise import ndimage

from .harness import Local, on_threads, race

SHAPES = {"2048²": (2048, 2048), "200³": (200, 200, 200)}
_CLASSES = 13
_NEIGHBOURS = {(2, 1): 4, (2, 2): 8, (3, 1): 6, (3, 3): 26}  # by the rank and the connectivity


def _images(shape):
    """For each kind of data, a mask and labels of 13 classes within it."""
    rng = np.random.default_rng(0)
    noise = rng.random((2, *shape), np.float32)
    smooth = scipy.ndimage.gaussian_filter(noise, 3, axes=range(1, noise.ndim))
    coarse = scipy.ndimage.gaussian_filter(noise[1], 12)
    for kind, level, classes, order in [
        ("smooth", smooth[0], coarse, "C"),
        ("pure noise", noise[0], noise[1], "C"),
        ("Fortran order", smooth[0], coarse, "F"),
    ]:
        mask = level > np.quantile(level, 0.6)
        edges = np.quantile(classes, np.arange(_CLASSES) / _CLASSES)
        labels = np.digitize(classes, edges) * mask
        yield kind, np.asarray(mask, order=order), labels.astype(np.uint32, order=order)


def _in_our_order(labels):
    """Peers number their objects in other orders."""
    values, first_items = np.unique(np.append(0, labels), return_index=True)
    numbers = np.zeros(values[-1] + 1, np.int32)
    numbers[values[np.argsort(first_items)]] = np.arange(len(values))
    return numbers[labels]


def _by_opencv(mask, neighbours):
    return cv2.connectedComponents(mask.view(np.uint8), connectivity=neighbours)[1]


def _as_bounds(boxes):
    return np.array([[(side.start, side.stop) for side in box] for box in boxes])


def _largest_label_by_label(labels):
    result = np.zeros_like(labels)
    for label in range(1, _CLASSES + 1):
        parts, count = scipy.ndimage.label(labels == label)
        if count:
            result[parts == np.bincount(parts.ravel())[1:].argmax() + 1] = label
    return result


def _components(name, mask, labels):
    for connectivity in (1, mask.ndim):
        structure = ndimage.generate_binary_structure(mask.ndim, connectivity)
        neighbours = _NEIGHBOURS[mask.ndim, connectivity]
        for function, x in ((ndimage.label, mask), (ndimage.split_labels, labels)):
            ours = Local(partial(function, x, structure), lambda result: result[0])
            peers = {"`cc3d`": partial(cc3d.connected_components, x, connectivity=neighbours)}
            if x is mask and x.ndim == 2:
                peers["OpenCV"] = partial(_by_opencv, x, neighbours)
            peers = {peer: Local(call, _in_our_order) for peer, call in peers.items()}
            yield race(f"`{function.__name__}`, {neighbours} neighbours, {name}", ours, peers, 1.5)


def _boxes_and_sizes(name, mask, labels):
    objects = np.asarray(ndimage.label(mask)[0], order="F" if np.isfortran(mask) else "C")
    ours, theirs = (
        Local(partial(library.find_objects, objects), _as_bounds) for library in (ndimage, scipy.ndimage)
    )
    yield race(f"`find_objects`, {name}", ours, {"SciPy": theirs}, 4)
    for function in ("remove_small_objects", "remove_small_holes"):
        ours, theirs = (
            partial(getattr(library, function), mask, max_size=64)
            for library in (ndimage, skimage.morphology)
        )
        yield race(f"`{function}`, {name}", ours, {"scikit-image": theirs}, 10)
    peers = {"SciPy, label by label": partial(_largest_label_by_label, labels)}
    yield race(
        f"`keep_largest` of {_CLASSES} labels, {name}", partial(ndimage.keep_largest, labels), peers, 20
    )


def rows():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with on_threads(1):
            for size, shape in SHAPES.items():
                for kind, mask, labels in _images(shape):
                    yield from _components(f"{size}, {kind}", mask, labels)
                    yield from _boxes_and_sizes(f"{size}, {kind}", mask, labels)
    finally:
        cv2.setNumThreads(threads)
