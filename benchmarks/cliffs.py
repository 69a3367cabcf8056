"""Awkward cases beside their easy neighbours. Their results differ, so only the tests check them."""

from functools import partial

import numpy as np
import skimage.data

import stridewise as sw
from stridewise import elements, ndimage

from .harness import ROUNDS, Local
from .report import CliffRow
from .workloads import noise


def _row(work, awkward, neighbour, easy, limit):
    calls = Local(awkward), Local(easy)
    awkward(), easy()
    times = np.min([[call.best_time() for call in calls] for _ in range(ROUNDS)], 0).tolist()
    return CliffRow(work, times[0], neighbour, times[1], limit)


def _bytes(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def layouts():
    x, box = _bytes((256, 256, 256)), partial(ndimage.grey_dilation, size=3)
    fortran = np.asfortranarray(x)
    yield _row("Fortran order, 256³ uint8, box 3", partial(box, fortran), "C order", partial(box, x), 3)
    yield _row("The last two axes swapped", partial(box, x.swapaxes(1, 2)), "C order", partial(box, x), 3)
    in_place = [partial(box, image, output=np.empty_like(image)) for image in (fortran, x)]
    yield _row("Fortran order, with an `output` in it", in_place[0], "C order", in_place[1], 1.2)
    x, disk = _bytes((2000, 2000)), partial(ndimage.grey_dilation, footprint=elements.disk(3))
    for width, limit in ((1, 2), (4, None)):
        thin = x.reshape(-1, width)
        yield _row(
            f"Shape {thin.shape}, uint8, disk 3", partial(disk, thin), str(x.shape), partial(disk, x), limit
        )


def gradients():
    x, grad = noise((1, 1024, 1024, 1)), noise((1, 1024, 1024, 1), 1)
    for name, element in (
        ("box 15", elements.box(15)),
        ("box 63", elements.box(63)),
        ("disk 25", elements.disk(25)),
    ):
        gradient = partial(sw.dilation_grad_input, x, element, grad)
        yield _row(
            f"The input's gradient, {name}, 1024² float32",
            gradient,
            "values",
            partial(sw.dilation, x, element),
            6,
        )
    photograph = np.tile(skimage.data.camera(), (2, 2)).astype(np.float32).reshape(x.shape)
    for name, image in (("noise", x), ("a photograph", photograph), ("a constant", np.zeros_like(x))):
        gradient = partial(sw.max_pool_grad, image, grad, 31, strides=1, padding="SAME")
        yield _row(
            f'`ties="all"`, window 31, {name}', partial(gradient, ties="all"), '`"first"`', gradient, 10
        )


def chords():
    for dtype in ("uint8", "float32"):
        dilate, disk = partial(sw.dilation, _bytes((1, 2048, 2048, 1)).astype(dtype)), elements.disk(60)
        yield _row(
            f"`disk(60)` at rate 2, 2048² {dtype}",
            partial(dilate, disk, rates=2),
            "rate 1",
            partial(dilate, disk),
            2,
        )
        level = partial(dilate, elements.line(1001))
        for angle in (45, 90):
            yield _row(
                f"`line(1001)` at {angle}°, {dtype}",
                partial(dilate, elements.line(1001, angle=angle)),
                "0°",
                level,
                3,
            )
