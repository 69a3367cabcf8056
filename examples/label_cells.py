"""Makes an image of touching cells, and draws what the label ops do to it, to labels.png."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from stridewise import elements, ndimage

rng = np.random.default_rng(3)
seeds = np.zeros((160, 160), np.uint8)
seeds[tuple(rng.integers(12, 148, (2, 18)))] = np.arange(1, 19)
holes = ndimage.binary_dilation(rng.random(seeds.shape) < 0.001, elements.disk(2))
cells = np.where(holes, 0, ndimage.expand_labels(seeds, 19))

filled = ndimage.fill_label_holes(cells)
eroded = ndimage.erode_labels(filled, elements.disk(3))
depth = ndimage.distance_transform_labels(filled)
signed = ndimage.distance_transform_signed(filled)

colours = np.vstack([[0, 0, 0], colormaps["tab20"].colors])
reach = np.abs(signed).max()
panels = {
    "cells": (colours[cells], {}),
    "fill_label_holes": (colours[filled], {}),
    "erode_labels": (colours[eroded], {}),
    "distance_transform_labels": (depth, {"cmap": "magma"}),
    "distance_transform_signed": (signed, {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}),
}
figure = Figure(figsize=(11, 2.5), layout="constrained")
for axes, (title, (picture, style)) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
    axes.imshow(picture, interpolation="nearest", **style)
    axes.set_title(title, fontsize=10)
    axes.axis("off")
figure.savefig("labels.png", dpi=90)
print(f"Filled {np.count_nonzero(filled != cells)} pixels, and wrote labels.png")
