"""NumPy's `.npy`. Each block maps the file anew, so that its pages do not pile up in memory."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from ...files import load_array
from .image import Blocks, Image, Index, guess_axes


def read_part(path: Path, index: Index) -> np.ndarray:
    return np.array(load_array(path)[index])


def open_image(path: Path) -> Image:
    array = load_array(path)
    return Image(array.shape, array.dtype, guess_axes(array.shape), partial(read_part, path))


def write(path: Path, image: Image, blocks: Blocks) -> None:
    size = np.lib.format.open_memmap(path, "w+", image.dtype, image.shape).nbytes
    if hasattr(os, "posix_fallocate"):  # a full disk must be an error here, not a crash in a mapped write
        with path.open("rb+") as file:
            os.posix_fallocate(file.fileno(), 0, size)
    for index, block in blocks:
        load_array(path, "r+")[index] = block
