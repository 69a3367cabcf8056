"""The calls that people make most: small flat windows through `stridewise.ndimage`."""

import itertools
from functools import partial

import cv2
import numpy as np
import scipy.ndimage

import stridewise as sw
from stridewise import elements, ndimage

from .harness import Local, mean_row, on_threads, race

OPS = {
    "grey_dilation": cv2.MORPH_DILATE,
    "grey_opening": cv2.MORPH_OPEN,
    "white_tophat": cv2.MORPH_TOPHAT,
    "morphological_gradient": cv2.MORPH_GRADIENT,
    "grey_erosion": cv2.MORPH_ERODE,
    "grey_closing": cv2.MORPH_CLOSE,
    "black_tophat": cv2.MORPH_BLACKHAT,
}
BORDERS = {"reflect": cv2.BORDER_REFLECT, "mirror": cv2.BORDER_REFLECT_101, "nearest": cv2.BORDER_REPLICATE}
ELEMENTS = {f"box {n}": elements.box(n) for n in (3, 5, 7)} | {
    f"disk {n}": elements.disk(n) for n in (1, 2, 3)
}
SHAPES = [(2048, 2048), (1080, 1920), (2048, 2048, 3), (1080, 1920, 3)]
RANDOM_CALLS = 80

_brief = partial(Local, seconds=0.02)


def _image(rng, shape, dtype):
    return rng.uniform(0, 255 if dtype == "uint8" else 30000, shape).astype(dtype)


def small_windows():
    """For each op and thread count: the mean over every shape, dtype and element, and the worst of them."""
    rng = np.random.default_rng(0)
    images = [_image(rng, shape, dtype) for shape in SHAPES for dtype in ("uint8", "uint16", "float32")]
    for op, threads in itertools.product(list(OPS)[:4], (1, 2)):
        rows = []
        cv2.setNumThreads(threads)
        for x, (name, footprint) in itertools.product(images, ELEMENTS.items()):
            ours = _brief(partial(getattr(ndimage, op), x, footprint=footprint, axes=(0, 1)))
            peer = _brief(partial(cv2.morphologyEx, x, OPS[op], footprint.astype(np.uint8)))
            with on_threads(threads):
                work = f"... its worst: {name}, {'x'.join(map(str, x.shape))} {x.dtype}"
                rows.append(race(work, ours, {"OpenCV": peer}, 1, rounds=2, memory=False))
        yield mean_row(
            f"`{op}`, {('one thread', 'two threads')[threads - 1]}, mean of {len(rows)}", rows, 1.5
        )
        yield min(rows, key=lambda row: row.ratio)
    cv2.setNumThreads(sw.get_num_threads())


def small_images():
    rng = np.random.default_rng(0)
    x = _image(rng, (64, 64), "uint8")
    peers = {"OpenCV": partial(cv2.dilate, x, np.ones((3, 3), np.uint8))}
    yield race("Box 3 on 64x64 uint8", partial(ndimage.grey_dilation, x, 3), peers, 0.6)


def _random_call(rng):
    op, mode = str(rng.choice(list(OPS))), str(rng.choice(list(BORDERS)))
    shape = (
        *np.exp(rng.uniform(np.log(128), np.log(2000), 2)).astype(int).tolist(),
        *[3] * (rng.random() < 0.3),
    )
    x, radius = (
        _image(rng, shape, rng.choice(["uint8", "uint8", "uint16", "int16", "float32", "float64"])),
        int(rng.choice([1, 1, 2, 2, 3, 5, 7, 10])),
    )
    kind = rng.choice(["box", "box", "disk", "disk", "diamond", "row", "column"])
    sides = {"box": (2 * radius + 1,) * 2, "row": (1, 2 * radius + 1), "column": (2 * radius + 1, 1)}
    footprint = elements.box(sides[kind]) if kind in sides else getattr(elements, kind)(radius)
    options = {"footprint": footprint, "mode": mode, "axes": (0, 1)}
    peers = {
        "OpenCV": _brief(
            partial(cv2.morphologyEx, x, OPS[op], footprint.astype(np.uint8), borderType=BORDERS[mode])
        ),
        "SciPy": _brief(partial(getattr(scipy.ndimage, op), x, **options)),
    }
    work = f"... `{op}`, {kind} of radius {radius}, {'x'.join(map(str, shape))} {x.dtype}, {mode}"
    return race(work, _brief(partial(getattr(ndimage, op), x, **options)), peers, 1, rounds=2)


def random_calls():
    rows = [_random_call(np.random.default_rng(seed)) for seed in range(RANDOM_CALLS)]
    lost = sum(row.ratio < 1 for row in rows)
    yield mean_row(
        f"Mean of {RANDOM_CALLS} random calls, of which we lose {lost}; the worst five follow", rows, 1.5
    )
    yield from sorted(rows, key=lambda row: row.ratio)[:5]
