"""Separates the touching stones in a photograph of gravel: with SciPy and scikit-image, and with our kernels.

    python examples/separate_objects.py [PICTURE.png]

It needs the `demo` extra.
"""

import sys
import time

import numpy as np
import scipy.ndimage
import skimage.data
import skimage.segmentation
from matplotlib.figure import Figure

import stridewise.ndimage
from stridewise.elements import disk


def separate(ndimage, watershed, photograph):
    """A mask of the stones, the depth inside it, and a label for each stone."""
    shadows = ndimage.black_tophat(photograph, footprint=disk(7))
    mask = ndimage.binary_opening(shadows < 45, disk(2))
    depth = ndimage.distance_transform_edt(mask)
    centres = mask & (depth == ndimage.maximum_filter(depth, footprint=disk(7)))
    markers, _ = ndimage.label(ndimage.binary_dilation(centres, iterations=3) & mask)
    # scikit-image floods from equally deep markers in no stated order, so each starts at a depth of its own.
    relief = -depth - markers * 1e-9
    return mask, depth, watershed(relief, markers, mask=mask)


def coloured(labels):
    colours = np.random.default_rng(0).uniform(0.25, 1, (labels.max() + 1, 3))
    colours[0] = 0
    return colours[labels]


photograph, runs = skimage.data.gravel(), []
for ndimage, watershed in (
    (scipy.ndimage, skimage.segmentation.watershed),
    (stridewise.ndimage, stridewise.ndimage.watershed),
):
    separate(ndimage, watershed, photograph)  # a warm-up, so that loading is not timed
    start = time.perf_counter()
    mask, depth, labels = separate(ndimage, watershed, photograph)
    print(f"{ndimage.__name__:20}{1000 * (time.perf_counter() - start):5.0f} ms, {labels.max()} stones")
    runs.append(labels)
if not np.array_equal(*runs):
    sys.exit("the two runs differ")
print("The labels are the same.")

parts, count = stridewise.ndimage.label(mask)
panels = {
    "photograph": photograph,
    f"label: {count} objects, as stones touch": coloured(parts),
    "distance to a shadow": depth,
    f"watershed: {labels.max()} stones": coloured(labels),
}
figure = Figure(figsize=(12, 3.3), layout="constrained")
for axes, (title, image) in zip(figure.subplots(1, 4), panels.items(), strict=True):
    axes.imshow(image[:256, :256], cmap="gray")
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "stones.png", dpi=80)
