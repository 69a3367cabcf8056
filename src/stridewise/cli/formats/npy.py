"""NumPy's `.npy`. A file is mapped anew for each slab, so that its pages do not pile up in memory."""

import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ...files import load_array
from ...geometry.regions import Index
from .image import Blocks, Image, guess_axes

_SLAB_BYTES = 2**24


def _slabs(array: np.ndarray, index: Index) -> Iterator[tuple[Index, Index]]:
    """The parts of a block that each span little of the file: their places in the array and the block."""
    cuts = []
    for size, stride, part in zip(array.shape, array.strides, index):
        places = range(size)[part]
        step = max(_SLAB_BYTES // (stride * places.step), 1)
        spans = [(places[i : i + step], slice(i, i + step)) for i in range(0, len(places), step)]
        cuts.append([(slice(own.start, own.stop, own.step), local) for own, local in spans])
    for parts in itertools.product(*cuts):
        yield tuple(part[0] for part in parts), tuple(part[1] for part in parts)


def read_mapped(mapping: Callable[[], np.ndarray], index: Index) -> np.ndarray:
    array = mapping()
    block = np.empty(array[index].shape, array.dtype)
    for in_array, in_block in _slabs(array, index):
        block[in_block] = mapping()[in_array]
    return block


def open_image(path: Path) -> Image:
    array = load_array(path)
    return Image(
        array.shape, array.dtype, guess_axes(array.shape), partial(read_mapped, partial(load_array, path))
    )


def write(path: Path, image: Image, blocks: Blocks) -> None:
    size = np.lib.format.open_memmap(path, "w+", image.dtype, image.shape).nbytes
    if hasattr(os, "posix_fallocate"):  # a full disk must be an error here, not a crash in a mapped write
        with path.open("rb+") as file:
            os.posix_fallocate(file.fileno(), 0, size)
    for index, block in blocks:
        for in_array, in_block in _slabs(load_array(path), index):
            load_array(path, "r+")[in_array] = block[in_block]
