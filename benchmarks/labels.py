"""Label images, signed distances, and many binary iterations, on one thread."""

from functools import cache, partial

import edt
import fastmorph
import fill_voids
import numpy as np
import scipy.ndimage

from stridewise import elements, ndimage

from .harness import Local, on_threads, race

IMAGES = {"200³, 150 labels": ((200, 200, 200), 150, 30), "2048², 2000 labels": ((2048, 2048), 2000, 24)}


@cache
def _cells(shape, count, radius):
    """Round cells that press against each other, with some small holes."""
    rng, seeds = np.random.default_rng(0), np.zeros(shape, np.uint16)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    holes = ndimage.binary_dilation(rng.random(shape) < 3 * count / seeds.size, iterations=2)
    return np.where(holes, 0, ndimage.expand_labels(seeds, radius)).astype(np.uint32)


def _holes_box_by_box(labels):
    result = labels.copy()
    for label, box in enumerate(scipy.ndimage.find_objects(labels), 1):
        if box is not None:
            result[box][fill_voids.fill(labels[box] == label) & (labels[box] == 0)] = label
    return result


def _inside(result):
    """The part that is compared, as fastmorph has its own rules at the border."""
    return result[(slice(3, -3),) * result.ndim]


def cells():
    with on_threads(1):
        for name, layout in IMAGES.items():
            labels = _cells(*layout)
            erosions = [
                ("box 3", elements.box([3] * labels.ndim), partial(fastmorph.erode, erode_border=False), 4),
                # Its radius is the least distance that stays, and ours the largest that goes.
                (
                    "radius 3",
                    elements.ball(3) if labels.ndim == 3 else elements.disk(3),
                    partial(fastmorph.spherical_erode, radius=3.01),
                    9,
                ),
            ]
            for shape, footprint, function, target in erosions:
                ours = Local(partial(ndimage.erode_labels, labels, footprint), _inside)
                peers = {"`fastmorph`": Local(partial(function, labels, parallel=1), _inside)}
                yield race(f"Label erosion, {shape}, {name}", ours, peers, target)
            ours, peers = (
                partial(ndimage.distance_transform_labels, labels),
                {"`edt`": partial(edt.edt, labels)},
            )
            yield race(f"Distances between labels, {name}", ours, peers, 3, tolerance=1e-6)
            mask = labels != 0
            ours, peers = partial(ndimage.distance_transform_signed, mask), {"`edt`": partial(edt.sdf, mask)}
            yield race(f"Signed distances, {name.partition(',')[0]}", ours, peers, 7, tolerance=1e-6)
            peers = {"`fill_voids`, box by box": partial(_holes_box_by_box, labels)}
            # The peer also fills a hole that holds another label.
            yield race(
                f"Holes of each label, {name}",
                partial(ndimage.fill_label_holes, labels),
                peers,
                1,
                outliers=1e-4,
            )


def fronts():
    rng = np.random.default_rng(0)
    lanes = np.zeros((2048, 2048), bool)
    lanes[::64] = lanes[:, ::64] = True
    cases = {
        "500 dilations along thin lanes, 2048²": (lanes.shape, None, 500, lanes),
        "300 dilations by a skewed structure, 2048²": ((2048, 2048), np.eye(3) + np.eye(3, k=1), 300, None),
        "200 dilations within noise, 200³": ((200,) * 3, None, 200, rng.random((200,) * 3) < 0.35),
    }
    with on_threads(1):
        for name, (shape, structure, iterations, mask) in cases.items():
            seeds = np.zeros(shape, bool)
            seeds[np.ix_(*[[64, 128]] * len(shape))] = True
            ours, theirs = (
                partial(library.binary_dilation, seeds, structure, iterations, mask)
                for library in (ndimage, scipy.ndimage)
            )
            yield race(f"From a few seeds: {name}", ours, {"SciPy": theirs}, 1)
