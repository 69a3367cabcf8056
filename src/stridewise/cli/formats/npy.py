"""NumPy's `.npy`. A file is mapped anew for each slab, so that its pages do not pile up in memory."""

import errno
import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ...common.files import load_array
from ...geometry.regions import Index
from .image import Blocks, Choice, Image, guess_axes

_SLAB_BYTES = 2**24
PIXELS, VOIDS = ".pixels.npy", ".voids.npy"  # the files of `stage`


def _slabs(array: np.ndarray, index: Index) -> Iterator[tuple[Index, Index]]:
    """The parts of a block that each span little of the file: their indices in the array and the block."""
    cuts = []
    for size, stride, part in zip(array.shape, array.strides, index, strict=True):
        positions = range(size)[part]
        step = max(_SLAB_BYTES // (stride * positions.step), 1)
        slabs = [(positions[i : i + step], slice(i, i + step)) for i in range(0, len(positions), step)]
        cuts.append([(slice(slab.start, slab.stop, slab.step), local) for slab, local in slabs])
    for parts in itertools.product(*cuts):
        yield tuple(in_array for in_array, _ in parts), tuple(in_block for _, in_block in parts)


def read_mapped(mapping: Callable[[], np.ndarray], index: Index) -> np.ndarray:
    array = mapping()
    block = np.empty(array[index].shape, array.dtype)
    for in_array, in_block in _slabs(array, index):
        block[in_block] = mapping()[in_array]
    return block


def read_part(path: Path, index: Index) -> np.ndarray:
    return read_mapped(partial(load_array, path), index)


def open_image(path: Path, choice: Choice) -> Image:
    array = load_array(path)
    return Image(array.shape, array.dtype, guess_axes(array.shape), partial(read_part, path))


def _create(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Make an empty file, with its space reserved if possible: a full disk would crash a mapped write."""
    np.lib.format.open_memmap(path, "w+", dtype, shape)
    if hasattr(os, "posix_fallocate"):
        try:
            with path.open("rb+") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
                raise


def _put(path: Path, region: Index, pixels: np.ndarray) -> None:
    for in_array, in_block in _slabs(load_array(path), region):
        load_array(path, "r+")[in_array] = pixels[in_block]


def stage(path: Path, image: Image, blocks: Blocks) -> Path:
    """Gather blocks, which come in any order, in `.npy` files beside `path`."""
    pixels, voids = path.with_name(PIXELS), path.with_name(VOIDS)
    _create(pixels, image.shape, image.dtype)
    _create(voids, image.shape if image.has_mask else (1,), np.dtype(bool))
    for block in blocks:
        _put(pixels, block.region, block.pixels)
        if block.voids is not None:
            _put(voids, block.region, block.voids)
    return pixels


def write(path: Path, image: Image, blocks: Blocks) -> None:
    stage(path, image, blocks).rename(path)
