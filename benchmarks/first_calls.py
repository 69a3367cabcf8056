"""From the first call: whole processes, with kernels on disk or none, and crops of ever new shapes."""

import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.ndimage
import skimage.data
from PIL import Image

import stridewise as sw
from stridewise import ndimage

from .harness import Local, race

_IMPORT = "from {library} import ndimage"
_NINE_STEPS = """
import numpy as np
from {library} import ndimage

image = np.load("photograph.npy")
disk = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
smooth = ndimage.grey_opening(image, 5)
mask = ndimage.binary_opening(smooth > 100, iterations=2)
mask = ndimage.binary_closing(mask, disk)
mask = ndimage.binary_fill_holes(mask)
distances = ndimage.distance_transform_edt(mask)
results = [
    ndimage.white_tophat(image, 15),
    ndimage.morphological_gradient(smooth, footprint=disk),
    ndimage.binary_erosion(mask),
    ndimage.maximum_filter(distances, 9),
]
print(*[result.sum() for result in results])
"""
_COUNTING = """
import numpy as np
from skimage.filters import threshold_otsu
from {library} import ndimage

spots = ndimage.white_tophat(np.load("coins.npy"), 25)
print(ndimage.label(spots > threshold_otsu(spots))[1])
"""
_PNG_SCRIPT = """
import numpy as np
from PIL import Image
from scipy import ndimage

image = np.asarray(Image.open("small.png"))
disk = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
Image.fromarray(ndimage.grey_dilation(image, footprint=disk, mode="constant")).save("out.png")
"""
_SWEEP = """
import numpy as np
from {library} import ndimage

image = np.load("photograph.npy")[:256, :256].copy()
print(*[ndimage.grey_opening(image, size).sum() for size in range(3, 32, 2)])
"""
_FIRST_GRADIENT = """
import numpy as np, {library}
x = np.arange(64, dtype=np.float32).reshape(1, 8, 8, 1)
print(np.asarray({library}.raw_ops.Dilation2DBackpropFilter(
    input=x, filter=x[0, :3, :3], out_backprop=x, strides=[1] * 4, rates=[1] * 4, padding="SAME")).sum())
"""


def _process(folder, *arguments, kernels="kernels"):
    """The numbers that a new Python prints. Bytecode is cached, as it is after an install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["STRIDEWISE_KERNEL_DIR"] = kernels
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout


def _script(folder, text, library, **options):
    call = partial(_process, folder, "-c", text.format(library=library), **options)
    return Local(call, lambda printed: np.array(printed.split(), float))


def _race(work, ours, peers, target):
    return race(work, ours, peers, target, rounds=9, memory=False)


def _against_scipy(folder, work, text, target, **options):
    peers = {"SciPy": _script(folder, text, "scipy")}
    return _race(work, _script(folder, text, "stridewise", **options), peers, target)


def _command_line(folder):
    def written(_):
        return np.asarray(Image.open(folder / "out.png"))

    command = "-m stridewise apply dilation small.png out.png --element disk:3 --force"
    ours = Local(partial(_process, folder, *command.split()), written)
    peers = {"SciPy and Pillow": Local(partial(_process, folder, "-c", _PNG_SCRIPT), written)}
    return _race("Fresh: `stridewise apply` on a 256² PNG", ours, peers, 0.9)


def _sweep(folder):
    _script(folder, _SWEEP, "stridewise", kernels="sweep").result()
    count = len(list((folder / "sweep").iterdir()))
    work = f"Fresh, no kernels on disk: openings of 256² by boxes 3 to 31 (kernels compiled: {count})"
    return _against_scipy(folder, work, _SWEEP, None, kernels="")


def fresh_processes():
    with tempfile.TemporaryDirectory() as name:
        folder, camera = Path(name), skimage.data.camera()
        np.save(folder / "photograph.npy", np.tile(camera, (2, 2)))
        np.save(folder / "coins.npy", skimage.data.coins())
        Image.fromarray(camera[::2, ::2]).save(folder / "small.png")
        yield _against_scipy(folder, "Fresh: importing `ndimage`", _IMPORT, 1.3)
        yield _against_scipy(folder, "Fresh: nine everyday steps on 1024²", _NINE_STEPS, 2.5)
        yield _against_scipy(folder, "Fresh, no kernels on disk: the same", _NINE_STEPS, 0.8, kernels="")
        yield _against_scipy(folder, "Fresh: a top hat, Otsu and labels, with scikit-image", _COUNTING, 0.9)
        yield _command_line(folder)
        yield _sweep(folder)
        ours, peer = (_script(folder, _FIRST_GRADIENT, library) for library in ("stridewise", "tensorflow"))
        yield race("Fresh: a first filter gradient", ours, {"TensorFlow": peer}, 3, rounds=2, memory=False)


def _on_each(function, crops, *arguments):
    sw.empty_cache()  # so that every shape is new
    return [function(crop, *arguments) for crop in crops]


def new_shapes():
    rng = np.random.default_rng(0)
    smooth = scipy.ndimage.gaussian_filter(rng.standard_normal((200, 200)), 3)
    grey, mask = np.clip(500 * smooth + 128, 0, 255).astype(np.uint8), smooth > 0
    shapes = rng.permutation(list(itertools.product(range(12, 76), repeat=2)))[:1000]
    corners = rng.integers(0, 125, shapes.shape)
    boxes = [tuple(map(slice, corner, corner + shape)) for corner, shape in zip(corners, shapes, strict=True)]
    for name, image, arguments in [
        ("binary_erosion", mask, ()),
        ("maximum_filter", grey, (3,)),
        ("binary_fill_holes", mask, ()),
        ("distance_transform_edt", mask, ()),
    ]:
        # With no zero, SciPy's distances are arbitrary.
        crops = [image[box] for box in boxes if not mask[box].all()]
        ours, peer = (
            partial(_on_each, getattr(library, name), crops, *arguments)
            for library in (ndimage, scipy.ndimage)
        )
        work = f"`{name}` on {len(crops)} crops of 12 to 75 a side, each a new shape"
        yield race(work, ours, {"SciPy": peer}, 1.5, memory=False)
