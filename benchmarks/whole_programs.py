"""Programs that do a real job, as whole processes with their imports, under the accelerator and without."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import skimage.data
from scipy.ndimage import gaussian_filter

from .harness import race

FOLDER = Path(__file__).with_name("programs")
# For each script: its row, its target, and the rounds that its length allows.
PROGRAMS = {
    "spots": ("scikit-image: spots in a photograph, by a top hat and `h_maxima`", None, 2),
    "clean_labels": ("MONAI: the largest part and the holes of 13 labels in 200³", 2, 1),
    "brain_mask": ("A mask of a 100³ NIfTI, by two medians, Otsu, holes and the largest part", 3, 2),
    "surface_distances": ("MedPy: Hausdorff and surface distances of two masks of 128x160x160", None, 2),
    "pores": ("`edt`: the pore sizes of 128³, as PoreSpy finds them", None, 2),
    "count_cells": ("scikit-image: counting and measuring the cells in 12 pictures of 1024²", None, 2),
    "one_filter": ("SciPy: one `maximum_filter` of 15 on 2048²", 1, 7),
    "one_filling": ("SciPy: one `binary_fill_holes` of 200³", 1, 7),
    "edges": ("scikit-image: denoising and edges, which use nothing that we serve", 0.95, 5),
}


class _Process:
    """Its result is the checksum that it prints. Bytecode is cached, as it is after an install."""

    def __init__(self, folder, *arguments):
        self._folder, self._arguments = folder, arguments

    def result(self):
        environment = {**os.environ, "STRIDEWISE_KERNEL_DIR": str(self._folder / "kernels")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        printed = subprocess.check_output(
            [sys.executable, *self._arguments], cwd=self._folder, env=environment
        )
        return [np.array(printed.split(), float)]

    def best_time(self):
        start = time.perf_counter()
        self.result()
        return time.perf_counter() - start


def _smooth_noise(shape, width, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).standard_normal(shape, np.float32), width)
    return noise / noise.std()


def _write_inputs(folder):
    rng = np.random.default_rng(0)
    field = _smooth_noise((200,) * 3, 5)
    regions = np.digitize(_smooth_noise((200,) * 3, 12, 1), np.linspace(-1.5, 1.5, 12)) + 1
    head = 900 * (np.square(np.indices((100,) * 3) - 50).sum(0) < 40**2) + rng.normal(100, 150, (100,) * 3)
    nibabel.save(nibabel.Nifti1Image(head.astype(np.int16), np.eye(4)), folder / "head.nii")
    cells = 60 * (_smooth_noise((12, 1024, 1024), (0, 9, 9)) > 1) + rng.normal(80, 12, (12, 1024, 1024))
    arrays = {
        "photograph": np.tile(skimage.data.camera(), (2, 2)),
        "large": rng.random((2048, 2048), np.float32),
        "mask": field > 0,
        "labels": np.where(field > -1, regions, 0).astype(np.uint8),
        "pair": np.stack([_smooth_noise((128, 160, 160), 6, seed) > 0 for seed in range(2)]),
        "cells": cells.clip(0, 255).astype(np.uint8),
    }
    for name, array in arrays.items():
        np.save(folder / name, array)


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_inputs(folder)
        for program, (work, target, rounds) in PROGRAMS.items():
            script = FOLDER / f"{program}.py"
            ours = _Process(folder, "-m", "stridewise.accel", script)
            ours.result()  # comparing results is its second run, so the timed ones have their kernels
            peers = {"plain `python`": _Process(folder, script)}
            yield race(f"Whole program, {work}", ours, peers, target, rounds=rounds, memory=False)
